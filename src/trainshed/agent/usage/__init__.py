"""Measures what a replica uses: processors, memory, network and GPUs."""
