"""The view in which a world is watched and changed."""

from __future__ import annotations

from typing import Any

import panel as pn

from supersim.drawing import species_in
from supersim.viz._dashboard.controls import ui
from supersim.viz._dashboard.controls._command_box import command_box
from supersim.viz._dashboard.controls._player import Player
from supersim.viz._dashboard.controls._session import Session
from supersim.viz._dashboard.controls._sliders import Sliders
from supersim.viz._dashboard.controls._tools import Tools
from supersim.viz._dashboard.world._scene import DisplaySettings, backgrounds
from supersim.viz._dashboard.world._world import plain_outputs

_FORKED = (
    "Forked. Your changes act on “with”. “Without”, dashed, has the same random numbers and is "
    "left alone."
)


class WatchView:
    title = "Watch"

    def __init__(self, session: Session) -> None:
        self._session, model = session, session.model
        species = species_in(model)
        outputs = sorted(
            plain_outputs(model),
            key=lambda name: name.partition(".")[0] not in species and name not in model.outputs,
        )
        top = model.grid.shape[0] - 1 if model.grid and "z" in model.grid.dims else 0
        ground = next((name for name in backgrounds(model) if name in model.state), "")
        display = DisplaySettings(ground, species, outputs[:3], top)
        self._player = player = session.shared["player"] = Player(session, display)

        narrow: dict[str, Any] = {"width": 70, "margin": (5, 2)}
        self._play = ui.button("Play", self._start, is_main=True, width=70, margin=(5, 2, 5, 10))
        player.on_pause = lambda: setattr(self._play, "disabled", False)
        self._fork = ui.button("Fork", self._toggle_fork, width=84, margin=(5, 2, 5, 12))
        paces = {f"{n} step{'s' * (n > 1)} a frame": n for n in (1, 2, 5, 20, 100)}
        pace = ui.select("", paces, "pace", width=160)
        ui.on_change(lambda: setattr(player, "pace", pace.value), pace)
        self._seed = ui.integer("Seed, for Reset", session.seed, start=0)
        actions = {"Pause": player.pause, "Step": player.step, "Reset": self._reset}
        bar = pn.Row(
            self._play, *(ui.button(*item, **narrow) for item in actions.items()), self._fork, pace
        )
        self._sliders, session.shared["adopt"] = Sliders(session, player), self._adopt
        controls = [
            command_box(session, player),
            Tools(session, player).panel,
            ui.heading("Parameters"),
            self._sliders.panel,
            ui.heading("Show"),
            *self._display_controls(outputs),
            self._seed,
        ]
        self.panel = ui.beside(controls, [bar, player.screen])

    def start(self) -> None:
        self._session.notify(
            "Building the world. The first time, its rules are compiled, which can take a minute."
        )
        how = "Move a slider or click the map" if self._session.model.grid else "Move a slider"
        self._reset(
            f"Press Play. {how} to change the world as it runs. Fork it first, to see what would "
            "have happened otherwise."
        )

    def _reset(self, said: str = "Back at the start, with the parameters as they stand.") -> None:
        self._fork.label = "Fork"
        standing = self._session.notice.object  # news that comes meanwhile is not overwritten
        self._player.reset(
            self._seed.value or 0,
            lambda: self._session.notify(said) if self._session.notice.object == standing else None,
        )

    def _adopt(self, values: dict[str, float], fitted_to: Any) -> None:
        self._session.model = self._session.model._with_own(values).replace(fitted_to=fitted_to)
        self._sliders.fill()
        self._reset(f"Watch and Experiment now use the {len(values)} fitted values.")

    def _display_controls(self, outputs: list[str]) -> list[Any]:
        model, display = self._session.model, self._player.display
        grounds = {"nothing": ""} | {name: name for name in backgrounds(model)}
        heights = model.grid.coords.get("z", [0]) if model.grid else [0]
        depths = {f"{z:g} m": k for k, z in enumerate(heights)}
        has_map, shown = model.grid is not None, display.species
        widgets = {
            "background": ui.select(
                "Map", grounds, "ground", value=display.background, visible=has_map
            ),
            "species": pn.widgets.CheckBoxGroup(
                options=shown, value=shown, inline=len(shown) < 4, visible=has_map, **ui.WIDE
            ),
            "depth": ui.select(
                "Slice at z", depths, "depth", value=display.depth, visible=len(depths) > 1
            ),
            "series": pn.widgets.MultiChoice(
                label="Series", options=outputs, value=display.series, max_items=5, **ui.WIDE
            ),
        }

        def chosen() -> None:
            vars(display).update({name: widget.value for name, widget in widgets.items()})
            self._player.do(lambda world: None)

        ui.on_change(chosen, *widgets.values())
        return list(widgets.values())

    def _start(self) -> None:
        self._play.disabled = True
        self._player.play()

    def _toggle_fork(self) -> None:
        def done(is_forked: bool) -> None:
            self._fork.label = "End fork" if is_forked else "Fork"
            self._session.notify(_FORKED if is_forked else "The fork is gone.")

        self._player.do(lambda world: world.toggle_fork(), done)
