"""The live state of a batch of worlds."""
