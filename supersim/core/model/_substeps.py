"""How many sub-steps a group of processes needs, from the time scales that each states.

The limits below were chosen so that means stay within a few percent of a very fine step's:
`verification/steps.py` measures that on random models.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import reduce
from typing import TYPE_CHECKING

import numpy as np

from supersim.core.model._coupling import Coupling, Group, Link, Node
from supersim.core.model._hook_checks import call_hook
from supersim.core.model._state import FENCE
from supersim.core.model._time_scales import Levels, TimeScales, Values, initial_levels
from supersim.core.space._grid import Grid
from supersim.core.units._units import YEAR

if TYPE_CHECKING:
    from supersim.core.model._model import Model

#: Rate times sub-step, for processes that simply follow one another. The error is about half of it.
FIRST_ORDER = 0.06
#: The same where rate laws take half a sub-step before the others and half after.
SYMMETRIC = 0.4
#: The share of a cell's contents that may leave it in a sub-step.
CROSSING = 0.15
#: The logarithm of the factor by which what has just arrived in a cell may grow in a sub-step.
_FRONT = 1.2
MOST_SUBSTEPS = 100_000
#: A much faster process is at rest whenever the slower has acted, so it need not be followed.
_STIFF = 10
_MOST_FOR_A_SOURCE = 64


@dataclass(frozen=True)
class Need:
    """Sub-steps in a second: if they are symmetric, and if all act in the order of the list."""

    split: Values = 0.0
    plain: Values = 0.0

    def __or__(self, other: Need) -> Need:
        return Need(np.fmax(self.split, other.split), np.fmax(self.plain, other.plain))

    def within(self, span: float) -> np.ndarray:
        """The number of sub-steps, or 0 where the order of the list serves as it is."""
        count = np.ceil(np.minimum(self.split * span, 1e18) - 1e-6).clip(1)
        return np.where(self.plain * span <= 1 + 1e-6, 0, count).astype(np.int64)


def need_of(coupling: Coupling, group: Group, levels: Levels) -> Need:
    with np.errstate(all="ignore"):
        if np.all(is_euler := _is_one_euler_step(coupling, group, levels)):
            return Need()
        scales = {k: _scales_of(coupling.nodes[k], levels) for k in group.nodes}
        needs = [Need(own.alone, own.alone) for own in scales.values()]
        needs += [_of_link(link, coupling, scales, levels) for link in group.links]
        need = reduce(Need.__or__, needs, Need())
        return replace(need, plain=np.where(is_euler, 0.0, need.plain))


def _is_one_euler_step(coupling: Coupling, group: Group, levels: Levels) -> Values:
    """Whether these are equations alone, for which one Euler step is asked, and would be stable.

    To take them in turn then errs in the same order as that step does.
    """
    model, nodes = levels.model, [coupling.nodes[k] for k in group.nodes]
    moves = [node for node in nodes if not node.is_law]
    if (model.solver.method, model.solver.substeps) != ("euler", 1) or not all(
        node.declared.coupling == "transport" and node.reads <= {node.moved, f"{node.moved}{FENCE}"}
        for node in moves
    ):
        return False
    leaving = (crossing(_scales_of(node, levels), model.grid) for node in moves)
    return reduce(np.maximum, leaving, 0.0) * (model._dt or 0.0) <= 1 + 1e-9


def _scales_of(node: Node, levels: Levels) -> TimeScales:
    def fastest(a: TimeScales, b: TimeScales) -> TimeScales:
        names = ("rate", "births", "is_source", "is_uneven", "diffusivity", "speed", "alone")
        found = {name: np.maximum(getattr(a, name), getattr(b, name)) for name in names}
        found["rates"] = {
            name: np.maximum(a.rates.get(name, 0.0), b.rates.get(name, 0.0))
            for name in (*a.rates, *b.rates)
        }
        return replace(a, **found)

    each = (call_hook(p, "declare_time_scales", TimeScales, levels) for p in node.processes)
    return reduce(fastest, each)


def crossing(scales: TimeScales, grid: Grid | None) -> Values:
    """The rate at which what it moves leaves a cell."""
    sides = [s for n, s in zip(grid.shape, grid.cell, strict=True) if n > 1] if grid else []
    spread = sum(2 / side**2 for side in sides)
    return scales.diffusivity * spread + scales.speed / min(sides, default=math.inf)


def _escape(scales: TimeScales, grid: Grid) -> Values:
    """The rate at which what it moves is lost at absorbing edges."""
    axes = zip(grid.shape, grid.cell, grid.boundary, strict=True)
    lengths = [n * side for n, side, edge in axes if edge == "absorbing"]
    return sum(scales.diffusivity * (math.pi / size) ** 2 + scales.speed / size for size in lengths)


def _between(slow: Values, fast: Values) -> Values:
    """What happens between two such rates, as an epidemic's waves do between births and cases."""
    return np.clip(np.sqrt(slow * fast), slow, _STIFF * slow)


