"""How fast a rate law acts, found by running it as Python near each world's state."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import lru_cache
from types import SimpleNamespace
from typing import Any

import numpy as np

from supersim.core.model import Field, Levels, Process, TimeScales, reads_of, rounded
from supersim.core.units import YEAR

_DELTA = 1e-6
_HOUR = 3600.0  # of a source, against which a change to an empty field is not lost in rounding
_TRACE = 1e-12  # of a level. It stands for none, at which a law may not be defined.
_SEASONS = tuple(YEAR * k / 7 for k in range(7))  # at which a law that reads the time is tried


def law_scales(
    process: Process,
    function: Any,
    changed: Mapping[str, str],
    read: Mapping[str, str],
    is_timed: bool,
    levels: Levels,
) -> TimeScales:
    """At the fields' means and at their greatest values. Mappings lead to the model's names."""
    names = tuple(changed), tuple(read), tuple(process._parameters)
    times = _SEASONS if is_timed else (0.0,)
    most: Any = 0.0
    for statistic in ("mean", "most"):
        columns = [levels.level(real, statistic) for real in read.values()]
        columns += [rounded(levels.parameter(process, key, statistic), 8) for key in names[2]]
        worlds = zip(*(column.tolist() for column in columns), strict=True) if columns else [()]
        found = np.array([_at(function, names, values, times) for values in worlds])
        most = np.maximum(most, found.T)
    rate, rates = most[2:].max(axis=0), dict(zip(changed.values(), most[2:], strict=True))
    model = levels.model
    inputs = (model.state.get(name) for name in reads_of(model, process) - set(changed.values()))
    is_uneven = any(isinstance(item, Field) and item.per == "cell" for item in inputs)
    return TimeScales(
        rate, rates, births=most[1], is_source=most[0] > 0, is_uneven=is_uneven & (rate == 0)
    )


@lru_cache(maxsize=4096)
def _at(
    function: Callable[..., None],
    names: tuple[tuple[str, ...], ...],
    values: tuple[float, ...],
    times: tuple[float, ...],
) -> tuple[float, ...]:
    """Whether anything grows from nothing, how fast a trace grows, and each field's rate."""
    changed, read, keywords = names
    state = dict(zip(read, values, strict=False))
    p = SimpleNamespace(**dict(zip(keywords, values[len(read) :], strict=True)))
    rates, is_source, growth = {name: [0.0] for name in changed}, False, 0.0
    for time in times:

        def slopes(other: Mapping[str, float], time: float = time) -> Mapping[str, float]:
            du = SimpleNamespace(**dict.fromkeys(changed, 0.0))
            try:
                function(du, SimpleNamespace(time=time, **state | dict(other)), p)
                return {name: float(slope) for name, slope in vars(du).items()}
            except Exception:  # the state may be one that never occurs, and else the solver tells
                return dict.fromkeys(changed, math.nan)

        here, jacobian = slopes({}), defaultdict[tuple[str, str], float](float)
        for name in changed:
            if name not in state:
                is_source |= here[name] > 0
                continue
            level = state[name]
            delta = _DELTA * max(abs(level), abs(here[name]) * _HOUR) or 1e-30
            near = slopes({name: level + delta})
            empty, twice = (slopes({name: k * _TRACE * level})[name] for k in (1, 2))
            for other in changed:
                jacobian[other, name] = (near[other] - here[other]) / delta
            rates[name].append(abs((here[name] - empty) / level) if level else 0.0)
            is_source |= empty > max(0.0, 0.9 * twice)
            if level > 0 and 0 < empty < twice < math.inf and twice > 1.99 * empty:
                growth = max(growth, empty / level / _TRACE)
        for (i, j), slope in jacobian.items():
            rates[i].append(math.sqrt(abs(slope * jacobian.get((j, i), 0.0))))
    return is_source, growth, *(max(filter(math.isfinite, own)) for own in rates.values())
