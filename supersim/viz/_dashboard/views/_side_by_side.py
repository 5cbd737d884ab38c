"""The view that plays one world of a teacher beside one of its student."""

from __future__ import annotations

import math
import time
from dataclasses import dataclass
from typing import Any

import numpy as np
import panel as pn
import xarray as xr
from bokeh.models import ColumnDataSource, LinearColorMapper
from bokeh.models.annotations.geometry import Span
from bokeh.models.annotations.legends import ColorBar
from bokeh.plotting import figure

from supersim import Model, ModelError, Simulation
from supersim.core.units import seconds
from supersim.viz._dashboard.controls import ui
from supersim.viz._dashboard.controls._job import THREADS, Job
from supersim.viz._dashboard.controls._references import reference_chooser, references
from supersim.viz._dashboard.controls._session import Session
from supersim.viz.plots._maps import edges, frame, limits
from supersim.viz.plots._style import MASKED, label, moment, ramp, shade, time_axis

_FRAMES = 100
_SIDES = ("Reference", "This model")
_INTRODUCTION = (
    "Run one world of a reference, such as a teacher, beside one of this model. They start alike, "
    "and then diverge by chance: compare the kind of pattern, and not its places."
)


@dataclass(frozen=True)
class _TimedRun:
    result: xr.Dataset
    seconds: float


class SideBySideView:
    title = "Side by side"

    @staticmethod
    def suits(model: Model) -> bool:
        return bool(_maps_of(model))

    def __init__(self, session: Session) -> None:
        self._session, self._references = session, references(session)
        self._runs: list[_TimedRun] = []
        self._sources: list[ColumnDataSource] = []
        self._marker = Span()
        self._reference = reference_chooser(self._references, "teacher", first=1)
        self._duration = ui.duration(session.model, "length")
        self._layer = ui.select("Map", _maps_of(session.model), "layer")
        self._player = pn.widgets.Player(
            start=0, end=1, interval=150, show_loop_controls=False, css_classes=["both"],
            visible_buttons=["first", "previous", "pause", "play", "next", "last"], **ui.WIDE,
        )  # fmt: skip
        self._job = Job(session, "pair of worlds", {"Run both": self._start})
        self._shown, self._now = ui.results(_INTRODUCTION, "side-by-side"), ui.text("")
        ui.on_change(self._draw, self._layer)
        ui.on_change(self._show_frame, self._player)
        controls = [self._reference, self._duration, self._job.panel, self._layer]
        self.panel = ui.beside(controls, [self._shown])

    def _start(self) -> None:
        session, reference = self._session, self._references[self._reference.value]
        model, duration = session.model, self._duration.value or ""

        def job() -> list[_TimedRun]:
            both, runs = (reference(), model), list[_TimedRun]()
            step, length = max(m._dt or 0 for m in both), seconds(duration, "duration")
            every = step * math.ceil(length / step / _FRAMES) if step else length / _FRAMES
            maps = [name for name in _maps_of(model).values() if name in both[0]._recordable]
            if not maps:
                raise ModelError("The two models have no map in common.")
            for own in both:
                live = Simulation(
                    own, seed=session.seed, threads=THREADS, memory=session.limits.memory
                )
                began = time.perf_counter()
                result = live.run(
                    duration, every=own._steps.text(every), record=maps,
                    progress=lambda share: self._job.check((len(runs) + share) / 2),
                )  # fmt: skip
                runs.append(_TimedRun(result.isel(replicate=0), time.perf_counter() - began))
            return runs

        def done(runs: list[_TimedRun]) -> None:
            self._runs, self._sources = runs, []
            self._layer.options = {
                name: full for name, full in _maps_of(model).items() if full in runs[0].result
            }
            last = min(run.result.sizes["time"] for run in runs) - 1
            self._player.param.update(end=max(last, 1), value=last)
            self._draw()
            session.notify(
                f"Both have run: the reference in {runs[0].seconds:.2g} s, and this model in "
                f"{runs[1].seconds:.2g} s."
            )

        self._job.start(job, done)

    def _draw(self) -> None:
        if not self._runs or (name := self._layer.value) not in self._runs[0].result:
            return
        colour, results = self._session.palette[name], [run.result for run in self._runs]
        low, high = limits(np.concatenate([result[name].values.ravel() for result in results]))
        if name.endswith(".density"):  # a few crowded cells would leave the rest white
            high = float(np.nanquantile(results[0][name], 0.995)) or high
        colours = LinearColorMapper(palette=ramp(colour), low=low, high=high, nan_color=MASKED)
        self._sources = [ColumnDataSource({"image": []}) for _ in _SIDES]
        total = f"{name.removesuffix('.density')}.total"
        lines: Any = figure(
            frame_width=660, frame_height=130, toolbar_location=None,
            y_axis_label=label(results[0][total]), x_axis_label=time_axis(results[0].time)[1],
            x_axis_type="datetime" if results[0].time.dtype.kind == "M" else "linear",
        )  # fmt: skip
        maps: list[Any] = []
        for side, result, source, depth in zip(
            _SIDES, results, self._sources, (1.8, 1), strict=True
        ):
            (west, east), (south, north) = edges(result.x), edges(result.y)
            width, height = frame(east - west, north - south, 300)
            maps.append(
                figure(
                    title=side, frame_width=width, frame_height=height, toolbar_location=None,
                    x_range=(west, east), y_range=(south, north), tools="",  # type: ignore[arg-type]
                )
            )  # fmt: skip
            size = {"dw": east - west, "dh": north - south}
            maps[-1].image("image", x=west, y=south, source=source, color_mapper=colours, **size)
            lines.line(
                time_axis(result.time)[0], result[total].values, color=shade(colour, depth),
                line_width=2, legend_label=side,
            )  # fmt: skip
        maps[-1].add_layout(ColorBar(color_mapper=colours, title=label(results[0][name])), "right")
        lines.add_layout(lines.legend[0], "right")
        self._marker = Span(dimension="height", line_color="#888", line_dash="dashed")
        lines.add_layout(self._marker)
        self._show_frame()
        row = pn.Row(*map(pn.pane.Bokeh, maps))
        self._shown[:] = [row, pn.pane.Bokeh(lines), self._now, self._player]

    def _show_frame(self) -> None:
        for run, source in zip(self._runs, self._sources, strict=False):
            now = run.result.isel(time=min(self._player.value, run.result.sizes["time"] - 1))
            values = now[self._layer.value]
            source.data = {"image": [(values.mean("z") if "z" in values.dims else values).values]}
            self._marker.location = time_axis(now.time.expand_dims("time"))[0][0]
            self._now.object = ui.text(f"Both at {moment(now.time)}.").object


def _maps_of(model: Model) -> dict[str, str]:
    """The output that maps each species, and each field of one number in a cell."""
    return {
        output.source: name
        for name, output in model._recordable.items()
        if output.dims and output.dims[-1][0] == "x" and name not in model.outputs
    }
