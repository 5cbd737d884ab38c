"""Training of a world model and its student."""
