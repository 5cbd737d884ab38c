"""One visitor's session: their model, their background jobs, and their notices."""

from __future__ import annotations

import asyncio
import html
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import panel as pn
import param
from panel.io.document import schedule_write_events

from supersim import Model, ModelError
from supersim.io.models import described
from supersim.viz.plots._style import Palette

_LOG = logging.getLogger("supersim")
WARNING = "background:#FBEBDD;color:#7A2E00"
_FLUSH = 0.25  # seconds


@dataclass(frozen=True)
class Limits:
    """What one visitor may ask for. All are chosen."""

    upload: float = 20e6  # bytes
    worlds: int = 2000
    memory: str = "1 GB"
    minutes: float = 10


class Session(param.Parameterized):
    """Views watch its parameters, and do whatever is slow through `submit`."""

    model: Any = param.Parameter(doc="With the parameters as the visitor has set them")
    result: Any = param.Parameter(doc="Of the last experiment")
    counts: Any = param.Parameter(doc="The table that was last uploaded")

    def __init__(self, model: Model, seed: int, limits: Limits) -> None:
        super().__init__(model=model)
        self.original, self.seed, self.limits = model, seed, limits
        self.palette, self.is_open = Palette(described(model)), True
        self.notice = pn.pane.HTML(
            css_classes=["notice"], sizing_mode="stretch_width", height=40, margin=(0, 10)
        )
        #: The table of the counts as it was written, if it holds the places of their sites.
        self.sites: Any = None
        #: Models to compare this one with, by name.
        self.references: dict[str, Model] = {}
        #: Those that the visitor's host trained, by their view.
        self.renderers: dict[str, Any] = {}
        #: What each view shares with the others, by name.
        self.shared: dict[str, Any] = {}
        #: The page, once it is laid out.
        self.root: pn.viewable.Viewable = self.notice
        self.on_removal: Callable[[], Any] = self.close
        self._workers: dict[str, ThreadPoolExecutor] = {}
        #: Changes that await the document's next tick. A closed document never ticks, and
        #: Panel may keep it for good, so it must not hold them itself.
        self._due: list[Callable[[], None]] = []
        document = pn.state.curdoc
        self._document = document if document and document.session_context else None
        self._loop: asyncio.AbstractEventLoop | None = None
        with suppress(RuntimeError):
            self._loop = asyncio.get_running_loop()
            self._loop.call_later(_FLUSH, self._flush)

    def _flush(self) -> None:
        """Panel 1.9 keeps a change that it queued while sending others, until the next change."""
        if self._document and self._loop:
            schedule_write_events(self._document, [], [])
            self._loop.call_later(_FLUSH, self._flush)

    def warn(self, text: str) -> None:
        self.notify(text, WARNING)

    def notify(self, text: str, look: str = "color:#444") -> None:
        self.notice.object = (
            f'<div role="status" style="{look};padding:3px 10px;border-radius:6px;line-height:17px;'
            f'max-height:34px;overflow:auto">{html.escape(text)}</div>'
        )

    def submit(
        self,
        job: Callable[[], Any],
        then: Callable[[Any], Any] | None = None,
        *,
        worker: str = "world",
        failed: Callable[[], Any] | None = None,
    ) -> None:
        """Do a job on a thread, in order within its `worker`, and hand its result to `then`.

        An error becomes a message, and the page goes on working.
        """

        def fail(error: Exception) -> None:
            if failed:
                failed()
            self.report_error(error)

        def run() -> None:
            try:
                outcome = job()
            except Exception as error:
                self.call_soon(fail, error)
            else:
                if then:
                    self.call_soon(then, outcome)

        if self.is_open:
            if worker not in self._workers:
                self._workers[worker] = ThreadPoolExecutor(1, f"supersim-{worker}")
            self._workers[worker].submit(run)

    def fill(self, column: pn.Column, make: Callable[[], list[Any]]) -> None:
        """Replace what a column holds with parts that are made in the background."""
        self.submit(make, lambda parts: column.param.update(objects=parts), worker="plots")

    def call_soon(self, change: Callable[..., Any], *arguments: Any) -> None:
        """Change the page, from any thread."""

        def apply() -> None:
            try:
                if self.is_open:
                    change(*arguments)
            except Exception as error:
                self.report_error(error)

        def on_loop() -> None:
            # From another thread, a callback can be lost among the events that Panel is holding.
            if self._document:
                (due := self._due).append(apply)
                self._document.add_next_tick_callback(lambda: due.pop(0)() if due else None)
            elif self.is_open and self._loop and self._is_connecting():
                self._loop.call_later(_FLUSH, on_loop)
            elif self.is_open:
                apply()
                pn.io.push_notebook(self.root)

        if not self.is_open:
            return
        if self._loop:
            self._loop.call_soon_threadsafe(on_loop)
        elif self._document:
            on_loop()
        else:
            apply()

    def _is_connecting(self) -> bool:
        """Until a notebook's browser has connected, Panel would send changes out of order."""
        comms = (pn.state._views[ref][3] for ref in self.root._models if ref in pn.state._views)
        return any(comm and not comm._comm for comm in comms)

    def report_error(self, error: Exception) -> None:
        if isinstance(error, ModelError | MemoryError):
            self.warn(str(error))
        else:
            _LOG.error("The dashboard met an error.", exc_info=error)
            self.warn(f"That failed, with a {type(error).__name__}. The log has more.")

    def close(self) -> None:
        """Stop all work. What is under way sees `is_open`, and ends at its next step."""
        self.is_open, self._document = False, None
        self.shared.clear()
        self._due.clear()
        for worker in self._workers.values():
            worker.shutdown(wait=False, cancel_futures=True)
