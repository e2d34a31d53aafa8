"""The forms that make a job or an algorithm."""
