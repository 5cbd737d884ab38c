"""The monthly statistics that drive `Weather`, and their estimates from a station's record."""

import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import gamma

from supersim import Field, ModelError
from supersim.core import suggest
from supersim.core.units import DAY, parse_unit
from supersim.fields.weather._record import reconciled
from supersim.io.tables import refuse_mixed

#: For each monthly table, its lowest and highest value.
MONTHLY = {
    "wet_after_dry": (0, 1),
    "wet_after_wet": (0, 1),
    "wet_day_rain": (0, 2000),
    "mean_temperature": (-90, 60),
    "temperature_spread": (0, 30),
    "wet_day_warmth": (-30, 30),
}
_FEWEST_DAYS = 56  # of each month: two years' worth
_YEARS_FOR_TRENDS = 15
_WETTEST = 50  # mm/day on average, chosen to lie above every climate


def monthly_table(name: str, values: Any, process: str) -> np.ndarray:
    low, high = MONTHLY[name]
    try:
        table = np.broadcast_to(np.array(values, float), 12)
    except (ValueError, TypeError):
        table = np.full(12, np.nan)
    if not ((table >= low) & (table <= high)).all():
        raise ModelError(
            f"{process}'s {name} must be one bare number, or 12, from {low} to {high}, but got "
            f"{values!r}. Weather.fit estimates it from a record."
        )
    return table


def estimate(
    record: pd.DataFrame, rain: str, temperature: str, units: dict[str, str]
) -> dict[str, Any]:
    """The keywords of `Weather`. Gaps are left out."""
    days = _daily(record, rain, temperature, units)
    month, fell = days.index.month, days.rain
    wet = (fell > 0).astype(float).where(fell.notna())
    share = wet.groupby(month).mean()
    amounts = fell.where(fell > 0)
    depth = amounts.groupby(month).mean()
    found: dict[str, Any] = {
        "wet_after_dry": wet.where(wet.shift() == 0).groupby(month).mean().fillna(share),
        "wet_after_wet": wet.where(wet.shift() == 1).groupby(month).mean().fillna(share),
        "wet_day_rain": depth.fillna(0),
        "evenness": _weibull_shape((amounts / depth.reindex(month).values).std()),
    }
    warmth, is_long = days.temperature, days.dropna().shape[0] >= 365 * _YEARS_FOR_TRENDS
    normal = warmth.groupby(month).mean()
    months = (month - 1 + (days.index.day - 0.5) / days.index.days_in_month).values
    anomaly = warmth - seasonal_curve(normal.values, months)
    if is_long:
        usual = fell.groupby(month).transform("mean")
        slow, anomaly = _between_years(anomaly, (fell - usual) / usual.mean())
        found |= slow
    if_wet, if_dry = (anomaly.where(wet == k).groupby(month).mean() for k in (1, 0))
    shift = (if_wet - if_dry).fillna(0)
    rest = anomaly - (wet - share.reindex(month).values) * shift.reindex(month).values
    spread = rest.groupby(month).std()
    yearly = found.get("year_warmth", 0) ** 2 / max(rest.var(), 1e-12)
    autocorrelation = np.nan_to_num((rest / spread.reindex(month).values).autocorr())
    persistence = (autocorrelation - yearly) / (1 - min(yearly, 0.9))
    found |= {
        "mean_temperature": normal,
        "temperature_spread": spread * np.sqrt(max(0, 1 - yearly)),
        "wet_day_warmth": shift,
        "persistence": np.clip(persistence, 0, 0.99),
    }
    return {name: np.round(np.asarray(value, float), 5).tolist() for name, value in found.items()}


def seasonal_curve(means: np.ndarray, months: Any) -> Any:
    """Straight between the middles of the months, and with each month's own mean."""
    near = np.roll(np.eye(12), 1, axis=1)
    knots = np.linalg.solve(0.75 * np.eye(12) + (near + near.T) / 8, means)
    return np.interp(months, np.arange(12) + 0.5, knots, period=12)


