"""Limits on a model's plain data, far beyond those of any real model."""

import re
from collections.abc import Mapping
from typing import Any

from supersim.core._errors import ModelError

_MOST_DEPTH, _MOST_DIGITS, _MOST_LETTERS = 40, 100, 1000
_FREE_TEXT = ("doc", "packed", "source")
_LONG_NUMBER = re.compile(rf"(?<!\d)\d{{{_MOST_DIGITS + 1}}}")


def check_plausible(data: Any, keys: tuple[Any, ...] = ()) -> None:
    """Refuse what no model holds, before it can exhaust the stack or overflow a float."""
    fault = None
    if len(keys) > _MOST_DEPTH:
        fault = f"lists or tables are nested over {_MOST_DEPTH} deep"
    elif isinstance(data, Mapping | list):
        for key, item in data.items() if isinstance(data, Mapping) else enumerate(data, 1):
            if len(str(key)) > _MOST_LETTERS:
                fault = f"the key {key!r:.30}... has over {_MOST_LETTERS} characters"
            elif not (type(item) is float or (key in _FREE_TEXT and isinstance(item, str))):
                check_plausible(item, (*keys, key))
    elif (isinstance(data, int) and abs(data) >= 10**_MOST_DIGITS) or (
        isinstance(data, str) and _LONG_NUMBER.search(data)
    ):
        fault = f"a number has over {_MOST_DIGITS} digits"
    if fault:
        raise ModelError(f"In {'.'.join(map(str, keys)) or 'the model':.60}: {fault}. Correct it.")
