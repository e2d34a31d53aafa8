"""Replicas as supervised process trees on the server's own machine."""
