"""Match data to a model: columns to series, times to the run, and sites to cells."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from supersim import Grid, Model, ModelError, Species
from supersim.core import suggest
from supersim.core.model import check_countable, check_model, check_source, source_of
from supersim.core.space import on_grid, parse_crs, transformer
from supersim.core.time import ROUNDING
from supersim.core.units import parse_unit, seconds
from supersim.engine.loop import check_span
from supersim.surveys._clock import DataClock, clock_for, fitted_clock, longest_lead, plain_times
from supersim.surveys._columns import columns_for, converted, source, unit_of
from supersim.surveys._data import Data
from supersim.surveys._design import Design, Series
from supersim.surveys._event_words import event_kind, is_cumulative
from supersim.surveys._intervals import (
    CUMULATIVE,
    IRREGULAR,
    Coverage,
    EventRows,
    around_pulses,
    check_steps,
    covered,
)
from supersim.surveys._noise import impossible

_STRAY = 10  # a gap this many times as long as all the others together is likely a typing error


def matched(
    model: Model,
    data: Data,
    *,
    clock: DataClock | None = None,
    follows_fit: bool = False,
    spin_up: float = 0.0,
    needs_errors: bool = False,
    is_plan: bool = False,
) -> Design:
    """The design of the data, whose model has gained any observation that had to be chosen.

    Args:
        clock: That of earlier data, which these follow unless they state a start of their own.
        follows_fit: Whether that is by default the clock of the data that the model was fitted to.
        spin_up: Seconds by which the run starts earlier than it would.
        needs_errors: Whether a series with no observation model is given one.
        is_plan: Whether the values only mark when and where to count.
    """
    check_model(model)
    columns = columns_for(model, data, is_plan=is_plan) if data._columns else {}
    notes = [f"{name} is the column {column!r}." for name, column in columns.items()]
    notes += [
        f"The data hold no {name}."
        for name in model.observations
        if name not in columns and not name.endswith(".tracks")
    ]
    notes += [
        f"{column!r} is taken as an index of the number present."
        for name, column in columns.items()
        if source(model, name).statistic == "total"
        and event_kind(data._columns[column], source(model, name).source)
    ]
    if spare := [column for column in data._columns if column not in columns.values()]:
        notes.append(f"Unused: {', '.join(map(repr, spare[:8]))}{', …' * (len(spare) > 8)}.")
    units: dict[str, str | None] = dict.fromkeys(columns, data._time_unit)
    labels = {name: plain_times(data._columns[c].time.values) for name, c in columns.items()}
    for species, fixes in data._tracks.items():
        units[f"{species}.tracks"] = fixes.attrs.get("time_unit") or data._time_unit
        labels[f"{species}.tracks"] = plain_times(fixes["time"])
    for name in (name for name, own in labels.items() if not len(own)):
        raise ModelError(f"The data hold no rows of {name}. Check the file.")
    events = {
        n: _rows(model, data, n, c, is_plan) for n, c in columns.items() if source(model, n).flows
    }
    if follows_fit and clock is None and not spin_up:
        clocks = [fitted_clock(model, own, units[name]) for name, own in labels.items()]
        clock = clocks[0] if all(clocks) else None
    earlier = {name: Coverage(*own) for name, own in (clock.coverage if clock else {}).items()}
    if clock is None or data._start is not None:
        lead = longest_lead(model, labels)
        forms = {name: (own.dtype, units[name]) for name, own in labels.items()}
        first = next(iter(forms.values()))
        every = np.concatenate([own for name, own in labels.items() if forms[name] == first])
        placed = partial(
            clock_for, model, every, data._time_unit, data._start, data._is_day_of_year
        )
        clock = placed(lead + spin_up)
        if events:  # a run that starts with the data starts with their first interval
            starts = [covered(rows, clock, earlier.get(n))[0] for n, rows in events.items()]
            row = clock.seconds(every, data._time_unit).min()
            clock = placed(lead + spin_up + row - np.nanmin(np.concatenate(starts), initial=row))
        if spin_up and not clock.has_dates and clock.origin == 0 and data._start is None:
            clock = replace(clock, origin=-spin_up / clock.scale)
    notes.append(f"The run starts at {clock.show(0)}.")

    found = {}
    for name, column in columns.items():
        series = _series(model, name, data, column, notes, is_plan)
        found[name] = clock.seconds(labels[name], units[name]), series
        if name in events:
            begins, ends, own = covered(events[name], clock, earlier.get(name))
            clock = replace(clock, coverage={**clock.coverage, name: own})
            found[name] = _events(model, clock, series, begins, ends, events[name].where, notes)
    for species, fixes in data._tracks.items():
        name = f"{species}.tracks"
        found[name] = _tracks(model, name, fixes, clock.seconds(labels[name], units[name]))
    design = _joined(model, clock, found)
    _check_times(design, data)
    for name, column in columns.items():
        values = design.series[name].values
        if needs_errors and name not in model.observations:
            is_amount = not _has_offset(design, name)
            error = _usual_error(values[~np.isnan(values)]) if is_amount else "normal"
            notes.append(f"The model does not say how {name} is counted: the error is {error}.")
            model = model.replace(observations={**model.observations, name: error})
        if not is_plan:
            _check_values(replace(design, model=model), name, f"{data._name}, column {column!r}")
    return replace(design, model=model, notes=tuple(notes))


def _rows(model: Model, data: Data, name: str, column: str, is_plan: bool) -> EventRows:
    """Of a series of events."""
    array, where = data._columns[column], f"{data._name}, column {column!r},"
    check_countable(model, source(model, name))
    if array.size > len(array):
        raise ModelError(
            f"{where} has several places, but {name} is counted only over a whole world. Choose "
            "one place, or add them up, as with Data(..., site=False, combine='sum')."
        )
    values, interval = array.values.ravel().astype(float), data._intervals.get(column)
    if is_plan:  # which has no events at time 0 to show that it numbers intervals from there
        values = values * 0
    elif interval is None and is_cumulative(array, where):
        interval = CUMULATIVE
    labels = plain_times(array.time.values)
    return EventRows(
        labels, data._time_unit, values, interval, data._stamp, data._stamp_of_times, where
    )


def _events(
    model: Model,
    clock: DataClock,
    series: Series,
    begins: np.ndarray,
    ends: np.ndarray,
    where: str,
    notes: list[str],
) -> tuple[np.ndarray, Series]:
    """Each count stands at the end of its interval, when it could first be known."""
    name, values, (interval, _, _) = series.name, series.values[:, 0], clock.coverage[series.name]
    is_filled = ~np.isnan(values)
    if interval == CUMULATIVE:
        values = values - pd.Series(values).ffill().shift().to_numpy()
        for k in np.flatnonzero(values < 0):
            raise ModelError(
                f"{where} is cumulative, but falls by {-values[k]:g} at {clock.show(ends[k])}. "
                "Correct the numbers before it, or leave them empty."
            )
    if not (kept := is_filled & np.isfinite(begins + ends)).any():
        raise ModelError(f"{where} has no count whose interval is known. Add rows, or interval=.")
    if (begins := begins[kept])[0] < -ROUNDING:
        remedy = "the model an earlier start" if model.start else "the data an earlier start="
        raise ModelError(
            f"{where} has dates outside the run: its first interval begins at "
            f"{clock.show(begins[0])}, before the start, {clock.show(0)}. Leave out that row, or "
            f"give {remedy}. If each row's time is the start of its interval, give stamp='start'."
        )
    ends, begins = ends[kept], np.maximum(begins, 0)
    check_steps(model, clock, begins, ends, name)
    what = {CUMULATIVE: "as increases between rows", IRREGULAR: "between rows"}.get(interval)
    notes.append(
        f"{name} is counted {what or f'over intervals of {interval}'}, the first from "
        f"{clock.show(begins[0])} to {clock.show(ends[0])}, and each is shown at its end."
        + " A row whose interval is unknown is left out."
        * bool((is_filled & ~kept).any())
    )
    begins, ends = around_pulses(model, model._recordable[series.record], clock, begins, ends)
    edges = np.union1d(begins, ends)
    return ends, replace(series, values=values[kept, None], begins=begins, edges=edges)


def _series(
    model: Model, name: str, data: Data, column: str, notes: list[str], is_plan: bool
) -> Series:
    """It adds to `notes` what it made of the column's unit."""
    about, array, grid = model.observations.get(name), data._columns[column], model.grid
    of = (about and about.of) or name
    output = check_source(of, model._recordable)
    total = f"{of}.total" if f"{of}.total" in model._recordable else of
    local = f"{of}.density" if isinstance(model.state.get(of), Species) else of
    has_cells = grid is not None and bool(getattr(model._recordable.get(local), "dims", ()))
    axes = {"site": array["site"].values} if array.dims == ("time", "site") else {}
    is_whole = array.ndim == 1 or (axes and not has_cells)  # sites are then repeated counts of it
    unit, factor = (model._recordable[local] if has_cells and not is_whole else output).unit, 1.0
    is_density = output.unit.fits(parse_unit("1")) and not unit.fits(output.unit)
    if grid is not None and is_density and not ((given := unit_of(array)) and given.fits(unit)):
        unit, factor = parse_unit("1"), unit.scale * math.prod(grid.cell)
        notes.append(f"{name} is taken as the number in a cell.")
    if not (is_plan or (about and "scale" in about._keywords)):
        array, said = converted(array, unit, name)
        notes += said
    values = array.values.reshape(len(array), -1).astype(float)
    if is_whole:
        if unit.offset and output.statistic == "total" and (has_cells or output.trait):
            raise ModelError(
                f"{name} would be the sum of many temperatures. Observe it with "
                f"of='{of.removesuffix('.total')}.mean', or give sites."
            )
        if output.dims or output.statistic == "tracks":
            raise ModelError(f"{of} is not one number for a world. Give sites, or observe a total.")
        return Series(name, total, values, axes)
    if grid is None or not has_cells:
        raise ModelError(
            f"{column} has the dimensions {array.dims}, but the model has no map of {of}. Select "
            "one series through time."
        )
    if axes:
        places = data._places(axes["site"], grid)
        if places is None:
            raise ModelError(
                f"{data._name} has sites, but not their places on the grid. Add the columns x and "
                f"y, or give sites=. If each is a count of all {of}, observe it with "
                f"of='{of}.total'."
            )
        cells = _cells(grid, axes["site"], places)
        return Series(name, local, values, axes, cells, places, factor)
    values = np.stack([on_grid(layer, grid, f"The map {column}").ravel() for layer in array])
    values = np.where(grid._inside.ravel(), values, np.nan)
    centres = np.meshgrid(*grid.coords.values(), indexing="ij")
    places = np.column_stack([axis.ravel() for axis in centres[::-1]])
    return Series(name, local, values, grid.coords, np.arange(grid.size), places, factor)


