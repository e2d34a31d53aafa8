"""A home and its database as one tar file, and back. It needs no running server."""
