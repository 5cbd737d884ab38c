"""What must be the same for a saved run to go on, part by part, so that a difference has a name."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Mapping
from typing import Any

from supersim.core.model._fingerprint import fingerprints
from supersim.core.model._model import Model
from supersim.core.units._tons import with_tons
from supersim.engine.loop._ensemble import Ensemble
from supersim.io.models._references import described

_SHOWN = 60


def identity(ensemble: Ensemble, outputs: Iterable[str]) -> dict[str, str]:
    """A key with a | is another reading of the part that it begins with."""
    model, data = ensemble.model, described(ensemble.model)
    parts: dict[str, Any] = {
        "its state": list(model.state),
        "its processes": [p.name for p in model.processes] + ["in discrete time"] * model.discrete,
        "its step": saved_step(model),
        **{f"its {key}": data.get(key) for key in ("grid", "start", "calendar", "solver")},
        "its sweep": list(ensemble.swept_lists.items()),
        "its draws": ensemble.drawn_lists,
        **{f"the parameter {name}": value for name, value in data["parameters"].items()},
        **{f"the declaration of {name}": item for name, item in data["state"].items()},
        "its replicates": ensemble.replicates,
        "its seed": ensemble.seed,
        "what it records": [sorted(outputs), dict(model.outputs)],
    }
    for process, plain in zip(model.processes, data["processes"], strict=True):
        parts[f"the process {process.name}"] = [plain, process.when, process.where]
    codes = fingerprints(process for process in model.processes if not process._origin)
    texts = {part: json.dumps(_essence(value), sort_keys=True) for part, value in parts.items()}
    texts |= {f"{p}|ton": with_tons(text) for p, text in texts.items() if with_tons(text) != text}
    return {part: _brief(text) for part, text in texts.items()} | {
        part: f"#{code}" for part, code in codes.items()
    }


def saved_step(model: Model) -> float | str | None:
    """Seconds if the steps are equal, and months if they follow the calendar."""
    steps = model._steps
    return steps.text(steps.dt) if steps.follow_calendar else model._dt


def with_steps_as_saved(model: Model, saved: float | str | None) -> Model:
    """A run that was saved at equal steps keeps them, so that no day is lived twice or left out."""
    is_changed = model._steps.follow_calendar and saved == model._dt
    return model.replace(step=f"{saved!r} s") if is_changed else model


def difference(saved: Mapping[str, str], now: Mapping[str, str]) -> str:
    """In words. A part that only one has is named in the lists of state or processes, or is new."""
    for part, value in now.items():
        if saved.get(part, value) not in (value, now.get(f"{part}|ton")):
            is_shown = not (value.startswith("#") or saved[part].startswith("#"))
            return part.partition("|")[0] + f" ({saved[part]} then, {value} now)" * is_shown
    return ""


def _brief(text: str) -> str:
    return text if len(text) <= _SHOWN else "#" + hashlib.sha256(text.encode()).hexdigest()


def _essence(data: Any) -> Any:
    """Without words that change no number. Data stand as their checksum, wherever they lie."""
    if isinstance(data, list):
        return [_essence(item) for item in data]
    if not isinstance(data, dict):
        return data
    idle = {"doc"} | ({"file", "packed"} if "sha256" in data else set())
    idle |= {"source"} if data.get("type") == "parameter" else set()
    return {key: _essence(item) for key, item in data.items() if key not in idle}
