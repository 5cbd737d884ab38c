"""Measure batches as they run, and assemble the xarray result."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from supersim.core import ModelError, suggest, version
from supersim.core.model import BY, Model, Output, asked_for, check_countable
from supersim.core.space import MAPPING, cf_coords
from supersim.core.units import Unit, cf_text, parse_unit, spelt_out, time_unit
from supersim.engine.loop._ensemble import Ensemble
from supersim.engine.output._stores import Chunk, DiskStore, Layout, MemoryStore
from supersim.engine.output._tracks import LISTED, WORDS_PER_FIX, fixes, listed_variables, row_type
from supersim.engine.state._batch import Batch
from supersim.engine.state._mass_balance import track_mass_balance
from supersim.engine.state._measure import measure, note_births
from supersim.engine.state._memory import MemoryLimit
from supersim.io.models import code_attribute, described
from supersim.io.results import FORMAT_VERSION, SEALED

_COUNTED = ("budget", "events")  # by the batch, as it runs


def chosen_outputs(model: Model, record: str | Iterable[str] | None) -> dict[str, Output]:
    """Totals and the model's own outputs, and whatever else was asked for."""
    asked = asked_for(record)
    for name in asked:
        if name not in model._recordable:
            close = [n for n in model._recordable if n.startswith(f"{name}.") and BY not in n]
            hint = (
                f"Choose from: {', '.join(close)}." if close else suggest(name, model._recordable)
            )
            if name.endswith(".pedigree") and name.partition(".")[0] in model.state:
                hint = "A pedigree needs ss.organisms.Parentage among the processes."
            raise ModelError(f"Cannot record {name!r}. {hint}")
    names = [*(f"{name}.total" for name in model.state), *model.outputs, *asked]
    for name in names:
        check_countable(model, model._recordable[name])
    return {name: model._recordable[name] for name in names}


def layout_of(model: Model, outputs: Mapping[str, Output]) -> Layout:
    def of(output: Output) -> tuple[int, ...] | np.dtype:
        if output.statistic in LISTED:
            return row_type(model, output)
        return tuple(size for _, size in output.dims)

    return {name: of(output) for name, output in outputs.items()}


class Recorder:
    """Takes records into a store. Threads work on separate chunks, so it needs no lock."""

    def __init__(
        self,
        ensemble: Ensemble,
        outputs: dict[str, Output],
        times: np.ndarray,
        store: MemoryStore | DiskStore,
    ) -> None:
        self._ensemble, self.outputs, self.times, self._store = ensemble, outputs, times, store

    def start(self, batch: Batch, *, with_founders: bool) -> None:
        """Have the batch keep account of budgets, events and pedigrees from now on."""
        counted = {n: o for n, o in self.outputs.items() if o.statistic in _COUNTED}
        track_mass_balance(batch, counted)
        for name in (o.source for o in self.outputs.values() if o.statistic == "pedigree"):
            founders = np.full(batch.tables[name].size, with_founders)
            batch.births[name] = []
            batch.unbind()
            note_births(batch, name, founders, self.times[0])

    def take(self, batch: Batch, chunk: Chunk) -> None:
        """The chunk's next record."""
        for name, output in self.outputs.items():
            if output.statistic in ("total", "mean"):  # which need no work space
                self._take(batch, chunk, name)
                continue
            with batch.borrowing(_temporary_words(batch, output), "Taking a record"):
                self._take(batch, chunk, name)
        self.take_births(batch, chunk)
        chunk.records += 1

    def _take(self, batch: Batch, chunk: Chunk, name: str) -> None:
        output = self.outputs[name]
        entries = batch.mass_balance.entries if batch.mass_balance else {}
        if output.statistic == "tracks":
            time = self.times[chunk.records]
            self._store.append(name, chunk, fixes(batch, output.source, chunk.worlds.start, time))
        elif output.statistic != "pedigree":
            values = entries[name] if name in entries else measure(batch, output)
            self.put(name, chunk, values[None], batch.failed[None] if batch.reasons else None)

    def put(self, name: str, chunk: Chunk, values: np.ndarray, failed: np.ndarray | None) -> None:
        """From the chunk's next record on. Both arrays are by time and then by world."""
        if failed is not None:
            values = np.where(failed.T != 0, np.nan, values.T).T
        self._store.put(name, chunk, values)

    def take_births(self, batch: Batch, chunk: Chunk) -> None:
        for name, output in self.outputs.items() if batch.births else ():
            for born in batch.births[output.source] if output.statistic == "pedigree" else ():
                self._store.append(
                    name, chunk, born | {"world": born["world"] + chunk.worlds.start}
                )
        for pieces in batch.births.values():
            batch.charge(-sum(column.nbytes for born in pieces for column in born.values()), "")
            pieces.clear()

    def dataset(self, unit: Unit, chunks: Sequence[Chunk]) -> xr.Dataset:
        ensemble, model = self._ensemble, self._ensemble.model
        coords = _world_coords(ensemble) | {"time": time_coord(model, self.times, unit)}
        variables: dict[str, Any] = {}
        listed: dict[str, Any] = {}
        for name, output in self.outputs.items():
            if output.statistic in LISTED:
                rows, dates = self._store.table(name, chunks), partial(time_coord, model, unit=unit)
                listed |= listed_variables(ensemble, name, rows, dates)
                continue
            dims = (*ensemble.dims, "time", *(dim for dim, _ in output.dims))
            about = {"long_name": output.doc} | _units(output.unit)
            if output.statistic == "budget":
                coords[dims[-1]] = dims[-1], np.array(output.labels, str), {"long_name": "process"}
            if model.grid and "x" in dims:
                coords |= cf_coords(model.grid)
                about |= {"grid_mapping": MAPPING} if model.grid.crs else {}
            variables[name] = dims, self._store.array(name, chunks), about
        failed = np.zeros(ensemble.size, bool)
        failed[[chunk.worlds[k] for chunk in chunks for k, _ in chunk.failures]] = True
        about = {"long_name": "whether the world stopped early; it is NaN from then on"}
        variables["failed"] = ensemble.dims, failed.reshape(ensemble.shape), about
        attrs: dict[str, Any] = {
            "Conventions": "CF-1.10",
            "title": model.name,
            "history": f"Simulated by SuperSim {version()}",
            "model": json.dumps(described(model)),
            "seed": ensemble.seed,
            "version": version(),
            "format_version": FORMAT_VERSION,
        }
        attrs |= SEALED | code_attribute(model)
        if model.grid and model.grid.crs:
            attrs["crs"] = model.grid.crs
        return xr.Dataset(variables | listed, coords, attrs)


