"""Rules over individuals and cells, and the settling of their requests."""
