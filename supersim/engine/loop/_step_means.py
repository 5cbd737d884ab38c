"""Traits and fields that hold a mean over the last step, such as a ration or the rain.

When a step is taken in parts, each holds its value in the last part, until the step ends.
"""

from typing import Any

import numpy as np

from supersim.compiler import Kernel, bind
from supersim.compiler.verbs import rows_of, worlds_of
from supersim.engine.state._batch import Batch

#: The share of a step at which classes are read: just short of half, where sub-steps meet.
MIDDLE = 0.499999


def add_part(batch: Batch, name: str, share: float) -> None:
    """Count the present value of a field, or of SPECIES.TRAIT, for this share of the step."""
    _run(batch, name, _add, share)


def end_step(batch: Batch, name: str) -> None:
    _run(batch, name, _end, 0.0)


def _run(batch: Batch, name: str, body: Any, share: float) -> None:
    kernel: Kernel = batch.bound((body, name), _bound, name, body)
    members = kernel.view.members
    members["share"][0] = share
    batch.backend.launch(kernel, members["starts"].item(-1))


def _bound(batch: Batch, name: str, body: Any) -> Kernel:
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
    return bind(
        body,
        worlds=batch.size,
        starts=starts,
        failed=batch.failed,
        share=batch.zeros(1),
        values=values,
        sums=sums,
        initial=initial,
    )


def _add(k: Any, first: int, last: int) -> int:
    for w in worlds_of(k, first, last):
        if not k.failed[w]:
            for row in rows_of(k, w, first, last):
                k.sums[row] += k.share[0] * (k.values[row] - k.initial[w])
    return 0


def _end(k: Any, first: int, last: int) -> int:
    for w in worlds_of(k, first, last):
        if not k.failed[w]:
            for row in rows_of(k, w, first, last):
                mean = k.initial[w] + k.sums[row]
                is_rounding = abs(mean) < 1e-12 * abs(k.initial[w])
                k.values[row], k.sums[row] = 0.0 if is_rounding else mean, 0.0
    return 0
