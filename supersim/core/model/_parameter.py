"""One declaration of a parameter, from which come its checks and its description."""

from __future__ import annotations

import math
import re
import sys
from collections.abc import Container, Mapping
from dataclasses import KW_ONLY, dataclass, fields, replace
from numbers import Real
from typing import Any

from supersim.core._errors import ModelError, suggest
from supersim.core.space._shapes import is_shapes
from supersim.core.units._quantity import in_unit
from supersim.core.units._units import Unit, convert, parse_unit, split


@dataclass(frozen=True)
class Parameter:
    """A number that tunes a model.

    Give one in place of a value to add a meaning, bounds or a source, or declare one as a class
    attribute of a `Process`. Those in `model.parameters` have their `value` in their `unit`.

    Its arguments are also attributes.

    Args:
        unit: The unit of a bare number. By default, that of `value`.
        doc: What it means.
        value: A number, a quantity such as "3 km", or the name of a field or trait to read.
        low, high: Inclusive bounds, in `unit`.
        above: An exclusive lower bound.
        whole: Whether it must be a whole number.
        name: Its full name, in place of OWNER.keyword. Processes that give the same name share it.
        source: Where the value came from, such as "chosen" or "published: Keith 1979".
    """

    unit: str = ""
    doc: str = ""
    _: KW_ONLY
    value: Any = None
    low: float | None = None
    high: float | None = None
    above: float | None = None
    whole: bool = False
    name: str = ""
    source: str = ""

    def __post_init__(self) -> None:
        for bound in (self.low, self.high, self.above):
            if isinstance(bound, int) and abs(bound) > sys.float_info.max:
                raise ModelError("A Parameter has a bound that is too large. For none, give None.")
            if not isinstance(bound, Real | None):
                raise ModelError(
                    f"A Parameter has the bound {bound!r}. Give a plain number, in its unit."
                )

    def __str__(self) -> str:
        if isinstance(self.value, int | float):
            return parse_unit(self.unit).show(self.value)
        return str(self.value)


def in_words(declared: Parameter, arguments: Container[str]) -> str:
    """What follows its keyword in a docstring: "(1/day, default 0): Rate of recovery."

    [food] is the unit of the field that is given as the argument `food`.
    """

    def unit_of(match: re.Match[str]) -> str:
        role, _, part = (match[1] or match[2]).partition(".")
        return f"[{'total of ' * (part == 'total')}{role if role in arguments else 'field'}]"

    unit = re.sub(r"\(\{(.*?)\}\)|\{(.*?)\}", unit_of, declared.unit)
    needed = "required" if declared.value is None else f"default {declared.value!r}"
    notes = needed if unit in ("", "1") else f"{unit}, {needed}"
    meaning = declared.doc[:1].upper() + declared.doc[1:]
    return f"({notes}): {meaning}." if meaning else f"({notes})"


def given(declared: Parameter, value: Any) -> Parameter:
    """A declaration with the caller's value, or with a Parameter that adds a name or source."""
    if value is None:
        return declared
    if not isinstance(value, Parameter):
        return replace(declared, value=value)
    added = {f.name: v for f in fields(value) if (v := getattr(value, f.name)) is not f.default}
    if declared.unit and (unit := added.pop("unit", "")) and not _is_name(value.value):
        number, own = split(value.value, value.name or "A parameter")
        added["value"] = value.value if own else parse_unit(unit).show(number)
    return replace(declared, **added)


def inferred(value: Any, name: str) -> Parameter:
    """The declaration implied by a keyword such as `attack="0.028 /year"`."""
    if isinstance(value, Parameter):
        return value
    if _is_name(value):
        return Parameter(value=value)
    unit = split(value, name)[1]
    is_rate = unit is not None and unit.fits(parse_unit("1/s"))
    return Parameter(value=value, low=0 if is_rate else None)


