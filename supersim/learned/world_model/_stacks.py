"""Read stacks of maps as users have them in xarray: their layers, times, cells and units."""

import json
import math
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
import xarray as xr
from torch import Tensor

from supersim import ModelError
from supersim.core import suggest
from supersim.core.units import data_unit, parse_unit
from supersim.io.results import open_result
from supersim.learned.world_model._layers import Layer

#: Endings of the variables that hold what others did to a layer.
ACTS = (".action", ".intervention")


def opened(data: Any) -> xr.Dataset:
    """With the dimensions `replicate` and `time`, and rows from the south."""
    data = open_result(data) if isinstance(data, str | Path) else data
    data = data.to_dataset(name=data.name or "value") if isinstance(data, xr.DataArray) else data
    if not isinstance(data, xr.Dataset):
        raise ModelError(
            f"Expected maps in xarray, or the path of a store, but got {data!r:.60}. See "
            "ss.surrogates.collect and ss.io.read_raster."
        )
    for dim in ("time", "replicate"):
        if dim not in data.dims:
            data = data.expand_dims(dim)
    for dim in {"time", "y", "x"} & set(data.indexes):
        data = data if data.indexes[dim].is_monotonic_increasing else data.sortby(dim)
    return data


def one_world(data: Any, what: str) -> xr.Dataset:
    if (data := opened(data)).sizes["replicate"] > 1:
        raise ModelError(f"{what} is of one world. Choose it, as with {what}.isel(replicate=0).")
    return data


def described(data: xr.Dataset, given: str | Iterable[str]) -> dict[str, Any]:
    """What `collect` said of its rollouts, or the same for observed maps."""
    given = [given] if isinstance(given, str) else list(given)
    if "rollouts" in data.attrs:
        if given:
            raise ModelError("Rollouts say what is given. given= is for observed maps.")
        about = dict(json.loads(data.attrs["rollouts"]))
        for name in (
            f"{n}.by.{event}" for n, events in about["events"].items() for event in events
        ):
            if name not in data:
                raise ModelError(
                    f"These rollouts lack {name}. Training needs all that was collected."
                )
        check_step(data, about)
        return about
    if not {"y", "x"} <= set(data.dims) or data.sizes["time"] < 2:
        own = {dim: size for dim, size in data.sizes.items() if size > 1}
        raise ModelError(f"Maps need the dimensions time, y and x, but have {own}. Rename them.")
    for name in set(given) - set(data.data_vars):
        raise ModelError(f"There is no variable {name!r}. {suggest(name, map(str, data))}")
    names = [str(n) for n, v in data.items() if {"time", "y", "x"} <= set(v.dims)]
    if not (drawn := [name for name in names if name not in given and not name.endswith(ACTS)]):
        raise ModelError("No variable is left to learn. One needs the dimensions time, y and x.")
    for name in (str(n) for n, v in data.items() if "x" in v.dims and n not in (*names, *given)):
        warnings.warn(f"{name} has no times, so it is left out. Name it in given=.", stacklevel=3)
    (spacing, _), scale = _spacing(data), _seconds_in_one(data)
    return {
        "model": str(data.attrs.get("title", "observed maps")),
        "replaces": [],
        "drawn": [asdict(_observed(data[name])) for name in drawn],
        "given": [asdict(_observed(data[name])) for name in given],
        "events": {},
        "parameters": [],
        "step": spacing and scale and spacing * scale,
        "spacing": None if scale else spacing,
        "cell": cell_of(data),
        "wraps": [False, False],
    }


def evenly(data: xr.Dataset) -> xr.Dataset:
    """With a frame of gaps for each time that is missing."""
    places = _spacing(data)[1]
    if places[-1] < len(places):
        return data
    return data.assign_coords(time=places).reindex(time=np.arange(places[-1] + 1))


def cell_of(data: xr.Dataset) -> list[float] | None:
    if all(dim in data.coords and data[dim].size > 1 for dim in "yx"):
        return [abs(float(data[dim][1] - data[dim][0])) for dim in "yx"]
    return None


