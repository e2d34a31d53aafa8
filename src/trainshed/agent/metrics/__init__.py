"""Finds a job's metrics and progress: in its metrics file, in what it prints, and in files that tools write."""
