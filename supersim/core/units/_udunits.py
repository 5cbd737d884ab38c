"""Units in words that mean the same to UDUNITS, by which CF files are read."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import lru_cache
from typing import Any

from supersim.core._errors import ModelError
from supersim.core.units._units import cf_text, data_unit, registry

_PREFIX = "(?:[TGMkhdcmuµμn]|tera|giga|mega|kilo|hecto|deci|centi|milli|micro|nano)?"
#: The words that UDUNITS reads as pint does, except that its year and month are 0.002% shorter.
_SHARED = re.compile(
    rf"{_PREFIX}(?:[mgsLlJWNKS]|Pa|Hz|mol|bar|(?:met|lit)(?:er|re)s?|(?:gram|second|year)s?)"
    r"|[kMG]?t|h|hr|d|min|yr|ha|lb|mi|ft|in|yd|rad|ppm|atm|lx|lux|deg[CFR]|°[CF]|inch|foot|feet"
    r"|(?:tonne|hectare|acre|mile|yard|pound|minute|hour|day|week|month|radian|degree|joule)s?"
    r"|per|count|percent|knot|gallon|watt|mole|kelvin|celsius|(?:metric|short|long)_ton"
)
_WORD = re.compile(r"(?<!\w)(?:°|[^\W\d_²³¹])[^\W\d²³¹]*|‰")
#: A power that is not a plain whole number, or a divisor such as 3hour.
_MISREAD = re.compile(r"\^(?!-?\d+(?![.\d]))|/ ?\d")
_BASES = {"mass": "kg", "length": "m", "time": "s", "temperature": "K", "substance": "mol"}


def spelt_out(text: str) -> str:
    """'kg/ha/year' for 'kg/ha/a', in which UDUNITS would take `a` for the are, of 100 m²."""

    def name(word: re.Match[str]) -> str:
        if _SHARED.fullmatch(word[0]) or not registry().parse_unit_name(word[0]):
            return word[0]
        full = registry().get_name(word[0]) or "1"
        return full if full == "1" or _SHARED.fullmatch(full) else word[0]

    return _WORD.sub(name, text)


def label_for_file(attrs: dict[Any, Any]) -> None:
    if isinstance(attrs.get("units"), str):
        attrs["units"] = _for_file(attrs["units"])


@lru_cache(maxsize=256)
def _for_file(text: str) -> str:
    """In shared words, or else as a multiple of SI's units. What has neither form is kept."""
    try:
        unit = data_unit(text, "")
    except ModelError:
        return text
    words = unit.text if unit.offset and unit.scale == 1 else re.sub(r"^(/|per )\s*", "1/", text)
    words = spelt_out(cf_text(replace(unit, text=words)))
    if all(map(_SHARED.fullmatch, _WORD.findall(words))) and not _MISREAD.search(words):
        return words
    powers = {_BASES.get(name[1:-1]): power for name, power in sorted(unit.dimension)}
    if unit.offset or None in powers or any(power % 1 for power in powers.values()):
        return text
    factors = (f"{base}^{power:g}".removesuffix("^1") for base, power in powers.items())
    return " ".join([f"{unit.scale:.15g}", *factors])
