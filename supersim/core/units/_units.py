"""Units. pint checks them when a model is built; inside a run every number is plain SI."""

from __future__ import annotations

import math
import numbers
import re
import sys
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, Any

from supersim.core._errors import ModelError
from supersim.core.units._tons import REMEDY, TON

if TYPE_CHECKING:
    import pint

DAY = 86_400.0
YEAR = 365.25 * DAY
MONTH = YEAR / 12

_NUMBER = r"[-+]?(?:(?:\d+(?:_\d+)*(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|nan\b|inf(?:inity)?\b)"
_QUANTITY = re.compile(rf"\s*({_NUMBER})\s*(.*?)\s*", re.IGNORECASE)
#: Characters in a unit or a quantity. More would only keep the parsers busy.
LONGEST = 200
_HIGHEST_POWER = 100
_WHOLE = re.compile(r"(?<![\w.])(?<!\de[-+])\d[\d_]*(?![\w.])")
_KINDS = {
    "1": "a plain number",
    "1/s": "a rate (1/time)",
    "s": "a duration",
    "m": "a length",
    "m^2": "an area",
    "m/s": "a speed (length/time)",
    "kg": "a mass",
    "K": "a temperature",
}
_SPELLINGS = {
    **dict.fromkeys(("degreesc", "degreec", "degc", "degreescelsius", "degreecelsius"), "degC"),
    **dict.fromkeys(("degreesf", "degreef", "degf", "degreesfahrenheit"), "degF"),
    **dict.fromkeys(("degreesk", "degreek", "degk", "kelvin", "degreeskelvin"), "K"),
    **dict.fromkeys(("-", "none", "unitless", "fraction", "(0-1)"), "1"),
    "celsius": "degC",
    "mb": "millibar",
}


@cache
def registry() -> Any:
    import pint

    units: pint.UnitRegistry[Any] = pint.UnitRegistry(on_redefinition="ignore")
    units.define("short_ton = 2000 * pound")  # which pint would write back as 'ton'
    units.define("individual = count = _ = animal")
    return units


@dataclass(frozen=True)
class Unit:
    """A unit as the user wrote it. The SI value is `value * scale + offset`."""

    text: str
    scale: float
    offset: float
    dimension: frozenset[tuple[str, float]]
    #: Whether it measures a difference, so that '2 degC' in it is 2 K and not 275 K.
    is_change: bool = False

    def to_si(self, value: Any) -> Any:
        return value * self.scale + self.offset

    def from_si(self, value: Any) -> Any:
        return (value - self.offset) / self.scale

    def fits(self, other: Unit) -> bool:
        return self.dimension == other.dimension

    def reading(self, given: Unit) -> Unit:
        """What `given` means for a value that is kept in this unit."""
        return replace(given, offset=0.0) if self.is_change else given

    def take(self, value: Any, given: Unit) -> Any:
        """A value in `given`, in this unit."""
        given = self.reading(given)
        is_same = (given.scale, given.offset) == (self.scale, self.offset)
        return value if is_same else self.from_si(given.to_si(value))

    def show(self, value: float) -> str:
        """A value with this unit, in a form that `convert` reads back."""
        suffix = "" if self.text == "1" else " " + re.sub(r"^1\s*/", "/", self.text)
        return f"{value:.10g}{suffix}"

    @property
    def change(self) -> str:
        """The unit of a difference between two such values."""
        if not self.offset:
            return self.text
        return f"delta_{self.text if self.text in ('degC', 'degF') else _parsed(self.text)}"

    @property
    def kind(self) -> str:
        named = (kind for text, kind in _KINDS.items() if self.fits(parse_unit(text)))
        return next(named, f"measured in {self.text}")


def parse_unit(text: str, what: str = "A quantity") -> Unit:
    """A unit from its text. It has `fits`, `change`, `text`, `to_si` and `from_si`."""
    if isinstance(text, str) and TON.search(text):
        raise ModelError(f"{what} has the unit {text!r:.60}, but {REMEDY}")
    try:
        return _parse_unit(text)
    except Exception:  # pint's parser raises many kinds: TokenError, AssertionError, TypeError...
        raise ModelError(
            f"{what} has the unit {text!r:.60}, which is not known. "
            "Write units such as 'kg/ha', 'km^2/year', '/day' or 'degC'."
        ) from None


@cache
def _parse_unit(text: str) -> Unit:
    from pint.util import to_units_container

    text = re.sub(r"^(/|per )\s*", "1/", text.strip()) or "1"
    parsed = _parsed(text)
    factors: Any = to_units_container(parsed)
    if not all(abs(power) <= _HIGHEST_POWER for power in factors.values()):
        raise OverflowError(text)
    scale = float(registry().get_base_units(parsed, check_nonmult=False)[0])
    offset = float(registry().Quantity(0.0, parsed).to_base_units().magnitude)
    powers = frozenset((name, float(power)) for name, power in parsed.dimensionality.items())
    if not 1e-150 < scale < 1e150:
        raise OverflowError(text)
    is_change = list(factors.values()) == [1] and next(iter(factors)).startswith("delta_")
    return Unit(text, scale, offset, powers, is_change)


def _parsed(text: str) -> Any:
    """pint's unit. Whole numbers become floats, or it would work out every digit of 9**9**9."""
    from pint.util import string_preprocessor

    if len(text) > LONGEST:
        raise OverflowError(text)
    spelt = string_preprocessor(text.replace("%", " percent "))
    return registry().parse_units(_WHOLE.sub(r"\g<0>.0", spelt))


