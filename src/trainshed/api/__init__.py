"""The REST API: thin routes, one module for each noun."""
