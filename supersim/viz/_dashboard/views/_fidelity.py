"""The view that holds the model, as the visitor has set it, to another."""

from __future__ import annotations

from typing import Any

import panel as pn

from supersim import inference
from supersim.core._errors import ModelError
from supersim.viz._dashboard.controls._job import THREADS, Job
from supersim.viz._dashboard.controls._references import reference_chooser, references
from supersim.viz._dashboard.controls._session import Session
from supersim.viz._dashboard.controls._widgets import (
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


class FidelityView:
    title = "Fidelity"

    def __init__(self, session: Session) -> None:
        self._session, self._references = session, references(session)
        self._found: inference.Fidelity | None = None
        self._reference = reference_chooser(self._references, "reference")
        self._pairs = pn.widgets.IntInput(
            label="Pairs of worlds", value=50, css_classes=["pairs"], **WIDE
        )
        self._duration = pn.widgets.TextInput(
            label="Duration",
            value=session.model.duration or "10 year",
            css_classes=["span"],
            **WIDE,
        )
        self._job, self._sender = (
            Job(session, "comparison", {"Run the comparison": self._start}),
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
            self._reference,
            self._pairs,
            self._duration,
            self._job.panel,
            self._send,
            self._sender,
        ]
        self.panel = beside(controls, [self._shown])

    def _start(self) -> None:
        session, reference, pairs = (
            self._session,
            self._references[self._reference.value],
            self._pairs.value or 0,
        )
        model, duration = session.model, self._duration.value

        def job() -> tuple[inference.Fidelity, list[Any]]:
            if 4 * pairs > session.limits.worlds:
                raise ModelError(
                    f"Each pair takes four worlds, and a job here may have {session.limits.worlds:,}."
                )
            found = inference.fidelity(
                reference(), model, duration=duration, replicates=pairs, seed=session.seed,
                threads=THREADS, memory=session.limits.memory, progress=self._job.check,
            )  # fmt: skip
            return found, _parts(found)

        def done(outcome: tuple[inference.Fidelity, list[Any]]) -> None:
            self._found, self._shown[:] = outcome
            self._send.disabled = False
            session.notify(outcome[0]._verdict)

        self._job.start(job, done)

    def _download(self) -> None:
        found = self._found
        assert found
        self._sender.deliver(self._session, "fidelity.html", lambda path: report(found, path))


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