def data_unit(text: Any, what: str) -> Unit:
    """A unit as data files spell it, such as "kg m-2 s-1", "degrees C" or "0.1 mm"."""
    if len(words := str(text).strip()) > LONGEST:
        return parse_unit(words, what)
    words = re.sub(r"\b[Dd]eg(?:rees?)?[ _]?([CF])\b", r"deg\1", words)
    words = re.sub(r" of water( equivalent)?|(?<=g)(?<!deg) ?C(?=[ /])", "", words)
    if period := re.fullmatch(r"(.+/) ?([1-9]\d*) ?([a-z]+)", words):
        words = f"{1 / int(period[2])} {period[1]}{period[3]}"
    factor = re.match(r"(\d*\.?\d+(?:e-?\d+)?)(?:\s+(?![/*])|$)", words, re.IGNORECASE)
    words = words[factor.end() :] if factor else words
    words = _SPELLINGS.get(re.sub(r"[\s_]", "", words.lower()), "degC" if words == "C" else words)
    words = re.sub(r"(?<=[A-Za-z])(-?\d+)\b", r"^\1", re.sub(r"(?<=\w)\.(?=[A-Za-z])", " ", words))
    unit = parse_unit(words, what)
    if factor and not 0 < unit.scale * float(factor[1]) < math.inf:
        raise ModelError(f"{what} has the unit {text!r}, whose factor is 0 or too large.")
    return replace(unit, scale=unit.scale * float(factor[1])) if factor else unit


def cf_text(unit: Unit) -> str:
    """As written, but for the few words that pint knows and CF's UDUNITS does not."""
    text = unit.text.replace("delta_degC", "K").replace("delta_degF", "degR").replace("**", "^")
    return re.sub(r"\b(individual|animal)s?\b", "count", text)


def simplified(text: str) -> str:
    """'hectare/kilogram' for '(1)/(kg/ha)'."""
    return f"{_parsed(text):C}".replace("dimensionless", "1")


def split(value: Any, what: str) -> tuple[float, Unit | None]:
    """The number and the unit of '3 km', of a pint quantity, or of a bare number."""
    if hasattr(value, "magnitude") and hasattr(value, "units"):
        value = f"{value.magnitude} {value.units}"
    elif getattr(value, "shape", None) == ():
        value = value.item()
    if isinstance(value, numbers.Real):
        if isinstance(value, int) and abs(value) > sys.float_info.max:
            raise ModelError(f"{what} is too large. Give it a number below 1e308.")
        number, text = float(value), ""
    elif isinstance(value, str) and len(value) > LONGEST:
        raise ModelError(
            f"{what} is {value[:20]!r}…, of {len(value):,} characters. Give a number and a unit."
        )
    elif isinstance(value, str) and (match := _QUANTITY.fullmatch(value)):
        number, text = float(match[1]), match[2]
        if re.match(r"[,.\d]", text):
            raise ModelError(
                f"{what}: cannot read the number in {value!r}. "
                "Use a decimal point and no thousands marks, as in '1250.5'."
            )
    else:
        raise ModelError(f"{what} must be a number, with or without a unit, but got {value!r}.")
    if not math.isfinite(number):
        raise ModelError(f"{what} is {value!r}. Give it a finite number.")
    given = parse_unit(text, what) if text else None
    if given and not math.isfinite(given.to_si(number)):
        raise ModelError(f"{what} is {value!r}, which is too large. Check its number and its unit.")
    return number, given


def convert(value: Any, target: Unit, what: str, example: float = 1.0) -> float:
    """`value` as a number of `target` units. A bare number is taken to be in them already."""
    number, given = split(value, what)
    given = given or target
    if not given.fits(target) or (given.is_change and target.offset):
        raise ModelError(
            f"{what} is {target.kind}, but got {value!r}. Try '{target.show(example)}'."
        )
    if not math.isfinite(target.to_si(number := float(target.take(number, given)))):
        raise ModelError(f"{what} is {value!r}, which is too large. Check its number and its unit.")
    return number


def seconds(value: Any, what: str, *, allow_zero: bool = False) -> float:
    """A duration, which must state its unit."""
    number, given = split(value, what)
    if given is None:
        raise ModelError(f"{what} needs a unit. Try '{number:g} year' or '{number:g} day'.")
    if not given.fits(parse_unit("s")):
        raise ModelError(f"{what} is a duration, but got {value!r}. Try '{number:g} year'.")
    if number < 0 or (number == 0 and not allow_zero):
        raise ModelError(f"{what} must be longer than zero, but got {value!r}.")
    return number * given.scale


def is_in_months(duration: Any) -> bool:
    """Whether its unit is one that a calendar can count."""
    return time_unit(duration).text in ("month", "year", "century", "millennium")


def time_unit(value: Any) -> Unit:
    """The unit of a duration, by its full name in the singular."""
    given = split(value, "A duration")[1]
    assert given is not None
    return parse_unit(str(registry().parse_units(given.text)))


def per_space(unit: Unit) -> tuple[int, Unit]:
    """Split 'kg/ha' into 2, for "per area", and 'kg'. Per volume is 3.

    This reads the unit as written: in the dimension of MJ/ha the lengths have cancelled.
    """
    from pint.util import to_units_container

    power, rest = 0.0, registry().parse_units("1")
    powers: Any = to_units_container(registry().parse_units(unit.text))
    for name, exponent in powers.items():
        dimension = dict(registry().get_dimensionality(name))
        if exponent < 0 and list(dimension) == ["[length]"]:
            power -= exponent * dimension["[length]"]
        else:
            rest = rest * registry().parse_units(name) ** exponent
    return round(power), parse_unit(f"{rest:~C}")
