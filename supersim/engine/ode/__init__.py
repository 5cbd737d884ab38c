"""Rate laws, and their solvers."""
