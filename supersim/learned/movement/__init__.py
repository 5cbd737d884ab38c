"""Models of movement that are fitted to tracks."""
