"""Learned stand-ins for a model's processes, each held to its classical teacher."""

import lazy_loader

# The public names stand in the stub beside this file. The processes load no torch on import.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub("supersim", __file__)
