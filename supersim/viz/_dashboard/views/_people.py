"""The view of who knows whom, and of one person's memories, plan and reasons."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
import panel as pn

from supersim import Model, ModelError
from supersim.people import NEEDS, PERSONALITY, Agents, agents_of, people_of
from supersim.viz._dashboard.controls import ui
from supersim.viz._dashboard.controls._session import Session
from supersim.viz._dashboard.world._world import LiveWorld
from supersim.viz.plots._network import circle_of, network

_MOST_MEMORIES = 10
#: The one who is shown, all who can be chosen next, and the two columns of the page.
Parts = tuple[str, dict[str, tuple[str, int]], list[Any], list[Any]]


class PeopleView:
    title = "People"

    def __init__(self, session: Session) -> None:
        self._player, self._species = session.shared["player"], people_of(session.model)
        self._known: dict[str, tuple[str, int]] = {}
        self._who = ui.select("Person", [], "person")
        self._trait = ui.select("Shade by", self._shades(session.model), "shade")
        self._about, self._shown = (
            pn.Column(**ui.WIDE),
            pn.Column(css_classes=["people"], **ui.WIDE),
        )
        ui.on_change(self._chosen, self._who)
        ui.on_change(self.shown, self._trait)
        step = ui.button("Take a step", self._step)
        self.panel = ui.beside([self._who, self._trait, step, self._about], [self._shown])

    @staticmethod
    def suits(model: Model) -> bool:
        return bool(people_of(model))

    def shown(self) -> None:
        def show(parts: Parts) -> None:
            name, known, self._about[:], self._shown[:] = parts
            self._known = {}  # so that filling the list is not taken for a choice
            self._who.param.update(options=list(known), value=name)
            self._known = known

        trait = self._trait.value
        self._player.pause()
        self._player.do(lambda world: self._parts(world, trait), show)

    def _shades(self, model: Model) -> list[str]:
        species: Any = model.state[self._species[0]]
        flags = [name for name, trait in species.traits.items() if trait.kind is bool]
        return [*flags, "norm", *PERSONALITY, *NEEDS]

    def _chosen(self) -> None:
        if self._who.value in self._known:
            self._player.display.followed = self._known[self._who.value]
            self.shown()

    def _step(self) -> None:
        self._player.step()
        self.shown()

    def _parts(self, world: LiveWorld, trait: str) -> Parts:
        everyone = {name: agents_of(world.main.simulation, name)[0] for name in self._species}
        species, row = self._followed(everyone)
        agents, known = everyone[species], {}

        def label(kind: str, r: int) -> str:
            return everyone[kind].name(r) + f" ({kind})" * (len(everyone) > 1)

        for kind, others in everyone.items():
            for r in circle_of(others, row if kind == species else 0):
                known[label(kind, r)] = kind, int(others.table["id"][r])
        person = agents.portrait(row)
        levels = pd.Series(person.personality | person.needs).round(2).to_frame("from 0 to 1")
        plan = pd.DataFrame(person.plan, columns=["hours", "activity"]).set_index("hours")
        memories = pd.DataFrame(
            [(m.words, m.source, m.when, m.importance, round(m.score, 2)) for m in person.memories],
            columns=["memory", "source", "made", "importance", "retrieval"],
        ).set_index("memory")
        readiest = memories.head(_MOST_MEMORIES)
        shade = trait if trait in agents.table.columns else "norm"
        talking = [f"{person.name} is talking with {person.partner}."] if person.partner else []
        drawn = pn.Column(
            ui.plot(network(agents, row, shade)),
            ui.text(
                f"{person.name} knows {len(person.ties)}. Wider is more trust; darker, {shade}."
            ),
            width=460,
        )
        told = pn.Column(
            ui.heading("Reasons"),
            ui.text(" ".join(person.reasons + talking)),
            ui.heading(f"Memories: the {len(readiest)} readiest of {len(memories)}"),
            ui.table(readiest),
            ui.heading("Plan"),
            ui.table(plan) if person.plan else ui.text("None yet."),
            width=540,
        )
        main = [ui.heading(f"{person.name}, {person.time}"), pn.FlexBox(drawn, told, **ui.WIDE)]
        return label(species, row), dict(sorted(known.items())), [ui.table(levels)], main

    def _followed(self, everyone: dict[str, Agents]) -> tuple[str, int]:
        """The person who is followed under Watch, or else the first."""
        species, key = self._player.display.followed or ("", 0)
        if species in everyone:
            for row in np.flatnonzero(everyone[species].table["id"] == key):
                return species, int(row)
        for species, agents in everyone.items():
            if agents.table.size:
                return species, 0
        raise ModelError("Nobody lives here. Release some people, or press Reset.")
