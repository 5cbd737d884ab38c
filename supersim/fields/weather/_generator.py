"""A stochastic weather generator."""

from __future__ import annotations

import math
from bisect import bisect_right
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import gamma, log_ndtr, ndtri

from supersim import Field, Grid, ModelError, Parameter
from supersim.compiler.verbs import name_key
from supersim.core.model import AddedState, Declaration, Levels, SeriesProcess, State, TimeScales
from supersim.core.time import Calendar, Tick
from supersim.core.units import DAY, parse_unit
from supersim.engine.stages import KernelProcess, keyed_uniforms
from supersim.engine.state import Batch, blocks
from supersim.fields.transport._blur import correlated, weight_words
from supersim.fields.weather._climate import estimate, monthly_table, seasonal_curve

_TODAY, _ANOMALY, _RAIN_YEAR, _WARM_YEAR = range(4)  # the components of the generator's memory
_POINTS = np.linspace(0, 12, 361)  # months at which the seasonal curve is tabulated


class Weather(SeriesProcess, KernelProcess):
    """Daily rain and temperature, with seasons, spells, good and bad years, and trends.

    Wet and dry days follow a Markov chain, a wet day's rain is Weibull, and temperature has an
    anomaly that lingers. The fields get the mean over each step, and the same seed gives the same
    days at any step. Fields in cells are correlated over `extent`; fields of the whole world are
    one station. The first record, before any step, holds the fields' initial values. `Weather.fit`
    estimates the rest from a record.

    Args:
        rain, temperature: The fields to fill.
        wet_after_dry, wet_after_wet: The chance of a wet day. These six are one number, or twelve.
        wet_day_rain: The mean rain of a wet day, in mm.
        mean_temperature, temperature_spread: In °C: the mean, and a day's standard deviation.
        wet_day_warmth: In °C: how much warmer a wet day is than a dry one.
    """

    evenness = Parameter("1", "Weibull shape of a wet day's rain", value=1, low=0.2)
    persistence = Parameter(
        "1", "correlation of temperature from day to day", value=0.7, low=0, high=1
    )
    year_rain = Parameter("1", "relative spread of rain between years", value=0, low=0)
    year_warmth = Parameter("delta_degC", "spread of temperature between years", value=0, low=0)
    year_memory = Parameter("1", "correlation of one year with the next", value=0, low=-1, high=1)
    warming = Parameter("delta_degC/year", "trend in temperature", value=0)
    rain_trend = Parameter("1/year", "relative trend in rain", value=0)
    wetness = Parameter("1", "factor on all rain", value=1, low=0)
    offset = Parameter("delta_degC", "added to every temperature", value=0)
    extent = Parameter(
        "km", "distance at which correlation falls to 1/e", value=50, low=0, source="chosen"
    )
    _words_per_row = 9.5

    def __init__(
        self,
        rain: str,
        temperature: str,
        *,
        wet_after_dry: Any = None,
        wet_after_wet: Any = None,
        wet_day_rain: Any = None,
        mean_temperature: Any = None,
        temperature_spread: Any = 0,
        wet_day_warmth: Any = 0,
        name: str = "weather",
        **keywords: Any,
    ) -> None:
        super().__init__(name=name, **keywords)
        self._roles = {"rain": rain, "temperature": temperature, "memory": f"{name}_memory"}
        self._after_dry = monthly_table("wet_after_dry", wet_after_dry, name)
        self._after_wet = monthly_table("wet_after_wet", wet_after_wet, name)
        self._wet_share = self._after_dry / np.maximum(1 + self._after_dry - self._after_wet, 1e-12)
        self._depth = monthly_table("wet_day_rain", wet_day_rain, name) * parse_unit("mm/day").scale
        curve = seasonal_curve(monthly_table("mean_temperature", mean_temperature, name), _POINTS)
        self._normal = parse_unit("degC").to_si(curve)
        self._spread = monthly_table("temperature_spread", temperature_spread, name)
        self._wet_warmth = monthly_table("wet_day_warmth", wet_day_warmth, name)

    @classmethod
    def fit(
        cls,
        record: pd.DataFrame,
        rain: str,
        temperature: str,
        *,
        units: dict[str, str] | None = None,
        **keywords: Any,
    ) -> Weather:
        """The generator of a station's climate. `keywords` override what is estimated.

        `record` has dates, and columns named as the two fields, with NaN for gaps. They are in
        `units`, such as {"rain": "inch"}, or those that `ss.io.read_table` found, or mm and °C.
        Trends and differences between years are estimated only from 15 years or more. A run then
        starts from the climate of the record's middle.
        """
        return cls(rain, temperature, **estimate(record, rain, temperature, units or {}) | keywords)

    def declare_state(self, state: State) -> AddedState:
        per: Any = getattr(state.get(self._roles["rain"]), "per", "world")
        about = "today's weather, and this year's"
        fields = [
            Field(self._roles["rain"], unit="mm/day", per=per),
            Field(self._roles["temperature"], unit="degC", low=None, per=per),
            Field(self._roles["memory"], low=None, per=per, size=4, doc=about),
        ]
        return AddedState(fields)

    def declare_use(self, state: State, grid: Grid | None) -> Declaration:
        rain, temperature = (self._scalar(state, self._roles[k]) for k in ("rain", "temperature"))
        if rain.per != temperature.per:
            raise ModelError(
                f"{self.name} needs {rain.name} and {temperature.name} both per cell, "
                "or both per world."
            )
        if self.when is not None:
            raise ModelError(f"{self.name} makes the weather of every day, so it takes no `when`.")
        reads, per = [self._roles["memory"]], "world" if rain.per == "world" else None
        declared = self._declaration(
            state, grid, reads, self._roles.values(), per=per, uniform=["extent"]
        )
        means = rain.name, temperature.name
        return replace(declared, means=means, is_random=True, reads_date=True)

    def _act(self, batch: Batch) -> None:
        (begin, dt), calendar = batch.clock[:2], batch.model._calendar
        p = {keyword: self._value(batch, keyword) for keyword in self._parameters}
        memory = np.moveaxis(batch.fields[self._roles["memory"]], -1, 0)
        rain, warmth = np.zeros((2, *memory.shape[1:]))
        for day in range(math.floor(begin / DAY + 1e-6), math.ceil((begin + dt) / DAY - 1e-6)):
            year, day_of_year = calendar.locate(noon := (day + 0.5) * DAY)
            months = _months_into_year(calendar, year, noon)
            month, is_first = int(months), not memory[_ANOMALY].any(1)[batch.failed == 0].any()
            if day + 1e-6 >= begin / DAY or is_first:
                if is_first or day_of_year < 2:
                    self._new_year(batch, p, memory, day, is_first)
                self._new_day(batch, p, memory, day, month, is_first)
            share = (min(begin + dt, (day + 1) * DAY) - max(begin, day * DAY)) / dt
            rain += share * memory[_TODAY] * np.maximum(0, 1 + p["rain_trend"] * day * DAY)
            warmth += share * (
                np.interp(months, _POINTS, self._normal)
                + self._wet_warmth[month] * ((memory[_TODAY] > 0) - self._wet_share[month])
                + self._spread[month] * memory[_ANOMALY]
                + p["year_warmth"] * memory[_WARM_YEAR]
                + p["warming"] * day * DAY
            )
        batch.fields[self._roles["rain"]][...] = rain * p["wetness"]
        batch.fields[self._roles["temperature"]][...] = warmth + p["offset"]

    def _new_year(
        self, batch: Batch, p: dict[str, np.ndarray], memory: np.ndarray, day: int, is_first: bool
    ) -> None:
        kept = 0 if is_first else p["year_memory"]
        salt = name_key(f"{self.name} year {day}")
        noise = ndtri(keyed_uniforms(batch.keys, salt, 2)).T[..., None]
        memory[_RAIN_YEAR:] = kept * memory[_RAIN_YEAR:] + np.sqrt(1 - kept**2) * noise

    def _new_day(
        self,
        batch: Batch,
        p: dict[str, np.ndarray],
        memory: np.ndarray,
        day: int,
        month: int,
        is_first: bool,
    ) -> None:
        cells = memory.shape[-1]
        noise, salt = np.empty((batch.size, 3 * cells)), name_key(f"{self.name} day {day}")
        for part in blocks(3 * cells, batch.size if cells > 1 else 0):
            n = part.stop - part.start
            noise[:, part] = ndtri(keyed_uniforms(batch.keys, salt, n, part.start))
        noise = noise.reshape(-1, 3, cells)
        for extent in np.unique(p["extent"]) if cells > 1 else ():
            batch.hold("blur", weight_words(batch.grid), f"The work space of {self.name}")
            for part in blocks(3, batch.size * cells // 4):
                own = p["extent"][:, 0] == extent, part
                noise[own] = correlated(noise[own], batch.grid, extent / 2)
        chance = np.where(memory[_TODAY] > 0, self._after_wet[month], self._after_dry[month])
        is_wet = noise[:, 0] < ndtri(self._wet_share[month] if is_first else chance)
        depth = (-log_ndtr(-noise[:, 1])) ** (1 / p["evenness"]) / gamma(1 + 1 / p["evenness"])
        log_spread = np.sqrt(np.log1p(p["year_rain"] ** 2))
        this_year = np.exp(log_spread * memory[_RAIN_YEAR] - log_spread**2 / 2)
        memory[_TODAY] = is_wet * self._depth[month] * depth * this_year
        kept = 0 if is_first else p["persistence"]
        memory[_ANOMALY] = kept * memory[_ANOMALY] + np.sqrt(1 - kept**2) * noise[:, 2]

    def declare_time_scales(self, levels: Levels) -> TimeScales:
        return TimeScales(interval=DAY)

    def _breaks(self, model: Any, tick: Tick) -> list[float]:
        first, last = tick.time / DAY + 1e-6, (tick.time + tick.dt) / DAY - 1e-6
        return [day * DAY for day in range(math.ceil(first), math.ceil(last))]


def _months_into_year(calendar: Calendar, year: int, time: float) -> float:
    edges = _month_edges(calendar, year)
    month = bisect_right(edges, time) - 1
    return month + (time - edges[month]) / (edges[month + 1] - edges[month])


@lru_cache(maxsize=1024)
def _month_edges(calendar: Calendar, year: int) -> tuple[float, ...]:
    return *(calendar.instant(year, month) for month in range(1, 13)), calendar.instant(year + 1)
