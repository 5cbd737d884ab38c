"""What must be the same for a saved run to go on, part by part, so that a difference has a name."""

from __future__ import annotations

import hashlib
import inspect
import json
import sys
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from supersim.compiler._survey import survey
from supersim.core._process import Process
from supersim.core._version import version
from supersim.engine._ensemble import Ensemble
from supersim.io._references import described

_SHOWN = 60
# Bytecode is comparable only under one Python, and one way of reading it.
_CODE = f"the code of {{}}|{sys.version_info[:2]} {version()} 2"


def identity(ensemble: Ensemble, outputs: Iterable[str]) -> dict[str, str]:
    model, data = ensemble.model, described(ensemble.model)
    parts: dict[str, Any] = {
        "its state": list(model.state),
        "its processes": [process.name for process in model.processes],
        "its step": model._dt,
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
        if plain["type"] == "own" and not process._origin:
            parts[_CODE.format(process.name)] = _code(process)
    return {part: _brief(value) for part, value in parts.items()}


def difference(saved: Mapping[str, str], now: Mapping[str, str]) -> str:
    """In words. A part that only one has is named in the lists of state or processes, or is new."""
    for part, value in now.items():
        if saved.get(part, value) != value:
            is_shown = not (value.startswith("#") or saved[part].startswith("#"))
            return part.partition("|")[0] + f" ({saved[part]} then, {value} now)" * is_shown
    return ""


def _brief(value: Any) -> str:
    text = json.dumps(_essence(value), sort_keys=True)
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


def _code(process: Process) -> list[Any]:
    functions = [getattr(process, name, None) for name in ("_function", "_then")]
    if functions[0]:
        fingerprints = [survey(function).fingerprint for function in functions if function]
        return [*fingerprints, getattr(process, "_over", None), getattr(process, "_turns", 1)]
    own = [cls for cls in type(process).__mro__ if not cls.__module__.startswith("supersim.")]
    members = [{n: v for n, v in vars(cls).items() if not n.startswith("__")} for cls in own]
    return _contents([members, vars(process)], set())


def _contents(value: Any, seen: set[int]) -> Any:
    """Numbers, text, arrays and the user's own functions, at any depth. Of the rest, the type."""
    if value is None or isinstance(value, bool | int | float | str):
        return repr(value)
    if id(value) in seen:
        return None
    seen = seen | {id(value)}
    if isinstance(value, Mapping):
        return {str(key): _contents(item, seen) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_contents(item, seen) for item in value]
    if callable(getattr(value, "state_dict", None)) and not isinstance(value, type):
        return _contents(value.state_dict(), seen)
    if hasattr(value, "__array__") and not isinstance(value, type):
        array = np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)
        return hashlib.sha256(array.tobytes()).hexdigest() if array.dtype.kind in "biuf" else None
    if inspect.isfunction(value) and "-packages" not in value.__code__.co_filename:
        if value.__module__.startswith("supersim."):
            return value.__name__
        code, named = value.__code__, inspect.getclosurevars(value)
        numbers = [c for c in code.co_consts if isinstance(c, int | float)]
        used = [value.__defaults__, named.nonlocals, named.globals]
        return [code.co_code.hex(), code.co_names, numbers, _contents(used, seen)]
    return type(value).__name__
