"""The .npz file of `Simulation.save`, which holds the header and the arrays of every batch."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from supersim.core.files import FileKind, writing
from supersim.core.model import Model
from supersim.engine.output._batch_arrays import arrays_of
from supersim.engine.output._identity import simulation_identity, with_steps_of
from supersim.engine.output._run_state import RunState, StateFile, write_arrays
from supersim.engine.state._batch import Batch


def _is_saved_simulation(path: Path) -> bool:
    with path.open("rb") as file, np.load(file, allow_pickle=False) as saved:
        keys = json.loads(str(saved["header"])).keys()
    return "format_version" in keys and ("runs" in keys or "structure" in keys)


_SIMULATION = FileKind("a saved simulation", (), _is_saved_simulation)


def write_simulation(
    path: str | Path, state: RunState, batches: Sequence[Batch], overwrite: bool
) -> None:
    arrays = {f"{k}/{key}": v for k, b in enumerate(batches) for key, v in arrays_of(b).items()}
    with writing(path, _SIMULATION, overwrite) as draft:
        write_arrays(draft, {"header": np.array(state.to_json())} | arrays)


def read_simulation(
    path: Path, model: Model
) -> tuple[Model, RunState, list[dict[str, np.ndarray]]]:
    """The model to go on with, the header, and the arrays of each batch."""
    file = StateFile(
        path,
        f"The simulation {path}",
        "Load it with the model as it was. To go on under another, then call fork(new_model).",
        "Restore it from a copy, and check that Simulation.save wrote it.",
    )
    arrays = file.read_arrays(path)
    state = file.read(str(arrays.pop("header", "")))
    batches: dict[int, dict[str, np.ndarray]] = {}
    for name, values in arrays.items():
        number, _, key = name.partition("/")
        batches.setdefault(int(number), {})[key] = values
    saved = state.runs[""]
    model, parameters = with_steps_of(model, saved.identity), saved.details["parameters"]
    file.check(saved, simulation_identity(model, parameters))
    return model._with_own(parameters), state, [batches[k] for k in sorted(batches)]
