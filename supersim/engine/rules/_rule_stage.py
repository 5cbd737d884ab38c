"""Run a rule: call it for every row, settle its requests, then carry out births and deaths."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from supersim.compiler import (
    PLACES,
    Body,
    Constant,
    Fault,
    Kernel,
    RuleProxy,
    Value,
    View,
    as_python,
    checked_rule,
    identity,
    interleave,
    load,
    machine_code,
    register,
    reload,
    store,
    with_own_frame,
)
from supersim.compiler.verbs import fraction, mix, name_key, world_at
from supersim.core.model import Model, Species
from supersim.core.time import Tick
from supersim.engine.rules._offspring import pool_offspring
from supersim.engine.rules._requests import Requests
from supersim.engine.rules._rule import Rule
from supersim.engine.rules._rule_views import RuleViews, parameters_view
from supersim.engine.rules._usage import Usage
from supersim.engine.stages._diagnose import explained, reason_of_failure
from supersim.engine.stages._selection import chosen_on_backend
from supersim.engine.stages._stage import Stage
from supersim.engine.state._batch import Batch
from supersim.engine.state._births_and_deaths import apply_births_and_deaths
from supersim.engine.state._bounds import BoundsCheck
from supersim.engine.state._subjects import Rows

_TURN = np.uint64(name_key("turn"))


class RuleStage(Stage):
    def __init__(self, model: Model, rule: Rule, debug: bool) -> None:
        super().__init__(model, rule.name)
        self.rule, self.debug = rule, debug
        self.usages = rule._usages(model.state, model.grid)
        self.needs_date |= any(used.reads_date for used in self.usages)
        #: The compiled form of the rule and of its `then`, which every batch shares.
        self.functions: dict[int, Callable[..., int]] = {}
        species = {name for name, item in model.state.items() if isinstance(item, Species)}
        hunted = species & {to for used in self.usages for _, to in used.requests}
        own = {rule._over} if any(used.dies or used.breeds for used in self.usages) else set()
        self.adds = {rule._over} if any(used.breeds for used in self.usages) else set()
        seen = {name for used in self.usages for name in used.seen.values()}
        if model.grid and (seen or rule._has_prelude):
            self.spatially_sorted = species & {*seen, rule._over}
        self.has_where = rule.name in model._conditions and rule in model.processes
        self.can_die = rule._over in hunted or any(used.dies for used in self.usages)
        self.can_die_early = (
            rule._over in hunted or self.usages[0].dies or (self.can_die and rule._turns > 1)
        )
        #: The traits that hold a mean over the step.
        self._means = self.declared.means if rule._over in species else ()
        self._resized = sorted(hunted - {rule._over}) + sorted(own | hunted & {rule._over})

    def prepare(self, batch: Batch) -> None:
        batch.bound(self, self._bind)
        if self.rule._has_prelude:
            batch.bound(self.rule, self.rule.prelude)

    def advance(self, batch: Batch, tick: Tick) -> None:
        super().advance(batch, tick)
        if self.rule.when and not self.schedule.is_pulse and tick.number >= 0:
            share = sum(self.schedule.spans(tick)) / tick.dt
            for trait in self._means:
                batch.backend.asarray(batch.tables[self.rule._over][trait])[:] *= share
            if self.rule._has_prelude and not share:
                batch.bound(self.rule, self.rule.prelude).rest()
            batch.backend.wait()

    def act(self, batch: Batch) -> None:
        self._act_once(batch)
        if self.rule.repeats_while:
            front = batch.backend.asarray(batch.fields[self.rule.roles[self.rule.repeats_while]])
            while (front == 1).any():
                batch.clock[1], batch.clock[3], batch.salt[:] = 0, 0, mix(batch.salt)
                self._act_once(batch)
            front[:] = 0

    def _act_once(self, batch: Batch) -> None:
        phases, holds, asarray = batch.bound(self, self._bind), None, batch.backend.asarray
        if self.has_where:
            holds = chosen_on_backend(batch, self.name, self.rule._over)
            asarray(phases[0].chosen)[: len(holds)] = holds
            for trait in self._means:
                is_acting = asarray(batch.failed)[phases[0].rows.worlds()] == 0
                asarray(batch.tables[self.rule._over][trait])[~holds & is_acting] = 0
            batch.backend.wait()
        traits = batch.mass_balance.traits(self.rule) if batch.mass_balance else {}
        for control in batch.manual_controls.values():
            control.before_rule(batch, self.name)
        if self.rule._has_prelude:
            batch.bound(self.rule, self.rule.prelude)(holds)
        try:
            for turn in range(self.rule._turns):
                for phase in phases:
                    phase.run(turn)
        except Exception as error:
            analyses = [used.analysis for used in self.usages]
            raise explained(error, self.model, self.rule, analyses) from None
        for control in batch.manual_controls.values():
            control.after_rule(batch, self.name)
        if batch.mass_balance:
            batch.mass_balance.count_rows(self.rule, traits)
        for name in self.adds:
            pool_offspring(batch, name)
        for name in self._resized:
            apply_births_and_deaths(batch, name)

    def _bind(self, batch: Batch) -> list[_Phase]:
        rows = Rows(batch, self.rule._over)
        asked = sorted({to for verb, to in self.usages[0].requests if verb != "deposit"})
        got = {to: batch.scratch(("got", k), rows.capacity) for k, to in enumerate(asked)}
        return [_Phase(self, rows, k, got) for k in range(len(self.usages))]


class _Phase:
    """The rule, or its `then`, bound to one batch."""

    def __init__(self, stage: RuleStage, rows: Rows, number: int, got: dict[str, Any]) -> None:
        batch, rule, used = rows.batch, stage.rule, stage.usages[number]
        self._batch, self.rows = batch, rows
        self._changed_table = rows.table if used.moves or used.dies else None
        self._requests: dict[tuple[str, str], Requests] = {}
        for k, (verb, to) in enumerate(used.requests):
            is_read = to in got and not number
            outcome = got[to] if is_read else batch.scratch("unread", rows.capacity)
            clears = is_read and all(to != earlier for _, earlier in self._requests)
            self._requests[verb, to] = Requests(rows, verb, to, k, outcome, clears)
        # The dead stay in the table until the process ends.
        has_dead = stage.can_die_early if number else stage.can_die and rule._turns > 1
        is_masked = batch.grid.mask is not None
        self._skips_rows = has_dead or rule._turns > 1 or is_masked or stage.has_where
        self.chosen = batch.scratch("chosen", rows.capacity * stage.has_where, np.uint8)
        views = RuleViews(rows, used, self._requests, has_dead)
        self._refreshes, self._count_kills = views.refreshes, views.count_kills
        prefix = f"{rule._over}." if rows.table else ""
        written = {prefix + used.own[name] for name in used.written}
        filled = {to for verb, to in used.requests if verb == "deposit"}
        self._check = partial(BoundsCheck, process=rule.name, names=written | filled)
        # The kernel itself watches the numbers that it stores.
        has_vector = any(isinstance(views.me.members[name], View) for name in used.written)
        self._always_checks = bool(filled) or has_vector
        self._outside, self._any_fault = batch.zeros((2, 1), np.int64)
        #: For each world, a fault that ends only that world, and one that ends the run.
        self._faults = batch.zeros((batch.size, 2), np.int64)
        self._reason = partial(reason_of_failure, process=rule, analyses=[used.analysis])

        self._turn = batch.zeros(1, np.int64)
        names = {name: to for name, to in stage.usages[0].seen.items() if to in got and number}
        view = View(
            "rule",
            {
                "worlds": batch.size,
                "cells": batch.grid.size,
                "starts": rows.starts,
                "failed": batch.failed,
                "salt": batch.salt,
                "phase": name_key(f"phase {number}") >> 1,
                "turn": self._turn,
                "has_where": Constant(stage.has_where),
                "chosen": self.chosen,
                "outside": self._outside,
                "any_fault": self._any_fault,
                "faults": self._faults.reshape(-1),
                "turns": Constant(1) if rule._turns == 1 else rule._turns,
                "me": views.me,
                "p": parameters_view(batch, rule, rows.table),
                "world": views.world,
                "got": View("got", {n: Value(got[to]) for n, to in names.items()}, loaded=True),
            },
        )
        if number not in stage.functions:
            stage.functions[number] = _function(stage, used, number, view)
        proxy = RuleProxy(view) if stage.debug else None
        self._kernel = Kernel(stage.functions[number], view, proxy)

    def run(self, turn: int) -> None:
        size = self.rows.starts.item(-1)
        self._turn[0] = turn
        skips = self._skips_rows or self._batch.reasons or self._batch.has_paused
        for requests in self._requests.values() if skips else ():
            requests.clear(size)
        for refresh in self._refreshes:
            refresh()
        self._batch.backend.launch(self._kernel, size)
        if self._count_kills:
            self._count_kills()
        if (has_fault := self._any_fault.item()) and self._faults[:, 1].any():
            raise Fault(int(self._faults[:, 1].max()))
        if self._changed_table is not None:
            self._changed_table.changes += 1
        for requests in self._requests.values():
            requests.settle()
        if self._always_checks or self._outside.item():
            self._outside[0] = 0
            self._batch.bound(self._check, self._check)()
        if has_fault:
            for code in set(self._faults[:, 0].tolist()) - {0}:
                worlds = np.flatnonzero(self._faults[:, 0] == code)
                self._batch.fail(worlds, self._reason(Fault(code)))
            self._any_fault[:], self._faults[:] = 0, 0


def _function(stage: RuleStage, used: Usage, number: int, view: View) -> Callable[..., int]:
    plain = used.function
    arguments = ("got", "got and world")[plain.__code__.co_argcount - 3] if number else "world"
    if stage.debug:
        checked = checked_rule(plain, used.analysis.codes, used.analysis.fingerprint)
        return as_python(_loop(checked, arguments))
    name = f"{identity(_loop)}|{arguments}|{used.analysis.fingerprint}"
    try:
        return machine_code(name, lambda: _loop(register(used.analysis), arguments), view.layout())
    except Exception as error:
        raise explained(error, stage.model, stage.rule, [used.analysis]) from None


def _loop(function: Any, arguments: str) -> Body:
    # Numba drops the branches that these rule out before it looks at types.
    takes_got, takes_both = arguments == "got", arguments == "got and world"

    def each_row(view: Any, first: int, last: int) -> int:
        k = with_own_frame(view)
        salt, turn_salt = mix(k.salt[0] ^ np.uint64(k.phase)), mix(k.salt[0] ^ _TURN)
        turn, outside = k.turn[0], 0
        # `worlds_of` and `rows_of`, written out, since they would be compiled again for each rule.
        lowest = world_at(k.starts, k.worlds, first)
        for w in range(lowest, world_at(k.starts, k.worlds, last - 1) + 1):
            if k.failed[w]:
                continue
            world_p, whole, fault = load(k.p, w, 0, 0), load(k.world, w, 0, 0), 0
            for row in range(max(first, k.starts[w]), min(last, k.starts[w + 1])):
                me = load(k.me, w, row, 0)
                acts = me._acts and not (k.has_where and not k.chosen[row])
                if acts and k.turns > 1:
                    acts = int(fraction(mix(me._key + turn_salt)) * k.turns) == turn
                if acts:
                    me._stream = me._key + salt
                    p, world = reload(world_p, row, w * k.cells + me._cell), reload(whole, row, 0)
                    if takes_got:
                        function(me, p, load(k.got, w, row, 0))
                    elif takes_both:
                        function(me, p, load(k.got, w, row, 0), world)
                    else:
                        function(me, p, world)
                    store(world)
                    outside, fault = outside | (not store(me)), max(fault, me._fault)
                interleave()
            if fault:  # apart, or another thread's lesser fault could hide it
                k.any_fault[0], k.faults[2 * w + (fault >= PLACES)] = 1, fault
        if outside:
            k.outside[0] = 1
        return 0

    return each_row
