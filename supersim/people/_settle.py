"""Make the members of a species into people."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import ndtri

from supersim import Grid, ModelError, Species
from supersim.compiler import bind
from supersim.compiler.verbs import GOLDEN, fraction, mix, name_key
from supersim.core import whole_number
from supersim.core.model import AddedState, Declaration, State
from supersim.engine.backends import Launch, Operation, When
from supersim.engine.stages import keyed_uniforms
from supersim.engine.state import Batch, Table, blocks
from supersim.people._traits import (
    PERSONALITY,
    PLACES,
    TIES,
    PeopleProcess,
    chosen_value,
    traits_of_people,
)

_CANDIDATES = 32  # places that a newcomer compares
_INITIAL_TRUST = 0.6


class Settle(PeopleProcess):
    """Give each newcomer a personality, a home, work, a haunt and some acquaintances.

    The five traits of personality lie from 0 to 1, and are normal about their initial values.
    Home is the cell in which a person first stands. Workplaces and haunts are random cells, and
    each person takes the nearest of 32 that they look at. Those who arrive together stand in a
    ring, in order of workplace, and know their neighbours in it. Nobody inherits a memory.

    Args:
        memories: The length of each person's stream of memories.
        ties: The most people whom one can know.
    """

    diversity = chosen_value("1", "standard deviation of personality", 0.18, low=0, high=1)
    workmates = chosen_value("1", "people for each workplace", 4, low=1)
    regulars = chosen_value("1", "people for each haunt", 12, low=1)
    acquaintances = chosen_value(
        "1", "people known on arrival, rounded down to an even number", 4, low=0, whole=True
    )
    acts_as = "step"
    _writes = ("number", "goal", *PERSONALITY, *PLACES, *TIES)

    def __init__(
        self, species: str, *, memories: int = 32, ties: int = 24, **keywords: Any
    ) -> None:
        self._sizes = whole_number(memories, "memories", 4), whole_number(ties, "ties", 1)
        super().__init__(species, **keywords)

    def declare_state(self, state: State) -> AddedState:
        self.require_individuals(state, "gives each person a mind of their own")
        traits = traits_of_people(*self._sizes)
        own = self.find_in_state(state, self.subject, Species)
        for name in sorted(traits.keys() & own.traits.keys()):
            if own.traits[name].size != traits[name].size:
                raise ModelError(
                    f"{self.name} needs {self.subject}.{name} with size={traits[name].size}, as "
                    f"the {traits[name].doc}. Rename the other trait."
                )
        return AddedState(traits=traits)

    def declare_use(self, state: State, grid: Grid | None) -> Declaration:
        if grid is None or len(grid.shape) != 2:
            raise ModelError(
                f"{self.name} needs a 2-D grid, whose cells are the places where people meet. "
                "Try grid=ss.Grid((10, 10), cell='50 m')."
            )
        return replace(self._declare(state, grid), acts_at_start=True)

    def _if_due(self, batch: Batch, operations: Operation) -> Operation:
        table, found = batch.tables[self.subject], batch.scratch("has newcomers", 1, np.int64)[:1]
        search = bind(_find_newcomers, number=table.storage("number"), found=found)
        return [Launch(search, table.starts, cost=0), When(found, operations)]

    def _act(self, batch: Batch) -> None:
        table = batch.tables[self.subject]
        rows = np.flatnonzero(table["number"] == 0)
        worlds = table.worlds()[rows]
        keys = table["id"][rows].view(np.uint64)
        table["home"][rows] = table["goal"][rows] = batch.grid._cells_at(table)[rows]
        for part in blocks(len(rows), _CANDIDATES):
            self._draw_traits(batch, rows[part], worlds[part])

        order = np.lexsort([keys, table["work"][rows], worlds])
        first = np.searchsorted(worlds, worlds)
        latest = np.zeros(batch.size, np.int64)
        np.maximum.at(latest, table.worlds(), table["number"])
        table["number"][rows] = latest[worlds] + np.arange(len(rows)) - first + 1
        wanted = self._value(batch, "acquaintances")[worlds, 0]
        _acquaint(table, rows[order], first, np.bincount(worlds)[worlds], wanted)

    def _draw_traits(self, batch: Batch, rows: np.ndarray, worlds: np.ndarray) -> None:
        table = batch.tables[self.subject]
        keys, salt = table["id"][rows].view(np.uint64), int(batch.salt[0])
        uniforms = keyed_uniforms(keys, salt, len(PERSONALITY) + _CANDIDATES)

        def value(keyword: str) -> np.ndarray:
            return self._value(batch, keyword)[worlds, 0]

        for name, own in zip(PERSONALITY, uniforms.T, strict=False):
            table[name][rows] = (table[name][rows] + value("diversity") * ndtri(own)).clip(0, 1)
        for place, keyword in (("work", "workmates"), ("haunt", "regulars")):
            venues = np.maximum(1, np.round(np.diff(table.starts)[worlds] / value(keyword)))
            looked_at = (uniforms[:, -_CANDIDATES:] * venues[:, None]).astype(np.uint64)
            streams = mix(batch.keys ^ np.uint64(name_key(place)))[worlds, None]
            sites = fraction(mix(streams + looked_at * GOLDEN))
            table[place][rows] = _nearest(batch.grid, table["home"][rows], sites)


def _nearest(grid: Grid, homes: np.ndarray, sites: np.ndarray) -> np.ndarray:
    """For each home, the nearest of its row of sites, which are fractions of the open cells."""
    inside = np.flatnonzero(grid._inside)
    cells = inside[(sites * len(inside)).astype(np.int64)]
    there, here = np.divmod(cells, grid.shape[1]), np.divmod(homes[:, None], grid.shape[1])
    squared = np.zeros(cells.shape)
    for axis, n in enumerate(grid.shape):
        gap = abs(there[axis] - here[axis])
        gap = np.minimum(gap, n - gap) if grid.boundary[axis] == "periodic" else gap
        squared += (gap * grid.cell[axis]) ** 2
    return cells[np.arange(len(cells)), squared.argmin(axis=1)]


def _find_newcomers(k: Any, first: int, last: int) -> int:
    found = 0
    for row in range(first, last):
        found |= k.number[row] == 0
    if found:
        k.found[0] = 1
    return 0


def _acquaint(
    table: Table, ring: np.ndarray, first: np.ndarray, length: np.ndarray, wanted: np.ndarray
) -> None:
    """Each world's ring is `length` rows of `ring`, from `first`."""
    place, slots = np.arange(len(ring)) - first, table["ties"].shape[1]
    known = np.minimum(np.minimum(wanted, slots) // 2 * 2, length - 1)
    table["ties"][ring] = 0
    for slot in range(int(known.max())):
        offset, has = (slot // 2 + 1) * (-1) ** slot, slot < known
        table["ties"][ring, slot] = table["id"][ring[first + (place + offset) % length]] * has
        table["trust"][ring, slot] = _INITIAL_TRUST * has
    table["tie_count"][ring] = known
