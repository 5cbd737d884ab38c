"""Pictures of live worlds, from above or through an animal's eyes, drawn or generated."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub("supersim", __file__)
