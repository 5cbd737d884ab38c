"""One animal's move in the next step, chosen by hand in place of its rule's or its brain's."""

import math
from types import SimpleNamespace
from typing import Any

import numpy as np

from supersim.compiler import Proxy
from supersim.compiler.verbs import MORTALITY, die, move
from supersim.core import ModelError, suggest
from supersim.core.model import FEEDING, FENCE, Model, Species
from supersim.engine.rules._lines import line_processes, lines_view
from supersim.engine.rules._rule import Rule
from supersim.engine.state._batch import Batch


def movers(model: Model, species: str) -> list[Rule]:
    return [
        process
        for process in model.processes
        if isinstance(process, Rule)
        and process._over == species
        and process.when not in ("start", "birth")
        and any(used.moves for used in process._usages(model.state, model.grid))
    ]


def acts(model: Model, species: Species) -> list[str]:
    """The yes-or-no traits that it chooses in place of a move: its brain's, or for feeding."""
    chosen = [
        name
        for rule in movers(model, species.name)
        for name in (*rule._acts, *FEEDING)
        if f"{species.name}.{name}" in model._declarations[rule.name].writes
    ]
    return [name for name in dict.fromkeys(chosen) if species.traits[name].kind is bool]


class ManualControl:
    """Whenever a rule has moved the animal, this puts it where it was steered instead."""

    def __init__(
        self, batch: Batch, species: Species, key: int, offset: tuple[float, float], act: str | None
    ) -> None:
        self._name, self._key, self._offset, self._act = species.name, key, offset, act
        model, self._acts = batch.model, acts(batch.model, species)
        #: For each rule that moves it, whether that can also kill it other than by the move.
        self._can_kill = {rule.name: _kills(rule, model) for rule in movers(model, species.name)}
        if not self._can_kill:
            raise ModelError(f"No rule or brain moves {species.name}, so it cannot be steered.")
        if act is not None and act not in self._acts:
            raise ModelError(f"{species.name} has no act {act!r}. {suggest(act, self._acts)}")
        if act is not None and any(offset):
            raise ModelError("An animal moves or acts in a step, but not both.")
        #: For each world that has it: the columns that it ends with, and its count before the rule.
        self._ends: dict[int, dict[str, Any]] = {}
        self._counts: dict[int, int] = {}

    def before_rule(self, batch: Batch, rule: str) -> None:
        table = batch.tables[self._name]
        for world, row in self._rows(batch, rule):
            end: dict[str, Any] = dict(zip(table.axes, self._end(batch, world, row), strict=False))
            if (size := table.columns.get("heading", (0, 0, 0))[2]) in (2, 3):
                way = np.array([*self._offset, 0][:size]) / (math.hypot(*self._offset) or 1)
                end["heading"] = way if way.any() else table["heading"][row].copy()
            self._ends.setdefault(world, end | {act: act == self._act for act in self._acts})
            self._counts[world] = table["count"][row]

    def after_rule(self, batch: Batch, rule: str) -> None:
        """Before the rule's dead are cleared away."""
        table = batch.tables[self._name]
        for world, row in self._rows(batch, rule):
            spared = {} if self._can_kill[rule] else {"count": self._counts[world]}
            for name, value in (self._ends[world] | spared).items():
                table[name][row] = value
            table.stale[:] = 1

    def _rows(self, batch: Batch, rule: str) -> list[tuple[int, int]]:
        if rule not in self._can_kill:
            return []
        table = batch.tables[self._name]
        rows = np.flatnonzero(table["id"] == self._key)
        return list(zip(table.worlds()[rows].tolist(), rows.tolist(), strict=True))

    def _end(self, batch: Batch, world: int, row: int) -> list[float]:
        """By the same verb as any move, run as Python. It stops short of an absorbing edge."""
        table, fence = batch.tables[self._name], batch.fields.get(self._name + FENCE)
        start = [*(float(table[axis][row]) for axis in table.axes), 0.0][:3]
        ground = SimpleNamespace(fenced=fence is not None, fence=np.ravel(fence), risky=False)  # type: ignore[arg-type]
        me = SimpleNamespace(_grid=Proxy(batch.grid_view), _ground=ground, _world=world, _count=1)
        me._x, me._y, me._z, me._fault = *start, 0
        ground.lined = bool(line_processes(batch.model, self._name))
        if ground.lined:  # which may turn it back, but as with the risks of a path do not kill it
            lines, refresh = lines_view(batch, self._name)
            refresh()
            lines.members["values"][MORTALITY::3] = 0
            ground.lines, me._stream = Proxy(lines), np.uint64(self._key) ^ batch.salt[0]
        with np.errstate(over="ignore"):
            move(me, *self._offset)
        return [me._x, me._y, me._z] if me._count else start


def _kills(rule: Rule, model: Model) -> bool:
    return any(
        any(verb is die for verb, _ in used.analysis.calls)
        or any(target == rule._over for _, target in used.requests)
        for used in rule._usages(model.state, model.grid)
    )
