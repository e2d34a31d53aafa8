"""Runs beside a user's code, apart from the server. Standard library only."""
