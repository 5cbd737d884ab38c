"""The view that lays uploaded counts over an experiment."""

from __future__ import annotations

import math
import tempfile
from pathlib import Path
from typing import Any

import pandas as pd
import panel as pn
import xarray as xr

from supersim import Model, ModelError, io
from supersim.core.units import parse_unit, time_unit
from supersim.io.counts import load_counts
from supersim.io.tables import bare, first_known
from supersim.surveys import DataClock, clock_for, longest_lead, plain_times
from supersim.viz._dashboard.controls import ui
from supersim.viz._dashboard.controls._session import Session
from supersim.viz._dashboard.world._world import plain_outputs
from supersim.viz.plots._series import series

_AUTO = {"automatic": ""}
_MOST_POINTS = 5000
_INTRODUCTION = (
    "Upload a table of counts, as CSV, text or Excel: long, wide, or with years as columns. It is "
    "shown over the worlds of your last experiment."
)


class CompareView:
    title = "Compare"

    def __init__(self, session: Session) -> None:
        self._session, self._file, self._is_filling = session, ("", b""), False
        self._counts: pd.DataFrame | None = None

        def choice(name: str, options: Any = _AUTO) -> Any:
            return ui.select(name, options, name.lower().replace(" ", "-"), **ui.HALF)

        self._columns = {
            "time": choice("Time column"),
            "name": choice("Species column"),
            "value": choice("Count column"),
        }
        self._reading = {
            "combine": choice(
                "Repeated rows", {"are refused": "", "are summed": "sum", "are averaged": "mean"}
            ),
            "decimal": choice("Decimal mark", _AUTO | {"point": ".", "comma": ","}),
            "date_order": choice("Dates", _AUTO | {"day first": "dmy", "month first": "mdy"}),
        }
        counted = [f"{o.of or name}.total" for name, o in session.model.observations.items()]
        outputs = sorted(plain_outputs(session.model), key=lambda name: name not in counted)
        self._series, self._output = choice("Counts of", []), choice("Against", outputs)
        self._scale = pn.widgets.FloatInput(label="Scale the dots by", value=1, **ui.HALF)
        self._plots = ui.results(_INTRODUCTION, "comparison")
        ui.on_change(self._read, *self._columns.values(), *self._reading.values())
        ui.on_change(self._match, self._series)
        ui.on_change(self._draw, self._output, self._scale)
        session.param.watch(lambda _: self._draw(), "result", onlychanged=False)
        controls = [
            ui.upload(session, "A table of counts", self._received),
            pn.FlexBox(*self._columns.values(), *self._reading.values(), **ui.WIDE),
            ui.heading("Show"),
            pn.FlexBox(self._series, self._output, self._scale, **ui.WIDE),
            ui.button("Run worlds to cover the counts", self._cover),
        ]
        self.panel = ui.beside(controls, [self._plots])

    def _received(self, name: str, data: bytes) -> None:
        self._file, self._is_filling = (name, data), True
        for widget in (*self._columns.values(), *self._reading.values()):
            widget.value = ""
        self._is_filling = False
        self._read()

    def _read(self) -> None:
        (name, data), session = self._file, self._session
        if self._is_filling or not name:
            return
        options = {key: widget.value for key, widget in self._reading.items() if widget.value}
        columns = {key: widget.value or None for key, widget in self._columns.items()}
        combine = options.pop("combine", None)
        options["max_megabytes"] = math.ceil(5 * session.limits.upload / 1e6)

        def job() -> tuple[pd.DataFrame, pd.DataFrame]:
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, "upload")
                path.write_bytes(data)
                try:
                    session.call_soon(self._offer, list(table := io.read_table(path, **options)))
                    counts, problems, _ = load_counts(path, **columns, combine=combine, **options)
                    for column, problem in problems.items():
                        is_wanted = bare(column) in map(bare, session.model.state)
                        if is_wanted or len(problems) == counts.shape[1]:
                            raise ModelError(problem)
                    return counts.drop(columns=list(problems)), table
                except ModelError as error:
                    message = str(error).replace(str(path), name)
                    is_named = str(error).startswith("upload")
                    raise ModelError(message.replace("upload", name, is_named)) from None

        session.submit(job, lambda read: self._have(*read), worker="plots")

    def _offer(self, names: list[str]) -> None:
        for widget in self._columns.values():
            widget.options = _AUTO | {name: name for name in names[:200]}

    def _have(self, counts: pd.DataFrame, table: pd.DataFrame) -> None:
        self._clock = _clock(counts, self._session.model)
        self._counts, names = counts, list(counts)[:200]
        has_places = all(first_known(axis, table) for axis in ("x easting", "y northing"))
        self._session.sites, self._session.counts = table if has_places else None, counts[names]
        alike = [n for n in names if bare(n) in map(bare, self._session.model.state)]
        self._is_filling = True
        chosen = self._series.value if self._series.value in names else (alike or names)[0]
        self._series.param.update(options=names, value=chosen)
        self._is_filling = False
        self._session.notify(
            f"Read {len(counts):,} times of {len(names)} series from {self._file[0]}."
        )
        self._match()
        if self._session.result is None:
            self._cover()

    def _match(self) -> None:
        if not self._is_filling:
            wanted = bare(self._series.value)
            alike = [n for n in self._output.options if bare(n.removesuffix(".total")) == wanted]
            if alike and alike[0] != self._output.value:
                self._output.value = alike[0]
            else:
                self._draw()

    def _cover(self) -> None:
        if self._counts is None:
            self._session.warn("Upload a table first.")
            return
        model = self._session.model
        unit = time_unit(model.duration or model.step or f"1 {self._clock.unit}")
        elapsed = self._clock.seconds(self._counts.index.get_level_values("time"))
        self._session.shared["run"](f"{max(math.ceil(elapsed.max() / unit.scale), 1)} {unit.text}")

    def _draw(self) -> None:
        result, model = self._session.result, self._session.model
        if self._counts is None or result is None:
            return
        name, clock = self._output.value, self._clock
        observed = self._counts[self._series.value].dropna() * (self._scale.value or 1)
        self._session.fill(self._plots, lambda: _plots(result, model, name, observed, clock))


def _clock(counts: pd.DataFrame, model: Model) -> DataClock:
    """It places the counts in a run as a fit does."""
    times = plain_times(counts.index.get_level_values("time"))
    unit, is_day_of_year = counts.attrs.get("time_unit"), "is_day_of_year" in counts.attrs
    lead = longest_lead(model, model.observations)
    return clock_for(model, times, unit, None, is_day_of_year, lead)


def _plots(
    result: xr.Dataset, model: Model, name: str, observed: pd.Series, clock: DataClock
) -> list[Any]:
    shown = observed.iloc[:: -(-len(observed) // _MOST_POINTS) or 1]
    elapsed = clock.seconds(shown.index.get_level_values("time"))
    how = f"The run starts at {clock.show(0)}."
    if model.start is None:
        times = elapsed / parse_unit(result.time.attrs["units"]).scale
    else:
        dates = xr.DataArray(model._calendar.dates(elapsed), dims="time")
        times = dates.values if dates.dtype.kind == "M" else dates.dt.decimal_year.values
    how += " Each site has a dot." * (shown.index.nlevels > 1)
    if len(shown) < len(observed):
        how += f" {len(shown):,} of {len(observed):,} counts are shown."
    picture = series(result, name, observed=pd.Series(shown.values, times))
    title = ui.heading(f"{observed.name}, over the bands that hold 50% and 90% of the worlds")
    return [title, ui.plot(picture.opts(height=430)), ui.text(how)]
