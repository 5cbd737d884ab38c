"""A model as data that JSON or TOML can hold, and back. Reading such data runs no code.

Scenario files, the attributes of results and checkpoints all hold this one form.
"""

from __future__ import annotations

import dataclasses
import datetime
import inspect
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from supersim._registry import built_in_names, class_named, provided, type_name, type_names
from supersim.core._errors import ModelError, suggest
from supersim.core.files._plain_arrays import embedded, restored
from supersim.core.model._observation import Observation
from supersim.core.model._parameter import Parameter
from supersim.core.model._process import Process
from supersim.core.model._solver import Solver
from supersim.core.model._state import Field, Species, Trait
from supersim.core.space._grid import Grid
from supersim.core.space._shapes import Shapes, as_shapes, is_shapes

if TYPE_CHECKING:
    from supersim.core.model._model import Model

SETTINGS = (
    *"name doc step discrete start calendar duration grid solver".split(),
    *"outputs observations priors fitted_to".split(),
)
_STATE = {"field": Field, "species": Species}
_KINDS = {kind.__name__: kind for kind in (bool, float, int)}

#: What stands for an array.
Store = Callable[[Any], Any]
#: The data, or for the grid the Grid, that a table with a `file` stands for.
Fetch = Callable[[dict[str, Any], Grid | None, bool], Any]


def model_to_plain(model: Model, store: Store = embedded) -> dict[str, Any]:
    """Whatever has its default value is left out."""
    usual = inspect.signature(type(model).__init__).parameters
    settings = {name: getattr(model, name) for name in SETTINGS}
    data = {
        name: to_plain(value, store)
        for name, value in settings.items()
        if value and not _is_usual(value, usual[name].default)
    }
    data["state"] = {
        item.name: {"type": type(item).__name__.lower()}
        | {key: value for key, value in to_plain(item, store).items() if key != "name"}
        for item in model._given_state
    }
    data["processes"] = to_plain(model.processes, store)
    return {key: value for key, value in data.items() if value != {}}


def to_plain(value: Any, store: Store = embedded) -> Any:
    def each(items: Mapping[Any, Any]) -> dict[str, Any]:
        return {str(key): to_plain(item, store) for key, item in items.items()}

    if isinstance(value, Process):
        if (kind := stored_type(value)) is None:
            return {"type": "own", "name": value.name, **each(value._origin)}
        arguments, keywords = value._arguments
        names = list(inspect.signature(type(value).__init__).parameters)[1:]
        return {"type": kind, **each(dict(zip(names, arguments, strict=False)) | keywords)}
    if isinstance(value, Field | Grid | Observation | Parameter | Solver | Species | Trait):
        fields = dataclasses.fields(value)
        given = {
            f.name: getattr(value, f.name)
            for f in fields
            if not _is_usual(getattr(value, f.name), f.default)
        }
        traits = each(given.pop("traits", {}))
        plain = each(_tidied(given) if isinstance(value, Grid) else given)
        tag = {"type": "parameter"} if isinstance(value, Parameter) else {}
        return tag | plain | ({"traits": traits} if traits else {})
    if is_shapes(value) and not isinstance(value, str):
        return as_shapes(value).to_plain(store)
    if hasattr(value, "_as_bytes"):  # weights
        return store(value._as_bytes)
    if isinstance(value, Mapping):
        is_like_a_part = "type" in value or "file" in value
        return {"type": "dict", "items": each(value)} if is_like_a_part else each(value)
    if isinstance(value, tuple | list | range):
        return [to_plain(item, store) for item in value]
    if isinstance(value, type):
        return value.__name__
    if hasattr(value, "magnitude") and hasattr(value, "units") and not np.ndim(value):
        return f"{float(value.magnitude)!r} {value.units}"
    if value is None or type(value) in (bool, float, int, str):
        return value
    if np.ndim(value):
        return store(value)
    item = np.asarray(value)
    return item.item() if item.dtype.kind in "biuf" else str(value)


