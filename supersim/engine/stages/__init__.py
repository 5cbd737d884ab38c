"""A stage is a process made ready to advance batches."""
