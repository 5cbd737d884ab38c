"""What a click on the map does, and the model's events."""

from __future__ import annotations

import html
import math
from typing import Any

import panel as pn

from supersim.core.model._state import Field, Species
from supersim.drawing._scene import species_in
from supersim.engine._simulation import event_names
from supersim.viz._dashboard.controls._player import Player
from supersim.viz._dashboard.controls._session import Session
from supersim.viz._dashboard.controls._widgets import WIDE, button, heading, on_change, text
from supersim.viz._dashboard.world._scene import length, nearest
from supersim.viz._dashboard.world._world import LiveWorld
from supersim.viz.plots._style import with_unit

_EVERYWHERE = {"Release": "Release at random", "Remove": "Remove all", "Paint": "Set everywhere"}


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
        half: dict[str, Any] = {"width": 120, "margin": (2, 10)}
        self._tool = pn.widgets.RadioButtonGroup(
            options=tools if model.grid else {t.replace("Paint", "Set"): t for t in tools}, **WIDE
        )
        self._subject = pn.widgets.Select(label="What", css_classes=["subject"], **half)
        self._amount = pn.widgets.FloatInput(css_classes=["amount"], **half)
        reach = float(f"{max(length(model.grid, a) for a in 'xy') / 12:.1g}") if model.grid else 0
        self._radius = pn.widgets.FloatInput(
            label="Radius (m)", value=reach, start=0, step=reach / 4 or 1, **half
        )
        self._everywhere = button("", lambda: self._apply({}), align="end", **half)
        self._card = text("Click an animal to see its traits. Scroll to zoom, and drag to pan.")
        self._settings = pn.FlexBox(
            self._subject, self._amount, self._radius, self._everywhere, **WIDE
        )
        event = pn.widgets.Select(options=event_names(model), width=165, margin=(5, 0, 5, 10))
        trigger = button(
            "Trigger",
            lambda: self._intervene(f"{event.value} has acted.", "trigger", event.value),
            width=85,
        )
        self.panel = pn.Column(
            heading("A click on the map will" if model.grid else "Change the world"),
            self._tool,
            self._settings,
            self._card,
            *([heading("Events"), pn.Row(event, trigger)] if event.options else []),
            **WIDE,
        )
        player.screen.param.watch(self._clicked, "clicked")
        on_change(self._choose_tool, self._tool)
        on_change(self._choose_subject, self._subject)
        if tools:
            self._choose_tool()

    def _clicked(self, event: Any) -> None:
        grid, display = self._session.model.grid, self._player.display
        assert grid is not None
        spans = zip("xy", event.new, grid.origin, strict=False)
        place = {
            a: _tidy(start + share * length(grid, a), length(grid, a)) for a, share, start in spans
        }
        if self._tool.value != "Follow":
            self._apply(
                place | ({"z": float(grid.coords["z"][display.depth])} if "z" in grid.dims else {})
            )
            return

        def find(world: LiveWorld) -> tuple[str, int] | None:
            display.followed = nearest(world.main.batch, display, place["x"], place["y"])
            return display.followed

        self._player.do(
            find,
            lambda found: self._session.notify(
                f"Following a {found[0]}." if found else "There is no animal near there."
            ),
        )

    def _choose_tool(self) -> None:
        tool, has_grid = self._tool.value, self._session.model.grid is not None
        self._card.visible, self._settings.visible = tool == "Follow", tool != "Follow"
        self._amount.visible = tool in ("Release", "Paint")
        self._radius.visible = has_grid and tool in ("Remove", "Paint")
        self._everywhere.label = (
            _EVERYWHERE.get(tool, "")
            if has_grid or tool == "Remove"
            else {"Paint": "Set"}.get(tool, tool)
        )
        known = self._subjects[tool]
        self._subject.param.update(
            options=known, value=self._subject.value if self._subject.value in known else known[0]
        )
        self._choose_subject()

    def _choose_subject(self) -> None:
        item = self._session.model.state[self._subject.value]
        if isinstance(item, Species):
            self._amount.param.update(
                label="How many", value=10 * item.per_record, step=item.per_record
            )
        else:
            self._amount.param.update(
                label=html.escape(with_unit("To", item.unit)), value=item.low or 0, step=1
            )

    def _apply(self, place: dict[str, float]) -> None:
        tool, name, amount = self._tool.value, self._subject.value, self._amount.value
        patch = {"near": tuple(place.values()), "radius": self._radius.value} if place else {}
        if tool == "Release":
            number = int(amount) if amount is not None and amount % 1 == 0 else amount
            self._intervene(f"Released {number} {name}.", "release", name, number, **place)
        elif tool == "Remove":
            self._intervene(f"Removed {name}{' there' * bool(place)}.", "remove", name, **patch)
        elif tool == "Paint":
            self._intervene(
                f"Set {name} to {amount}{' there' * bool(place)}.", "set", name, amount, **patch
            )

    def _intervene(self, said: str, method: str, *arguments: Any, **keywords: Any) -> None:
        self._player.do(
            lambda world: world.intervene(method, *arguments, **keywords),
            lambda _: self._session.notify(said),
        )


def _tidy(position: float, extent: float) -> float:
    """No finer than a click can mean, so that the script reads well."""
    return round(position, 4 - math.floor(math.log10(extent)))
