"""The weights that come with the package. `supersim train` rebuilds them."""

from functools import cache
from pathlib import Path
from typing import Any

import supersim as ss

FOLDER = Path(__file__).with_name("weights")


@cache
def shipped(name: str, kind: Any = None) -> Any:
    """A brain, unless `kind` is another class that can load."""
    return (kind or ss.brains.Brain).load(FOLDER / f"{name}.safetensors")
