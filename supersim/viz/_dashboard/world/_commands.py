"""Carry out commands in plain English on the live world, at once or when they fall due."""

import datetime
import math
from functools import partial

import numpy as np

from supersim import Field, MemoryLimitError, Model, ModelError
from supersim.core.model import extent
from supersim.core.units import YEAR, parse_unit
from supersim.drawing import species_in
from supersim.viz._dashboard.world._world import Action, LiveWorld
from supersim.words import (
    ANIMALS,
    EventSpec,
    Region,
    TimeOrigin,
    degrees_of,
    end_of,
    head_count,
    heat_settings,
    in_words,
    named,
    plants_of,
    rain_factor,
    rain_settings,
    released,
    request,
    subjects_of,
    usual_length,
)

_SITES = 8  # at most, for one release, so that the script stays short
_WEATHER = ("drought", "no rain", "rains", "flood", "cold", "heat", "warming")


class Commands:
    def __init__(self, world: LiveWorld) -> None:
        self._world, self._model = world, world.model

    def run(self, text: str) -> str:
        """Say what was done and what was not. If nothing was, that is a ModelError."""
        asked, said, has_acted = request(text, self._model), [], False
        for event in asked.events:
            try:
                said.append(self._schedule(event))
                has_acted = True
            except (ModelError, MemoryLimitError) as error:
                said.append(str(error))
        if not asked.events:
            said.append(f"That names no event. Try “{example(self._model)}”.")
        if asked.ignored:
            said.append(f"Ignored: {', '.join(asked.ignored)}.")
        if not has_acted:
            raise ModelError(" ".join(said))
        return " ".join(said)

    def _steps_in(self, years: float) -> int:
        return round(years * YEAR / (self._model._dt or YEAR))

    def _schedule(self, event: EventSpec) -> str:
        if event.every:
            raise ModelError(f"“{event.words}” can be done once here, but cannot recur.")
        start = self._model._calendar.start
        clock = TimeOrigin(start and datetime.date(start.year, start.month, min(start.day, 28)))
        now = first = self._model._steps.nominal(self._world.main.simulation.time) / YEAR
        if at := event.at:
            first = now + (at.elapsed or 0) if at.counted else clock.years_to(at, now)
            if first + at.length <= now:
                raise ModelError(f"The time for “{event.words}” has passed.")
            first = max(first, now)
        last = end_of(event, clock, first)
        if last is not None and (last <= first or event.kind not in _WEATHER):
            raise ModelError(f"“{event.words}” cannot last until then.")
        lasts = last - first if last else event.lasts or usual_length(event)
        action = self._action(event, lasts)
        if not (wait := self._steps_in(first - now)):
            return action()
        self._world.scheduled.append((self._world.steps + wait, action))
        return f"“{event.words}” will happen in {in_words(first - now)}."

    def _action(self, event: EventSpec, lasts: float) -> Action:
        """Whatever can be checked is checked now, even if it is done later."""
        if event.kind in _WEATHER:
            self._settings(event)
            return partial(self._begin_spell, event, lasts)
        if event.kind in ("disease", "fence"):
            raise ModelError(f"A {event.kind} cannot be added to a running world.")
        names = [event.subject]
        if event.kind in ("fire", "clearing") and not event.subject:
            if not (names := plants_of(self._model)):
                raise ModelError(f"Name the field for “{event.words}” to act on.")
        elif event.subject == "animals" and event.kind != "release":
            names = species_in(self._model)
        if not names or names[0] not in self._model.state:
            is_named = event.subject.isalpha()
            lack = f"This world has no {named(event.subject)}" if is_named else "Say what"
            raise ModelError(f"{lack}. It has {', '.join(subjects_of(self._model)[:8])}.")
        if event.amount and event.amount.times:
            raise ModelError(f"Give a number in place of “{event.amount.words}”.")
        cells, actions = self._cells(event.place), []
        for name in names:
            act = self._release if event.kind == "release" else self._cull
            is_field = isinstance(self._model.state[name], Field)
            actions.append(partial(self._change if is_field else act, event, name, cells))
        return lambda: " ".join(action() for action in actions)

    def _cells(self, place: Region | None) -> np.ndarray:
        """True for each habitable cell whose centre lies in the place."""
        grid = self._model.grid
        if grid is None:
            if place:
                raise ModelError(f"This world has no map, so nothing can happen in {place}.")
            return np.ones((), bool)
        inside = grid._inside.copy()
        for axis, (low, high) in (place.bounds() if place else {}).items():
            k = grid.dims.index(axis)
            share = (np.indices(grid.shape)[k] + 0.5) / grid.shape[k]
            inside &= (low <= share) & (share <= high)
        if not inside.any():
            raise ModelError(f"This world has no open cell in {place}.")
        return inside

    def _rng(self) -> np.random.Generator:
        """The script holds what was drawn, so this needs only to differ between interventions."""
        return np.random.default_rng([self._world.seed, len(self._world.journal)])

    def _release(self, event: EventSpec, name: str, cells: np.ndarray) -> str:
        number = released(event, name in ANIMALS and ANIMALS[name].hunts)
        grid = self._model.grid
        if event.place is None or grid is None:
            self._world.intervene("release", name, number)
            return f"Released {number:,} {named(name, number)}."
        sites = self._rng().permutation(np.argwhere(cells))[: min(_SITES, number)]
        for k, site in enumerate(sites):
            place = {a: float(grid.coords[a][i]) for a, i in zip(grid.dims, site, strict=True)}
            self._world.intervene("release", name, (number + k) // len(sites), **place)
        return f"Released {number:,} {named(name, number)} in {event.place}."

    def _cull(self, event: EventSpec, name: str, cells: np.ndarray) -> str:
        table, grid = self._world.main.batch.tables[name], self._model.grid
        is_there = cells.ravel()[grid._cells_at(table)] if grid else np.ones(table.size, bool)
        rows = self._rng().permutation(np.flatnonzero(is_there & (table["count"] > 0)))
        there, where = int(table["count"][rows].sum()), f" in {event.place}" * bool(event.place)
        if not there:
            raise ModelError(f"There are no {named(name)}{where}.")
        wanted = _taken(event, name, there)
        # A record may stand for many animals, and goes whole.
        counts = table["count"][rows]
        rows = rows[counts.cumsum() - counts / 2 < wanted]
        if wanted and not len(rows):
            raise ModelError(
                f"The {named(name)} are held in groups of up to {counts.max():,}, which go whole. "
                "Take more."
            )
        taken = int(table["count"][rows].sum())
        if len(rows) == table.size:
            self._world.intervene("remove", name)
        else:
            self._world.intervene("remove", name, table["id"][rows].tolist())
        return f"Removed {taken:,} of the {there:,} {named(name)}{where}."

    def _change(self, event: EventSpec, name: str, cells: np.ndarray) -> str:
        field, grid = self._model.state[name], self._model.grid
        assert isinstance(field, Field)
        if event.place and field.per == "world":
            raise ModelError(f"{name} has one value for the whole world, so it has no places.")
        cells = cells if field.per == "cell" else np.ones((), bool)
        (measure, amounts), unit = extent(field, grid), parse_unit(field.unit)
        values = self._world.main.batch.fields[name][0].reshape(cells.shape)
        there = amounts.from_si(float((values * cells).sum()) * measure)
        if event.kind == "release":
            if not event.amount:
                raise ModelError(f"{name} is a field. Say how much to add.")
            added = amounts.to_si(released(event, False)) / measure / cells.sum()
            new, said = values + added * cells, f"Added {amounts.show(released(event, False))} of"
        else:
            share = min(1, _taken(event, name, there) / there) if there > 0 else 0
            new, said = values * (1 - share * cells), f"Took {share:.0%} of the"
        new = np.asarray(unit.from_si(new))
        if field.high is not None and (new > field.high).any():
            raise ModelError(f"That would take {name} above its limit of {field.high:g}.")
        self._world.intervene("set", name, float(new.flat[0]) if np.ptp(new) == 0 else new.tolist())
        return f"{said} {name}{f' in {event.place}' * bool(event.place)}."

    def _settings(self, event: EventSpec) -> dict[str, float]:
        model = self._world.main.simulation.model
        model = model._with_own(self._world.usual) if self._world.usual else model
        if event.kind in ("cold", "heat", "warming"):
            return heat_settings(model, degrees_of(event))
        return rain_settings(model, rain_factor(event))

    def _set(self, name: str, value: float) -> None:
        self._world.intervene("set", name, self._world.main.simulation.model._restated(name, value))

    def _begin_spell(self, event: EventSpec, lasts: float) -> str:
        spell, parameters = self._settings(event), self._world.main.simulation.model.parameters
        for name, value in spell.items():
            self._world.usual.setdefault(name, parameters[name].value)
            self._set(name, value)
        self._world.spells.append(spell)
        said = f"{event.words[:1].upper()}{event.words[1:]}"
        if lasts < math.inf:
            end = self._world.steps + max(1, self._steps_in(lasts))
            self._world.scheduled.append((end, partial(self._end_spell, spell, event.words)))
            said += f" for {in_words(lasts)}"
        changes = ", ".join(f"{name} is {value:g}" for name, value in spell.items())
        return f"{said}{', over the whole map' * bool(event.place)}: {changes}."

    def _end_spell(self, spell: dict[str, float], words: str) -> str:
        """Another spell may still hold, and a value that the visitor has since set is kept."""
        self._world.spells = [other for other in self._world.spells if other is not spell]
        parameters = self._world.main.simulation.model.parameters
        for name, value in spell.items():
            others = [other[name] for other in self._world.spells if name in other]
            after = others[-1] if others else self._world.usual.pop(name)
            if parameters[name].value == value != after:
                self._set(name, after)
        return f"“{words}” has ended."


def _taken(event: EventSpec, name: str, there: float) -> float:
    if event.amount:
        return head_count(event.amount, name in ANIMALS and ANIMALS[name].hunts, {}) or 0
    return there * (event.share or (0.5 if event.kind == "cull" else 1))


def example(model: Model) -> str:
    """Something that can be said to this model."""
    species = species_in(model)
    place = " in the north" * bool(model.grid)
    if species:
        return f"release 20 {named(species[-1])}{place}"
    return f"remove half of the {(subjects_of(model) or ['plants'])[0].replace('_', ' ')}"
