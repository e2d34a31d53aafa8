"""The trainer and the evaluator, and the builder of the Python environment that they run in.

This folder is copied beside each attempt as the package `trainshed_engine`. It therefore stays flat, uses only
relative imports, and imports nothing from the rest of Trainshed.
"""
