"""`ton` is ambiguous. Release 0.1.0 read it as the short ton, and its files may hold it."""

import re
from collections.abc import Mapping
from typing import Any

TON = re.compile(r"\b(k|kilo|mega|giga)?tons?(?![a-z_])")
REMEDY = (
    "a ton may be 1,000 kg or 2,000 lb. Write 't' or 'tonne' for the first, and 'short_ton' for "
    "the second."
)
_NOT_UNITS = ("column", "doc", "file", "name", "packed", "says", "source", "variable")


def with_short_tons(data: Any, is_unit: bool = False) -> Any:
    """Stored plain data, with `short_ton` for each `ton` in a unit or a quantity."""
    if isinstance(data, Mapping):
        return {
            key: item
            if key in _NOT_UNITS and isinstance(item, str)
            else with_short_tons(item, is_unit or key in ("unit", "units"))
            for key, item in data.items()
        }
    if isinstance(data, list):
        return [with_short_tons(item, is_unit) for item in data]
    is_quantity = isinstance(data, str) and (is_unit or re.search(r"\b\d", data))
    return TON.sub(r"\1short_ton", data) if is_quantity else data


def with_tons(text: str) -> str:
    """The reverse, for text that is compared with a stored checksum."""
    return text.replace("short_ton", "ton")
