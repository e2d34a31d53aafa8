"""A user's file -> checked, canonical records. The way in is `importer.import_file`."""
