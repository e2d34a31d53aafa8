"""(nodes, running jobs, waiting jobs) -> decisions. Pure functions."""
