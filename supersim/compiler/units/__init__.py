"""Infers the dimension of every value in a rule or a rate law, when a model is built."""
