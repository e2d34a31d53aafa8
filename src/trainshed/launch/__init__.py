"""A spec -> a Launch. Pure functions: one module for each kind of job and each framework."""
