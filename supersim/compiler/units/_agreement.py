"""Whether two values may be added, compared or put in each other's place, and if not, why."""

import math
from dataclasses import replace
from itertools import product

from supersim.compiler.units._values import (
    COLDEST,
    DIFFERENCE,
    PLAIN,
    TEMPERATURE,
    TIME,
    Mismatch,
    Number,
)
from supersim.core.units import Dimension, combined, si_text

_KEEP_AN_ID = "Keep its `id` in an ss.Trait(kind=int), and look that up with ss.find."


def agree(a: Number, b: Number, action: str) -> Number:
    """What `a` and `b` have in common. `action` is a sentence with a place for each."""
    for number, other in ((a, b), (b, a)):
        if is_negligible(number, other):
            return other
    if combined(a.logarithm, b.logarithm, -1):
        a, b = without_logarithm(a), without_logarithm(b)
    sentence = action.format(a, b)
    if not combined(a.dimension, b.dimension, -1):
        for number, other in ((a, b), (b, a)):
            if other.scale != 1 and number.scale == 1 and _is_in_scale(number, other.scale):
                raise _bare(number, other, sentence)
            if _is_converted(number, other):
                raise Mismatch(
                    f"{sentence} The factor {number.factor:g} looks like a conversion of units, "
                    "but both are already in SI. Leave it out. If it is meant as a factor, make "
                    "it a parameter."
                )
        kept = b if a.is_bare or (b.declared and not a.declared) else a
        return replace(
            kept,
            built_in=a.built_in if a.built_in == b.built_in else PLAIN,
            optional=a.optional if a.optional == b.optional else PLAIN,
        )
    for number, other in ((a, b), (b, a)):
        if any(not combined(number.dimension, way, -1) for way in _readings(other)):
            return number if number.dimension else replace(other, optional=other.dimension)
    for number, other in ((a, b), (b, a)):
        is_number = number.has_literal or (number.is_bare and not action.startswith("It compares"))
        is_timed = number.dimension == number.built_in == TIME and number.factor != 1
        if (is_number and not number.dimension) or is_timed:
            if other.dimension and not other.declared:
                return other
            if other.dimension and (number.is_bare or is_timed):
                raise _bare(number, other, sentence)
    raise Mismatch(f"{sentence} {_remedy(a, b)}")


def _readings(number: Number) -> list[Dimension]:
    """Its dimensions if the bare numbers in it are in SI, as 100 is in metres in `gap / 100`."""
    ways = [combined(number.dimension, number.optional, -1)]
    if number.factor != 1 and not number.declared:
        ways += [PLAIN, combined(number.dimension, number.built_in, -1)]
    if number.dimension == number.built_in and set(dict(number.dimension)) == {"[length]"}:
        ways.append(PLAIN)  # a model may leave all its lengths as plain numbers of metres
    return ways


def is_negligible(number: Number, other: Number) -> bool:
    """Whether it stands for zero or infinity in SI and in the other's unit alike."""
    if number.constant is None or not number.is_bare or number.is_free or other.is_bare:
        return number.is_free
    size, scale = abs(number.constant), other.declared.unit.scale if other.declared else 1.0
    return size <= min(1e-9, 1e-4 * scale) or size >= 1e15 * max(1.0, scale)


def _is_in_scale(number: Number, scale: float) -> bool:
    """Whether a plain number may be meant as so many percent, degrees or the like."""
    twelfths = number.factor / math.pi * 12
    if math.isclose(scale, math.pi / 180) and any(math.isclose(twelfths, n) for n in range(1, 25)):
        return False  # a fraction of pi is in radians
    return (
        (number.is_bare and number.has_literal)
        or math.isclose(number.factor * scale, 1)
        or (scale < 1 and abs(number.usual or 0) > 1)
    )


def _is_converted(number: Number, other: Number) -> bool:
    """Whether its factor is just the one from its own unit to the other's."""
    units = [x.declared.unit for x in (number, other) if x.declared]
    if not (units and other.name and all(unit.dimension == other.dimension for unit in units)):
        return False
    own, wanted = (x.declared.unit.scale if x.declared else 1.0 for x in (number, other))
    is_large = not 0.05 < number.factor < 20
    return is_large and math.isclose(number.factor, own / wanted, rel_tol=1e-3)


