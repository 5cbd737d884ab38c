"""The view of what one animal with a brain sees, plans and does."""

from __future__ import annotations

from typing import Any

import numpy as np
import panel as pn

from supersim import Model, ModelError
from supersim.learned.brains import thinkers
from supersim.viz._dashboard.controls import ui
from supersim.viz._dashboard.controls._session import Session
from supersim.viz._dashboard.world._world import LiveWorld, animal_name
from supersim.viz.plots._decision import chances, memories, readings, surroundings

_AHEAD = 12  # steps


class DecisionView:
    title = "Mind"

    def __init__(self, session: Session) -> None:
        self._session, self._player = session, session.shared["player"]
        self._about, self._shown = pn.Column(**ui.WIDE), pn.Column(css_classes=["mind"], **ui.WIDE)
        actions = {"Take this step": self._step, "Another animal": lambda: self.shown(1)}
        told = "The animal that you follow under Watch, as it makes its next decision."
        self.panel = ui.beside(
            [ui.text(told), *(ui.button(*a) for a in actions.items()), self._about], [self._shown]
        )

    @staticmethod
    def suits(model: Model) -> bool:
        return bool(thinkers(model))

    def shown(self, skip: int = 0) -> None:
        def show(parts: tuple[list[Any], list[Any]]) -> None:
            self._about[:], self._shown[:] = parts

        self._player.pause()
        self._player.do(lambda world: self._parts(world, skip), show)

    def _step(self) -> None:
        self._player.step()
        self.shown()

    def _parts(self, world: LiveWorld, skip: int) -> tuple[list[Any], list[Any]]:
        from supersim.learned.brains import next_decisions

        model, display, tables = world.model, self._player.display, world.main.batch.tables
        known = [
            (name, int(key)) for name in thinkers(model) for key in np.sort(tables[name]["id"])
        ]
        if not known:
            raise ModelError("No animal with a brain is alive. Release some, or press Reset.")
        number = known.index(display.followed) + skip if display.followed in known else 0
        species, animal = display.followed = known[number % len(known)]
        name = animal_name(species, animal)
        if not (decisions := next_decisions(world.main.simulation, species, animal, _AHEAD)):
            return [], [ui.text(f"{name} makes no decision in the next {_AHEAD} steps.")]
        now, brain = decisions[0], decisions[0].brain
        panels = {}
        if model.grid:
            panels["It sees"] = surroundings(model, self._session.palette, decisions)
        if brain._draws:
            actions = [f"{d.scores[0]:.2f} ahead, {d.scores[1]:.2f} left" for d in decisions]
        else:
            actions = [brain.actions[d.action] for d in decisions]
            panels["It weighs"] = chances(now)
        about = [
            ui.heading(name),
            ui.text(repr(brain).strip("<>")),
            ui.table(readings(model, species, now)),
        ]
        told = f"At step {world.steps:,} it chooses: {actions[0]}."
        later = f"If nothing is changed, then: {'; '.join(actions[1:]) or 'nothing'}."
        for trait in sorted({sense.unless for sense in brain.senses if sense.unless}):
            if tables[species][trait][tables[species]["id"] == animal].any():
                later += f" Some of its senses are shut, while {trait} holds."
        drawn = [ui.tiles(figures, 440) for figures in (panels, memories(decisions))]
        return about, [ui.heading(told), ui.text(later), *drawn]