def _cells(grid: Grid, labels: np.ndarray, places: np.ndarray) -> np.ndarray:
    if len(grid.shape) != 2:
        raise ModelError("Sites need a grid of two dimensions. In three, give the data as maps.")
    within, size = places - grid.origin, np.multiply(grid.shape, grid.cell)[::-1]
    is_inside = ((within >= 0) & (within <= size)).all(axis=1)
    cells = grid._cells_at(dict(zip("xy", np.where(is_inside, within.T, 0), strict=True)))
    is_inside &= grid._inside.ravel()[cells]
    for k in np.flatnonzero(~is_inside):
        raise ModelError(
            f"The site {str(labels[k])!r} at {tuple(places[k].tolist())} is masked or off the "
            f"grid, which runs from {grid.origin} to {tuple((size + grid.origin).tolist())}. Give "
            "its x and y in the grid's own coordinates, or leave it out."
        )
    return cells


def _tracks(
    model: Model, name: str, fixes: pd.DataFrame, times: np.ndarray
) -> tuple[np.ndarray, Series]:
    """In metres, thinned to the fix that is nearest to each step."""
    if model.grid is None or source_of(name, model._recordable) is None:
        known = [n for n, item in model.state.items() if isinstance(item, Species) and model.grid]
        species = name.removesuffix(".tracks")
        raise ModelError(
            f"Tracks need a species on a grid, not {species!r}. {suggest(species, known)}"
        )
    x, y = fixes["x"].to_numpy(float), fixes["y"].to_numpy(float)
    if (crs := fixes.attrs.get("crs")) and (model.grid.crs or parse_crs(crs).is_geographic):
        flat = model.grid.crs or f"+proj=aeqd +lon_0={x[0]} +lat_0={y[0]}"
        x, y = transformer(crs, flat).transform(x, y)
    steps = model._steps.rounded(times)
    table = pd.DataFrame({"id": fixes["id"].to_numpy(), "step": steps, "x": x, "y": y})
    nearest = table.iloc[np.argsort(abs(steps - times), kind="stable")]
    wide = nearest.drop_duplicates(["id", "step"]).pivot(index="step", columns="id")
    values = np.stack([wide["x"], wide["y"]], axis=-1).reshape(len(wide), -1)
    axes = {f"{name}.id": wide["x"].columns.to_numpy(str), "axis": np.array(["x", "y"])}
    return wide.index.to_numpy(float), Series(name, name, values, axes)


