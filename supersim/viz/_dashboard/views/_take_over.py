"""The view in which a visitor sees the world as one animal does, and steers it."""

from __future__ import annotations

import time
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import panel as pn
import param
from panel.reactive import ReactiveHTML

from supersim import Model, ModelError
from supersim.drawing import VIEWS, species_in
from supersim.viz._dashboard.controls import ui
from supersim.viz._dashboard.controls._session import Session
from supersim.viz._dashboard.world._follow_camera import FollowCamera, FollowSettings
from supersim.viz._dashboard.world._world import LiveWorld
from supersim.viz.plots._film import RENDERERS, shipped

_INTERVAL = 1 / 24  # seconds between frames, at the least
_KEYS = (
    "Click the picture, and hold the arrow keys or W, A, S and D. Through its eyes, left and "
    "right turn it as it goes. From above, they are the points of the compass. Space is for its "
    "act, such as grazing. With no key down, it stays."
)


class Window(ReactiveHTML):
    frame = param.Dict({})
    #: The number of the last frame that was drawn, and the keys that were down since the last.
    drawn = param.List()
    _priority_changes: ClassVar[list[str]] = ["drawn"]

    _template = """
    <div id="window" style="width:100%">
    <div id="words" class="counters" style="height:22px;white-space:pre"></div>
    <div id="pane" style="position:relative;width:min(100%, max(320px, 100vh - 205px))">
    <canvas id="canvas" class="window" tabindex="0" role="img" aria-label="What the animal sees"
     style="display:block;width:100%;aspect-ratio:1;border-radius:6px;background:#EEE"></canvas>
    <div id="label" class="generated" style="position:absolute;left:8px;bottom:8px;color:white;
     background:#000A;padding:2px 8px;border-radius:4px"></div>
    </div>
    </div>
    """
    _scripts: ClassVar[Any] = {
        "render": Path(__file__).with_name("window.js").read_text(encoding="utf-8"),
        "frame": "state.show()",
    }


class TakeOverView:
    """It moves the watched world itself, and what is steered goes into that world's script."""

    title = "Take over"

    def __init__(self, session: Session) -> None:
        self._session, self._player = session, session.shared["player"]
        self._follower, self._keys = FollowCamera(), set[str]()
        self._is_going = self._is_busy = False
        self._sent, self._last = 0, 0.0
        self._window = Window(margin=(4, 10), **ui.WIDE)
        self._window.param.watch(self._acknowledged, "drawn")
        options = {
            "Species": species_in(session.model),
            "View": VIEWS[::-1],
            "Renderer": RENDERERS,
            "Who decides": ("you", "the animal"),
        }
        self._selects = [ui.select(name, list(known)) for name, known in options.items()]
        ui.on_change(self._redraw, *self._selects)
        actions = ui.button("Go", self._go, is_main=True), ui.button("Halt", self._halt)
        another = ui.button("Take another", lambda: self._redraw(skip=True))
        self.panel = ui.beside(
            [pn.Row(*actions), *self._selects, another, ui.text(_KEYS)], [self._window]
        )

    @staticmethod
    def suits(model: Model) -> bool:
        return model.grid is not None and bool(species_in(model))

    def shown(self) -> None:
        self._player.pause()
        if followed := self._player.display.followed:
            self._selects[0].value = followed[0]
        self._redraw()

    def hidden(self) -> None:
        self._halt()
        self._player.do(lambda world: None)

    def _go(self) -> None:
        self._is_going = True
        self._redraw()

    def _halt(self) -> None:
        self._is_going = False

    def _choice(self) -> FollowSettings:
        species, view, kind, decider = (widget.value for widget in self._selects)
        session, learned = self._session, None
        if kind != "classical":
            learned = session.renderers.get(view) or shipped(session.model, view, session.warn)
        kind = kind if learned else "classical"
        return FollowSettings(species, view, kind, learned, decider == "you")

    def _redraw(self, skip: bool = False) -> None:
        choice = self._choice()
        self._draw(lambda world: self._follower.choose(world, self._player.display, choice, skip))

    def _acknowledged(self, event: Any) -> None:
        self._keys |= {key for key in event.new[1:] if isinstance(key, str) and len(self._keys) < 9}
        if self._is_going and not self._is_busy and event.new[:1] == [self._sent]:
            keys, self._keys = self._keys, set()
            self._draw(lambda world: self._advance(world, keys))

    def _advance(self, world: LiveWorld, keys: set[str]) -> None:
        time.sleep(max(0.0, self._last + _INTERVAL - time.monotonic()))
        self._last = time.monotonic()
        self._follower.advance(world, keys)

    def _draw(self, change: Any) -> None:
        def job() -> tuple[np.ndarray, dict[str, Any]]:
            if (world := self._player.world) is None:
                raise ModelError("There is no world. Press Reset, under Watch.")
            change(world)
            return self._follower.picture(self._player.display)

        def done(outcome: tuple[np.ndarray, dict[str, Any]]) -> None:
            (pixels, about), self._is_busy, self._sent = outcome, False, self._sent + 1
            if reports := about.pop("reports"):
                self._session.notify(reports)
            if news := about.pop("news"):
                self._session.warn(news)
                self._halt()
            told = {"number": self._sent, "is_going": self._is_going, "side": len(pixels)}
            self._window.frame = about | told | {"pixels": pixels.ravel()}

        def failed() -> None:
            self._is_busy = self._is_going = False

        self._is_busy = True
        self._session.submit(job, done, failed=failed)
