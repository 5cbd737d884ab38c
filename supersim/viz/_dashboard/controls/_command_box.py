"""The box in which a visitor says what should happen to the watched world."""

from __future__ import annotations

from typing import Any

import panel as pn

from supersim.viz._dashboard.controls import ui
from supersim.viz._dashboard.controls._player import Player
from supersim.viz._dashboard.controls._session import Session
from supersim.viz._dashboard.world._commands import Commands, example
from supersim.words import MOST_CHARACTERS


def command_box(session: Session, player: Player) -> pn.Column:
    box = pn.widgets.TextInput(
        placeholder=example(session.model),
        max_length=MOST_CHARACTERS,
        css_classes=["command"],
        **ui.WIDE,
    )

    def entered(_: Any) -> None:
        # Only Enter acts, so leaving the box does nothing, and Enter again does it again.
        if (words := box.value or "").strip():
            player.do(lambda world: Commands(world).run(words), session.notify)

    box.param.watch(entered, "enter_pressed")
    return pn.Column(ui.heading("Say what happens, and press Enter"), box, **ui.WIDE)
