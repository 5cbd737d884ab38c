"""How fast a rate law acts, found by running it as Python near each world's state."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import lru_cache
from types import SimpleNamespace
from typing import Any

import numpy as np

from supersim.core._coupling import reads_of
from supersim.core._process import Process
from supersim.core._state import Field
from supersim.core._time_scales import Levels, TimeScales, rounded
from supersim.core._units import YEAR

_NUDGE = 1e-6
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
        plain = getattr(function, "py_func", function)
        found = np.array([_at(plain, names, values, times) for values in worlds])
        most = np.maximum(most, found.T)
    rate, rates = most[1:].max(axis=0), dict(zip(changed.values(), most[1:], strict=True))
    model = levels.model
    inputs = (model.state.get(name) for name in reads_of(model, process) - set(changed.values()))
    is_uneven = any(isinstance(item, Field) and item.per == "cell" for item in inputs)
    return TimeScales(rate, rates, is_source=most[0] > 0, is_uneven=is_uneven and not np.any(rate))


@lru_cache(maxsize=4096)
def _at(
    function: Callable[..., None],
    names: tuple[tuple[str, ...], ...],
    values: tuple[float, ...],
    times: tuple[float, ...],
) -> tuple[float, ...]:
    """Whether anything grows from nothing, and then the fastest rate of each field."""
    changed, read, keywords = names
    state = dict(zip(read, values, strict=False))
    p = SimpleNamespace(**dict(zip(keywords, values[len(read) :], strict=True)))
    rates, is_source = {name: [0.0] for name in changed}, False
    for time in times:

        def slopes(other: Mapping[str, float], time: float = time) -> Mapping[str, float]:
            du = SimpleNamespace(**dict.fromkeys(changed, 0.0))
            try:
                function(du, SimpleNamespace(time=time, **state | dict(other)), p)
            except (ArithmeticError, ValueError, IndexError):  # the solver reports what matters
                return dict.fromkeys(changed, math.nan)
            return vars(du)

        here, jacobian = slopes({}), defaultdict[tuple[str, str], float](float)
        for name in changed:
            if name not in state:
                is_source |= here[name] > 0
                continue
            level = state[name]
            nudge = _NUDGE * abs(level) or 1e-30
            near, empty = slopes({name: level + nudge}), slopes({name: 0.0})[name]
            for other in changed:
                jacobian[other, name] = (near[other] - here[other]) / nudge
            rates[name].append(abs((here[name] - empty) / level) if level else 0.0)
            is_source |= empty > 0
        for (i, j), slope in jacobian.items():
            rates[i].append(math.sqrt(abs(slope * jacobian.get((j, i), 0.0))))
    return is_source, *(max(filter(math.isfinite, own)) for own in rates.values())
