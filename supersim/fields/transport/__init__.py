"""Movement of a field between cells."""
