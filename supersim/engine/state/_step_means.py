"""Traits and fields that hold a mean over the last step, such as a ration or the rain.

When a step is taken in parts, each holds its value in the last part, until the step ends.
"""

from typing import Any

import numpy as np

from supersim.compiler import bind
from supersim.compiler.verbs import rows_of, worlds_of
from supersim.engine.backends._operations import Launch, Operation
from supersim.engine.state._batch import Batch

#: The share of a step at which classes are read: just short of half, where sub-steps meet.
MIDDLE = 0.499999


def adding_part(batch: Batch, name: str, share: float) -> Operation:
    """Count the present value of a field, or of SPECIES.TRAIT, for this share of the step."""
    return batch.bound((_add, name, share), _bound, name, _add, share)


def ending_step(batch: Batch, name: str) -> Operation:
    return batch.bound((_end, name), _bound, name, _end, 0.0)


def scaling_mean(
    batch: Batch, species: str, trait: str, factor: float, spared: np.ndarray | None = None
) -> Operation:
    """Multiply a trait, except in the rows for which `spared` is not 0."""
    table, has_spared = batch.tables[species], int(spared is not None)
    kernel = bind(
        _scale,
        worlds=batch.size,
        starts=table.starts,
        failed=batch.failed,
        values=table.storage(trait),
        factor=factor,
        has_spared=has_spared,
        spared=np.zeros(1, np.uint8) if spared is None else spared,
    )
    return Launch(kernel, table.starts)


def _bound(batch: Batch, name: str, body: Any, share: float) -> Launch:
    """Sums are of what exceeds the initial value, which one who is released so has until then."""
    species, _, trait = name.partition(".")
    if trait:
        table = batch.tables[species]
        values, sums, starts = table.storage(trait), table.storage(f"_{trait}"), table.starts
        initial = batch.values[f"{name}.initial"]
    else:
        values, sums = batch.fields[name].reshape(-1), batch.step_sums(name)
        starts, initial = (
            np.arange(batch.size + 1) * (values.size // batch.size),
            np.zeros(batch.size),
        )
    kernel = bind(
        body,
        worlds=batch.size,
        starts=starts,
        failed=batch.failed,
        share=float(share),
        values=values,
        sums=sums,
        initial=initial,
    )
    return Launch(kernel, starts)


def _scale(k: Any, first: int, last: int) -> int:
    for w in worlds_of(k, first, last):
        if not k.failed[w]:
            for row in rows_of(k, w, first, last):
                if not (k.has_spared and k.spared[row]):
                    k.values[row] *= k.factor
    return 0


def _add(k: Any, first: int, last: int) -> int:
    for w in worlds_of(k, first, last):
        if not k.failed[w]:
            for row in rows_of(k, w, first, last):
                k.sums[row] += k.share * (k.values[row] - k.initial[w])
    return 0


def _end(k: Any, first: int, last: int) -> int:
    for w in worlds_of(k, first, last):
        if not k.failed[w]:
            for row in rows_of(k, w, first, last):
                mean = k.initial[w] + k.sums[row]
                is_rounding = abs(mean) < 1e-12 * abs(k.initial[w])
                k.values[row], k.sums[row] = 0.0 if is_rounding else mean, 0.0
    return 0
