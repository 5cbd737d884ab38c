"""What must be the same for a saved run to go on, part by part, so that a difference has a name."""

import hashlib
import json
from collections.abc import Container, Iterable, Mapping
from typing import Any

from supersim.core import ModelError
from supersim.core.model import SOLVER_STATE, Model, check_model, fingerprints, to_plain
from supersim.core.units import parse_unit, with_tons
from supersim.engine.loop._ensemble import Ensemble
from supersim.io.models import described

_SHOWN = 60


def identity(ensemble: Ensemble, outputs: Iterable[str]) -> dict[str, str]:
    """A key with a | is another reading of the part that it begins with."""
    model, data = ensemble.model, described(ensemble.model)
    parts: dict[str, Any] = {
        "its state": list(model.state),
        "its processes": [p.name for p in model.processes] + ["in discrete time"] * model.discrete,
        "its step": _saved_step(model),
        **{f"its {key}": data.get(key) for key in ("grid", "start", "calendar", "solver")},
        "its sweep": list(ensemble.swept_lists.items()),
        "its draws": {name: values.tolist() for name, values in ensemble.draws.items()} or None,
        **{f"the parameter {name}": value for name, value in data["parameters"].items()},
        **{f"the declaration of {name}": item for name, item in data["state"].items()},
        "its replicates": ensemble.replicates,
        "its seed": ensemble.seed,
        "what it records": [sorted(outputs), dict(model.outputs)],
    }
    for process, plain in zip(model.processes, data["processes"], strict=True):
        parts[f"the process {process.name}"] = [plain, process.when, process.where]
    return as_identity(parts, fingerprints(p for p in model.processes if not p._origin))


def simulation_identity(model: Model, parameters: Container[str]) -> dict[str, str]:
    """Less than a run's, since a simulation brings the values of its `parameters` with it."""
    parts = _structure(model)
    # A later release may give a process more parameters.
    parts["parameters"] = {n: p.unit for n, p in model.parameters.items() if n in parameters}
    return as_identity({f"its {k}": v for k, v in parts.items()}, fingerprints(model.processes))


def as_identity(parts: Mapping[str, Any], codes: Mapping[str, str]) -> dict[str, str]:
    """Each part as JSON, or if that is long as its hash; and the fingerprints of the code."""
    texts = {part: json.dumps(_essential(value), sort_keys=True) for part, value in parts.items()}
    texts |= {f"{p}|ton": with_tons(text) for p, text in texts.items() if with_tons(text) != text}
    hashes = {part: f"#{code}" for part, code in codes.items()}
    return {part: _shortened(text) for part, text in texts.items()} | hashes


def branch_model(old: Model, new: Model) -> Model:
    """The new model, unless it could not go on from the old one's state."""
    check_model(new)
    new = with_steps_as_saved(new, _saved_step(old))
    before, after = _structure(old), _structure(new)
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
    return _memories(model) | {
        name: (
            parse_unit(getattr(item, "unit", "1")).dimension,
            *(getattr(item, key, None) for key in ("per", "size", "per_record", "kind")),
        )
        for name, item in items.items()
    }


def _memories(model: Model) -> dict[str, tuple[Any, ...]]:
    return {name: form for name, form in model._memories.items() if SOLVER_STATE not in name}


def _structure(model: Model) -> dict[str, Any]:
    """What must agree for saved state to mean the same in a model."""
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
        "step": _saved_step(model),
        "state": state,
        "memories": _memories(model),
        "processes": [[process.name, process.when, process.where] for process in model.processes],
    }


def _saved_step(model: Model) -> float | str | None:
    """Seconds if the steps are equal, and months if they follow the calendar."""
    steps = model._steps
    return steps.text(steps.dt) if steps.follow_calendar else model._dt


def with_steps_as_saved(model: Model, saved: float | str | None) -> Model:
    """A run that was saved at equal steps keeps them, so that no day is lived twice or left out."""
    is_changed = model._steps.follow_calendar and saved == model._dt
    return model.replace(step=f"{saved!r} s") if is_changed else model


def with_steps_of(model: Model, identity: Mapping[str, str]) -> Model:
    return with_steps_as_saved(model, json.loads(identity["its step"]))


def difference(saved: Mapping[str, str], now: Mapping[str, str]) -> str:
    """In words. A part that only one has is named in the lists of state or processes, or is new."""
    for part, value in now.items():
        if saved.get(part, value) not in (value, now.get(f"{part}|ton")):
            is_shown = not (value.startswith("#") or saved[part].startswith("#"))
            return part.partition("|")[0] + f" ({saved[part]} then, {value} now)" * is_shown
    return ""


def _shortened(text: str) -> str:
    return text if len(text) <= _SHOWN else "#" + hashlib.sha256(text.encode()).hexdigest()


def _essential(data: Any) -> Any:
    """Without words that change no number. Data stand as their checksum, wherever they lie."""
    if isinstance(data, list):
        return [_essential(item) for item in data]
    if not isinstance(data, dict):
        return data
    idle = {"doc"} | ({"file", "packed"} if "sha256" in data else set())
    idle |= {"source"} if data.get("type") == "parameter" else set()
    return {key: _essential(item) for key, item in data.items() if key not in idle}
