"""Find a scenario by its name or its file."""

import copy
import importlib
import inspect
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, get_args, get_origin, get_type_hints

from supersim import Model, ModelError, Process
from supersim.core import suggest
from supersim.core.model import built_in_name
from supersim.io.models import models_of, read_scenario
from supersim.io.results import open_result

_NAMES = (
    "birth-death",
    "blowflies",
    "boreal",
    "commons",
    "drought",
    "drylands",
    "epidemic",
    "flocking",
    "foraging",
    "invasion",
    "lake",
    "lotka-volterra",
    "lynx-cycle",
    "reintroduction",
    "valley",
    "village",
    "wolf-sheep",
)


def names() -> tuple[str, ...]:
    """The names of the built-in scenarios."""
    return _NAMES


def options(name_or_path: str | Path) -> dict[str, Any]:
    """The options of a scenario, with their defaults. A file has none."""
    if _is_file(name := name_or_path):
        return {}
    return {key: p.default for key, p in inspect.signature(_builder(name)).parameters.items()}


def choices(name: str) -> dict[str, tuple[str, ...]]:
    """For each option of a built-in that has few values, those values."""
    hints = get_type_hints(_builder(name)).items()
    return {key: get_args(hint) for key, hint in hints if get_origin(hint) is Literal}


def load(
    name_or_path: str | Path,
    *,
    processes: Iterable[Process] = (),
    trust: bool = False,
    **options: Any,
) -> Model:
    """A built-in model, that of a .toml scenario file, or that which gave a .nc or .zarr result.

    Args:
        processes: Those of a file's model that you wrote.
        trust: Whether to run the Python file that a scenario file names as its `code`, and to
            read files outside the folder of the scenario or result.
        **options: These change a built-in's structure. `with_params` changes its numbers.
    """
    if not _is_file(name := name_or_path):
        return built_in(str(name), options)
    _check_options(name, options)
    if Path(name).suffix.lower() == ".toml":
        return read_scenario(Path(name).expanduser(), processes, trust)
    with open_result(name) as result:
        model = models_of(result, processes, trust)
    if not isinstance(model, Model):
        raise ModelError(f"{name} came from several models. Run them with ss.experiments.repeat.")
    return model


def built_in(name: str, chosen: Mapping[str, Any]) -> Model:
    """Its own rules are marked with where they came from, so that a file can name them."""
    _check_options(name, chosen)
    for key, values in choices(name).items():
        if chosen.get(key, values[0]) not in values:
            raise ModelError(f"{name} has {key}={'|'.join(values)}, not {chosen[key]!r}.")
    model = copy.copy(_builder(name)(**chosen))
    processes = [p if built_in_name(p) else copy.copy(p) for p in model.processes]
    for process in processes:
        if not built_in_name(process):
            options = {"options": dict(chosen)} if chosen else {}
            process._origin = {**process._origin, "scenario": name, **options}
    # Whoever loads it sees each parameter in its declared unit alone.
    vars(model).update(processes=tuple(processes), _other_units=dict.fromkeys(model._other_units))
    model._derived["scenario"] = name, dict(chosen)
    return model


def _check_options(name: str | Path, chosen: Mapping[str, Any]) -> None:
    known = options(name)
    for key in chosen.keys() - known.keys():
        hint = "Set a parameter with --set or with_params." if "." in key else suggest(key, known)
        raise ModelError(f"{name} has no option {key!r}. {hint}")


def _is_file(name: str | Path) -> bool:
    return Path(str(name)).suffix.lower() in (".toml", ".nc", ".zarr")


def _builder(name: str | Path) -> Callable[..., Model]:
    if name not in _NAMES:
        raise ModelError(
            f"There is no scenario {str(name)!r}, and a scenario file's name ends in .toml. "
            f"{suggest(name, _NAMES)}"
        )
    return importlib.import_module(f"supersim.scenarios._{str(name).replace('-', '_')}").build
