"""Arrays, plain or labelled, as data that JSON can hold, and back, to the bit."""

import base64
import hashlib
import math
import zlib
from collections.abc import Mapping
from typing import Any

import cftime
import numpy as np

from supersim.core._errors import ModelError
from supersim.core.time._calendar import parse_date

#: An array of up to this many numbers is written as a list.
MOST_LISTED = 200
_MOST_PACKED = 100e6  # bytes


def embedded(array: Any) -> Any:
    """A list, or a dict whose `type` is "array". Past 100 MB, only a checksum is kept."""
    if isinstance(array, bytes):
        return {"type": "bytes", "packed": base64.b64encode(array).decode()}
    if not hasattr(array, "dims"):
        return _values(np.asarray(array))
    coords = {str(name): _labelled(coord) for name, coord in array.coords.items()}
    return {"type": "labelled", **_labelled(array), "coords": coords}


def restored(data: Mapping[str, Any]) -> Any:
    if data["type"] == "bytes":
        return base64.b64decode(data["packed"])
    if data["type"] == "labelled":
        import xarray as xr

        coords = {name: _variable(coord) for name, coord in data["coords"].items()}
        return xr.DataArray(xr.Variable(*_variable(data)), coords)
    if "packed" not in data:
        raise ModelError(
            f"An array of shape {tuple(data['shape'])} was too large to be kept in the "
            "description. Build the model from its source, or save it as a scenario file."
        )
    dtype = np.dtype(data["dtype"])
    size = math.prod(data["shape"]) * dtype.itemsize
    if dtype.kind not in "biuf" or not 0 < size <= _MOST_PACKED:
        raise ModelError(f"An array of {dtype} with shape {data['shape']} cannot be read.")
    raw = zlib.decompressobj().decompress(base64.b64decode(data["packed"]), size)
    return np.frombuffer(raw, dtype).reshape(data["shape"]).copy()


def _values(array: Any) -> Any:
    if array.nbytes > _MOST_PACKED:  # it may be lazy, so it is never held whole
        hasher = hashlib.sha256()
        for row in array:
            hasher.update(np.ascontiguousarray(row).data)
        return {"type": "array", "shape": list(array.shape), "sha256": hasher.hexdigest()}
    values = np.asarray(array)
    if values.dtype.kind == "M":
        return np.datetime_as_string(values, "s").tolist()
    if values.dtype.kind not in "biuf":
        return values.astype(str).tolist()
    if not values.ndim or (values.size <= MOST_LISTED and np.isfinite(values).all()):
        return values.tolist()
    raw = values.tobytes()
    return {
        "type": "array",
        "dtype": values.dtype.str,
        "shape": list(values.shape),
        "sha256": hashlib.sha256(raw).hexdigest(),
        "packed": base64.b64encode(zlib.compress(raw, 1)).decode(),
    }


def _labelled(array: Any) -> dict[str, Any]:
    attrs = {key: str(array.attrs[key]) for key in ("units", "crs_wkt") if key in array.attrs}
    found = {"dims": list(map(str, array.dims)), "values": _values(array), "attrs": attrs}
    if array.dtype.kind == "M":
        found["calendar"] = "numpy"
    elif array.dtype.kind == "O" and isinstance(first := array.values.flat[0], cftime.datetime):
        found["calendar"] = first.calendar
    return found


def _variable(data: Mapping[str, Any]) -> tuple[Any, Any, Any]:
    values, calendar = data["values"], data.get("calendar")
    values = restored(values) if isinstance(values, Mapping) else np.array(values)
    if calendar == "numpy":
        values = values.astype("datetime64[s]")
    elif calendar:
        dates = [parse_date(text, calendar, "A time") for text in values.flat]
        values = np.array(dates).reshape(values.shape)
    return data["dims"], values, data.get("attrs", {})
