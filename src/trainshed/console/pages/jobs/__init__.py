"""The dashboard, lists of jobs, and a job's page with its tabs."""
