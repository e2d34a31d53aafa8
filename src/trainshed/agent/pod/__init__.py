"""The supervisor as process 1 of a pod, in the job's own image."""
