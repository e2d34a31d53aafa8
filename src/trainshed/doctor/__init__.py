"""Checks whether this machine can run a server, and says what would fix it."""