class Reader:
    """Builds the arguments of `Model` from plain data. An error says in which part it lies."""

    def __init__(self, processes: Iterable[Process] = (), fetch: Fetch | None = None) -> None:
        self._own = {process.name: process for process in processes}
        self._fetch, self._grid = fetch, None

    def arguments(self, data: Mapping[str, Any]) -> dict[str, Any]:
        known = (*SETTINGS, "state", "processes", "parameters")
        for name in sorted(data.keys() - set(known)):
            raise ModelError(f"A model has no part {name!r}. {suggest(name, known)}")
        found: dict[str, Any] = {
            name: _text(name, data[name])
            for name in ("name", "doc", "step", "start", "calendar", "duration")
            if name in data
        }
        found["discrete"] = data.get("discrete", False)
        found["fitted_to"] = self._value(data.get("fitted_to", []))
        with _within("grid"):
            if (grid := data.get("grid")) is not None:
                is_file = "file" in _table(grid)
                self._grid = self._file(grid, True) if is_file else self._built(Grid, grid)
        with _within("solver"):
            found["solver"] = self._built(Solver, data.get("solver", {}))
        with _within("outputs"):
            outputs = dotted(_table(self._value(data.get("outputs", {}))))
            found["outputs"] = {name: _text(name, source) for name, source in outputs.items()}
        with _within("observations"):
            found["observations"] = {
                name: about if isinstance(about, str) else self._built(Observation, about)
                for name, about in _table(data.get("observations", {})).items()
            }
        with _within("priors"):
            found["priors"] = dotted(_table(data.get("priors", {})))
        with _within("state"):
            state = _table(data.get("state", {}))
        if not isinstance(processes := data.get("processes", []), list):
            raise ModelError("`processes` is a list. In TOML, begin each with [[processes]].")
        return found | {
            "grid": self._grid,
            "state": [self._state(name, item) for name, item in state.items()],
            "processes": [self._process(k, item) for k, item in enumerate(processes, 1)],
        }

    def _state(self, name: str, data: Any) -> Any:
        with _within(f"state.{name}"):
            given = _table(data)
            if (kind := given.pop("type", None)) not in _STATE:
                raise ModelError(f"Its type must be 'field' or 'species', but is {kind!r}.")
            traits = {
                trait: self._built(Trait, about)
                for trait, about in _table(given.pop("traits", {})).items()
            }
            fixed = {"traits": traits} if traits else {}
            return self._built(_STATE[kind], given, name=name, **fixed)

    def _process(self, number: int, data: Any) -> Process:
        with _within(f"process {number}"):
            given, known = _table(data), type_names()
            if (kind := given.pop("type", None)) == "own":
                return self._own_process(**given)
            if kind not in known:
                raise ModelError(
                    f"There is no built-in process {kind!r}, and none is registered so. If it is "
                    "your own, first run the code that registers it, or name that Python file as "
                    f"the `code` of a scenario file. {suggest(kind, known)}"
                )
            process = self._built(class_named(kind), given)
            process.was_loaded = True
            return process

    def _own_process(
        self, name: str, scenario: str = "", options: Any = (), weights: str = ""
    ) -> Process:
        if name not in self._own and scenario:
            for process in provided("built-in scenario")(scenario, dict(options)).processes:
                if process.name == name:
                    return process
        if name not in self._own:
            raise ModelError(
                f"{name!r} is not built in. Pass it in `processes=`, or name the Python file "
                "that defines it as the `code` of a scenario file."
            )
        if self._own[name]._origin.get("weights", "") != weights:
            raise ModelError(f"{name!r} had other weights than those that it is given now.")
        return self._own[name]

    def _built(self, kind: type, data: Any, **fixed: Any) -> Any:
        given = _table(data)
        for key, value in given.items():  # or the part would open that path unchecked
            is_text = isinstance(value, str) and key not in ("name", "doc", "source")
            if is_text and (value.endswith(".safetensors") or is_shapes(value)):
                value = {"file": value}
            given[key] = self._value(value)
        given |= fixed
        if kind is Trait and "kind" in given:
            given["kind"] = _KINDS.get(given["kind"], given["kind"])
        _, *taken = inspect.signature(kind.__init__).parameters.values()  # type: ignore[misc]
        names = [p.name for p in taken]
        if not any(p.kind is p.VAR_KEYWORD for p in taken):
            for key in sorted(given.keys() - set(names)):
                raise ModelError(f"{kind.__name__} has no setting {key!r}. {suggest(key, names)}")
        for p in taken:
            if p.default is p.empty and p.kind is not p.VAR_KEYWORD and p.name not in given:
                raise ModelError(f"{kind.__name__} needs a value for {p.name!r}.")
        return kind(**given)

    def _value(self, data: Any) -> Any:
        if isinstance(data, list):
            return [self._value(item) for item in data]
        if isinstance(data, datetime.date):
            return str(data)
        if not isinstance(data, Mapping):
            return data
        if "file" in data:
            return self._file(data, False)
        given = dict(data)
        match given.pop("type", None):
            case None:
                return {key: self._value(item) for key, item in given.items()}
            case "dict":
                return {key: self._value(item) for key, item in given["items"].items()}
            case "none":
                return None
            case "parameter":
                return self._built(Parameter, given)
            case "shapes":
                return Shapes.from_plain(self._value(given))
            case "array" | "bytes" | "labelled":
                return restored(data)
        raise ModelError(f"A value cannot be of type {data['type']!r}. Did you mean 'parameter'?")

    def _file(self, data: Mapping[str, Any], is_grid: bool) -> Any:
        if self._fetch is None:
            raise ModelError(f"It refers to {data['file']}. Open it with ss.scenarios.load.")
        return self._fetch(dict(data), self._grid, is_grid)


