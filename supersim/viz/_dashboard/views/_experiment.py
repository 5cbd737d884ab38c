"""The view that runs replicates and sweeps in the background."""

from __future__ import annotations

import math
from typing import Any

import panel as pn
import xarray as xr

from supersim import Model, ModelError, run
from supersim.core.units import seconds, time_unit
from supersim.engine.loop import restated
from supersim.experiments import paired_difference, quasi_extinction
from supersim.viz._dashboard.controls import ui
from supersim.viz._dashboard.controls._job import THREADS, Job
from supersim.viz._dashboard.controls._session import Session
from supersim.viz._dashboard.world._world import numeric_parameters, plain_outputs
from supersim.viz.plots._series import intervals, series, setting
from supersim.viz.plots._style import label, with_unit

_MOST_RECORDS, _MOST_VALUES = 400, 8
_INTRODUCTION = (
    "Run many worlds at once, with the parameters as you have set them. Sweep one, to see what it "
    "does: each replicate has the same random numbers under every value."
)


class ExperimentView:
    title = "Experiment"

    def __init__(self, session: Session) -> None:
        self._session, model = session, session.model
        session.shared["run"] = self.run
        self._replicates = ui.integer("Replicates", 20, "replicates", start=1)
        self._duration = ui.duration(model, "duration")
        self._seed = ui.integer("Seed", session.seed, start=0)
        numbers = {with_unit(n, model.parameters[n].unit): n for n in numeric_parameters(model)}
        self._swept = ui.select("Sweep", {"nothing": ""} | numbers, "swept")
        self._values = pn.widgets.TextInput(
            label="Values, with the control first", visible=False, **ui.WIDE
        )
        self._job = Job(session, "experiment", {"Run": self.run})
        self._output = ui.select("Series", list(plain_outputs(model)))
        self._threshold = pn.widgets.FloatInput(label="Counts as lost at", value=0, **ui.WIDE)
        self._plots = ui.results(_INTRODUCTION, "experiment")
        ui.on_change(self._propose, self._swept)
        ui.on_change(self._draw, self._output, self._threshold)
        session.param.watch(lambda _: self._draw(), "result", onlychanged=False)
        controls = [
            pn.Row(self._replicates, self._seed, **ui.WIDE),
            self._duration,
            self._swept,
            self._values,
            self._job.panel,
            ui.heading("Show"),
            self._output,
            self._threshold,
        ]
        self.panel = ui.beside(controls, [self._plots])

    def run(self, duration: str | None = None) -> None:
        session, model = self._session, self._session.model
        self._duration.value = duration or self._duration.value
        try:
            options = self._options(model)
        except ModelError as error:
            session.report_error(error)
            return

        def done(result: xr.Dataset) -> None:
            session.shared["experiment"], session.result = (model, options), result
            failed, worlds = int(result["failed"].sum()), result["failed"].size
            if failed:
                session.warn(
                    f"{failed:,} of {worlds:,} worlds failed, and are left out from then on. "
                    "Watch one to see why."
                )
            else:
                session.notify(f"Ran {worlds:,} worlds for {options['duration']}.")

        bounds: dict[str, Any] = {"memory": session.limits.memory, "threads": THREADS}
        self._job.start(lambda: run(model, **options, **bounds, progress=self._job.check), done)

    def _options(self, model: Model) -> dict[str, Any]:
        duration, name = str(self._duration.value)[:50], self._swept.value
        length, unit, sweep = seconds(duration, "The duration"), time_unit(duration), None
        if name:
            values = [value for value in str(self._values.value)[:400].split(",") if value.strip()]
            if not 1 <= len(values) <= _MOST_VALUES:
                raise ModelError(
                    f"Give {name} from 1 to {_MOST_VALUES} values, with commas between."
                )
            sweep = restated(model, {name: model._each_checked(name, [v.strip() for v in values])})
        worlds = (self._replicates.value or 0) * (len(sweep[name]) if sweep else 1)
        if worlds > (limit := self._session.limits.worlds):
            raise ModelError(
                f"That is {worlds:,} worlds, and an experiment here may have {limit:,}. For more, "
                "download the script."
            )
        steps = math.ceil(length / model._dt / _MOST_RECORDS) if model._dt else 1
        every = model._steps.text(steps * model._steps.dt, unit) if steps > 1 else None
        return {
            "duration": duration,
            "every": every,
            "replicates": self._replicates.value,
            "seed": self._seed.value or 0,
            "sweep": sweep,
        }

    def _propose(self) -> None:
        self._values.visible = bool(self._swept.value)
        if self._swept.value:
            model, name = self._session.model, self._swept.value
            texts = [f"{value:.6g}" for value in _proposed(model, name)]
            if model._other_units.get(name):
                texts = [model._restated(name, text) for text in texts]
            self._values.value = ", ".join(texts)

    def _draw(self) -> None:
        if (result := self._session.result) is not None:
            name, threshold = self._output.value, self._threshold.value or 0
            colour = self._session.palette[name]
            self._session.fill(self._plots, lambda: _plots(result, name, threshold, colour))


def _proposed(model: Model, name: str) -> list[float]:
    """The value, its half and its double, as far as its bounds allow."""
    p = model.parameters[name]
    low, high = -math.inf if p.low is None else p.low, math.inf if p.high is None else p.high
    others = (min(max(v, low), high) for v in ([p.value / 2, p.value * 2] if p.value else [1]))
    values = dict.fromkeys(round(v) if p.whole else v for v in [p.value, *others])
    return [value for value in values if p.above is None or value > p.above]


def _plots(result: xr.Dataset, name: str, threshold: float, colour: str) -> list[Any]:
    values = result[name]
    risk = intervals(quasi_extinction(values, threshold), "probability", colour, "chance")
    title = ui.heading(f"Risk of having fallen to {threshold:g}, with its 95% interval")
    risk = risk.opts(ylim=(-0.03, 1.03), height=230, show_legend=False)
    lower = [pn.Column(title, ui.plot(risk), **ui.WIDE)]
    for dim in [dim for dim in values.dims[:-2] if values.sizes[dim] > 1]:
        gaps = paired_difference(values, values[dim].values[0], along=str(dim))
        difference = intervals(gaps, "difference", colour, label(values), styles_from=1)
        title = ui.heading(
            f"Paired difference from {setting(values[dim][0])}, with its 95% interval"
        )
        lower.append(
            pn.Column(title, ui.plot(difference.opts(height=230, show_legend=False)), **ui.WIDE)
        )
    title = ui.heading("The median, in bands that hold 50% and 90% of the worlds")
    return [title, ui.plot(series(result, name).opts(height=260)), pn.Row(*lower, **ui.WIDE)]
