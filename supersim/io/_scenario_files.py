"""Models as TOML files."""

from __future__ import annotations

import hashlib
import json
import math
import os
import re
import runpy
import tomllib
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from supersim.core._errors import ModelError, check_format
from supersim.core._files import replacing
from supersim.core._model import Model
from supersim.core._plain_arrays import embedded
from supersim.core._plain_data import Reader, model_to_plain
from supersim.core._process import Process
from supersim.io._references import fetch, reference
from supersim.io._results import check_file, write_netcdf

FORMAT_VERSION = 1
_MOST_BYTES = 20e6


def read_scenario(path: Path, processes: Iterable[Process], trust: bool) -> Model:
    if not path.is_file():
        raise ModelError(f"There is no file {path}.")
    if path.stat().st_size > _MOST_BYTES:
        raise ModelError(f"{path} is over 20 MB. Keep maps and series in files of their own.")
    try:
        data = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise ModelError(f"{path} is not UTF-8 text, as TOML must be. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ModelError(f"{path} is not valid TOML: {error}. Text goes in quotes.") from None
    check_format(data.pop("format_version", FORMAT_VERSION), FORMAT_VERSION, path)
    if (code := data.pop("code", None)) is not None:
        if trust is not True:
            raise ModelError(
                f"{path} would run the Python in {code}. If you trust that, pass trust=True, or "
                "--trust on the command line."
            )
        found = runpy.run_path(str(path.parent / str(code))).values()
        processes = [*(item for item in found if issubclass(type(item), Process)), *processes]
    files = []

    def noted(table: dict[str, Any], *where: Any) -> Any:
        files.append((path.parent / table["file"]).resolve())
        return fetch(path.parent, table, *where)

    try:
        model = Model._read({"name": path.stem} | data, Reader(processes, noted))
    except ModelError as error:
        raise ModelError(f"{path}: {error}") from None
    model._derived["files"] = files
    return model


def save(model: Model, path: str | Path, *, code: str | None = None) -> None:
    """Write a model as a TOML scenario file, which `load` reads back to the same results.

    Its maps, series and weights go in the folder NAME.data beside it. One that is still lazy
    stays in its own file, and is referred to.

    Args:
        code: The Python file, counted from the scenario file's folder, that defines the processes
            which you wrote.
    """
    write_scenario(model, Path(path).expanduser(), code, may_refer=True)


def write_scenario(model: Model, path: Path, code: str | None, *, may_refer: bool) -> None:
    if not isinstance(model, Model):
        raise ModelError(f"Expected an ss.Model, but got {model!r:.60}.")
    check_file(path, ".toml")
    data = {"format_version": FORMAT_VERSION, "name": model.name} | (
        {"code": str(code)} if code else {}
    )
    data |= model_to_plain(model, partial(_store, path, may_refer)) | model._plain_changes
    with replacing(path) as draft:
        draft.write_text(_as_toml(data), encoding="utf-8")


def _store(scenario: Path, may_refer: bool, array: Any) -> Any:
    """Data files are named by what they hold, so a new one never harms an earlier scenario file."""
    if may_refer and (table := reference(array)):
        relative = os.path.relpath(table["file"], scenario.parent.resolve())
        return table | {"file": Path(relative).as_posix()}
    if isinstance(plain := embedded(array), list):
        return plain
    digest = hashlib.sha256(json.dumps(plain).encode()).hexdigest()[:16]
    name = f"{scenario.stem}.data/{digest}.{'safetensors' if isinstance(array, bytes) else 'nc'}"
    if isinstance(array, bytes):
        with replacing(scenario.parent / name) as draft:
            draft.write_bytes(array)
        return {"file": name}
    if hasattr(array, "dims"):
        kept = array.rename("values").drop_attrs(deep=False)
        kept.attrs = {"units": str(array.attrs["units"])} if "units" in array.attrs else {}
    else:
        kept = xr.DataArray(np.asarray(array), name="plain")
    with replacing(scenario.parent / name) as draft:
        write_netcdf(kept.to_dataset(), draft)
    return {"type": "array", "file": name}


def _as_toml(data: dict[str, Any]) -> str:
    import tomlkit

    def value(item: Any, key: str = "") -> Any:
        if item is None:  # TOML has no such value
            return -math.inf if key == "low" else value({"type": "none"})
        if isinstance(item, Mapping):
            return filled(tomlkit.inline_table(), item)
        if isinstance(item, list):
            array = tomlkit.array()
            array.extend(map(value, item))
            return array
        return item

    def filled(table: Any, items: Mapping[str, Any]) -> Any:
        for key, item in items.items():
            table[key] = value(item, key)
        return table

    def section(items: Mapping[str, Any]) -> Any:
        table = filled(tomlkit.table(), {k: v for k, v in items.items() if k != "traits"})
        if traits := items.get("traits"):
            table.update({"traits": filled(tomlkit.table(), traits)})
        return table

    document = filled(
        tomlkit.document(), {k: v for k, v in data.items() if isinstance(v, str | int)}
    )
    for key, item in data.items():
        if key == "state":
            document[key] = tomlkit.table(is_super_table=True)
            document[key].update({name: section(about) for name, about in item.items()})
        elif key == "processes":
            document[key] = tomlkit.aot()
            for process in item:
                document[key].append(filled(tomlkit.table(), process))
        elif isinstance(item, Mapping):
            document[key] = filled(tomlkit.table(), item)
    if "parameters" in data:
        document["parameters"].comment("These override the values above.")
    return re.sub(r"(?m)(?<=[^\n]\n)^(?=\[)", "\n", tomlkit.dumps(document))
