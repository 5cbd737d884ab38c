"""Where the times of the data lie in a run."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from supersim import Model, ModelError
from supersim.core.time import Calendar, month_and_day
from supersim.core.units import YEAR, is_in_months, parse_unit, seconds, time_unit

_YEARS = (1000, 3000)  # numbers that are taken for years of the calendar


@dataclass(frozen=True)
class DataClock:
    #: What the data would call the start of the run: a date in ISO form, or a number of `unit`.
    origin: str | float
    #: The unit of numbers, and of patterns such as a period.
    unit: str
    calendar: str = "standard"
    #: For each series of events, the members of its `Coverage`.
    coverage: Mapping[str, Sequence[Any]] = field(default_factory=dict, compare=False)

    @property
    def has_dates(self) -> bool:
        return isinstance(self.origin, str)

    @property
    def scale(self) -> float:
        """Seconds in the unit."""
        scale = parse_unit(self.unit).scale
        if self.calendar != "standard" and is_in_months(f"1 {self.unit}"):
            return scale * self._days.year_length / YEAR
        return scale

    @property
    def _days(self) -> Calendar:
        return Calendar(self.origin if self.has_dates else "2001-01-01", self.calendar)

    def seconds(self, labels: Any, unit: str | None = None) -> np.ndarray:
        """`unit` is that of numbers, where it may differ from the clock's."""
        labels = plain_times(labels)
        if (labels.dtype.kind != "f") != self.has_dates:
            kinds = ("numbers", "dates") if self.has_dates else ("dates", "numbers")
            raise ModelError(
                f"The time {shown(labels[0])} is one of {kinds[0]}, but the other times are "
                f"{kinds[1]}. Give all of them in one form."
            )
        if not isinstance(self.origin, str):
            scale = replace(self, unit=unit or self.unit).scale
            return (labels * (scale / self.scale) - self.origin) * self.scale
        if self.calendar == "standard" and labels.dtype.kind == "M":
            return (labels - np.datetime64(self.origin)) / np.timedelta64(1, "s")
        days = self._days
        return np.array([days.seconds_to(str(t)[:19], "A time in the data") for t in labels])

    def labels(self, times: np.ndarray) -> np.ndarray:
        if isinstance(self.origin, str):
            return self._days.dates(np.asarray(times))
        return np.round(self.origin + np.asarray(times) / self.scale, 9)

    def show(self, time: float) -> str:
        label = shown(self.labels(np.array([time]))[0])
        return label if self.has_dates else f"{self.unit} {label}"


def plain_times(labels: Any) -> np.ndarray:
    """Floats, datetimes in UTC, or the dates of another calendar."""
    if isinstance(labels, pd.Series | pd.Index) and labels.dtype.kind == "M":
        labels = pd.to_datetime(pd.Index(labels), utc=True).tz_localize(None)
    found = np.atleast_1d(np.asarray(labels))
    if found.dtype.kind in "iuf":
        return found.astype(float)
    if found.size and hasattr(found[0], "calendar"):
        return found
    try:
        return pd.to_datetime(found, utc=True).tz_localize(None).to_numpy("datetime64[s]")
    except (TypeError, ValueError):
        raise ModelError(
            f"{found[0]!r:.40} is neither a number nor a date such as '2001-05-01'."
        ) from None


def one_time(label: Any) -> np.ndarray:
    """From a flag, a number may come as text."""
    try:
        return np.array([float(label)]) if isinstance(label, str) else plain_times(label)
    except ValueError:
        return plain_times(label)


def nearest(times: np.ndarray, wanted: Any) -> Any:
    """The index of the nearest of the sorted `times`, for each that is `wanted`."""
    return np.searchsorted((times[1:] + times[:-1]) / 2, wanted)


def longest_lead(model: Model, series: Container[str]) -> float:
    """The seconds by which the observations of these series ask the run to start early."""
    leads = [o.lead for name, o in model.observations.items() if name in series and o.lead]
    return max((seconds(text, "lead", allow_zero=True) for text in leads), default=0.0)


