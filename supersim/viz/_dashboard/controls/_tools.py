"""What a click on the map does, and the model's events."""

from __future__ import annotations

import html
import math
from typing import Any

import panel as pn

from supersim import Field, Species
from supersim.drawing import species_in
from supersim.engine import event_names
from supersim.viz._dashboard.controls import ui
from supersim.viz._dashboard.controls._player import Player
from supersim.viz._dashboard.controls._session import Session
from supersim.viz._dashboard.world._scene import length, nearest
from supersim.viz._dashboard.world._world import LiveWorld
from supersim.viz.plots._style import with_unit

_EVERYWHERE = {"Release": "Release at random", "Remove": "Remove all", "Paint": "Set everywhere"}
_WITHOUT_MAP = {"Release": "Release", "Remove": "Remove all", "Paint": "Set"}


class Tools:
    def __init__(self, session: Session, player: Player) -> None:
        self._session, self._player, model = session, player, session.model
        species = species_in(model)
        fields = [name for name, f in model.state.items() if isinstance(f, Field) and not f.size]
        self._subjects = {
            "Follow": species if model.grid else [],
            "Release": species,
            "Remove": species,
            "Paint": fields,
        }
        tools = [name for name, subjects in self._subjects.items() if subjects]
        self._tool = pn.widgets.RadioButtonGroup(
            options=tools if model.grid else {t.replace("Paint", "Set"): t for t in tools},
            **ui.WIDE,
        )
        self._subject = ui.select("What", [], "subject", **ui.HALF)
        self._amount = pn.widgets.FloatInput(css_classes=["amount"], **ui.HALF)
        reach = float(f"{max(length(model.grid, a) for a in 'xy') / 12:.1g}") if model.grid else 0
        self._radius = pn.widgets.FloatInput(
            label="Radius (m)", value=reach, start=0, step=reach / 4 or 1, **ui.HALF
        )
        self._everywhere = ui.button("", lambda: self._apply({}), align="end", **ui.HALF)
        self._card = ui.text("Click an animal to see its traits. Scroll to zoom, and drag to pan.")
        self._settings = pn.FlexBox(
            self._subject, self._amount, self._radius, self._everywhere, **ui.WIDE
        )
        event = ui.select("", event_names(model), width=165, margin=(5, 0, 5, 10))
        self._event, trigger = event, ui.button("Trigger", self._trigger, width=85)
        self.panel = pn.Column(
            ui.heading("A click on the map will" if model.grid else "Change the world"),
            self._tool,
            self._settings,
            self._card,
            *([ui.heading("Events"), pn.Row(event, trigger)] if event.options else []),
            **ui.WIDE,
        )
        player.screen.param.watch(self._clicked, "clicked")
        ui.on_change(self._choose_tool, self._tool)
        ui.on_change(self._choose_subject, self._subject)
        if tools:
            self._choose_tool()

    def _clicked(self, event: Any) -> None:
        grid, display = self._session.model.grid, self._player.display
        assert grid is not None
        place = {}
        for axis, share, start in zip("xy", event.new, grid.origin, strict=False):
            place[axis] = _rounded(start + share * length(grid, axis), length(grid, axis))
        if self._tool.value != "Follow":
            depth = {"z": float(grid.coords["z"][display.depth])} if "z" in grid.dims else {}
            self._apply(place | depth)
            return

        def follow(world: LiveWorld) -> str:
            found = display.followed = nearest(world.main.batch, display, place["x"], place["y"])
            return f"Following a {found[0]}." if found else "There is no animal near there."

        self._player.do(follow, self._session.notify)

    def _trigger(self) -> None:
        self._intervene(f"{self._event.value} has acted.", "trigger", self._event.value)

    def _choose_tool(self) -> None:
        tool, has_grid = self._tool.value, self._session.model.grid is not None
        self._card.visible, self._settings.visible = tool == "Follow", tool != "Follow"
        self._amount.visible = tool in ("Release", "Paint")
        self._radius.visible = has_grid and tool in ("Remove", "Paint")
        labels = _EVERYWHERE if has_grid else _WITHOUT_MAP
        self._everywhere.label, known = labels.get(tool, ""), self._subjects[tool]
        subject = self._subject.value if self._subject.value in known else known[0]
        self._subject.param.update(options=known, value=subject)
        self._choose_subject()

    def _choose_subject(self) -> None:
        item = self._session.model.state[self._subject.value]
        if isinstance(item, Species):
            settings = {"label": "How many", "value": 10 * item.per_record, "step": item.per_record}
        else:
            label = html.escape(with_unit("To", item.unit))
            settings = {"label": label, "value": item.low or 0, "step": 1}
        self._amount.param.update(settings)

    def _apply(self, place: dict[str, float]) -> None:
        tool, name, amount = self._tool.value, self._subject.value, self._amount.value
        patch = {"near": tuple(place.values()), "radius": self._radius.value} if place else {}
        there = " there" * bool(place)
        if tool == "Release":
            number = int(amount) if amount is not None and amount % 1 == 0 else amount
            self._intervene(f"Released {number} {name}.", "release", name, number, **place)
        elif tool == "Remove":
            self._intervene(f"Removed {name}{there}.", "remove", name, **patch)
        elif tool == "Paint":
            self._intervene(f"Set {name} to {amount}{there}.", "set", name, amount, **patch)

    def _intervene(self, said: str, method: str, *arguments: Any, **keywords: Any) -> None:
        self._player.do(
            lambda world: world.intervene(method, *arguments, **keywords),
            lambda _: self._session.notify(said),
        )


def _rounded(position: float, extent: float) -> float:
    """No finer than a click can mean, so that the script reads well."""
    return round(position, 4 - math.floor(math.log10(extent)))
