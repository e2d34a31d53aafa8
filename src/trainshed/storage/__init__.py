"""Files that clients send, and putting them in a job's folder."""