def shown(label: Any) -> str:
    return f"{label:g}" if isinstance(label, float) else str(label)[:19].removesuffix("T00:00:00")


def are_years(labels: np.ndarray) -> bool:
    return labels.dtype.kind == "f" and bool(_YEARS[0] <= np.median(labels) <= _YEARS[1])


def clock_for(
    model: Model,
    labels: np.ndarray,
    unit: str | None,
    start: Any,
    is_day_of_year: bool,
    lead: float,
) -> DataClock:
    """Plain numbers are time since the start. Dates and years go by the model's start, if it has
    one; if not, it starts `lead` seconds before the first of them."""
    is_dated, first, began = labels.dtype.kind != "f", labels.min(), model._calendar.start
    is_by_year = are_years(labels)
    if is_dated:
        is_long = labels.dtype.kind == "M" and np.ptp(labels) > np.timedelta64(3 * 365, "D")
        unit = unit or ("year" if is_long else "day")
    unit = time_unit(f"1 {unit}" if unit else "1 year" if is_by_year else _own_span(model)).text
    is_by_year &= unit == "year"
    calendar = model.calendar if model._steps.follow_calendar else "standard"
    if start is not None:
        if began is not None and (is_dated or is_by_year):
            raise ModelError(f"The model starts on {model.start}, so the data need no start.")
        origin = one_time(start)[0]
        if is_dated == isinstance(origin, float):
            raise ModelError(f"start is {start!r}. Give it as the data's times: {shown(first)}.")
        is_new_year = origin == (origin.astype("M8[Y]") if is_dated else np.floor(origin))
        if (is_dated or is_by_year) and not is_new_year and is_seasonal(model):
            raise ModelError(
                f"{model.name} has seasons and no start date, so its run begins on 1 January, and "
                f"not at {shown(origin)}. Give the start to the model: start='YYYY-MM-DD'."
            )
        return DataClock(str(origin) if is_dated else float(origin), unit, calendar)
    if is_day_of_year:
        return DataClock(model._calendar.locate(0)[1], unit)
    if began is not None and is_dated:
        return DataClock(began.isoformat(), unit, model.calendar)
    if began is not None and is_by_year:
        since = -model._calendar.instant(began.year) / model._calendar.year_length
        return DataClock(began.year + since, unit, model.calendar)
    if is_dated:
        origin = np.datetime64(str(first)[:19], "s") - np.timedelta64(round(lead), "s")
        new_year = origin.astype("M8[Y]").astype("M8[s]")
        return DataClock(str(new_year if is_seasonal(model) else origin), unit)
    if is_by_year:
        origin = first - lead / YEAR
        return DataClock(float(np.floor(origin) if is_seasonal(model) else origin), unit)
    return DataClock(0.0, unit, calendar)


def fitted_clock(model: Model, labels: np.ndarray, unit: str | None) -> DataClock | None:
    """That of the model's last fit, if these times are of the same kind and lie in its run."""
    if not (clocks := [record["clock"] for record in model.fitted_to if "clock" in record]):
        return None
    clock = DataClock(**clocks[-1])
    origin = one_time(clock.origin)
    if clock.has_dates == (labels.dtype.kind == "f") or are_years(origin) != are_years(labels):
        return None
    if model.start is not None and clock_for(model, labels, clock.unit, None, False, 0) != clock:
        return None
    return clock if clock.seconds(labels, unit).min() >= 0 else None


def _own_span(model: Model) -> str:
    if not (span := model.duration or model.step):
        raise ModelError(
            "The times are plain numbers, and nothing says of what. Name their column 'day' or "
            "'year', give time_unit=, or give the model a duration."
        )
    return span


def is_seasonal(model: Model) -> bool:
    """Such a model's time begins on 1 January."""
    days = (month_and_day((p.when or "").partition(" to ")[0]) for p in model.processes)
    return any(days) or any(model._declarations[p.name].reads_date for p in model.processes)
