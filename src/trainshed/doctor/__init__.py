"""Checks whether this machine, or the cluster that its settings name, can run jobs, and says what would fix it."""