def _bare(number: Number, other: Number, sentence: str) -> Mismatch:
    assert other.declared is not None
    name, unit = other.declared
    text = si_text(other.dimension) if combined(unit.dimension, other.dimension, -1) else unit.text
    reading = f"in {si_text(other.dimension)}" if other.dimension else "as a plain ratio"
    if number.constant == 1 and other.factor < 1 and text == unit.text:  # 1 - voles / 100
        remedy = f"Divide {name} by ss.unit('{1 / other.factor:.10g} {text.removeprefix('1')}')"
    elif number.constant is not None:
        remedy = f"Write ss.unit('{number.constant:.10g} {text.removeprefix('1')}')"
        if not other.dimension and abs(number.constant) <= 1:
            remedy += f", or for that ratio ss.unit('{number.constant / unit.scale:.10g} {text}')"
    else:
        per_day = "/day" * (number.dimension == TIME)
        remedy = f"Multiply the number by its unit, such as ss.unit('{text}{per_day}')"
    source = "" if other.name == name else f", though {name} is in {unit.text}"
    return Mismatch(
        f"{sentence} A number with no unit would be read {reading}{source}. {remedy}, or make "
        "it a parameter with a unit."
    )


def _remedy(a: Number, b: Number) -> str:
    gap = dict(combined(a.dimension, b.dimension, -1))
    quantity, other = (b, a) if b.dimension else (a, b)
    if a.name.startswith("du."):
        return (
            "Each du.NAME is in NAME's unit per time. Check the parameters' units, and write "
            "constants with ss.unit."
        )
    if b.dimension == b.built_in == TIME and not b.name and a.dimension:
        per_time = si_text(combined(a.dimension, TIME, -1))
        return f"Give the plain value that multiplies the time a unit, such as {per_time!r}."
    if list(gap) == ["[time]"] and abs(gap["[time]"]) == 1:
        if dict(quantity.dimension).get("[time]", 0) > 0 and not other.dimension:
            return (
                "Divide the time by a duration such as ss.unit('day'), or give the plain value a "
                "unit of time."
            )
        return (
            "They differ by a time. In a rule, a rate times world.dt is the change in one step, "
            "and -math.expm1(-rate * world.dt) is the chance of an event in it."
        )
    if list(gap) == ["[length]"] and abs(gap["[length]"]) in (2, 3) and other.dimension:
        return (
            "They differ by an area or a volume. In a rule, a density times world.cell_size is "
            "the amount in a cell."
        )
    return (
        "Check the units of its traits, fields and parameters, and write constants with ss.unit. "
        + _as_formula(quantity)
    )


def _as_formula(number: Number) -> str:
    name, text = "value", si_text(number.dimension)
    if number.declared:
        name, text = number.declared.name, number.declared.unit.text
        name = name if name.startswith(("me.", "p.", "u.", "got.")) else "value"
    return f"For an empirical formula, take a plain number with ss.magnitude({name}, {text!r})."


def without_logarithm(number: Number) -> Number:
    if number.logarithm and number.declared:
        name, unit = number.declared
        raise Mismatch(
            f"It uses the logarithm of {name} (in {unit.text}), which would be that of its value "
            f"in SI. {_as_formula(number)}"
        )
    return replace(number, logarithm=PLAIN)


def in_si(number: Number, action: str) -> Number:
    """Refuse what depends on the unit, such as rounding, unless that is the SI one."""
    if number.declared:
        name, unit = number.declared
        text = unit.text if unit.dimension == number.dimension else si_text(number.dimension)
        source = "" if number.name == name else f", though {name} is in {unit.text}"
        raise Mismatch(
            f"It {action} {number}, which is held in SI{source}. Take a plain number first, in "
            f"the unit that you mean, as in ss.magnitude(value, {text!r})."
        )
    return on_scale(number, DIFFERENCE)


def check_divisor(number: Number, divisor: float) -> None:
    """Refuse `mass * loss / 100` and `co2 / 400`, whose divisor is meant in percent or ppm."""
    if number.share:
        name, unit = number.share
        is_level = (number.is_stored or unit.scale < 0.01) and 20 <= divisor <= 1 / unit.scale
        if is_level or math.isclose(divisor * unit.scale, 1):
            raise Mismatch(
                f"It divides by {divisor:g}, but {name} is held as a plain ratio, and not in "
                f"{unit.text}. Divide by ss.unit('{divisor:g} {unit.text}'), or take a plain "
                f"number first, with ss.magnitude(value, {unit.text!r})."
            )


def compared(a: Number, b: Number, action: str = "It compares {} with {}.") -> Number:
    """As `agree`, for values that are alternatives, and so must also share their zero."""
    for position, other in ((a, b), (b, a)):
        check_position(position, other, is_compared=action.startswith("It compares"))
    a, b = (replace(n, weights=None) if _is_endless(n) else n for n in (a, b))
    weights = _shared(a.weights, b.weights)
    is_apart = weights is not None and not weights and (a.shifted or b.shifted)
    if is_apart or _is_mean_in_degrees(a, b) or _is_mean_in_degrees(b, a):
        raise _wrong_zero(a, b, action.format(a, b) if a.is_bare or b.is_bare else "")
    return replace(agree(a, b, action), weights=weights or None, shifted=a.shifted | b.shifted)


