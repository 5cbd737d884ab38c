"""How the shipped weights are trained and scored."""
