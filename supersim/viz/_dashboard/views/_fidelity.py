"""The view that compares the model, as the visitor has set it, with another."""

from __future__ import annotations

from typing import Any

from supersim import ModelError, inference
from supersim.viz._dashboard.controls import ui
from supersim.viz._dashboard.controls._job import THREADS, Job
from supersim.viz._dashboard.controls._references import reference_chooser, references
from supersim.viz._dashboard.controls._session import Session
from supersim.viz.plots._evidence import figures
from supersim.viz.plots._evidence_report import report

_INTRODUCTION = (
    "Does this model, as you have set it, give the same ecology as a reference? Both run on the "
    "same random numbers. A statistic passes if all of its interval is within its margin."
)


class FidelityView:
    title = "Fidelity"

    def __init__(self, session: Session) -> None:
        self._session, self._references = session, references(session)
        self._found: inference.Fidelity | None = None
        self._reference = reference_chooser(self._references, "reference")
        self._pairs = ui.integer("Pairs of worlds", 50, "pairs")
        self._duration, self._sender = ui.duration(session.model, "span"), ui.sender()
        self._job = Job(session, "comparison", {"Run the comparison": self._start})
        self._send = ui.button("Download the fidelity report", self._download, disabled=True)
        self._shown = ui.results(_INTRODUCTION, "fidelity")
        settings = [self._reference, self._pairs, self._duration]
        self.panel = ui.beside(
            [*settings, self._job.panel, self._send, self._sender], [self._shown]
        )

    def _start(self) -> None:
        session, reference = self._session, self._references[self._reference.value]
        model, duration, pairs = session.model, self._duration.value, self._pairs.value or 0

        def job() -> tuple[inference.Fidelity, list[Any]]:
            if 4 * pairs > (most := session.limits.worlds):
                raise ModelError(f"Each pair takes four worlds, and a job here may have {most:,}.")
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
    drawn, rows = ui.tiles(figures(found)["series"], 490, width=480), found.table
    marked = rows.index[rows["verdict"] != "passed"]
    said = [ui.heading(found._verdict)]
    for about, sentences in found._paragraphs:
        said += [ui.text(about), *(ui.text(f"• {s}", "", margin=(0, 20)) for s in sentences)]
    shown = ui.table(rows.assign(finding=found.findings), marked=marked)
    return [*said, ui.text(" ".join(found.notes)), drawn, shown]
