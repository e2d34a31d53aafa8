"""Runs a replica in podman or Docker."""