def _of_link(link: Link, coupling: Coupling, scales: dict[int, TimeScales], levels: Levels) -> Need:
    nodes, grid = (coupling.nodes[link.source], coupling.nodes[link.target]), levels.model.grid
    a, b = scales[link.source], scales[link.target]
    limit = SYMMETRIC if any(node.is_halved for node in nodes) else FIRST_ORDER

    def need(rate: Values) -> Need:
        return Need(rate / limit, rate / FIRST_ORDER)

    def exactly(substeps: Values) -> Need:
        return Need(substeps, substeps)

    if coupling.sources.get(link.source) == link.target:
        # They are solved together, but must stay level with whatever changes the source.
        links = (other for group in coupling.groups for other in group.links)
        return Need(0.0, math.inf if any(other.target == link.source for other in links) else 0.0)

    if link.kind == "place":
        assert grid is not None and levels.model._dt
        leaving = crossing(a, grid)
        if nodes[1].moved:  # a cue that moves changes far more slowly than its cells turn over
            share = CROSSING if nodes[1].moved == link.name else 1.0
            return exactly(np.minimum(leaving, crossing(b, grid)) / share)
        contact = b.rate if b.contact is None else b.contact
        if nodes[1].is_law:
            contact = b.rates.get(link.name, contact)
            # Where nothing escapes, the order of the list moves totals only in the second order.
            rate = np.minimum(contact, _between(leaving, contact))
            is_closed = "absorbing" not in grid.boundary and not nodes[0].species
            found = Need(rate / limit, rate / (limit / 2 if is_closed else FIRST_ORDER))
            # However little arrives in an empty cell, when it does sets the speed of a front.
            found |= exactly((link.name in nodes[1].writes) * (leaving > 0) * b.births / _FRONT)
        else:
            found = exactly(np.minimum(contact / limit, _between(leaving, contact) / CROSSING))
        if link.name in nodes[1].writes - {nodes[1].species}:
            found |= need(b.is_source * 2 * _escape(a, grid))
            finest = _MOST_FOR_A_SOURCE / levels.model._dt
            found |= exactly(b.is_source * b.is_uneven * np.minimum(leaving, finest))
        return found

    if nodes[0].is_series:
        changes, response = 1 / a.interval, np.maximum(b.rate, crossing(b, grid))
        if link.source not in coupling.followed:
            changes = np.minimum(changes, np.maximum(2 * math.pi / YEAR / SYMMETRIC, response))
        # In sub-steps a series comes first, wherever it is listed.
        return Need(changes, changes if link.source < link.target else math.inf)

    change = a.births if link.kind == "births" else a.rates.get(link.name, a.rate)
    is_shared = link.name in nodes[1].writes
    response = b.rates.get(link.name, b.rate) if nodes[1].is_law else b.rate
    found = need(a.is_source * response if is_shared or not nodes[0].is_law else 0.0)
    if link.name in nodes[1].thresholds:  # it is switched on or off up to a sub-step late
        found |= exactly(np.maximum(b.rate, b.is_source * change) / FIRST_ORDER)
    if nodes[1].is_law and not is_shared:  # what it has added up lasts, however slowly it responds
        response = np.maximum(response, (b.is_source | (b.rate == 0)) / YEAR)
    # A field that only fills starts from nothing, so its reader cannot wait for the step's end.
    found |= Need(0.0, np.where(a.is_source & (np.asarray(a.rate) == 0), math.inf, 0.0))
    if nodes[1].moved or (not nodes[1].is_law and np.any(b.is_source)):
        return found | need(change)
    if limit == SYMMETRIC:
        slow, fast = np.minimum(change, response), np.maximum(change, response)
        return found | need(np.minimum(fast, _STIFF * slow))
    return found | need(_between(change, response))


def in_words(model: Model) -> list[str]:
    """A line for each group that takes sub-steps as the model starts."""
    coupling, levels, step, lines = Coupling.of(model), initial_levels(model), model._dt or 0.0, []
    for group in coupling.groups:
        if count := int(np.max(need_of(coupling, group, levels).within(step))):
            symmetric = any(coupling.nodes[k].is_halved for k in group.nodes)
            plural = f"{count:,} {'symmetric ' * symmetric}sub-step{'s' * (count > 1)}"
            lines.append(f"{names_of(coupling, group)}: about {plural} in a step")
    return lines


def names_of(coupling: Coupling, group: Group, most: int = 12) -> str:
    names = [process.name for k in group.nodes for process in coupling.nodes[k].processes]
    return ", ".join(names[:most]) + f" and {len(names) - most} more" * (len(names) > most)
