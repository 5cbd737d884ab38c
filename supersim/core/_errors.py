"""The errors that a user can act on, and the wording that they share."""

from __future__ import annotations

import difflib
import importlib
import numbers
import secrets
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import xarray as xr


class ModelError(ValueError):
    """A mistake in a model or in a request to run one. The message gives the remedy."""


class MemoryLimitError(MemoryError):
    """A run needs more memory than it may use.

    Attributes:
        result: What the run recorded, with NaN for the rest, or None if it had not begun.
    """

    result: xr.Dataset | None = None


def suggest(name: object, known: Iterable[str]) -> str:
    """The sentence that follows "there is no `name`"."""
    options = sorted(known)
    close = difflib.get_close_matches(str(name), options, n=1)
    if close:
        return f"Did you mean {close[0]!r}?"
    return f"Choose from: {', '.join(options)}." if options else "There are none."


def listed(items: Iterable[object], conjunction: str = "and") -> str:
    """Such as "a, b and c"."""
    *others, last = map(str, items)
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def need_extra(extra: str, what: str, *modules: str, otherwise: str = "") -> None:
    """Import `modules`, or else say that `what` needs an extra, and how to install it."""
    for module in modules:
        try:
            importlib.import_module(module)
        except ImportError as error:
            remedy = f"Install it with: pip install 'supersim[{extra}]'"
            parts = f"{what} needs {module}, which cannot be imported ({error}).", otherwise, remedy
            raise ModelError(" ".join(filter(None, parts))) from None


def check_format(version: Any, known: int, path: object) -> None:
    """Refuse a file whose format this release cannot know."""
    if whole_number(version, f"The format_version of {path}", 1) > known:
        raise ModelError(f"{path} was saved by a later version of SuperSim. Upgrade to open it.")


def whole_number(value: Any, what: str, low: int, high: int = 2**63 - 1) -> int:
    """`value` as an int, or a ModelError that names `what`."""
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (is_number and low <= value <= high and value == int(value)):
        limits = f"from {low} to {high:,}" if is_number and value > high else f"of {low} or more"
        raise ModelError(f"{what} must be a whole number {limits}, but got {value!r}.")
    return int(value)


def chosen_seed(seed: Any) -> int:
    """The seed that was given, checked, or for None a new one."""
    return secrets.randbits(48) if seed is None else whole_number(seed, "seed", 0)
