"""A message's words, and sending it through Apprise. Only `sending` and `webhook` import that library."""
