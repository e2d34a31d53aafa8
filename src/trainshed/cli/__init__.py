"""The command line: one module for each noun. It calls the client and decides nothing."""
