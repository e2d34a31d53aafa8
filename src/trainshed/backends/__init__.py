"""A back end runs one attempt, once, and reports facts."""
