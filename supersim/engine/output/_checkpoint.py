"""The whole state of a batch as plain arrays, which is all that forking and saving need."""

from __future__ import annotations

import hashlib
import json
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from supersim.core._errors import ModelError, check_format
from supersim.core.files._overwriting import FileKind, writing
from supersim.core.model._fingerprint import edited
from supersim.core.model._model import Model
from supersim.core.model._plain_data import to_plain
from supersim.core.model._solver import SOLVER_STATE
from supersim.core.units._tons import with_short_tons, with_tons
from supersim.core.units._units import parse_unit
from supersim.engine.output._identity import saved_step, with_steps_as_saved
from supersim.engine.state._batch import Batch
from supersim.engine.state._initialisation import initialise

FORMAT_VERSION = 1


def arrays_of(batch: Batch) -> dict[str, np.ndarray]:
    arrays = {f"field/{name}": values for name, values in batch.fields.items()}
    arrays |= {f"memory/{name}": values for name, values in batch.memories.items()}
    for name, table in batch.tables.items():
        arrays[f"starts/{name}"] = table.starts
        arrays |= {f"column/{name}/{c}": table[c] for c in table.columns if not c.startswith("_")}
    return arrays | {"failed": batch.failed}


def fill(batch: Batch, arrays: Mapping[str, np.ndarray]) -> None:
    """Make an empty batch the same as the one that `arrays_of` was given."""
    for name, table in batch.tables.items():
        batch.make_room(name, arrays[f"starts/{name}"][-1])
        table.starts[:] = arrays[f"starts/{name}"]
    for key, values in arrays_of(batch).items():
        values[...] = arrays.get(key, 0) if SOLVER_STATE in key else arrays[key]
    batch.reasons = {int(w): "it had failed before" for w in np.flatnonzero(batch.failed)}


def graft(batch: Batch, arrays: Mapping[str, np.ndarray]) -> None:
    """As `fill`, from another model's batch. What that lacks starts from its initial values."""
    initialise(batch)
    for name, table in batch.tables.items():
        if (starts := arrays.get(f"starts/{name}")) is not None:
            batch.make_room(name, starts[-1])
            table.starts[:] = starts
            for trait in table.species.traits:
                table[trait].T[...] = batch.values[f"{name}.{trait}.initial"][table.worlds()]
    fill(
        batch,
        arrays_of(batch) | {k: values for k, values in arrays.items() if SOLVER_STATE not in k},
    )


def successor(old: Model, new: Model) -> Model:
    """The new model, unless it could not go on from the old one's state."""
    if not isinstance(new, Model):
        raise ModelError(f"Expected an ss.Model, but got {new!r}.")
    new = with_steps_as_saved(new, saved_step(old))
    before, after = structure(old), structure(new)
    for part in ("grid", "step", "start", "calendar"):
        if before[part] != after[part]:
            raise ModelError(
                f"A branch must keep the {part} of the simulation that it starts from."
            )
    forms = _forms(new)
    for name, form in _forms(old).items():
        if forms.get(name, form) != form:
            raise ModelError(
                f"A branch must declare {name} as the simulation that it starts from did."
            )
    return new


def _forms(model: Model) -> dict[str, tuple[Any, ...]]:
    items: dict[str, Any] = dict(model.state)
    for owner, item in model.state.items():
        items |= {f"{owner}.{name}": t for name, t in getattr(item, "traits", {}).items()}
    return {
        name: (
            parse_unit(getattr(item, "unit", "1")).dimension,
            *(getattr(item, key, None) for key in ("per", "size", "per_record", "kind")),
        )
        for name, item in items.items()
    }


def structure(model: Model) -> dict[str, Any]:
    """What must agree for saved state to mean the same in a model. Parameters are saved."""
    grid = to_plain(model.grid, lambda mask: hashlib.sha256(mask.tobytes()).hexdigest())
    state = [
        [item.name, *(getattr(item, key, None) for key in ("unit", "per", "size", "per_record"))]
        + [[n, t.unit, t.kind.__name__, t.size] for n, t in getattr(item, "traits", {}).items()]
        for item in model.state.values()
    ]
    return {
        "grid": grid,
        "start": model._calendar.start and str(model._calendar.start),
        "calendar": model.calendar,
        "step": saved_step(model),
        "state": state,
        "processes": [[process.name, process.when, process.where] for process in model.processes],
        "parameters": {name: p.unit for name, p in model.parameters.items()},
    }


def _is_saved_simulation(path: Path) -> bool:
    with path.open("rb") as file, np.load(file, allow_pickle=False) as saved:
        return {"structure", "format_version"} <= json.loads(str(saved["header"])).keys()


_SIMULATION = FileKind("a saved simulation", (), _is_saved_simulation)


def write(path: str | Path, header: dict[str, Any], batches: list[Batch], overwrite: bool) -> None:
    """A NumPy .npz file, with no pickles."""
    arrays: dict[str, Any] = {
        f"{k}/{key}": values
        for k, batch in enumerate(batches)
        for key, values in arrays_of(batch).items()
    }
    text = json.dumps(header | {"format_version": FORMAT_VERSION})
    with writing(path, _SIMULATION, overwrite) as draft, draft.open("wb") as file:
        np.savez(file, header=np.array(text), **arrays)


def read_arrays(path: str | Path) -> dict[str, np.ndarray]:
    try:
        with Path(path).open("rb") as file, np.load(file, allow_pickle=False) as saved:
            return dict(saved)
    except (zipfile.BadZipFile, ValueError, EOFError, TypeError, NotImplementedError):
        raise ModelError(f"{path} is damaged, or was not written by Simulation.save.") from None


def read(
    path: str | Path, model: Model
) -> tuple[Model, dict[str, Any], list[dict[str, np.ndarray]]]:
    """The model to go on with, the header, and the arrays of each batch."""
    arrays = read_arrays(path)
    if "header" not in arrays:
        raise ModelError(f"{path} was not written by Simulation.save.")
    header = json.loads(str(arrays.pop("header")))
    check_format(header["format_version"], FORMAT_VERSION, path)
    batches: dict[int, dict[str, np.ndarray]] = {}
    for name, values in arrays.items():
        number, _, key = name.partition("/")
        batches.setdefault(int(number), {})[key] = values
    model = with_steps_as_saved(model, header["structure"]["step"])
    for part, value in structure(model).items():
        saved = header["structure"][part]
        if part == "parameters":  # a later release may give a process more of them
            value = {name: unit for name, unit in value.items() if name in saved}
        if saved != value and with_tons(json.dumps(saved)) != with_tons(json.dumps(value)):
            raise ModelError(f"{path} was saved from another model: it differs in its {part}.")
    if changed := edited(header.get("code", {}), model.processes):
        raise ModelError(
            f"{path} was saved from another model: {changed}, or a value that it reads, has "
            "changed since. Load it with the process as it was. To go on under the new code, then "
            "call fork(new_model)."
        )
    header["parameters"] = with_short_tons(header["parameters"])
    return model, header, [batches[k] for k in sorted(batches)]
