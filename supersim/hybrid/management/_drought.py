"""Dry years."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from supersim import Field, Grid, Parameter
from supersim.compiler import bind
from supersim.compiler.verbs import name_key, value_at
from supersim.core.model import AddedState, Declaration, SeriesProcess, State
from supersim.core.time import ROUNDING, Tick
from supersim.engine.backends import Operation, When
from supersim.engine.stages import KernelProcess, keyed_uniforms
from supersim.engine.state import Batch


class Drought(SeriesProcess, KernelProcess):
    """Dry years. A field of the whole world is 1 - severity in a dry calendar year, and else 1.

    Give the field's name to what the drought should scale, such as the `wetness` of `Weather` or
    the `pace` of `Regrowth`. For a dated drought, use chance=1 and a period. Variants
    are paired: a higher chance adds dry years, and moves none.
    """

    chance = Parameter("1", "share of years that are dry", low=0, high=1)
    severity = Parameter("1", "share lost in a dry year", low=0, high=1)
    persistence = Parameter("1", "correlation of one year with the next", value=0, low=0, high=1)
    acts_as, uses_amounts, _is_followed = "rate", True, True

    def __init__(self, field: str, *, name: str = "drought", **keywords: Any) -> None:
        super().__init__(field, name=name, **keywords)

    def declare_state(self, state: State) -> AddedState:
        about = "1 in a usual year, and less in a dry one"
        factor = Field(self.subject, initial=1, per="world", doc=about)
        about = "the next year to draw, and whether this is dry"
        return AddedState([factor, Field(f"{self.name}_memory", per="world", size=2, doc=about)])

    def declare_use(self, state: State, grid: Grid | None) -> Declaration:
        memory, field = f"{self.name}_memory", self._scalar(state, self.subject).name
        declared = self._declaration(
            state, grid, [memory], [field, memory], per="world", means=[field]
        )
        return replace(declared, is_random=True, reads_date=True, acts_when_idle=True)

    def _breaks(self, model: Any, tick: Tick) -> list[float]:
        calendar, end = model._calendar, tick.time + tick.dt - ROUNDING
        years = (calendar.locate(time)[0] + 1 for time in (tick.time + ROUNDING, end))
        return [calendar.instant(year) for year in range(*years)]

    def _bind(self, batch: Batch) -> Operation:
        factor, is_due = batch.fields[self.subject], batch.zeros(1, np.int64)
        kernel = bind(
            _scale,
            worlds=batch.size,
            cells=factor.shape[1],
            factor=factor,
            memory=batch.fields[f"{self.name}_memory"],
            clock=batch.clock,
            year=batch.year,
            is_due=is_due,
            **self._values(batch),
        )
        return [kernel, When(is_due, [partial(self._draw_year, batch), kernel])]

    def _draw_year(self, batch: Batch) -> None:
        memory, year = batch.fields[f"{self.name}_memory"], int(batch.year[0])
        following, is_dry = memory[..., 0], memory[..., 1]
        kept = self._value(batch, "persistence") * (following > 0)
        chance = kept * is_dry + (1 - kept) * self._value(batch, "chance")
        drawn = keyed_uniforms(batch.keys, name_key(f"{self.name} {year}"), 1) < chance
        is_dry[...], following[...] = np.where(following <= year, drawn, is_dry), year + 1


def _scale(k: Any, first: int, last: int) -> int:
    covered = k.clock[1] / k.clock[3]
    for w in range(k.worlds):
        k.is_due[0] |= k.memory[2 * w] != k.year[0] + 1
        for cell in range(w * k.cells, (w + 1) * k.cells):
            k.factor[cell] = 1 - value_at(k.severity, w, 0) * k.memory[2 * w + 1] * covered
    return 0
