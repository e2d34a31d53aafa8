"""Datasets: the list, one dataset, and the form that adds one."""
