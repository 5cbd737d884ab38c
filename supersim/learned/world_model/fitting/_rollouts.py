"""Step worlds one stage at a time, and keep as maps what each stage changed."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from supersim import Model
from supersim.engine.backends import Cluster, check_visible
from supersim.engine.loop import EachStage, Ensemble, Program, Progress
from supersim.engine.stages import Barrier
from supersim.engine.state import ONE_CELL, Batch, MemoryLimit
from supersim.learned.world_model._layers import Layer
from supersim.learned.world_model._roles import Roles, written
from supersim.learned.world_model.fitting._interventions import intervene

_BLOCK_BYTES = 1e6  # of one variable in one world


class Rollouts:
    """A step runs from one pass of the replaced processes to the end of their next."""

    def __init__(
        self,
        ensemble: Ensemble,
        roles: Roles,
        disturbed: Sequence[Layer],
        steps: int,
        stride: int,
        threads: int | None,
    ) -> None:
        self._ensemble, self._roles, self._disturbed = ensemble, roles, disturbed
        self._steps, self._stride, model = steps, stride, ensemble.model
        self._program, self._grid = Program(model, threads), model.grid or ONE_CELL
        self._layers = {name: Layer.of(item, model.grid) for name, item in model.state.items()}
        self._layers |= {layer.name: layer for layer in roles.given}
        #: For each stage, the variables that its changes go to. And each layer's events.
        self._destinations: list[list[str]] = []
        self.events: dict[str, list[str]] = {layer.name: [] for layer in roles.drawn}
        replaced, places = {p.name for p in roles.replaced}, []
        for k, stage in enumerate(self._program.stages):
            own = [p for p in model.processes if p.name in stage.members and p.when != "start"]
            names = [name for name in self.events if name in written(model, own)]
            if stage.members[0] in replaced:
                places.append(k)
                ending = f"by.{'+'.join(stage.members)}"
                for name in names:
                    self.events[name].append(ending.removeprefix("by."))
            else:
                ending = "intervention" if stage.schedules[0].is_pulse else "action"
            self._destinations.append([f"{name}.{ending}" for name in names])
        self._first, self._last = places[0], places[-1]
        changes = [n for names in self._destinations for n in names]
        changes += [f"{layer.name}.intervention" for layer in disturbed]
        self._variables = {n: self._layers[n.partition(".")[0]] for n in (*self._layers, *changes)}
        widest = max(layer.channels for layer in self._layers.values())
        self._block = max(1, min(int(_BLOCK_BYTES / 4 / widest / self._grid.size), steps + 1))

    def dims(self, name: str) -> tuple[str, ...]:
        layer = self._variables[name]
        space = self._grid.dims if layer.is_mapped else ()
        return ("replicate", "time", *space, *[f"{layer.name}.component"] * (layer.size > 1))

    def attrs(self, name: str) -> dict[str, str]:
        return {"units": self._variables[name].unit}

    def arrays(self, draft: Path | None, worlds: int | None = None) -> dict[str, Any]:
        lead = worlds or self._ensemble.size, self._steps + 1
        shapes = {name: self._shape(layer) for name, layer in self._variables.items()}
        if draft is None:
            size = 4 * math.prod(lead) * sum(map(math.prod, shapes.values()))
            MemoryLimit(None).require(size, "for the rollouts", "Write them to a store, with out=")
            return {name: np.empty((*lead, *shape), np.float32) for name, shape in shapes.items()}
        import zarr

        group = zarr.open_group(str(draft), zarr_format=2)
        return {
            name: group.create_array(
                name,
                shape=(*lead, *shape),
                chunks=(1, self._block, *shape),
                dtype="float32",
                fill_value=math.nan,
                attributes={"_ARRAY_DIMENSIONS": [*self.dims(name)], **self.attrs(name)},
            )
            for name, shape in shapes.items()
        }

    def __reduce__(self) -> tuple[Any, ...]:
        plan = self._ensemble, self._roles, self._disturbed, self._steps, self._stride
        return Rollouts, (*plan, 1)

    def run(self, arrays: Mapping[str, Any], bar: Progress, cluster: Cluster | None) -> None:
        most = max(1, int(1e8 / _BLOCK_BYTES / len(self._variables)))
        chunks = self._ensemble.chunks(min(self._ensemble.chunk_size(), most))
        if cluster is None:
            self._ensemble.warn_of_failures(self._fill(arrays, 0, chunks, bar))
            return
        is_stored, reasons = not isinstance(next(iter(arrays.values())), np.ndarray), list[str]()
        job = partial(self._fill_remotely, arrays if is_stored else None)
        for number, (found, why) in cluster.each(job, chunks):
            for name, values in found.items():
                arrays[name][chunks[number].start : chunks[number].stop] = values
            reasons += why
            bar.add(len(chunks[number]) * self._steps)
        self._ensemble.warn_of_failures(reasons)

    def _fill_remotely(self, stored: Mapping[str, Any] | None, worlds: range) -> tuple[Any, Any]:
        """Into the store, or without one into arrays that go back."""
        bar = Progress("", 1, False)
        if stored:
            check_visible(Path(next(iter(stored.values())).store.root))
            return {}, self._fill(stored, 0, [worlds], bar)
        own = self.arrays(None, len(worlds))
        return own, self._fill(own, worlds.start, [worlds], bar)

    def _fill(
        self, arrays: Mapping[str, Any], offset: int, chunks: list[range], bar: Progress
    ) -> list[str]:
        """The arrays begin at the world `offset`. Returns why worlds failed."""
        budget, reasons = MemoryLimit(None), list[str]()

        def work(worlds: range) -> None:
            batch = self._program.new_batch(self._ensemble, worlds, budget)
            self._program.begin(batch)
            rows = slice(worlds.start - offset, worlds.stop - offset)
            for first in range(0, self._steps + 1, self._block):
                times = range(first, min(first + self._block, self._steps + 1))
                records = []
                for time in times:
                    records.append(self._record(batch, time))
                    bar.add(batch.size * (time < self._steps))
                for name, array in arrays.items():
                    block = np.stack([record[name] for record in records], 1)
                    array[rows, times.start : times.stop] = block
            reasons.extend(batch.reasons.values())
            self._program.finish(batch)

        self._program.workers.each(work, chunks)
        return reasons

    def _record(self, batch: Batch, time: int) -> dict[str, np.ndarray]:
        now = {layer.name: layer.read(batch) for layer in self._roles.drawn}
        found: dict[str, Any] = {name: now.get(name, 0.0) for name in self._variables}
        steps, first, has_failed = batch.model._steps, time * self._stride, batch.failed > 0

        def book(names: Iterable[str]) -> None:
            for name in names:
                old, layer = now[self._variables[name].name], self._variables[name]
                now[layer.name] = layer.read(batch)
                found[name] = found[name] + (now[layer.name] - old)

        def look() -> None:
            batch.clock[0] = steps.time(first)
            found.update({n: a.read(batch) for n, a in self._layers.items() if n not in now})

        def advance(step: int, stage: int | None = None) -> None:
            observer = EachStage(lambda k: book(self._destinations[k]))
            self._program.advance(batch, steps.time(step), [observer], stage=stage)

        if time < self._steps:
            advance(first)
            if self._disturbed:
                tick = steps.tick(first)._replace(number=time)
                intervene(self._program, batch, self._disturbed, tick)
                book(f"{layer.name}.intervention" for layer in self._disturbed)
            advance(first, self._first)
            look()
            advance(first + self._stride - 1, self._last + 1)
        else:
            look()
        return {
            name: self._unstacked(
                layer, found[name], has_failed if name in now else batch.failed > 0
            )
            for name, layer in self._variables.items()
        }

    def _shape(self, layer: Layer) -> tuple[int, ...]:
        return (*(self._grid.shape if layer.is_mapped else ()), *[layer.size] * (layer.size > 1))

    def _unstacked(self, layer: Layer, maps: Any, has_failed: np.ndarray) -> np.ndarray:
        inside = layer.inside(self._grid)
        maps = np.where(inside & ~has_failed[:, None, None, None], maps, np.nan).astype(np.float32)
        if not layer.is_mapped:
            maps = maps[:, inside[..., 0]][:, None, :1]
        parts = maps.reshape(*maps.shape[:3], layer.depth, layer.size)
        return np.moveaxis(parts, 3, 1).reshape(len(maps), *self._shape(layer))


def grouped(model: Model, roles: Roles) -> Model:
    """The replaced processes together where the last of them stood, as their stand-in will be."""
    before, after = (Barrier(name=f"{side}_the_replaced") for side in ("before", "after"))
    group = [before, *roles.replaced, after]
    return model.replace({p.name: None for p in roles.replaced} | {roles.replaced[-1].name: group})
