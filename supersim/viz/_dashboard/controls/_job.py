"""Long work in the background, with its progress, its limit of time, and a way to cancel it."""

from __future__ import annotations

import math
import os
import threading
import time
from collections.abc import Callable
from typing import Any

import panel as pn

from supersim import ModelError
from supersim.viz._dashboard.controls import ui
from supersim.viz._dashboard.controls._session import Session

_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
#: A job's share of the cores. The rest are for the pages.
THREADS = max(1, (_CORES or 1) // 2)
_TURNS = threading.BoundedSemaphore(2)  # jobs that may run at once, for all visitors


class _StoppedError(Exception):
    """Not a ModelError, which a fit would take for the failure of one world."""


class Job:
    """`panel` holds the buttons that start it, Cancel, and the bar."""

    def __init__(self, session: Session, name: str, actions: dict[str, Callable[[], Any]]) -> None:
        self._session, self._name, self._is_cancelled = session, name, False
        self._begun = self._shown = 0.0
        self._starters = [ui.button(*action, is_main=True) for action in actions.items()]
        self._cancel = ui.button("Cancel", self._stop, disabled=True)
        self._bar = pn.indicators.Progress(value=0, max=100, active=False, height=8, **ui.WIDE)
        self.panel = pn.Column(
            pn.Row(*self._starters, self._cancel, **ui.WIDE), self._bar, **ui.WIDE
        )

    def start(self, work: Callable[[], Any], then: Callable[[Any], Any]) -> None:
        """`work` must call `check` often."""
        if not self._cancel.disabled:
            self._session.warn(
                f"The last {self._name} is still running. Wait for it, or cancel it."
            )
            return

        def waited() -> Any:
            self._begun = math.inf  # the wait for a turn does not count against the limit
            try:
                while not _TURNS.acquire(timeout=0.2):
                    self.check()
                try:
                    self._begun = time.monotonic()
                    return work()
                finally:
                    _TURNS.release()
            except _StoppedError as stop:
                raise ModelError(str(stop)) from None

        def done(outcome: Any) -> None:
            self._set_running(False, 100)
            then(outcome)

        self._is_cancelled = False
        self._set_running(True)
        self._session.notify(f"Running the {self._name}. Meanwhile, the rest of the page works.")
        self._session.submit(
            waited, done, worker=self._name, failed=lambda: self._set_running(False)
        )

    def check(self, share: float | None = None) -> None:
        """From any thread. It raises if the work must stop."""
        now, minutes = time.monotonic(), self._session.limits.minutes
        if self._is_cancelled or not self._session.is_open:
            raise _StoppedError(f"The {self._name} was cancelled.")
        if now - self._begun > 60 * minutes:
            raise _StoppedError(
                f"The {self._name} was stopped after the {minutes:g} minutes that it may take "
                "here. For longer, download the scenario file."
            )
        if share is not None and now - self._shown > 0.4:
            self._shown = now
            self._session.call_soon(setattr, self._bar, "value", int(100 * share))

    def _stop(self) -> None:
        self._is_cancelled = True

    def _set_running(self, is_running: bool, percent: int = 0) -> None:
        for starter in self._starters:
            starter.disabled = is_running
        self._cancel.disabled, self._bar.value = not is_running, percent
