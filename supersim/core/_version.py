"""The release, which results and checkpoints record."""

from functools import cache
from importlib import metadata


@cache
def version() -> str:
    return metadata.version("supersim")
