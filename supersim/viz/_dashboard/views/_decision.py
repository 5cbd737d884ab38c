"""The view of what one animal with a brain sees, plans and does."""

from __future__ import annotations

from typing import Any

import numpy as np
import panel as pn

from supersim.core._errors import ModelError
from supersim.core.model._model import Model
from supersim.learned.brains._think import thinkers
from supersim.viz._dashboard.controls._session import Session
from supersim.viz._dashboard.controls._widgets import (
    WIDE,
    beside,
    button,
    heading,
    plot,
    table,
    text,
)
from supersim.viz._dashboard.world._world import LiveWorld
from supersim.viz.plots import _decision as _mind

_AHEAD = 12  # steps


class DecisionView:
    title = "Mind"

    def __init__(self, session: Session) -> None:
        self._session, self._player = session, session.shared["player"]
        self._about, self._shown = pn.Column(**WIDE), pn.Column(css_classes=["mind"], **WIDE)
        actions = {"Take this step": self._step, "Another animal": lambda: self.shown(1)}
        told = "The animal that you follow under Watch, as it makes its next decision."
        self.panel = beside(
            [text(told), *(button(*a, **WIDE) for a in actions.items()), self._about], [self._shown]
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
        from supersim.learned.brains._decision import next_decisions

        model, display, tables = world.model, self._player.display, world.main.batch.tables
        known = [
            (name, int(key)) for name in thinkers(model) for key in np.sort(tables[name]["id"])
        ]
        if not known:
            raise ModelError("No animal with a brain is alive. Release some, or press Reset.")
        number = known.index(display.followed) + skip if display.followed in known else 0
        species, animal = display.followed = known[number % len(known)]
        name = f"{species} {animal % 16**6:06x}"
        if not (decisions := next_decisions(world.main.simulation, species, animal, _AHEAD)):
            return [], [text(f"{name} makes no decision in the next {_AHEAD} steps.")]
        now, brain = decisions[0], decisions[0].brain
        panels = (
            {"It sees": _mind.surroundings(model, self._session.palette, decisions)}
            if model.grid
            else {}
        )
        actions = [
            f"{d.scores[0]:.2f} ahead, {d.scores[1]:.2f} left"
            if brain._draws
            else brain.actions[d.action]
            for d in decisions
        ]
        panels |= {} if brain._draws else {"It weighs": _mind.chances(now)}

        def tiles(figures: dict[str, Any]) -> pn.FlexBox:
            return pn.FlexBox(
                *(pn.Column(heading(n), plot(f), width=440) for n, f in figures.items()), **WIDE
            )

        about = [
            heading(name),
            text(repr(brain).strip("<>")),
            table(_mind.readings(model, species, now)),
        ]
        told = f"At step {world.steps:,} it chooses: {actions[0]}."
        later = f"If nothing is changed, then: {'; '.join(actions[1:]) or 'nothing'}."
        for trait in sorted({sense.unless for sense in brain.senses if sense.unless}):
            if tables[species][trait][tables[species]["id"] == animal].any():
                later += f" Some of its senses are shut, while {trait} holds."
        return about, [heading(told), text(later), tiles(panels), tiles(_mind.memories(decisions))]
