"""Sets of parameter values that go together, such as draws from a posterior."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from supersim.core import ModelError
from supersim.core.model import Model, refuse_bare
from supersim.core.units import convert, data_unit, parse_unit

_USAGE = "draws is a fit, its draws(200), or a dict of equally long lists of numbers by name."


def in_declared_unit(model: Model, name: str, values: Any, as_array: Callable[[Any], Any]) -> Any:
    """An array or a tensor, from one that is bare, is paired with its unit, or carries that."""
    unit, text = model._unit(name), getattr(values, "attrs", {}).get("units")
    if isinstance(values, tuple) and len(values) == 2 and _is_unit(values[1]):
        values, text = values
    elif hasattr(values, "magnitude"):
        values, text = values.magnitude, str(values.units)
    elif np.asarray(values if isinstance(values, str | list | tuple) else 0).dtype.kind in "OU":
        return as_array(model._each_checked(name, [values] if isinstance(values, str) else values))
    array = as_array(values)
    if text is not None:
        given = data_unit(text, name) if text[:1].isdigit() else parse_unit(text, name)
        convert(given.show(1), unit, name)
        return unit.take(array, given)
    if (other := model._other_units.get(name)) and "prior" not in getattr(values, "attrs", {}):
        for number in array.ravel().tolist():
            refuse_bare(
                name, number, unit, other, f", or pair the values with it: (values, {other.text!r})"
            )
    return array


def stated_draws(model: Model, draws: Any) -> dict[str, np.ndarray] | None:
    """What `draws=` was given, as each parameter's values in its declared unit."""
    if draws is None or not isinstance(model, Model):
        return None
    draws = getattr(draws, "posterior", draws)
    is_labelled = isinstance(draws, xr.Dataset | xr.DataTree)
    if is_labelled:
        # A fit may have added an observation, which a run of the model without it does not need.
        draws = {
            name: values
            for name, values in draws.data_vars.items()
            if name in model.parameters or values.attrs.get("role") != "observation"
        }

    def as_array(values: Any) -> np.ndarray:
        return np.ravel(values.values).astype(float) if is_labelled else np.asarray(values, float)

    try:
        return {name: in_declared_unit(model, name, own, as_array) for name, own in draws.items()}
    except ModelError:
        raise
    except (AttributeError, OverflowError, TypeError, ValueError):
        raise ModelError(_USAGE) from None


def checked_draws(
    model: Model, draws: Mapping[str, Any] | None, swept: Mapping[str, Any]
) -> dict[str, np.ndarray]:
    """For each parameter, its value in each draw, in its declared unit."""
    if draws is None:
        return {}
    found = {name: np.asarray(values, float) for name, values in draws.items()}
    shapes = {values.shape for values in found.values()}
    if len(shapes) != 1 or len(shape := shapes.pop()) != 1 or not shape[0]:
        raise ModelError(_USAGE)
    for name, values in found.items():
        if name in swept:
            raise ModelError(f"{name} is both swept and drawn. Drop it from one of them.")
        for value in (values.min(), values.max(), values[np.argmax(values != values.round())]):
            model._checked(name, model._restated(name, float(value)))
    return found


def _is_unit(text: Any) -> bool:
    return isinstance(text, str) and not re.match(r"\s*[-+]?(?!1\s*(/|$))[\d.]", text)