def _joined(model: Model, clock: DataClock, found: dict[str, tuple[np.ndarray, Series]]) -> Design:
    """On one list of times, at each of which something was counted."""
    times, series = np.unique(np.concatenate([own for own, _ in found.values()])), {}
    for name, (own, one) in found.items():
        if np.isnan(one.values).all():
            raise ModelError(f"The data hold no values of {name}: every cell is empty.")
        values = np.full((len(times), one.values.shape[1]), np.nan)
        values[np.searchsorted(times, own)] = one.values
        series[name] = replace(one, values=values)
        if one.begins is not None:
            begins = pd.Series(one.begins, own).reindex(times).to_numpy()
            series[name] = replace(series[name], begins=begins)
    design = Design(model, clock, times, series)
    return design.rows(~np.isnan(design.observed).all(axis=1))


def _check_times(design: Design, data: Data) -> None:
    model, show, (first, last) = design.model, design.clock.show, design.times[[0, -1]]
    if first < -1e-3:
        remedy = "the model an earlier start" if model.start else "the data an earlier start="
        raise ModelError(
            f"{data._name} has dates outside the run: {show(first)} is before its start, "
            f"{show(0)}. Leave out the earlier rows, or give {remedy}."
        )
    if model.start is not None and model.duration is not None:
        end = model._steps.after(model.duration, "duration")
        if last > end * (1 + 1e-4) + (model._dt or 0):
            raise ModelError(
                f"{data._name} has dates outside the run: {show(last)} is after its end, "
                f"{show(end)}. Leave out the later rows, or give the model a longer duration."
            )
    gaps, usual = np.diff(design.times), seconds(model.duration or "1 s", "duration")
    if len(gaps) > 2 and gaps.max() > max(_STRAY * (last - first - gaps.max()), usual):
        before, after = design.times[gaps.argmax() :][:2]
        raise ModelError(
            f"{data._name} has dates outside the run: it jumps from {show(before)} to "
            f"{show(after)}, which is far longer than the rest of the data. Correct the stray "
            "date, or if it is meant, give the model a duration that covers it."
        )
    check_span(model, float(model._steps.rounded(last) if model._steps.follow_calendar else last))


def _check_values(design: Design, name: str, where: str) -> None:
    values, about = design.series[name].values, design.model.observations.get(name)
    if about and about.error != "normal" and _has_offset(design, name):
        raise ModelError(
            f"{name} is a temperature whose zero is arbitrary, so its error cannot be "
            f"{about.error}, which is relative to the value. Use the error 'normal'."
        )
    checks = [(np.isinf(values), "a count must be finite. Leave the cell empty.")]
    with np.errstate(invalid="ignore"):
        checks += [impossible(about.error, values)] if about else []
    for is_wrong, why in checks:
        if len(wrong := np.argwhere(is_wrong & ~np.isnan(values))):
            (row, place), others = wrong[0], f" and {len(wrong) - 1} more" * (len(wrong) > 1)
            raise ModelError(
                f"{where} has {values[row, place]:g} at {design.clock.show(design.times[row])}"
                f"{others}, but {why}"
            )


def _has_offset(design: Design, name: str) -> bool:
    return bool(design.model._recordable[design.series[name].record].unit.offset)


def _usual_error(values: np.ndarray) -> str:
    if (values >= 0).all() and (values == values.round()).all():
        return "negative-binomial"
    return "normal" if (values < 0).any() else "lognormal"
