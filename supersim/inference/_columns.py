"""Which column of the data is which series of the model, and in what unit."""

from __future__ import annotations

import contextlib
import difflib
import re
import warnings

import xarray as xr

from supersim.core._errors import ModelError
from supersim.core._model import Model
from supersim.core._observation import check_source
from supersim.core._units import Unit, data_unit
from supersim.inference._data import Data
from supersim.io._tables._names import bare, find_column, key, words
from supersim.io._tables._unit_names import unit_of as table_unit

_REMEDY = "Say which is which with --observe NAME=COLUMN, or Data(..., observe={NAME: COLUMN})."
#: Over plain numbers these are no units: 'N(t)', 'hare(s)', 'deer (min)', and 'deer (m)' for males.
_NO_UNIT = re.compile(r"(^\w\(t\)|\S\(s\)|\(([Mm]in|m|in|day|week|month|year)\))$")


def columns_for(model: Model, data: Data) -> dict[str, str]:
    """For each series of the model that the data hold, its column."""
    found = {}
    for name, column in data._observe.items():
        if name not in model.observations:
            check_source(name, model._recordable)
        found[name] = find_column(column, data._columns, data._name)
    own = {n: o.of or n for n, o in model.observations.items()}
    own = {n: of.removesuffix(".total") for n, of in own.items() if not of.endswith(".tracks")}
    every = [name.removesuffix(".total") for name in (*model.state, *model.outputs)]
    usual = list(own) or every
    for is_like in (
        lambda name, column: bare(column) in (key(name), key(f"{name}.total")),
        lambda name, column: {name.lower(), f"{name.lower()}s"} & set(words(column)),
    ):
        for name in (name for name in usual if name not in found):
            like = [c for c in data._columns if c not in found.values() and is_like(name, c)]
            found |= {name: like[0]} if len(like) == 1 else {}
    if not found and len(usual) == len(data._columns) == 1:
        (column,), others = data._columns, set(every) - {usual[0], *own.values()}
        found = {} if bare(column) in map(key, others) else {usual[0]: column}
    spare = [column for column in data._columns if column not in found.values()]
    if not found:
        raise ModelError(
            f"{data._name} has no column for {' or '.join(usual)}, only {spare}. {_REMEDY}"
        )
    unseen = [name for name in own if name not in found]
    uncounted = {key(name): name for name in every if name not in found}
    if spare and unseen and not data._observe:
        text = f"{data._name} has no column for {' or '.join(unseen)}, and {spare} went unused."
        warnings.warn(f"{text} {_REMEDY}", stacklevel=4)
    elif not data._observe:
        for column in spare:
            for near in difflib.get_close_matches(bare(column), uncounted, 1, 0.75):
                text = f"The column {column!r} went unused, but may be {uncounted[near]}."
                warnings.warn(f"{text} {_REMEDY}", stacklevel=4)
    return {name: found[name] for name in dict.fromkeys([*usual, *found]) if name in found}


def unit_of(column: xr.DataArray) -> Unit | None:
    """That which the data state, if it can be read."""
    if text := column.attrs.get("units"):
        with contextlib.suppress(ModelError):
            return data_unit(table_unit(str(text)) or text, "The data")
    return None


def converted(column: xr.DataArray, wanted: Unit, name: str) -> tuple[xr.DataArray, list[str]]:
    """The column in the unit of the model's series, with a note if that changed it."""
    given, heading = unit_of(column), str(column.attrs.get("heading", column.name))
    stated = column.attrs.get("units") or column.attrs.get("unknown_units")
    if not stated or (wanted.text == "1" and _NO_UNIT.search(heading)):
        return column, []
    if given is None or not given.fits(wanted) or (given.is_change and wanted.offset):
        why = "cannot be converted to it" if given else "is not a unit of known size"
        if re.search(r"(?i)\btons?\b", str(stated)):
            why = "is ambiguous, since a ton may be 1,000 kg ('t') or 2,000 lb ('short_ton')"
        model_has = "is a plain number" if wanted.text == "1" else f"is in {wanted.text}"
        raise ModelError(
            f"The model's {name} {model_has}, but the data's {heading!r} is in {stated!r}, which "
            f"{why}. Give its unit with Data(..., units={{{heading!r}: UNIT}}), or --read "
            f"\"units={{{heading!r}: 'UNIT'}}\". A unit may hold a size, as 'g/0.25 m^2' does, and "
            "'' says that the numbers are in the model's unit. If they are only in proportion to "
            "it, observe them with the error 'index'."
        )
    if (values := wanted.take(numbers := column.values, given)) is numbers:
        return column, []
    target = "plain numbers" if wanted.text == "1" else wanted.text
    return column.copy(data=values), [f"{name} was converted from {stated} to {target}."]
