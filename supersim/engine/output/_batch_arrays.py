"""The whole state of a batch as plain arrays, which is all that forking and saving need."""

from collections.abc import Mapping

import numpy as np

from supersim.core.model import SOLVER_STATE
from supersim.engine.state._batch import Batch
from supersim.engine.state._initialisation import initialise


def arrays_of(batch: Batch) -> dict[str, np.ndarray]:
    arrays = {f"field/{name}": values for name, values in batch.fields.items()}
    arrays |= {f"memory/{name}": values for name, values in batch.memories.items()}
    for name, table in batch.tables.items():
        arrays[f"starts/{name}"] = table.starts
        arrays |= {f"column/{name}/{c}": table[c] for c in table.columns if not c.startswith("_")}
    entries = batch.mass_balance.entries if batch.mass_balance else {}
    return arrays | {"failed": batch.failed} | {f"ledger/{n}": v for n, v in entries.items()}


def fill(batch: Batch, arrays: Mapping[str, np.ndarray]) -> None:
    """Make an empty batch the same as the one that `arrays_of` was given."""
    for name, table in batch.tables.items():
        batch.make_room(name, arrays[f"starts/{name}"][-1])
        table.starts[:] = arrays[f"starts/{name}"]
    for key, values in arrays_of(batch).items():
        values[...] = arrays.get(key, 0) if SOLVER_STATE in key else arrays[key]
    batch.reasons = {int(w): "it had failed before" for w in np.flatnonzero(batch.failed)}


def fill_branch(batch: Batch, arrays: Mapping[str, np.ndarray]) -> None:
    """As `fill`, from another model's batch. What that lacks starts from its initial values."""
    initialise(batch)
    for name, table in batch.tables.items():
        if (starts := arrays.get(f"starts/{name}")) is not None:
            batch.make_room(name, starts[-1])
            table.starts[:] = starts
            for trait in table.species.traits:
                table[trait].T[...] = batch.values[f"{name}.{trait}.initial"][table.worlds()]
    kept = {key: values for key, values in arrays.items() if SOLVER_STATE not in key}
    fill(batch, arrays_of(batch) | kept)
