"""Runs of several models, joined along the dimension `variant`."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from supersim.core import MemoryLimitError, ModelError
from supersim.core.model import asked_for
from supersim.core.units import parse_unit

_LISTED = re.compile(r"\w+\.(tracks|pedigree)\.")


def records_by_variant(
    models: Mapping[str, Any], record: str | Iterable[str] | None
) -> list[list[str]]:
    """What each model records: the names that it has, and any that none has, to be refused."""
    asked = asked_for(record)
    known = [getattr(model, "_recordable", {}) for model in models.values()]
    _check_alike(models, known, asked)
    return [[n for n in asked if n in own or not any(n in k for k in known)] for own in known]


def _check_alike(
    models: Mapping[str, Any], known: list[Mapping[str, Any]], asked: list[str]
) -> None:
    clocks = {
        (getattr(m, "start", None) is None, getattr(m, "calendar", "")) for m in models.values()
    }
    if len(clocks) > 1:
        raise ModelError("The variants must share a calendar, and all or none have a start date.")
    totals = {n for own in known for n in own if n.count(".") == 1 and n.endswith(".total")}
    for name in sorted(totals | set(asked)):
        units = {own[name].unit for own in known if name in own}
        if len({(u.scale, u.offset, u.dimension) for u in units}) > 1:
            raise ModelError(
                f"The variants give {name} unlike units: {sorted(u.text for u in units)}."
            )


def run_variants(runs: Mapping[str, Callable[[], xr.Dataset]]) -> xr.Dataset:
    results: dict[str, xr.Dataset] = {}
    for name, run in runs.items():
        try:
            results[name] = run()
        except MemoryLimitError as error:
            cut_short = {} if error.result is None else {name: error.result}
            if results or cut_short:
                error.result = _joined(results | cut_short).assign_attrs(stopped=str(error))
            raise
    return _joined(results)


def _joined(results: Mapping[str, xr.Dataset]) -> xr.Dataset:
    """What a variant lacks is NaN, except that a process which it lacks adds 0 to a budget."""
    first = next(iter(results.values()))
    variables = {str(name): values.dims for r in results.values() for name, values in r.items()}
    lists = {
        dims[0]: found[0] for name, dims in variables.items() if (found := _LISTED.match(name))
    }
    parts = [
        _in_time_of(first, r).drop_dims(list(lists), errors="ignore") for r in results.values()
    ]
    for dim in {dims[-1] for name, dims in variables.items() if name.endswith(".budget")}:
        every = list(
            dict.fromkeys(p for part in parts if dim in part.dims for p in part[dim].values)
        )
        parts = [p.reindex({dim: every}, fill_value=0) if dim in p.dims else p for p in parts]
    labels = xr.DataArray(list(results), dims="variant", attrs={"long_name": "variant"})
    joined = xr.concat(
        parts, labels, data_vars="all", coords="minimal", compat="override", join="outer"
    )
    for dim, prefix in lists.items():  # their rows follow one another, each with its variant
        rows = []
        for label, result in results.items():
            if names := [str(name) for name, values in result.items() if dim in values.dims]:
                column = xr.full_like(result[names[0]], label, np.array(list(results)).dtype)
                column.attrs = {"long_name": "variant"}
                rows.append(result[names].assign({f"{prefix}variant": column}))
        joined = joined.merge(xr.concat(rows, dim), compat="override")
    models = {str(label): json.loads(result.attrs["model"]) for label, result in results.items()}
    if codes := {k: json.loads(r.attrs["code"]) for k, r in results.items() if "code" in r.attrs}:
        joined.attrs["code"] = json.dumps(codes)
    return joined.assign_attrs(model=json.dumps({"variants": models}))


def _in_time_of(first: xr.Dataset, result: xr.Dataset) -> xr.Dataset:
    """With the first's time unit, and times that differ only by rounding made equal."""
    if "units" not in result.time.attrs:
        return result
    own, wanted = (parse_unit(r.time.attrs["units"]).scale for r in (result, first))
    times = [float(f"{t:.12g}") for t in result.time.values * (own / wanted)]
    return result.assign_coords(time=("time", times, first.time.attrs))
