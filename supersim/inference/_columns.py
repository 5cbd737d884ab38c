"""Which column of the data is which series of the model, and in what unit."""

from __future__ import annotations

import contextlib
import difflib
import warnings

import xarray as xr

from supersim.core._errors import ModelError
from supersim.core._model import Model
from supersim.core._observation import check_source
from supersim.core._units import Unit, data_unit
from supersim.inference._data import Data
from supersim.io._tables._names import bare, find_column, key, words

_REMEDY = "Say which is which with --observe NAME=COLUMN, or Data(..., observe={NAME: COLUMN})."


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
    """That which the data state, if it is one that can be converted."""
    with contextlib.suppress(KeyError, ModelError):
        return data_unit(column.attrs["units"], "The data")
    return None


def converted(column: xr.DataArray, wanted: Unit, name: str) -> tuple[xr.DataArray, list[str]]:
    """The column in the unit of the model's series, with a note if that changed it."""
    given = unit_of(column)
    if given is None:
        return column, []
    if not given.fits(wanted):
        model_has = "is a plain number" if wanted.text == "1" else f"is in {wanted.text}"
        text = f"The data of {name} are in {given.text}, but the model's {model_has}."
        remedy = "Convert them, or observe them with a scale, as the error 'index' does."
        warnings.warn(f"{text} They are taken as they stand. {remedy}", stacklevel=5)
        return column, [text]
    if (given.scale, given.offset) == (wanted.scale, wanted.offset):
        return column, []
    values = wanted.from_si(given.to_si(column.values))
    target = "plain numbers" if wanted.text == "1" else wanted.text
    return column.copy(data=values), [f"{name} was converted from {given.text} to {target}."]
