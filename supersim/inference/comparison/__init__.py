"""Whether one model gives the same ecology as another."""
