"""All that a validation measures, in the data and in each block of simulated surveys."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from supersim.inference.patterns._catalogue import MEASURES
from supersim.inference.patterns._patterns import Pattern, checked_patterns, usual_patterns
from supersim.inference.patterns._sample import Surveys
from supersim.inference.validation._residuals import (
    SurveyStatistic,
    compared,
    condensed,
    whole_survey,
)
from supersim.surveys import Design, is_seasonal, was_fitted

_TIMED = ("final", "peak_time")
_WHOLE = 0.95  # the share of the fixes that virtual collars must give for a home range. Chosen.


class SurveyStatistics:
    """Of the chosen patterns, or else of all that the data hold."""

    def __init__(self, design: Design, patterns: Any, *, is_spun_up: bool) -> None:
        self.design, self.is_chosen = design, patterns is not None
        self._data, self.notes = Surveys(design, design.observed[None]), list[str]()
        self._levels = [name for name in design.series if _has_scale(design, name)]
        # Worlds that have forgotten their start are at no particular point of their cycles.
        self._is_timed = not is_spun_up or is_seasonal(design.model)
        self._blocks: dict[Any, list[np.ndarray]] = defaultdict(list)
        if self.is_chosen:
            self._patterns = checked_patterns(patterns, design)
            self.series = list({name: None for p in self._patterns for name in p._names(design)})
            return
        measures = [measure for measure in MEASURES if self._is_timed or measure not in _TIMED]
        self._patterns = usual_patterns(design, self._levels, measures)
        self.series = list(design.series)
        for name, series in design.series.items():
            if name not in self._levels:
                self.notes.append(f"The scale of {name} is unknown, so its level is not tested.")
            if series.is_tracks and not self._data[name].is_on_grid:
                self.notes.append(
                    f"The fixes of {name} do not lie on a flat grid in its coordinates, so where "
                    "they are, and what they use, is not tested."
                )

    def add(self, counts: np.ndarray, states: np.ndarray) -> None:
        """Some surveys, and the truth behind them, which has none of the data's gaps."""
        self._measure(Surveys(self.design, counts), states)

    @np.errstate(all="ignore")  # a world that lacks a statistic gives NaN
    def _measure(self, surveys: Surveys, states: np.ndarray) -> None:
        for pattern in self._patterns:
            self._blocks[pattern].append(pattern._values(surveys))
            if not self.is_chosen and pattern._own and (is_shown := pattern._own.is_shown):
                first = surveys[pattern._names(self.design)[0]]
                self._blocks[pattern, "is_shown"].append(is_shown(first))
        for name in [] if self.is_chosen else self.series:
            sample, has_level = surveys[name], name in self._levels
            parts = condensed(sample, has_level=has_level, is_timed=self._is_timed)
            parts["kept"] = (~np.isnan(sample.values)).sum(axis=(1, 2)) / sample.is_counted.sum()
            if sample.series.is_tracks:
                last = np.searchsorted(self.design.times, self.design.span(name)[1])
                parts["survival"] = np.isfinite(states[:, last, self.design.columns[name]]).mean(1)
            for kind, values in parts.items():
                self._blocks[name, kind].append(values)

    @np.errstate(all="ignore")
    def finished(self, level: float) -> list[SurveyStatistic]:
        """With the data as the last survey."""
        self._measure(self._data, self._data.counts)
        pooled = {key: np.concatenate(blocks) for key, blocks in self._blocks.items()}
        design, found, features = self.design, [], []
        for pattern in self._patterns:
            names, values = pattern._names(design), pooled[pattern]
            is_shown = self.is_chosen | pooled.get((pattern, "is_shown"), np.isfinite(values))
            if pattern._wording.aspect == "cycles":
                values = np.where(is_shown, values, np.nan)
            if pattern._measure == "home_range" and not self.is_chosen:
                # A track that death cuts short has a smaller range, and the data's are all whole.
                is_shown &= pooled[names[0], "kept"].mean() >= _WHOLE
            is_fitted = pattern._is_fitted or self._was_fitted(pattern, names)
            wording, unit = pattern._wording, pattern._unit(design)
            found.append(
                SurveyStatistic(pattern.name, wording, values, unit, is_shown, False, is_fitted)
            )
        if self.is_chosen:
            return found
        for name in self.series:
            parts = {k[1]: v for k, v in pooled.items() if isinstance(k, tuple) and k[0] == name}
            own, more = compared(name, self._data[name], parts, level, design.clock.unit)
            is_fitted = was_fitted(design, [name], ["the counts"])
            found += [replace(one, is_fitted=is_fitted) for one in own]
            features += more
        return [*found, whole_survey(found, features, len(pooled[name, "kept"]))]

    def _was_fitted(self, pattern: Pattern, names: list[str]) -> bool:
        return was_fitted(self.design, names, (pattern.name, pattern._identity))


def _has_scale(design: Design, name: str) -> bool:
    about = design.model.observations.get(name)
    is_open = about and about.error == "index" and about.scale is None
    return not is_open or f"{name}.scale" in design.model._changed
