"""The view that fits the model to the uploaded counts, and validates it against them."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import panel as pn
import xarray as xr

from supersim import Model, ModelError, inference
from supersim.core.model import ERRORS, usual_events
from supersim.engine import supervised
from supersim.inference import Fit, Validation
from supersim.io.tables import bare
from supersim.surveys import event_kind, may_be_events, meant, source
from supersim.viz._dashboard.controls import ui
from supersim.viz._dashboard.controls._job import THREADS, Job
from supersim.viz._dashboard.controls._session import WARNING, Session
from supersim.viz._dashboard.world._world import numeric_parameters
from supersim.viz.plots._evidence import figures
from supersim.viz.plots._evidence_report import report

_MOST_SERIES, _MOST_COUNTS = 6, 5000
_WARNING = f"{WARNING};padding:3px 10px;border-radius:6px"
_COLUMNS = {"low": "5%", "high": "95%", "r_hat": "R-hat", "ess": "effective draws"}
_INTRODUCTION = (
    "Fit estimates each parameter that has a prior, and then validates the fitted model. Validate "
    "alone asks whether the counts could have come from the model as you have set it."
)


class FitView:
    title = "Fit"

    def __init__(self, session: Session) -> None:
        self._session, model = session, session.model
        self._found: list[Fit | Validation] = []
        self._series: dict[str, tuple[Any, Any]] = {}
        self._matches = pn.Column(ui.text("Upload a table of counts under Compare."), **ui.WIDE)
        example = next(iter(numeric_parameters(model)), "")
        self._priors = pn.widgets.TextAreaInput(
            label="Priors (the rest stay as set)",
            value="\n".join(f"{name} = {prior}" for name, prior in model.priors.items()),
            placeholder=f"{example} = uniform(0, 1)",
            rows=8,
            css_classes=["priors"],
            stylesheets=["textarea.bk-input {font-size: 11px; white-space: pre; padding: 4px}"],
            **ui.WIDE,
        )
        self._job = Job(session, "fit", {"Fit": self._fit, "Validate": self._validate})
        self._sender = ui.sender()
        self._uses = [
            ui.button("Use the fitted values", self._adopt, disabled=True),
            ui.button("Download the fit", self._send_fit, disabled=True),
            ui.button("Download the report", self._send_report, disabled=True),
        ]
        self._shown = ui.results(_INTRODUCTION, "evidence")
        session.param.watch(lambda _: self._match(), "counts", onlychanged=False)
        controls = [self._matches, self._priors, self._job.panel, *self._uses, self._sender]
        self.panel = ui.beside(controls, [self._shown])

    def _match(self) -> None:
        model, columns = self._session.model, list(self._session.counts)
        names = [n for n, o in model.observations.items() if not (o.of or n).endswith(".tracks")]
        names += [n for n in model.state if f"{n}.total" in model._recordable and n not in names]
        like = {n: next((c for c in columns if bare(c) == bare(n)), "") for n in names}
        arrays = {column: xr.DataArray(name=column) for column in columns}
        if of_events := [column for column in columns if may_be_events(arrays[column])]:
            events = [n for n in names if model.observations.get(n) and source(model, n).flows]
            events = [*dict.fromkeys([*events, *usual_events(model)])]
            names = [*dict.fromkeys([*names[:2], *events[:3], *names, *events])]
            like = {name: like.get(name, "") for name in names}
            for column in of_events:
                if event_kind(arrays[column]) and column not in like.values():
                    fitting = meant(model, arrays[column], events)
                    like |= {fitting[0]: column} if len(fitting) == 1 else {}
        elif len(columns) == 1 and names and not any(like.values()):
            like[names[0]] = columns[0]
        self._series, choices = {}, {"not counted": ""} | {f"“{c}”": c for c in columns}
        for name in sorted(names, key=lambda n: not like[n])[:_MOST_SERIES]:
            known = model.observations.get(name)
            errors = [*["automatic"] * (known is None), *ERRORS]
            self._series[name] = (
                ui.select(name, dict(choices), f"column-{bare(name)}", value=like[name], **ui.HALF),
                ui.select(
                    "Its error", errors, value=known.error if known else errors[0], **ui.HALF
                ),
            )
        self._matches[:] = [pn.Row(*pair) for pair in self._series.values()]

    def _study(self) -> tuple[Model, inference.Data]:
        model, counts = self._session.model, self._session.counts
        if counts is None:
            raise ModelError("There are no counts yet. Upload a table under Compare.")
        observe = {name: pair[0].value for name, pair in self._series.items() if pair[0].value}
        if not observe:
            raise ModelError("Choose the column that counts at least one of the model's series.")
        rows = math.prod(getattr(counts.index, "levshape", [len(counts)]))  # times by sites
        if (size := rows * len(observe)) > _MOST_COUNTS:
            raise ModelError(
                f"That is {size:,} counts, and a fit here may have {_MOST_COUNTS:,}. For more, "
                "download the scenario file and use `supersim fit`."
            )
        errors = {n: self._series[n][1].value for n in observe}
        model = model._with_errors({n: e for n, e in errors.items() if e != "automatic"})
        chosen = counts[list(dict.fromkeys(observe.values()))]
        return model, inference.Data(chosen, observe=observe, sites=self._session.sites)

    def _fit(self) -> None:
        def work(model: Model, data: inference.Data, **options: Any) -> list[Any]:
            priors = dict.fromkeys(model.priors) | _parsed(typed)
            fit = inference.fit(model, data, priors=priors, progress=self._job.check, **options)
            return [fit, inference.validate(fit, data, **options)]

        typed = str(self._priors.value)[:10_000]
        self._start(work)

    def _validate(self) -> None:
        self._start(lambda model, data, **options: [inference.validate(model, data, **options)])

    def _start(self, work: Callable[..., list[Any]]) -> None:
        session = self._session
        try:
            study = self._study()
        except ModelError as error:
            session.report_error(error)
            return

        def job() -> tuple[list[Any], list[Any]]:
            with supervised(self._job.check, session.limits.memory):
                found = work(*study, seed=session.seed, threads=THREADS)
            return found, [part for result in found for part in _parts(result)]

        def done(outcome: tuple[list[Any], list[Any]]) -> None:
            self._found, self._shown[:] = outcome
            first, last = outcome[0][0], outcome[0][-1]
            for use, needs_fit in zip(self._uses, (True, True, False), strict=True):
                use.disabled = needs_fit and not isinstance(first, Fit)
            if isinstance(first, Fit) and not first.converged:
                session.warn("The fit has failed to converge. Narrow the priors.")
            else:
                session.notify("Fitted. " * isinstance(first, Fit) + " ".join(last.sentences[:2]))

        self._job.start(job, done)

    def _adopt(self) -> None:
        fit, known = self._found[0], self._session.model.parameters
        assert isinstance(fit, Fit)
        values = {n: fit.model.parameters[n].value for n in fit.table.index if n in known}
        self._session.shared["adopt"](values, fit.model.fitted_to)

    def _send_fit(self) -> None:
        fit = self._found[0]
        assert isinstance(fit, Fit)
        self._sender.deliver(self._session, "fit.nc", fit.save)

    def _send_report(self) -> None:
        found = self._found
        self._sender.deliver(self._session, "report.html", lambda path: report(found, path))


def _parsed(typed: str) -> dict[str, str]:
    priors = {}
    for line in filter(None, map(str.strip, typed.splitlines())):
        name, _, prior = line.partition("=")
        if not prior or "(" in name:
            raise ModelError(f"Write each prior as NAME = uniform(0, 1), but got {line!r:.60}.")
        priors[name.strip()] = prior.strip()
    return priors


def _parts(result: Fit | Validation) -> list[Any]:
    drawn = figures(result)
    if isinstance(result, Fit):
        return [
            ui.text(result._title) if result.converged else ui.text(result._title, _WARNING),
            *(ui.text(warning, _WARNING) for warning in result.warnings),
            ui.tiles(drawn["series"], 500, width=490, height=240),
            ui.table(result.table.rename(columns=_COLUMNS)),
            ui.text("Each parameter's posterior is blue, and its prior grey."),
            ui.tiles(drawn["small"], 245, width=235, height=130),
        ]
    rows, is_fitted = result.table.rename(columns=_COLUMNS), result.table["fitted"]
    rows["fitted"] = is_fitted.map({True: "yes, so it is no test", False: "no"})
    return [
        ui.heading(result.sentences[0]),
        ui.text(" ".join(result.sentences[1:])),
        ui.text(" ".join(result.notes)),
        *([] if is_fitted.any() else [ui.tiles(drawn["series"], 500, width=490, height=240)]),
        ui.table(rows, marked=rows.index[rows["verdict"] != "met"]),
    ]
