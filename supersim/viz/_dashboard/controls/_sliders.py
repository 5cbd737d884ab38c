"""A slider for each parameter, made from its declaration."""

from __future__ import annotations

import html
import math
from typing import Any

import panel as pn

from supersim import Model, ModelError, Parameter
from supersim.viz._dashboard.controls import ui
from supersim.viz._dashboard.controls._player import Player
from supersim.viz._dashboard.controls._session import Session
from supersim.viz._dashboard.world._world import numeric_parameters
from supersim.viz.plots._style import with_unit

_AT_START = "At the start"
_MOST_TOGETHER = 7


class Sliders:
    """One group is on the page at a time, since a model may have fifty parameters."""

    def __init__(self, session: Session, player: Player) -> None:
        self._session, self._player, self._groups = session, player, _grouped(session.model)
        self._group = ui.select("", list(self._groups), "group")
        self._rows = pn.Column(**ui.WIDE)
        self.panel = pn.Column(self._group, self._rows, visible=bool(self._groups), **ui.WIDE)
        ui.on_change(self.fill, self._group)
        self.fill()

    def fill(self) -> None:
        self._rows[:] = [self._row(name) for name in self._groups.get(self._group.value, ())]

    def _row(self, name: str) -> pn.Column:
        declared = self._session.model.parameters[name]
        low, high, step = span_of(self._session.original.parameters[name])
        slider = pn.widgets.FloatSlider(
            start=min(low, declared.value),
            end=max(high, declared.value),
            step=step,
            value=declared.value,
            show_value=False,
            tooltips=False,
            margin=(4, 4, 0, 12),
            **ui.WIDE,
        )
        box: Any = pn.widgets.FloatInput(
            value=declared.value, step=step, width=88, margin=(0, 10, 0, 8)
        )

        def typed() -> None:
            before = self._session.model.parameters[name].value
            if box.value == before:
                return
            try:
                self._set(name, box.value)
            except ModelError as error:
                self._session.report_error(error)
                box.value = before
            slider.param.update(
                start=min(slider.start, box.value), end=max(slider.end, box.value), value=box.value
            )

        ui.on_change(typed, box)
        slider.param.watch(
            lambda e: box.param.update(value=float(f"{e.new:.10g}")), "value_throttled"
        )
        title, words = (html.escape(t) for t in (declared.doc, with_unit(name, declared.unit)))
        label = pn.pane.HTML(
            f'<span title="{title}">{words}</span>', margin=(3, 10, 0, 10), **ui.WIDE
        )
        kind = "".join(c if c.isalnum() else "-" for c in name)
        return pn.Column(
            label, pn.Row(slider, box, **ui.WIDE), css_classes=[f"slider-{kind}"], **ui.WIDE
        )

    def _set(self, name: str, value: float) -> None:
        session = self._session
        stated = session.model._restated(name, value)
        session.model = session.model.with_params({name: stated})
        said = f"{name} is now {session.model.parameters[name]}."
        if name in self._groups.get(_AT_START, ()):
            session.notify(f"{said} Press Reset to start again with it.")
        else:
            self._player.do(
                lambda world: world.intervene("set", name, stated), lambda _: session.notify(said)
            )


def span_of(declared: Parameter) -> tuple[float, float, float]:
    """Its bounds, or where it has none, from 0 to four times its value. Any number can be typed."""
    value, floor = declared.value, declared.low if declared.above is None else declared.above
    reach = 4 * abs(value) or 1.0
    low = floor if floor is not None else 0.0 if value > 0 else -reach
    high = max(reach if value >= 0 else 0, low + reach) if declared.high is None else declared.high
    step = 10.0 ** math.floor(math.log10((high - low or 1) / 50))
    step = max(step, 1.0) if declared.whole else step
    if declared.high is None or high <= low:
        high = max(high, low + 2 * step)
    return low + step * (declared.above is not None), high, step


def _grouped(model: Model) -> dict[str, list[str]]:
    running = {
        n
        for p in model.processes
        if p.when != "start" or p.acts_as == "pulse"
        for n in model._keywords[p.name].values()
    }
    numbers = numeric_parameters(model)
    live = [name for name in numbers if name in running]
    groups: dict[str, Any] = {}
    for name in live:
        owner = "While it runs" if len(live) <= _MOST_TOGETHER else name.rpartition(".")[0] or name
        groups.setdefault(owner, []).append(name)
    later = [name for name in numbers if name not in running and ".is_new." not in name]
    return groups | ({_AT_START: later} if later else {})
