"""Learned brains for animals: their senses, their training, and their students."""

import lazy_loader

# The public names stand in the stub beside this file. Only training loads torch on import.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub("supersim", __file__)
