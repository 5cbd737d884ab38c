"""The view that holds the model, as the visitor has set it, to another."""

from __future__ import annotations

from typing import Any

import panel as pn

from supersim import inference
from supersim.core._errors import ModelError
from supersim.viz._dashboard._candidates import rival_chooser, rivals
from supersim.viz._dashboard._job import THREADS, Job
from supersim.viz._dashboard._session import Session
from supersim.viz._dashboard._widgets import (
    WIDE,
    Sender,
    beside,
    button,
    heading,
    plot,
    table,
    text,
)
from supersim.viz.plots._evidence import figures
from supersim.viz.plots._evidence_report import report


class Fidelity:
    title = "Fidelity"

    def __init__(self, visit: Session) -> None:
        self._visit, self._rivals = visit, rivals(visit)
        self._found: inference.Fidelity | None = None
        self._rival = rival_chooser(self._rivals, "rival")
        self._pairs = pn.widgets.IntInput(
            label="Pairs of worlds", value=50, css_classes=["pairs"], **WIDE
        )
        self._duration = pn.widgets.TextInput(
            label="Duration", value=visit.model.duration or "10 year", css_classes=["span"], **WIDE
        )
        self._job, self._sender = (
            Job(visit, "comparison", {"Run the comparison": self._start}),
            Sender(width=0, height=0, margin=0),
        )
        self._send = button("Download the fidelity report", self._download, disabled=True, **WIDE)
        told = (
            "Does this model, as you have set it, give the same ecology as a reference? Both run "
            "on the same random numbers. A statistic passes if all of its interval is within its "
            "margin."
        )
        self._shown = pn.Column(text(told), css_classes=["fidelity"], **WIDE)
        controls = [
            self._rival,
            self._pairs,
            self._duration,
            self._job.panel,
            self._send,
            self._sender,
        ]
        self.panel = beside(controls, [self._shown])

    def _start(self) -> None:
        visit, rival, pairs = self._visit, self._rivals[self._rival.value], self._pairs.value or 0
        model, duration = visit.model, self._duration.value

        def job() -> tuple[inference.Fidelity, list[Any]]:
            if 4 * pairs > visit.limits.worlds:
                raise ModelError(
                    f"Each pair takes four worlds, and a job here may have {visit.limits.worlds:,}."
                )
            found = inference.fidelity(
                rival(), model, duration=duration, replicates=pairs, seed=visit.seed,
                threads=THREADS, memory=visit.limits.memory, progress=self._job.check,
            )  # fmt: skip
            return found, _parts(found)

        def done(outcome: tuple[inference.Fidelity, list[Any]]) -> None:
            self._found, self._shown[:] = outcome
            self._send.disabled = False
            visit.say(outcome[0]._verdict)

        self._job.start(job, done)

    def _download(self) -> None:
        found = self._found
        assert found
        self._sender.deliver(self._visit, "fidelity.html", lambda path: report(found, path))


def _parts(found: inference.Fidelity) -> list[Any]:
    drawn, rows = figures(found), found.table
    tiles = [
        pn.Column(heading(name), plot(f.opts(responsive=False, width=480, toolbar=None)), width=490)
        for name, f in drawn["series"].items()
    ]
    marked = rows.index[rows["verdict"] != "passed"]
    said = [heading(found._verdict)]
    for about, sentences in found._paragraphs:
        said += [text(about), *(text(f"• {s}", "", margin=(0, 20)) for s in sentences)]
    shown = table(rows.assign(finding=found.findings), marked=marked)
    return [*said, text(" ".join(found.notes)), pn.FlexBox(*tiles, **WIDE), shown]
