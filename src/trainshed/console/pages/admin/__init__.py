"""Administration. `sections` lists its parts, which are declared with `listing` and `settings`."""
