"""Whether data look like one more world of a model."""
