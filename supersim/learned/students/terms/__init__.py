"""Rate laws that are small networks."""