def checked(
    declared: Parameter,
    value: Any,
    readable: Mapping[str, Unit],
    *,
    example: Any = None,
    kept_in: Unit | None = None,
) -> Parameter:
    """The parameter with `value` as a float in its unit, or as one of the names in `readable`.

    `kept_in` is what its number measures, where its own unit does not say it all.
    """
    name = declared.name
    if value is None:
        raise ModelError(f"{name} needs a value. It is the {declared.doc or 'parameter'}.")
    if is_shapes(value):
        raise ModelError(
            f"{name} cannot be shapes. Name a field that is made of them, or to place animals, "
            "use ss.management.Release with at=shapes."
        )
    if _is_name(value):
        if value not in readable:
            hint = f" {suggest(value, readable)}" if readable else ""
            raise ModelError(
                f"{name} is {value!r}, which is neither a number nor a field or trait "
                f"that it can read.{hint}"
            )
        unit = parse_unit(declared.unit, name) if declared.unit else readable[value]
        wanted, found = kept_in or unit, readable[value]
        if not wanted.fits(found):
            raise ModelError(
                f"{name} is {unit.kind}, but {value!r} is in {found.text}. "
                f"Name a field or trait in {unit.text}."
            )
        if (wanted.is_change and found.offset) or (wanted.offset and found.is_change):
            raise ModelError(
                f"{name} is in {unit.text} and {value!r} is in {found.text}, but only one of them "
                f"is a difference of temperatures. Name a field or trait in {unit.text}."
            )
        return replace(declared, unit=unit.text, value=value)

    number, own = split(value, name)
    unit = parse_unit(declared.unit, name) if declared.unit or own is None else own
    number = convert(
        value, kept_in or unit, name, example if isinstance(example, float) else number
    )
    limits: Any = {k: in_unit(getattr(declared, k), unit.text) for k in ("low", "high", "above")}
    declared = replace(declared, **limits)
    needed = _broken_limit(declared, number, unit)
    if needed:
        raise ModelError(f"{name} must be {needed}, but got {value!r}.{_sign_hint(declared)}")
    return replace(declared, unit=unit.text, value=number)


def other_unit(value: Any, unit: Unit) -> Unit | None:
    """The unit that a checked value states, if a number in it is another number in `unit`."""
    stated = None if _is_name(value) else split(value, "A parameter")[1]
    is_same = stated is None or all(_is_same(number, stated, unit) for number in (0.0, 1.0))
    return None if is_same else stated


def is_bare(value: Any, name: str = "A parameter") -> bool:
    return not _is_name(value) and split(value, name)[1] is None


def spelt(unit: Unit) -> str:
    """As it follows a number, even if it is that of a plain number."""
    return "dimensionless" if unit.text == "1" else re.sub(r"^1\s*/", "/", unit.text)


def refuse_bare(name: str, number: float, unit: Unit, other: Unit | None, form: str = "") -> None:
    """A bare number could be in the declared `unit`, or in the `other` that it was written in."""
    if other and not _is_same(number, other, unit):
        raise ambiguous(name, f"{number:.10g}", unit, other, form)


def ambiguous(name: str, bare: str, unit: Unit, other: Unit, form: str = "") -> ModelError:
    return ModelError(
        f"{name} was written in {other.text}, but is declared "
        f"{'as a plain number' if unit.text == '1' else f'in {unit.text}'}, so {bare} could mean "
        f"'{bare} {spelt(other)}' or '{bare} {spelt(unit)}'. Write the one that you mean{form}."
    )


def _is_same(number: float, stated: Unit, unit: Unit) -> bool:
    return math.isclose(unit.take(number, stated), number, rel_tol=1e-12)


def _is_name(value: Any) -> bool:
    return (
        isinstance(value, str)
        and value.isidentifier()
        and value.lower() not in ("nan", "inf", "infinity")
    )


def _broken_limit(declared: Parameter, number: float, unit: Unit) -> str:
    if declared.low is not None and number < declared.low:
        return f"{unit.show(declared.low)} or more"
    if declared.above is not None and number <= declared.above:
        return f"more than {unit.show(declared.above)}"
    if declared.high is not None and number > declared.high:
        return f"{unit.show(declared.high)} or less"
    if declared.whole and number != round(number):
        return "a whole number"
    return ""


def _sign_hint(declared: Parameter) -> str:
    if declared.doc:
        return f" It is the {declared.doc}."
    return " If that is meant, declare it with wider bounds: ss.Parameter(value=..., low=...)."
