"""What users write and read: job specs, statuses, resources and replies. No I/O."""
