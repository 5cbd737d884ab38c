"""State, parameters, processes, and the `Model` that holds them."""
