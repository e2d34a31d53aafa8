"""Programs that are copied into an attempt's folder and run by the job's own Python, which may be 3.8.

They import only the standard library. The start-up hooks, which sitecustomize.py lists, may also import each other;
and the trainer_ modules, which run only beside a Hugging Face Trainer, what that has imported already.
"""
