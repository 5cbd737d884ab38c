"""Units: their parsing, their conversion to SI, and quantities."""
