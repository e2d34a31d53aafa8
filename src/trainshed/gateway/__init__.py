"""What stands before the API on its port: it passes browsers on to the console, which is a process of its own."""
