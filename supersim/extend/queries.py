"""What a hook can ask about its model, its units and its other processes."""

import itertools
from typing import Any

from supersim.core.model import (
    Comparison,
    Condition,
    Coupling,
    Model,
    Process,
    parse_condition,
    reads_of,
)
from supersim.core.space import Shapes
from supersim.core.time import SET_UP, Tick
from supersim.core.units import YEAR, parse_unit

__all__ = [
    "birth_rates",
    "can_hold",
    "clauses_of",
    "first_to_act",
    "limits_on",
    "parse_unit",
    "reads_of",
    "rival_movers",
]

_HORIZON = 100 * YEAR  # searched for a time at which two processes both act
_MOST_STEPS = 400  # searched for a first act. Beyond them, only equal schedules are seen to meet.


def birth_rates(model: Model, species: str) -> list[Process]:
    """The continuous processes by which a species breeds, at the rate of a parameter `birth`."""
    pairs = ((p, model._declarations[p.name]) for p in model.processes if p.subject == species)
    return [p for p, its in pairs if its.breeds and its.is_continuous and "birth" in its.parameters]


def clauses_of(model: Model, process: Process) -> list[Comparison]:
    """The comparisons in a process's `where`."""
    options = getattr(model._conditions.get(process.name), "alternatives", ())
    return [c for option in options for c in option if not isinstance(c.source, Shapes)]


def limits_on(model: Model, species: str, trait: str) -> list[float]:
    """The values in SI with which the conditions of continuous processes compare a trait."""
    nodes = (n for n in Coupling.of(model).nodes if n.is_continuous and n.species == species)
    return [clause.limit for node in nodes for clause in node.clauses if clause.source == trait]


def can_hold(model: Model, process: Process, where: Any) -> bool:
    """Whether a process may apply to an animal that meets a condition."""
    species = process.subject or ""
    both = model._conditions.get(process.name, Condition(((),), frozenset()))
    if where:
        both = both.both(parse_condition(where, species, model.state, model.grid, model._steps, ""))
    traits = getattr(model.state[species], "traits", {})
    return both.can_hold([name for name, trait in traits.items() if trait.kind is not float])


def rival_movers(model: Model, mover: Process) -> list[Process]:
    """The other processes that keep moving the same animals at the same time."""
    if (key := f"rivals of {mover.name}") not in model._derived:
        others = (p for p in model.processes if p is not mover)
        model._derived[key] = {p.name for p in others if _is_rival(model, mover, p)}
    return [p for p in model.processes if p.name in model._derived[key]]


def _is_rival(model: Model, mover: Process, other: Process) -> bool:
    declared = model._declarations[other.name]
    if not declared.moves or declared.rows != mover.subject:
        return False
    own, others = (model._schedules[process.name] for process in (mover, other))
    # One that is no rate may act at moments, or by its own condition once in a life.
    if other.acts_as != "rate" and (others.is_pulse or declared.condition):
        return False
    periods = [schedule for schedule in (own, others) if schedule.is_period]
    ends = {time for period in periods for time in period.moments(Tick(0, 0.0, _HORIZON))}
    spans = (Tick(0, a, b - a) for a, b in itertools.pairwise(sorted({0.0, *ends, _HORIZON})))
    is_at_once = any(all(period.spans(span) for period in periods) for span in spans)
    return is_at_once and can_hold(model, other, mover._area or mover.where)


def first_to_act(model: Model, processes: list[Process]) -> list[Process]:
    """Those that act at the first date, or else in the first step, at which any does."""
    schedules = {p: model._schedules[p.name] for p in processes}
    ticks = map(model._steps.tick, range(_MOST_STEPS if model._dt and len(processes) > 1 else 0))
    for tick in itertools.chain([SET_UP], ticks):
        if acting := [p for p in processes if schedules[p].spans(tick)]:
            dates = {p: schedules[p].moments(tick)[0] for p in acting if schedules[p].is_dated}
            first = min(dates.values(), default=0.0)
            return [p for p in acting if model.discrete or dates.get(p, first) == first]
    return [p for p in processes if schedules[p] == schedules[processes[0]]]
