"""A parameter that names a field or a trait is held to its own bounds, as a number would be."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from supersim.core._errors import ModelError
from supersim.core.model._state import bounds
from supersim.core.units._units import parse_unit
from supersim.engine.state._batch import Batch


@dataclass(frozen=True)
class Named:
    parameter: str
    #: A field, or SPECIES.TRAIT.
    source: str
    low: float
    high: float

    def watch(self, batch: Batch) -> None:
        if len(worlds := self._wrong(batch)):
            batch.fail(worlds, self._fault(batch))

    def refuse_if_fixed(self, batch: Batch) -> None:
        """If no process will change it first, a wrong value is a mistake in the model."""
        later = (
            batch.model._declarations[p.name]
            for p in batch.model.processes
            if p.when not in ("start", "birth")
        )
        if len(self._wrong(batch)) and not any(
            self.source in declared.writes for declared in later
        ):
            raise ModelError(f"{self._fault(batch)}. Correct its values, or name another.")

    def _wrong(self, batch: Batch) -> np.ndarray:
        owner, _, trait = self.source.partition(".")
        values = batch.backend.asarray(batch.tables[owner][trait] if trait else batch.fields[owner])
        is_wrong = (values < self.low) | (values > self.high)
        if not trait and batch.grid.mask is not None and values.shape[1] > 1:
            is_wrong &= batch.inside
        if not is_wrong.any():
            return np.zeros(0, int)
        is_wrong = batch.backend.to_numpy(is_wrong)
        worlds = (
            np.unique(batch.tables[owner].worlds()[is_wrong])
            if trait
            else np.flatnonzero(is_wrong.any(axis=1))
        )
        return worlds[batch.failed[worlds] == 0]

    def _fault(self, batch: Batch) -> str:
        declared = batch.model.parameters[self.parameter]
        limits = (
            f"{k}={v}" for k in ("low", "above", "high") if (v := getattr(declared, k)) is not None
        )
        return (
            f"{self.parameter} reads {self.source}, which lies outside its bounds "
            f"({', '.join(limits)})"
        )


def named_parameters(batch: Batch, processes: Iterable[str]) -> list[Named]:
    """Those whose source's own bounds do not already keep it within theirs."""
    model, found = batch.model, []
    for process in (p for p in model.processes if p.name in processes):
        traits = getattr(model.state.get(process._rows(model.state) or ""), "traits", {})
        for name in model._keywords[process.name].values():
            p = model.parameters[name]
            if not isinstance(p.value, str):
                continue
            unit = parse_unit(p.unit)
            low = -np.inf if p.low is None else unit.to_si(p.low)
            low = low if p.above is None else max(low, np.nextafter(unit.to_si(p.above), np.inf))
            high = np.inf if p.high is None else unit.to_si(p.high)
            least, most = bounds(traits.get(p.value) or model.state[p.value])  # type: ignore[arg-type]
            if least < low or most > high:
                source = f"{process._rows(model.state)}.{p.value}" if p.value in traits else p.value
                found.append(Named(name, source, low, high))
    return found
