"""Every module in this package, at any depth, is imported at the start, and declares its pages with `@page`."""
