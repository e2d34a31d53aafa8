"""The web console. It runs in a process of its own, and knows the server only through the SDK."""
