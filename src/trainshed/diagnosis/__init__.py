"""(exits, logs) -> what happened, in a sentence. Pure functions."""
