"""A small network for each process of a model but its brains."""