def read(data: xr.Dataset, layers: Sequence[Layer], endings: Sequence[str] = ("",)) -> Tensor:
    """One world's (times, y, x, channels), summed over the variables with these endings."""
    lead = [data.sizes.get(dim, 1) for dim in ("time", "y", "x")]
    found = [torch.zeros(*lead, 0)]
    for layer in layers:
        if "" in endings and layer.name not in data:
            raise ModelError(
                f"The world model needs {layer.name!r}, which these maps lack. "
                f"{suggest(layer.name, map(str, data))}"
            )
        found.append(torch.zeros(*lead, layer.channels))
        for name in (layer.name + end for end in endings if layer.name + end in data):
            found[-1] += _channels(data[name], layer, is_change=name != layer.name)
    return torch.cat(found, 3)


def _channels(array: xr.DataArray, layer: Layer, is_change: bool) -> Tensor:
    array = array.expand_dims([dim for dim in ("time", "y", "x") if dim not in array.dims])
    array = array.transpose("time", "y", "x", *{"z"} & set(array.dims), ...)
    values = array.values.reshape(*array.shape[:3], -1).astype(np.float32)
    if values.shape[3] != layer.channels:
        raise ModelError(
            f"{array.name} has {values.shape[3]} values in a cell, along {array.dims[3:]}, but "
            f"the world model has {layer.channels}."
        )
    if (stated := array.attrs.get("units", layer.unit)) != layer.unit:
        own, wanted = data_unit(stated, str(array.name)), data_unit(layer.unit, layer.name)
        if not own.fits(wanted):
            raise ModelError(
                f"{array.name} is in {stated}, but the world model's is in {layer.unit}."
            )
        values = (
            values * (own.scale / wanted.scale) if is_change else wanted.from_si(own.to_si(values))
        )
    if np.isinf(values).any():
        raise ModelError(f"{array.name} holds an infinite value. Mark gaps with NaN.")
    return torch.from_numpy(values)


def _observed(array: xr.DataArray) -> Layer:
    """It is taken to be an amount, which cannot be negative, unless it ever is."""
    if array.dtype.kind not in "biuf" or not array.notnull().any():
        raise ModelError(f"{array.name} holds no numbers to learn from.")
    others = [
        n for dim, n in array.sizes.items() if dim not in ("replicate", "time", "z", "y", "x")
    ]
    return Layer(
        str(array.name),
        "field",
        str(array.attrs.get("units", "1")),
        0.0 if float(array.min()) >= 0 else None,
        is_mapped="x" in array.dims,
        depth=array.sizes.get("z", 1),
        size=int(np.prod(others)),
    )


def check_step(data: xr.Dataset, about: Mapping[str, Any]) -> None:
    """Times that have no unit are held to those of training that had none."""
    (usual, _), scale = _spacing(data), _seconds_in_one(data)
    wanted = about.get("spacing") if scale is None else about["step"] and about["step"] / scale
    if usual and wanted and not math.isclose(usual, wanted, rel_tol=0.15):
        raise ModelError(
            f"These maps are {usual / wanted:.3g} of the world model's steps apart. It can take "
            "no other step. Resample them, or collect again with every=."
        )


def _seconds_in_one(data: xr.Dataset) -> float | None:
    if data["time"].dtype.kind in "mMO":
        return 1.0
    unit = data["time"].attrs.get("units")
    return unit and parse_unit(unit.split(" since")[0], "time").scale


def _spacing(data: xr.Dataset) -> tuple[float | None, np.ndarray]:
    """The step, in the times' unit, and each time in steps.

    Months count as equal, and so does the short last step of a satellite's year.
    """
    times = data["time"].values
    if len(times) < 2:
        return None, np.zeros(1, int)
    try:
        if times.dtype.kind in "mMO":
            times = (times - times[0]).astype("timedelta64[us]") / np.timedelta64(1, "s")
        gaps = np.diff(times.astype(float))
    except (TypeError, ValueError):
        raise ModelError(
            f"Times must be dates or numbers, not {times[0]!r}. Convert them with pd.to_datetime."
        ) from None
    for usual in (np.quantile(gaps, 0.25, method="lower"), gaps.min()) if gaps.min() > 0 else ():
        steps = np.round(gaps / usual)
        misses = abs(gaps / usual - steps)
        if steps.min() >= 1 and misses.max() <= 0.4 and (misses > 0.15).mean() <= 0.25:
            return float(gaps.sum() / steps.sum()), np.r_[0, steps.cumsum()].astype(int)
    raise ModelError(
        "The times of the maps must be evenly spaced, though some may be missing, and none may "
        "repeat. Bring them to one step with xarray's resample."
    )
