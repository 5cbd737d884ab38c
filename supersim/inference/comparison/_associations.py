"""Which animals have a trait: its correlations with their other traits, and with where they are."""

from collections.abc import Iterator

import numpy as np

from supersim import Field, Model
from supersim.engine.state import Batch, cells_under
from supersim.inference.comparison._cohort import sampled
from supersim.inference.comparison._compared import Compared
from supersim.inference.comparison._snapshots import EVEN, REGIONS, Snapshot, map_of


def partners(model: Model, compared: Compared, species: str) -> tuple[list[str], list[str]]:
    """The traits of a species that are compared, and the fields that have maps."""
    fields = [name for name in compared.habitats if isinstance(model.state[name], Field)]
    return list(_traits(model, compared).get(species, {})), fields


def associations(batch: Batch, compared: Compared) -> Iterator[Snapshot]:
    """With its `partners`, then with its mean among the others in a region, and with x, y and z."""
    for species, traits in _traits(batch.model, compared).items():
        table, rows = batch.tables[species], sampled(batch, species)
        worlds, grid = table.worlds()[rows], batch.grid
        columns = [table[trait][rows] for trait in traits]
        regions = np.zeros(len(rows), int)
        if compared.habitats:
            cells = cells_under(batch, table)[rows]
            fields = partners(batch.model, compared, species)[1]
            columns += [map_of(batch, name).ravel()[cells] for name in fields]
            columns += [table[axis][rows] for axis in table.axes]
            at = np.unravel_index(cells % grid.size, grid.shape)
            for index, length in zip(at, grid.shape, strict=True):
                regions = regions * REGIONS + index * REGIONS // length
        values, count = np.array(columns, float), len(traits)
        found = np.full((batch.size, count, len(values) + 1), np.nan)
        starts = np.searchsorted(worlds, np.arange(batch.size + 1))
        for world in np.flatnonzero(np.diff(starts)):
            own = slice(*starts[world : world + 2])
            found[world] = _correlations(values[:, own], count, regions[own])
        for k, name in enumerate(traits.values()):
            parts = [j for j in range(len(values)) if j != k]
            if compared.habitats:
                parts.insert(len(parts) - len(table.axes), len(values))
            if parts:
                yield "association", name, found[:, k, parts]


def _traits(model: Model, compared: Compared) -> dict[str, dict[str, str]]:
    """For each species and each of its traits, a name under which that is recorded."""
    found: dict[str, dict[str, str]] = {}
    for name in (*compared.series, *compared.traits):
        if (output := model._recordable[name]).trait and not output.dims:
            found.setdefault(output.source, {}).setdefault(output.trait, name)
    return found


def _correlations(values: np.ndarray, count: int, regions: np.ndarray) -> np.ndarray:
    """Of the first `count` rows with every row, and last with their own means among neighbours."""
    scores = _scores(values)
    own, others = scores[:count], np.bincount(regions)[regions] - 1
    around = [(np.bincount(regions, row)[regions] - row) / np.maximum(others, 1) for row in own]
    with_neighbours = (own * _scores(np.array(around))).sum(1)
    return np.column_stack([own @ scores.T, with_neighbours]) / own.shape[1]


def _scores(values: np.ndarray) -> np.ndarray:
    """In sds from the mean. A nearly even row has small scores, and so small correlations."""
    gaps = np.nan_to_num(values - values.mean(1, keepdims=True))
    sd = np.maximum(gaps.std(1, keepdims=True), EVEN * abs(values).mean(1, keepdims=True))
    return gaps / np.where(sd > 0, sd, np.inf)
