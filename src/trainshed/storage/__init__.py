"""Files that clients send or storages hold, and moving them into and out of a job's folder."""
