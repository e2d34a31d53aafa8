"""Programs that are copied into an attempt's folder and run by the job's own Python, which may be 3.8.

Each is one file that imports only the standard library.
"""