def _temporary_words(batch: Batch, output: Output) -> float:
    """What it takes to measure an output and hand it to a store."""
    if output.source in batch.fields or output.flows:
        return 2 * batch.fields[output.source].size if output.statistic == "values" else 0
    table = batch.tables[output.source]
    if output.statistic == "density":
        return 6 * table.size + 3 * batch.size * batch.grid.size
    return WORDS_PER_FIX * table.size if output.statistic == "tracks" else 0


def snapshot(
    ensemble: Ensemble, live: Mapping[range, Batch], record: Any, time: float, limit: MemoryLimit
) -> xr.Dataset:
    """Live worlds, as one time of a result."""
    model, asked = ensemble.model, asked_for(record)
    outputs = {n: o for n, o in chosen_outputs(model, record).items() if n in asked or not o.flows}
    for name in (n for n, o in outputs.items() if o.statistic in (*_COUNTED, "pedigree")):
        raise ModelError(f"{name} covers a span of time. Record it with `run`.")
    store = MemoryStore(ensemble, layout_of(model, outputs), 1, limit)
    recorder = Recorder(ensemble, outputs, np.array([time]), store)
    chunks = [Chunk(worlds, failures=[*batch.reasons.items()]) for worlds, batch in live.items()]
    for chunk in chunks:
        recorder.take(live[chunk.worlds], chunk)
    unit = model.duration or model.step
    return recorder.dataset(time_unit(unit) if unit else parse_unit("year"), chunks).isel(time=0)


def _world_coords(ensemble: Ensemble) -> dict[str, Any]:
    parameters = ensemble.model.parameters
    swept = {
        name: (
            "draw" if name in ensemble.draws else name,
            values,
            {"long_name": name} | _units(parse_unit(parameters[name].unit)),
        )
        for name, values in (ensemble.sweep | ensemble.draws).items()
    }
    counted = list(zip(ensemble.dims, ensemble.shape, strict=True))[len(ensemble.sweep) :]
    return swept | {dim: (dim, np.arange(size), {"long_name": dim}) for dim, size in counted}


def time_coord(
    model: Model, times: np.ndarray, unit: Unit
) -> tuple[str, np.ndarray, dict[str, str]]:
    if model.start is not None:
        return "time", model._calendar.dates(times), {"standard_name": "time", "axis": "T"}
    return "time", times / unit.scale, {"long_name": "time", "units": unit.text}


def _units(unit: Unit) -> dict[str, str]:
    return {} if unit.text == "1" else {"units": spelt_out(cf_text(unit))}
