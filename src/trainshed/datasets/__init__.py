"""A user's file -> checked, canonical records. `importer.import_file` does it, in the process that `worker` starts."""
