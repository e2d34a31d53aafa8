"""A job's folder: its layout, and reading the logs and metrics in it."""
