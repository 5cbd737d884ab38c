"""Models as TOML files."""

from __future__ import annotations

import hashlib
import json
import math
import os
import re
import runpy
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from supersim.core import ModelError, check_format
from supersim.core.files import FileKind, embedded, replacing, writing
from supersim.core.model import Model, Process, check_model, model_to_plain
from supersim.io.models._confinement import TRUST
from supersim.io.models._references import checksum, read_model, reference
from supersim.io.models._toml import read_toml
from supersim.io.results._store import write_netcdf

FORMAT_VERSION = 1
_FIRST_LINE = "# Saved by SuperSim, which may replace this file until you edit it. Checksum: "


def read_scenario(path: Path, processes: Iterable[Process], trust: bool) -> Model:
    data = read_toml(path)
    check_format(data.pop("format_version", FORMAT_VERSION), FORMAT_VERSION, path)
    if (code := data.pop("code", None)) is not None:
        if trust is not True:
            raise ModelError(f"{path} would run the Python in {code}. {TRUST}")
        found = runpy.run_path(str(path.parent / str(code))).values()
        processes = [*(item for item in found if issubclass(type(item), Process)), *processes]
    try:
        return read_model({"name": path.stem} | data, path, processes, trust)
    except ModelError as error:
        raise ModelError(f"{path}: {error}") from None


def save(
    model: Model, path: str | Path, *, code: str | None = None, overwrite: bool = False
) -> None:
    """Write a model as a TOML scenario file, which `load` reads back to the same results.

    Its maps, series and weights go in the folder NAME.data beside it. One that is still lazy
    stays in its own file, and is referred to.

    Args:
        code: The Python file, counted from the scenario file's folder, that defines the processes
            which you wrote.
        overwrite: Whether to replace a file that `save` did not write, or that was edited since.
    """
    write_scenario(model, Path(path).expanduser(), code, may_refer=True, overwrite=overwrite)


def write_scenario(
    model: Model, path: Path, code: str | None, *, may_refer: bool, overwrite: bool = False
) -> None:
    check_model(model)
    data = {"format_version": FORMAT_VERSION, "name": model.name}
    data |= {"code": str(code)} if code else {}
    arrays: dict[str, Any] = {}
    data |= model_to_plain(model, partial(_store, path, may_refer, arrays)) | model._plain_changes
    text = _as_toml(data)

    def is_unedited(old: Path) -> bool:
        found = old.read_text(encoding="utf-8")
        return found in (text, _with_checksum(found.partition("\n")[2]))

    kind = FileKind("a scenario file just as SuperSim saved it", (".toml",), is_unedited)
    with writing(path, kind, overwrite) as draft:
        draft.write_text(_with_checksum(text), encoding="utf-8")
        for name, array in arrays.items():
            _write_array(array, path.parent / name)


def _with_checksum(text: str) -> str:
    return f"{_FIRST_LINE}{hashlib.sha256(text.encode()).hexdigest()[:16]}\n{text}"


def _store(scenario: Path, may_refer: bool, arrays: dict[str, Any], array: Any) -> Any:
    """Data files are named by what they hold, so a new one never harms an earlier scenario file."""
    if may_refer and (table := reference(array)):
        file, folder = Path(table["file"]), scenario.parent.resolve()
        table |= {} if file.is_relative_to(folder) else {"sha256": checksum(file)}
        return table | {"file": Path(os.path.relpath(file, folder)).as_posix()}
    if isinstance(plain := embedded(array), list):
        return plain
    digest = hashlib.sha256(json.dumps(plain).encode()).hexdigest()[:16]
    name = f"{scenario.stem}.data/{digest}.{'safetensors' if isinstance(array, bytes) else 'nc'}"
    arrays[name] = array
    return {"file": name} if isinstance(array, bytes) else {"type": "array", "file": name}


def _write_array(array: Any, path: Path) -> None:
    with replacing(path) as draft:
        if isinstance(array, bytes):
            draft.write_bytes(array)
        elif hasattr(array, "dims"):
            kept = array.rename("values").drop_attrs(deep=False)
            kept.attrs = {"units": str(array.attrs["units"])} if "units" in array.attrs else {}
            write_netcdf(kept.to_dataset(), draft)
        else:
            write_netcdf(xr.DataArray(np.asarray(array), name="plain").to_dataset(), draft)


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

    scalars = {key: item for key, item in data.items() if isinstance(item, str | int)}
    document = filled(tomlkit.document(), scalars)
    for key, item in data.items():
        if key == "state":
            document[key] = tomlkit.table(is_super_table=True)
            document[key].update({name: section(about) for name, about in item.items()})
        elif key in ("processes", "fitted_to"):
            document[key] = tomlkit.aot()
            for part in item:
                document[key].append(filled(tomlkit.table(), part))
        elif isinstance(item, Mapping):
            document[key] = filled(tomlkit.table(), item)
    if "parameters" in data:
        document["parameters"].comment("These override the values above.")
    return re.sub(r"(?m)(?<=[^\n]\n)^(?=\[)", "\n", tomlkit.dumps(document))
