"""The worlds of one side of a fidelity report, and their copies that are disturbed midway."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from supersim.core._errors import ModelError, suggest
from supersim.core._model import Model
from supersim.core._state import Field, Species
from supersim.core._units import parse_unit
from supersim.engine._measure import measure
from supersim.engine._progress import Progress
from supersim.engine._simulation import Simulation

_MAPS = 10  # times at which the pattern in space is measured


@dataclass
class Runs:
    """Arrays of (worlds, times) by name. `shaken` covers the second half, after the disturbance."""

    series: dict[str, np.ndarray]
    shaken: dict[str, np.ndarray]
    patterns: dict[str, np.ndarray]
    seconds: float
    failed: np.ndarray


def chosen_disturbance(
    reference: Model, candidate: Model, given: Any
) -> tuple[Callable[[Simulation], Any], str]:
    if callable(given):
        return given, "your disturbance was made"
    later = (
        reference._declarations[p.name].writes for p in reference.processes if p.when != "start"
    )
    changing = frozenset().union(*later)
    shared = [n for n in reference.state if n in candidate.state]
    if not shared:
        raise ModelError("The models have no field or species in common, so nothing to compare.")
    amounts = [
        n
        for n in shared
        if getattr(reference.state[n], "low", 0) == 0
        and getattr(reference.state[n], "per", "cell") == "cell"
        and not _zero(reference, n)
    ]
    name = given or next((n for n in amounts if n in changing), shared[0])
    if name not in shared:
        raise ModelError(
            f"The models do not both have {name!r} to disturb. {suggest(name, shared)}"
        )

    def halve(simulation: Simulation) -> None:
        if isinstance(simulation.model.state[name], Field):
            zero = _zero(simulation.model, name)
            for batch in simulation._batches:
                values, mask = batch.fields[name], batch.grid.mask
                batch.drop_anchors()
                values *= 0.5
                if zero:
                    values += zero / 2
                    if mask is not None and values.shape[1] == mask.size:
                        values *= mask.ravel()
        else:  # ids are random numbers
            ids = np.concatenate([batch.tables[name]["id"] for batch in simulation._batches])
            simulation.remove(name, ids[ids & 2 > 0])

    return halve, f"{name} was halved"


def _zero(model: Model, name: str) -> float:
    """In SI. That of a temperature in degC is not 0."""
    return parse_unit(getattr(model.state[name], "unit", "1")).offset


def followed(
    live: Simulation,
    names: list[str],
    lead: float,
    every: float,
    records: int,
    shake: Any,
    bar: Progress,
) -> Runs:
    model, spent = live.model, 0.0
    mapped = {n: m for n in names if (m := _map_of(model, n))}

    def read(simulation: Simulation, name: str) -> np.ndarray:
        return np.concatenate(
            [measure(batch, model._recordable[name]) for batch in simulation._batches]
        )

    for _ in range(20 * (lead > 0)):
        live.advance(model._steps.text(lead / 20))
        bar.add(lead / 20)
    series = {name: [read(live, name)] for name in names}
    shaken: dict[str, list[np.ndarray]] = {name: [] for name in names}
    patterns: dict[str, list[np.ndarray]] = {name: [] for name in mapped}
    twin = None
    for k in range(1, records + 1):
        for simulation, found in ((live, series), (twin, shaken)):
            if simulation is not None:
                began = time.perf_counter()
                simulation.advance(model._steps.text(every))
                spent += (time.perf_counter() - began) * (found is series)
                for name in names:
                    found[name].append(read(simulation, name))
                bar.add(every)
        for name in mapped if (records - k) % -(-records // _MAPS) == 0 else ():
            patterns[name].append(_moran(read(live, mapped[name]), model))
        if k == records // 2:
            shake(twin := live.fork())
    assert twin is not None
    failed = np.concatenate(
        [a.failed | b.failed for a, b in zip(live._batches, twin._batches, strict=True)]
    )
    stacked = (
        {n: np.stack(v, 1).astype(float) for n, v in own.items()}
        for own in (series, shaken, patterns)
    )
    return Runs(*stacked, spent, failed > 0)  # type: ignore[call-arg,arg-type]


def _map_of(model: Model, name: str) -> str | None:
    item = model.state.get(name.removesuffix(".total"))
    if (
        item is None
        or model.grid is None
        or model.grid.size < 4
        or getattr(item, "per", "") == "world"
    ):
        return None
    return f"{item.name}.density" if isinstance(item, Species) else item.name


def _moran(maps: np.ndarray, model: Model) -> np.ndarray:
    """Moran's I among cells that share a face. An even map has 0."""
    assert model.grid
    inside = np.ones(model.grid.shape, bool) if model.grid.mask is None else model.grid.mask
    maps, axes = maps.reshape(-1, *inside.shape), tuple(range(1, inside.ndim + 1))
    means = maps.mean(axes, where=inside, keepdims=True)
    gaps, alike, pairs = np.where(inside, maps - means, 0), 0, 0
    for axis in range(inside.ndim):
        lined, open_ = np.moveaxis(gaps, axis + 1, -1), np.moveaxis(inside, axis, -1)
        alike = alike + (lined[..., 1:] * lined[..., :-1]).sum(axes)
        pairs += (open_[..., 1:] & open_[..., :-1]).sum()
    variance = (gaps**2).sum(axes) / inside.sum()
    is_even = variance <= (1e-9 * means.ravel()) ** 2
    return np.where(is_even, 0, alike / max(pairs, 1) / np.where(is_even, 1, variance))