def scenario_behind(model: Model) -> Model | None:
    """The built-in scenario that a stored model came from, by its rules' origin or by its name."""
    origin = next((p._origin for p in model.processes if "scenario" in p._origin), {})
    name, options = origin.get("scenario", model.name), origin.get("options", {})
    is_known = name in provided("scenario names")()
    return provided("built-in scenario")(name, options) if is_known else None


def dotted(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """TOML reads `hare.initial = 5` as a table within a table. This joins the names again."""
    found: dict[str, Any] = {}
    for key, value in table.items():
        is_table = isinstance(value, Mapping)
        for name, item in (dotted(value, f"{key}.") if is_table else {key: value}).items():
            if found.setdefault(prefix + name, item) is not item:
                raise ModelError(f"{prefix + name} is given twice. Keep one.")
    return found


def stored_type(process: Process) -> str | None:
    """Its type name, if a description can hold all of it. Otherwise only its name is stored."""
    kind = type_name(type(process))
    if kind is None or kind in built_in_names():
        return built_in_name(process)
    return kind if _is_data(process._arguments) else None


def built_in_name(process: Process) -> str | None:
    kind = type_name(type(process))
    return kind if kind in built_in_names() and "weights" not in process._origin else None


def _is_data(value: Any) -> bool:
    """Whether an argument comes back from plain data, as a function or another object does not."""
    if isinstance(value, Mapping):
        return all(isinstance(key, str) and _is_data(item) for key, item in value.items())
    if isinstance(value, tuple | list):
        return all(map(_is_data, value))
    is_array = isinstance(value, np.ndarray | np.generic) or hasattr(value, "dims")
    is_quantity = hasattr(value, "magnitude") and not np.ndim(value)
    is_plain = isinstance(value, str | int | float | Parameter | None)
    return is_plain or is_array or is_quantity or is_shapes(value)


def _is_usual(value: Any, default: Any) -> bool:
    return type(value) is type(default) and value == default


def _tidied(grid: dict[str, Any]) -> dict[str, Any]:
    for key in ("cell", "boundary"):
        grid[key] = grid[key] if len(set(grid[key])) > 1 else grid[key][0]
    grid["origin"] = grid["origin"] if any(grid["origin"]) else None
    return {key: value for key, value in grid.items() if value is not None}


def _table(data: Any) -> dict[str, Any]:
    if not isinstance(data, Mapping):
        raise ModelError(f"Expected a table of names and values, but got {data!r:.60}.")
    return dict(data)


def _text(name: str, value: Any) -> str:
    if not isinstance(value, str | int | float | datetime.date):
        raise ModelError(f"{name} must be text, but is {value!r:.60}.")
    return str(value)


@contextmanager
def _within(part: str) -> Iterator[None]:
    try:
        yield
    except ModelError as error:
        raise ModelError(f"In {part}: {error}") from None
    except (
        ArithmeticError,
        AttributeError,
        LookupError,
        TypeError,
        ValueError,
        zlib.error,
    ) as error:
        raise ModelError(f"In {part}: a value is of the wrong kind ({error}).") from None
