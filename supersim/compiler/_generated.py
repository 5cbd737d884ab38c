"""Functions written out for a number of parts, since compiled code cannot loop over names."""

from collections.abc import Callable, Iterable
from typing import Any


def from_source(lines: Iterable[str], **helpers: Any) -> Callable[..., None]:
    """The one function that these lines define. They must hold no text that a user gave."""
    defined: dict[str, Any] = {}
    exec("\n".join(lines), {"__name__": __name__, **helpers}, defined)
    (function,) = defined.values()
    return function