def _is_mean_in_degrees(mean: Number, number: Number) -> bool:
    """Whether a running mean of temperatures meets a bare number that is too low to be kelvin."""
    is_mean = mean.weights is None and mean.dimension == TEMPERATURE and not mean.subtracted
    is_low = number.is_bare and 1e-9 < abs(number.constant or 0) < COLDEST
    return is_mean and is_low and bool(mean.shifted)


def _is_endless(number: Number) -> bool:
    return number.is_bare and not abs(number.constant or 0) < 1e9


def _shared(a: frozenset[float] | None, b: frozenset[float] | None) -> frozenset[float] | None:
    if a is None or b is None:
        return a or b
    return frozenset(x for x, y in product(a, b) if abs(x - y) < 1e-9)


def on_scale(number: Number, weights: frozenset[float]) -> Number:
    """Refuse a value that depends on where the zero of temperature is."""
    if number.shifted and _shared(number.weights, weights) == frozenset():
        raise _wrong_zero(number, Number(), "")
    return number


def _wrong_zero(a: Number, b: Number, sentence: str) -> Mismatch:
    names = a.shifted | b.shifted
    in_kelvin = {n.name for n in (a, b) if n.name and 1 in (n.weights or ())}
    listed = " and ".join(sorted(names))
    for number in (a, b):
        if number.is_bare and number.constant is not None:
            remedy = f"Write ss.unit('{number.constant:g} degC')."
            break
    else:
        remedy = (
            "Write a temperature as ss.unit('20 degC'), and give a change or a spread of "
            "temperature the unit delta_degC. For degrees above freezing use "
            "ss.magnitude(value, 'degC'), and for kelvin ss.magnitude(value, 'K')."
        )
    cause = f"The arithmetic on {listed} is in kelvin, so it would be off by 273 degrees."
    involved = names | in_kelvin | a.subtracted | b.subtracted
    return Mismatch(f"{sentence} {cause} {remedy}".strip(), involved)


def check_position(position: Number, other: Number, *, is_compared: bool) -> None:
    """Refuse to take a position, which is from the grid's corner, for a map coordinate."""
    if position.axis is None or other.axis is not None:
        return
    axis, origin, length = position.axis
    value = other.usual if other.constant is None else other.constant
    is_on_map = value is not None and origin <= value <= origin + length
    is_bare = not other.dimension and math.isfinite(value or 0) and (other.is_bare or bool(value))
    if (is_bare and is_compared) or (is_on_map and not -length <= (value or 0) <= length):
        raise Mismatch(
            f"In a rule, {axis} is metres from the grid's corner, but this map's {axis} starts at "
            f"{origin:.10g}. For the map's coordinate use map_{axis}, as in me.map_{axis}. For a "
            "distance from the corner, write it with its unit, as in ss.unit('500 m')."
        )


def check_argument(needed: Number, value: Number) -> None:
    """`needed` is named for the place, as in "the chance of ss.die"."""
    value = on_scale(without_logarithm(value), DIFFERENCE)
    agree(needed, value, "It uses {1} as {0}.")


def check_store(target: Number, value: Number) -> None:
    if value.is_id and not target.is_whole:
        raise Mismatch(
            f"It keeps an id in {target.name}, which is a float and would round it. "
            "Keep ids in an ss.Trait(kind=int)."
        )
    value = without_logarithm(value)
    if target.dimension == TEMPERATURE and value.shifted and not target.shifted:
        # Kelvin plus degrees Celsius could be a temperature, but is more often 273 too high.
        value = replace(value, weights=_shared(value.weights, frozenset({2.0})) or value.weights)
    compared(target, replace(value, axis=None), "It sets {} to {}.")


def check_row(row: Number, species: str) -> None:
    if row.is_id:
        raise Mismatch(f"It uses an id as a row. Look it up with ss.find(world.{species}, id).")
    if row.row_of and row.row_of != species:
        raise Mismatch(f"It uses a row of {row.row_of} as one of {species}.")
    if row.is_stored and not row.row_of:
        raise Mismatch(
            f"It uses {row.name or 'a trait'} as a row of {species}, but a row means the same "
            f"individual only until the rule ends. {_KEEP_AN_ID}"
        )


def check_id(value: Number) -> None:
    if value.row_of:
        raise Mismatch(
            f"It uses a row of {value.row_of} as an id. Read world.{value.row_of}[row].id."
        )
    if value.is_stored and not value.is_whole:
        raise Mismatch(
            f"It reads an id from {value.name or 'a trait'}, which is a float and would have "
            "rounded it. Keep ids in an ss.Trait(kind=int)."
        )


def check_cell(cell: Number) -> None:
    if cell.row_of:
        raise Mismatch(
            f"It uses a row of {cell.row_of} as a cell. Read world.{cell.row_of}[row].cell."
        )
