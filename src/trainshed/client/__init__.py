"""The Python SDK. It starts at `trainshed.Client`."""