def _daily(
    record: pd.DataFrame, rain: str, temperature: str, units: dict[str, str]
) -> pd.DataFrame:
    if not isinstance(record, pd.DataFrame):
        raise ModelError("Weather.fit needs a pandas.DataFrame, with one row for each day.")
    for name in {rain, temperature, *units} - set(record.columns):
        raise ModelError(
            f"The record has no column {name!r}. {suggest(name, map(str, record.columns))}"
        )
    refuse_mixed(record, rain, temperature, "date")
    try:
        is_indexed = isinstance(record.index, pd.DatetimeIndex)
        dates = record.index if is_indexed else record["date"].astype(str)
        index = pd.DatetimeIndex(pd.to_datetime(dates, format="ISO8601")).normalize()
        values = record[[rain, temperature]].to_numpy(float)
        days = pd.DataFrame(values, index, ["rain", "temperature"])
    except (KeyError, ValueError) as error:
        raise ModelError(
            f"The record needs numbers, and dates as its index or as YYYY-MM-DD in a column "
            f"'date': {error}"
        ) from None
    for date in days.index[days.index.duplicated()]:
        raise ModelError(f"The record has {date:%Y-%m-%d} twice. It needs one row for each day.")
    for column, name, unit, limits in (
        ("rain", rain, "mm/day", "wet_day_rain"),
        ("temperature", temperature, "°C", "mean_temperature"),
    ):
        own = units.get(name) or _unit_of(record, name, unit)
        days[column] = _converted(days[column], own, name, unit)
        source = f", once converted from {own}" * (own != unit)
        known = days[column].dropna()
        for date, value in known[~known.between(*MONTHLY[limits])].items():
            raise ModelError(
                f"{name} is {value:g} on {date:%Y-%m-%d}{source}. Give it in {unit}, or its unit "
                f"as units={{{name!r}: ...}}, with NaN for a gap."
            )
    if days.rain.mean() > _WETTEST and rain not in units:
        raise ModelError(
            f"{rain} would average {days.rain.mean():.0f} mm/day, more than any station's. Give "
            f"its true unit as units={{{rain!r}: ...}}."
        )
    counts = days.dropna().index.month.value_counts().reindex(range(1, 13), fill_value=0)
    if counts.min() < _FEWEST_DAYS:
        raise ModelError(
            f"The record has {counts.min()} days of month {counts.idxmin()}. "
            "It needs two years of each."
        )
    return days.sort_index().asfreq("D")


def _converted(values: pd.Series, own: str, name: str, unit: str) -> pd.Series:
    what, field = f"The values of {name!r}", Field("Weather", unit=unit)
    stated, is_amount = reconciled(own, field, np.array([DAY]), what)
    stated = replace(stated, scale=stated.scale / DAY) if is_amount else stated
    return parse_unit(unit).take(values, stated)


def _unit_of(record: pd.DataFrame, name: str, usual: str) -> str:
    """What the table says of a column, or of the one that it was made from or renamed from."""
    stated = record.attrs.get("units")
    stated = record.attrs.get("unknown_units", {}) | (stated if isinstance(stated, dict) else {})
    if name in stated:
        return stated[name]
    values, lost = record[name].astype(float), {}
    for other, own in stated.items():
        with suppress(ModelError):  # of another kind
            is_usual = np.isclose(_converted(pd.Series([1.0]), own, other, usual)[0], 1)
            if other not in record:
                lost[own] = is_usual
            elif record[other].dtype.kind in "iuf" and _are_alike(values, record[other]):
                converted = _converted(record[other], own, other, usual)
                is_raw = abs(values - record[other]).mean() < abs(values - converted).mean()
                return own if is_raw else usual
    # Heights and winds are in m, ft and m/s, and say nothing of the rain.
    doubtful = [own for own in lost if usual == "°C" or re.search("mm|cm|in", own)]
    if doubtful and not any(lost.values()):
        raise ModelError(
            f"The record had a column in {doubtful[0]}, and gives no unit for {name!r}. Pass "
            f"units={{{name!r}: {doubtful[0]!r}}}, or {usual!r} if it is in that."
        )
    return usual


def _are_alike(one: pd.Series, other: pd.Series) -> bool:
    return bool(one.std() and other.std() and one.corr(other) > 0.8)


def _weibull_shape(variation: float) -> float:
    """The shape that has this coefficient of variation."""
    wanted = np.clip(np.nan_to_num(variation, nan=1.0), 0.25, 5)
    return float(brentq(lambda k: gamma(1 + 2 / k) / gamma(1 + 1 / k) ** 2 - 1 - wanted**2, 0.3, 5))


def _between_years(warmth: pd.Series, wetness: pd.Series) -> tuple[dict[str, float], pd.Series]:
    """Trends, and what the months of one year, and of the next, have in common.

    Returns those keywords, and the anomaly of temperature less its trend.
    """
    years = ((warmth.index - warmth.index[0]).days / 365.25).values
    years, found, memory = years - years.mean(), {}, []
    residuals = {}
    for trend, spread, series in (
        ("warming", "year_warmth", warmth),
        ("rain_trend", "year_rain", wetness),
    ):
        found[trend] = np.polyfit(years[series.notna()], series.dropna(), 1)[0]
        residuals[trend] = series - found[trend] * years
        months = [series.index.year, series.index.month]
        table = residuals[trend].groupby(months).mean().unstack().values
        apart = abs(np.subtract.outer(range(12), range(12))) > 1  # neighbours share their spells
        shared = max(0.0, np.nanmean((table[:, :, None] * table[:, None, :])[:, apart]))
        found[spread] = np.sqrt(shared)
        lagged = np.nanmean(table[1:, 1:, None] * table[:-1, None, :])
        memory.append((lagged, shared, np.nanvar(table)))
    weights = [(shared / max(total, 1e-12)) ** 2 for _, shared, total in memory]
    ratios = [lagged / max(shared, 1e-12) for lagged, shared, _ in memory]
    found["year_memory"] = np.clip(np.dot(weights, ratios) / max(sum(weights), 1e-12), -0.95, 0.95)
    return found, residuals["warming"]
