"""A student that takes one long step of some field processes."""
