"""Which column of the data is which series of the model, and in what unit."""

import contextlib
import difflib
import re
import warnings
from collections.abc import Mapping, Sequence

import xarray as xr

from supersim import Model, ModelError, Species
from supersim.core.model import Output, check_source, signs, usual_events
from supersim.core.units import Unit, data_unit
from supersim.io.tables import bare, find_column, key, unit_of as table_unit, words
from supersim.surveys._data import Data
from supersim.surveys._event_words import (
    ambiguity_error,
    event_kind,
    may_be_events,
    meant,
    own_words,
    says_present,
)

_REMEDY = "Say which is which with --observe NAME=COLUMN, or Data(..., observe={NAME: COLUMN})."
#: Over plain numbers these are no units: 'N(t)', 'hare(s)', 'deer (min)', and 'deer (m)' for males.
_NO_UNIT = re.compile(r"(^\w\(t\)|\S\(s\)|\(([Mm]in|m|in|day|week|month|year)\))$")


def columns_for(model: Model, data: Data, *, is_plan: bool = False) -> dict[str, str]:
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
    passed: dict[str, str] = {}  # columns of events that name a series, as deer_killed does
    for is_like in (
        lambda name, column: bare(column) in (key(name), key(f"{name}.total")),
        lambda name, column: {name.lower(), f"{name.lower()}s"} & set(words(column)),
    ):
        for name in (name for name in usual if name not in found):
            like = [c for c in data._columns if c not in found.values() and is_like(name, c)]
            if own.get(name, name) == name:
                passed |= {c: name for c in like if _is_misread(model, data, name, c)}
                like = [c for c in like if not _is_misread(model, data, name, c)]
            found |= {name: like[0]} if len(like) == 1 else {}
    found |= _event_columns(model, data, found, [c for c in passed if passed[c] not in found])
    readable = [column for column in data._columns if column not in data._problems]
    if not found and len(usual) == len(readable or data._columns) == 1:
        (column,), others = readable or data._columns, set(every) - {usual[0], *own.values()}
        found = {} if bare(column) in map(key, others) else {usual[0]: column}
    if not is_plan:
        _check_meanings(model, data, found, usual[0])
    spare = [column for column in data._columns if column not in found.values()]
    if not found:
        can_move = any(isinstance(s, Species) for s in model.state.values()) and bool(model.grid)
        tracks = " Give tracks as Data(tracks={SPECIES: FILE})." * can_move
        raise ModelError(
            f"{data._name} has no column for {' or '.join(usual)}, only {spare}. {_REMEDY}{tracks}"
        )
    for name, column in found.items():
        _check_cells(model, name, data, column)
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


def source(model: Model, name: str) -> Output:
    """What a series counts."""
    about = model.observations.get(name)
    return check_source((about and about.of) or name, model._recordable)


def _is_misread(model: Model, data: Data, name: str, column: str) -> bool:
    """Whether a column of events would be taken for a number present."""
    output, about = source(model, name), model.observations.get(name)
    kind = event_kind(data._columns[column], without=output.source)
    numbers = about._keywords if about else ()
    is_sampled = "scale" in numbers or ("detection" in numbers and key(name) == bare(column))
    is_index = "catch" in kind and (is_sampled or name in data._observe)
    is_named = output.statistic == "mean" or any(word in (output.trait or "") for word in kind)
    return bool(kind) and not (output.flows or is_index or is_named)


def _event_columns(
    model: Model, data: Data, found: Mapping[str, str], passed: Sequence[str]
) -> dict[str, str]:
    """Those whose headings fit just one series of events. Beside other series, only if the model
    observes it, or if the heading names a series that has no other column."""
    spare = {c: array for c, array in data._columns.items() if c not in found.values()}
    spare = {c: array for c, array in spare.items() if may_be_events(array)}
    observed = [n for n in model.observations if n not in found and source(model, n).flows]
    choices: dict[str, list[str]] = {}
    for column, array in spare.items():
        is_sure, needed = bool(event_kind(array)), column in passed or not found
        names = meant(model, array, observed)
        if not is_sure and len(observed) < len(model.observations.keys() - found.keys()):
            continue
        # A catch is an index of abundance, if the model observes its one series so.
        standing = [name for name in model.observations if not source(model, name).flows]
        is_index = len(standing) == 1 and not _is_misread(model, data, standing[0], column)
        if is_sure and needed and not (names or is_index):
            names = meant(model, array, (n for n in usual_events(model) if n not in found))
        if len(names) == 1:
            choices.setdefault(names[0], []).append(column)
        elif column in passed:
            raise ambiguity_error(model, array, f"{data._name}, column {column!r},", None)
    return {name: columns[0] for name, columns in choices.items() if len(columns) == 1}


def _check_meanings(model: Model, data: Data, found: Mapping[str, str], first: str) -> None:
    for column, array in () if found else data._columns.items():
        if may_be_events(array):
            standing = None if event_kind(array) else first
            raise ambiguity_error(model, array, f"{data._name}, column {column!r},", standing)
    for name, column in found.items():
        array, where = data._columns[column], f"{data._name}, column {column!r},"
        if _is_misread(model, data, name, column):
            raise ambiguity_error(model, array, where, None)
        output = source(model, name)
        is_named = name in model.observations and key(name) == bare(column)
        if name in data._observe or is_named or output.flows:
            continue
        if _is_infected(model, output) and not says_present(array, name):
            raise ambiguity_error(model, array, where, name)
        if not may_be_events(array):
            continue
        is_own_word = own_words(output.source) & set(words(column))
        if _only_gains(model, output) if is_own_word else not event_kind(array):
            raise ambiguity_error(model, array, where, name)


def _is_infected(model: Model, output: Output) -> bool:
    """Whether it is the size of a class of hosts that an infection fills."""
    onsets = (o.flows[0] for n, o in model._recordable.items() if o.flows and n.endswith(".onsets"))
    return output.statistic == "total" and any(
        output.source == flow.sources[0] and bool(flow.kind == "gains" or output.trait)
        for flow in onsets
    )


def _only_gains(model: Model, output: Output) -> bool:
    """Whether a field may be a running total."""
    gains = model._recordable.get(f"{output.source}.gains")
    return bool(gains and all(-1 not in signs(model, flow) for flow in gains.flows))


def _check_cells(model: Model, name: str, data: Data, column: str) -> None:
    """The model knows whether a value below zero can be real, where the reader had to guess."""
    if column in data._problems:
        raise ModelError(data._problems[column])
    about, output = model.observations.get(name), source(model, name)
    state = model.state.get(((about and about.of) or name).removesuffix(".total"))
    if state is None and not output.flows:
        return
    where, low = f"{data._name}, column {column!r}", getattr(state, "low", 0)
    values = data._columns[column].values
    if (low is None or low < 0) and (codes := data._codes.get(column)):
        raise ModelError(
            f"{where} has {codes[0]:g}, which may mean 'not counted' or be a value of {name}. Pass "
            f"not_missing={codes} if it is a value, or leave those cells empty."
        )
    below = values[values < 0] if low == 0 and not about else values[:0]
    if below.size and not (below % 1).any():
        raise ModelError(
            f"{where} has {below[0]:g}, but {name} cannot be below zero. If that means 'not "
            f"counted', leave those cells empty or pass missing=[{below[0]:g}]. If it is an error "
            "of measurement, give the observation the error 'normal'."
        )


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
