"""Writing files safely, and arrays as plain data."""
