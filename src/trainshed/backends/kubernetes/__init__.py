"""Runs replicas as pods. docs/kubernetes.md has the design."""
