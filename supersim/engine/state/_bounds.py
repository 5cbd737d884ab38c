"""Mark a world as failed when its state becomes NaN or infinite, or leaves its bounds.

A parameter that names a field or a trait holds that to its own bounds too, as a number would be.
"""

from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from supersim.compiler import bind
from supersim.compiler.verbs import rows_of, worlds_of
from supersim.core import ModelError
from supersim.core.model import Field, Model, Species, Trait, bounds
from supersim.core.units import parse_unit
from supersim.engine.backends._operations import Launch, Operation, When
from supersim.engine.state._batch import Batch
from supersim.engine.state._words import as_numbers


def bounds_check(batch: Batch, process: str, names: Iterable[str]) -> Iterator[Operation]:
    """Of some fields and SPECIES.TRAITs, on behalf of a process."""
    for name in sorted(names):
        for item, arrays in _arrays(batch, name):
            if getattr(item, "kind", float) is float or (item.low, item.high) != (None, None):
                limits = f"low={item.low}, high={item.high}"
                reason = f"{process} left {name} NaN, infinite or outside its bounds ({limits})"
                yield _checking(batch, name, arrays, *bounds(item), reason)


def _checking(
    batch: Batch,
    name: str,
    arrays: tuple[Any, ...],
    low: float,
    high: float,
    reason: str,
) -> Operation:
    values, starts, counts = arrays
    wrong = batch.scratch("wrong", batch.size, np.int64)  # for each world, and last for any

    def fail() -> None:
        batch.fail(np.flatnonzero(wrong[:-1]), reason)
        wrong[:] = 0

    lines = np.atleast_2d(as_numbers(values))
    kernel = bind(
        _check,
        worlds=batch.size,
        failed=batch.failed,
        wrong=wrong,
        starts=starts,
        values=lines.reshape(-1),
        length=lines.shape[1],
        end=lines.size,
        low=float(low),
        high=float(high),
        counts=starts if counts is None else counts,
        has_counts=int(counts is not None),
        is_map=int(name in batch.fields),
    )
    return [Launch(kernel, starts), When(wrong[-1:], fail)]


def _arrays(batch: Batch, name: str) -> Iterator[tuple[Field | Trait, tuple[Any, ...]]]:
    """Values, where each world's begin, and any counts or mask that say which matter.

    The values are flat, but for a vector trait's, which have a line for each component.
    """
    owner, _, trait = name.partition(".")
    item = batch.model.state[owner]
    if isinstance(item, Field):
        values, inside = batch.fields[name], None
        if (mask := batch.grid.mask) is not None and batch.cells_of(item) > 1:
            inside = (mask.ravel().repeat(item.size) if item.size else mask.ravel()).view(np.uint8)
        yield item, (values.reshape(-1), np.arange(batch.size + 1) * values[0].size, inside)
    elif isinstance(item, Species) and trait:
        about, table = item.traits[trait], batch.tables[owner]
        yield about, (table.storage(trait).T, table.starts, table.storage("count"))


def _check(k: Any, first: int, last: int) -> int:
    for line in range(0, k.end, max(k.length, 1)):
        for w in worlds_of(k, first, last):
            outside = 0
            for row in rows_of(k, w, first, last):
                outside |= not (k.values[line + row] >= k.low) & (k.values[line + row] <= k.high)
            if not outside or k.failed[w]:
                continue
            for row in rows_of(k, w, first, last):  # the dead and masked cells do not matter
                matters = k.has_counts == 0 or k.counts[row - k.starts[w] * k.is_map] > 0
                if matters and not k.low <= k.values[line + row] <= k.high:
                    k.wrong[w] = k.wrong[k.worlds] = 1
    return 0


@dataclass(frozen=True)
class NamedParameter:
    #: A field, or SPECIES.TRAIT.
    source: str
    low: float
    high: float
    #: What to say if the source lies outside these.
    reason: str

    def check(self, batch: Batch) -> Iterator[Operation]:
        for _, arrays in _arrays(batch, self.source):
            yield _checking(batch, self.source, arrays, self.low, self.high, self.reason)

    def check_if_changed(self, batch: Batch) -> Operation:
        """A check passes over paused worlds, so it does not then count as made."""
        checks = [*self.check(batch)]
        is_needed = batch.has_paused or not is_constant(batch.model, self.source)
        return checks if is_needed else batch.driver.once(self, checks)

    def refuse_if_fixed(self, batch: Batch) -> None:
        """If no process will change it first, a wrong value is a mistake in the model."""
        later = (p.name for p in batch.model.processes if p.when not in ("start", "birth"))
        is_fixed = not any(self.source in batch.model._declarations[p].writes for p in later)
        known = set(batch.reasons)
        if is_fixed:
            batch.run(lambda batch: self.check(batch))
        if batch.reasons.keys() - known:
            raise ModelError(f"{self.reason}. Correct its values, or name another.")


def is_constant(model: Model, name: str) -> bool:
    """Whether it is a field that no process changes after the start."""
    later = (model._declarations[p.name] for p in model.processes if p.when != "start")
    return isinstance(model.state.get(name), Field) and not any(name in its.writes for its in later)


def named_parameters(batch: Batch, processes: Container[str]) -> list[NamedParameter]:
    """Those whose source's own bounds do not already keep it within theirs."""
    model, found = batch.model, []
    for process in (p for p in model.processes if p.name in processes):
        rows = model._declarations[process.name].rows or ""
        traits = getattr(model.state.get(rows), "traits", {})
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
                source = f"{rows}.{p.value}" if p.value in traits else p.value
                limits = {"low": p.low, "above": p.above, "high": p.high}
                shown = ", ".join(f"{k}={v}" for k, v in limits.items() if v is not None)
                reason = f"{name} reads {source}, which lies outside its bounds ({shown})"
                found.append(NamedParameter(source, low, high, reason))
    return found
