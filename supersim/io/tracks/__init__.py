"""The fixes of tracked animals, in and out."""
