"""Images: asking a registry, checking an archive, and which image fits which job."""
