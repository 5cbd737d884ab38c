"""To whom, where or if a process applies: the `where=` keyword."""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass
from typing import Any

from supersim.core._errors import ModelError, suggest
from supersim.core.model._outputs import Output, recordable
from supersim.core.model._process import readable_fields
from supersim.core.model._state import Species, State
from supersim.core.space._grid import Grid
from supersim.core.space._shapes import Shapes
from supersim.core.time._calendar import DATE
from supersim.core.time._steps import Steps
from supersim.core.units._units import Unit, convert, parse_unit, split

_OPERATORS = {
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
}
_CLAUSE = re.compile(rf"(not\s+)?([A-Za-z_][\w.]*)(?:\s*({'|'.join(_OPERATORS)})\s*([^<>=]+))?")


@dataclass(frozen=True)
class Comparison:
    #: A trait, a field, an axis or "time", or else a total or mean over the world, or an area.
    source: str | Output | Shapes
    compare: Callable[[Any, float], Any]
    #: In SI. For an axis it is from the grid's corner, and for an output in that one's unit.
    limit: float
    is_negated: bool


@dataclass(frozen=True)
class Condition:
    """Holds if all the clauses of any one alternative do."""

    alternatives: tuple[tuple[Comparison, ...], ...]
    reads: frozenset[str]

    def is_placed(self, grid: Grid) -> bool:
        """Whether it asks for coordinates or an area."""
        sources = (clause.source for option in self.alternatives for clause in option)
        return any(isinstance(source, Shapes) or source in grid.dims for source in sources)

    def both(self, other: Condition) -> Condition:
        pairs = tuple(a + b for a in self.alternatives for b in other.alternatives)
        return Condition(pairs, self.reads | other.reads)

    def can_hold(self, whole: Container[object]) -> bool:
        """Whether any values meet it, if those of the sources in `whole` are whole numbers."""

        def is_met(source: object, clauses: tuple[Comparison, ...]) -> bool:
            own = [clause for clause in clauses if clause.source == source]
            limits = [round(c.limit) if source in whole else c.limit for c in own]
            gaps = [1 if source in whole else 2 * math.ulp(limit) for limit in limits]
            values = (v + k * gap for v, gap in zip(limits, gaps, strict=True) for k in (-1, 0, 1))
            return any(all(c.compare(v, c.limit) != c.is_negated for c in own) for v in values)

        return any(all(is_met(c.source, option) for c in option) for option in self.alternatives)


def parse_condition(
    text: Any, subject: str, state: State, grid: Grid | None, steps: Steps, what: str
) -> Condition:
    """Comparisons joined by `and` and `or`, for the rows of a species, "cells" or "worlds"."""
    is_placed = grid is not None and subject != "worlds"
    if isinstance(text, Shapes):
        if grid is None or not is_placed:
            raise ModelError(
                f"{what} is made of shapes, but what it acts on has no place on a map."
            )
        text.cells(grid)
        return Condition(((Comparison(text, operator.ne, 0.0, False),),), frozenset())
    units: dict[str, Unit] = readable_fields(state, "world" if grid and not is_placed else None)
    origin = dict(zip("xyz", grid.origin, strict=False)) if grid and is_placed else {}
    units |= dict.fromkeys(origin, parse_unit("m"))
    units["time"] = parse_unit("s")
    species = state.get(subject)
    traits = species.traits if isinstance(species, Species) else {}
    units |= {name: parse_unit(trait.unit) for name, trait in traits.items() if not trait.size}
    outputs = {
        name: output
        for name, output in recordable(state, grid).items()
        if output.statistic in ("total", "mean") and not output.dims
    }
    alternatives = tuple(
        tuple(_clause(part, units, outputs, origin, steps, what) for part in option.split(" and "))
        for option in " ".join(str(text).split()).split(" or ")
    )
    reads = set()
    for source in (clause.source for option in alternatives for clause in option):
        if isinstance(source, Output):
            reads |= {source.source, ".".join(filter(None, (source.source, source.trait)))}
        elif isinstance(source, str) and source not in (*origin, "time"):
            reads.add(f"{subject}.{source}" if source in traits else source)
    return Condition(alternatives, frozenset(reads))


def _clause(
    text: str,
    units: Mapping[str, Unit],
    outputs: Mapping[str, Output],
    origin: Mapping[str, float],
    steps: Steps,
    what: str,
) -> Comparison:
    if not (match := _CLAUSE.fullmatch(text)):
        raise ModelError(
            f"{what} holds {text!r}. Write comparisons joined by `and` and `or`, without brackets, "
            "such as 'not is_female and age >= 2 year' or 'deer.total < 50'."
        )
    negation, name, symbol, value = match.groups()
    if name not in units and name not in outputs:
        raise ModelError(
            f"{what} uses {name!r}, which it cannot read. {suggest(name, [*units, *outputs])}"
        )
    source = outputs.get(name, name)
    if symbol is None:
        return Comparison(source, operator.ne, 0.0, bool(negation))
    if name == "time":
        moment, about = value.strip(), f"In {what}, time"
        is_date = DATE.fullmatch(moment)
        limit = (
            steps.calendar.seconds_to(moment, about)
            if is_date
            else steps.after(moment, about, allow_zero=True)
        )
        return Comparison(name, _OPERATORS[symbol], limit, bool(negation))
    unit = outputs[name].unit if name in outputs else units[name]
    limit = convert(value.strip(), unit, f"In {what}, {name}")
    if (
        name.endswith(".total")
        and (stated := split(value, name)[1])
        and stated.offset != unit.offset
    ):
        raise ModelError(
            f"In {what}, {name} is a sum of temperatures in {unit.text}, which has no value in "
            f"{stated.text}. Compare {name.removesuffix('total')}mean."
        )
    limit = limit if name in outputs else unit.to_si(limit) - origin.get(name, 0)
    return Comparison(source, _OPERATORS[symbol], limit, bool(negation))
