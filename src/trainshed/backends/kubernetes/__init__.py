"""Runs replicas as pods. docs/architecture.md has the design."""
