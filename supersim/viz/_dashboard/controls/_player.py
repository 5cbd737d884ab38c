"""Advance the watched world on a thread, no faster than the browser draws it."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from supersim.viz._dashboard.controls._screen import FrameBuilder, Screen
from supersim.viz._dashboard.controls._session import Session
from supersim.viz._dashboard.world._scene import DisplaySettings
from supersim.viz._dashboard.world._world import LiveWorld

_INTERVAL = 1 / 30  # seconds between frames, at the least
_LONGEST = 0.1  # seconds of stepping for one frame, so that an intervention never waits long
_AHEAD = 2  # frames that may be on their way
#: What the screen draws, and any news for the visitor.
Frame = tuple[dict[str, Any], str]


class Player:
    """The world is touched only by the worker "world", and the rest only on the page's own thread.

    A browser says when it has drawn a frame. So a slow one is not flooded, and the world of a
    hidden or closed page stands still.
    """

    def __init__(self, session: Session, display: DisplaySettings) -> None:
        self._session, self.display = session, display
        self.world: LiveWorld | None = None
        self.is_playing, self.pace = False, 1
        self.on_pause: Callable[[], Any] = lambda: None
        self._sent = self._drawn = 0
        self._is_busy, self._last, self._news = False, 0.0, ""
        self._reports: deque[str] = deque()  # from the world's worker to the page's thread
        self.screen = Screen(sizing_mode="stretch_width", margin=(4, 0, 0, 0))
        self.screen.param.watch(self._acknowledged, "drawn")

    def reset(self, seed: int, then: Callable[[], Any]) -> None:
        model, self.display.followed = self._session.model, None
        self.pause()

        def build() -> Frame:
            self.world = None  # so that two never take memory at once
            self.world = LiveWorld(model, seed, self._session.limits.memory)
            self._frames = FrameBuilder(model, self._session.palette)
            return self._frame()

        def done(frame: Frame) -> None:
            then()
            self._show(frame)

        self._session.submit(build, done)

    def do(
        self, change: Callable[[LiveWorld], Any], then: Callable[[Any], Any] | None = None
    ) -> None:
        """Change or ask the world, and show it afresh."""

        def job() -> tuple[Any, Frame] | None:
            return None if self.world is None else (change(self.world), self._frame())

        def done(outcome: tuple[Any, Frame] | None) -> None:
            if outcome is None:
                self._session.warn("There is no world. Press Reset.")
                return
            if then:
                then(outcome[0])
            self._show(outcome[1])

        self._session.submit(job, done)

    def play(self) -> None:
        self.is_playing, self._drawn = True, self._sent
        self._go_on()

    def pause(self) -> None:
        self.is_playing = False
        self.on_pause()

    def step(self) -> None:
        self.pause()
        self.do(self._step)

    def _acknowledged(self, event: Any) -> None:
        self._drawn = max(self._drawn, event.new)
        self._go_on()

    def _go_on(self) -> None:
        if self.is_playing and not self._is_busy and self._sent - self._drawn < _AHEAD:
            self._is_busy = True
            self._session.submit(self._advance, self._advanced, failed=self._stopped)

    def _advance(self) -> Frame | None:
        time.sleep(max(0.0, self._last + _INTERVAL - time.monotonic()))
        self._last = time.monotonic()
        if self.world is None or not self.is_playing:
            return None
        for _ in range(self.pace):
            self._step(self.world)
            if self._news or time.monotonic() > self._last + _LONGEST or not self._session.is_open:
                break
        return self._frame()

    def _step(self, world: LiveWorld) -> None:
        if not world.failure and (lost := world.step()):
            self._news = f"{' and '.join(lost)} died out. Play on, release some, or press Reset."
        if reports := " ".join(world.reports):
            self._reports.append(reports)
        self._news = world.failure or self._news

    def _advanced(self, frame: Frame | None) -> None:
        self._is_busy = False
        if frame:
            self._show(frame)
        elif self.world is None:
            self.pause()
        self._go_on()

    def _stopped(self) -> None:
        self._is_busy = False
        self.pause()

    def _show(self, frame: Frame) -> None:
        self._sent += 1
        self.screen.frame = frame[0] | {"number": self._sent}
        while self._reports:
            self._session.notify(self._reports.popleft())
        if frame[1]:
            self.pause()
            self._session.warn(frame[1])

    def _frame(self) -> Frame:
        assert self.world is not None
        news, self._news = self._news, ""
        return self._frames.frame(self.world, replace(self.display)), news
