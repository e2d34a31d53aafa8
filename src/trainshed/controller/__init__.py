"""The loop that admits, starts, observes and concludes attempts."""
