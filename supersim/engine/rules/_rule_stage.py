"""Run a rule: call it for every row, settle its requests, then carry out births and deaths."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from supersim.compiler import (
    PLACES,
    VECTOR,
    Constant,
    Fault,
    Kernel,
    RuleProxy,
    Value,
    View,
    as_python,
    checked_rule,
    identity,
    machine_code,
    register,
)
from supersim.compiler.verbs import name_key
from supersim.core.model import Model, Species
from supersim.core.time import Tick
from supersim.engine.backends._operations import Launch, Operation, Store, When
from supersim.engine.rules._offspring import pool_offspring
from supersim.engine.rules._requests import Requests
from supersim.engine.rules._row_loops import Loop
from supersim.engine.rules._rule import Prelude, Rule
from supersim.engine.rules._rule_views import RuleViews, parameters_view
from supersim.engine.rules._usage import Usage
from supersim.engine.stages._diagnose import explained, reason_of_failure
from supersim.engine.stages._selection import selection
from supersim.engine.stages._stage import Spans, Stage
from supersim.engine.state._batch import Batch
from supersim.engine.state._births_and_deaths import births_and_deaths
from supersim.engine.state._bounds import bounds_check
from supersim.engine.state._mass_balance import counting_rows
from supersim.engine.state._step_means import scaling_mean
from supersim.engine.state._subjects import Rows


class RuleStage(Stage):
    def __init__(self, model: Model, rule: Rule, debug: bool) -> None:
        super().__init__(model, rule.name)
        self.rule, self.debug = rule, debug
        self.usages = rule._usages(model.state, model.grid)
        self.needs_date |= any(used.reads_date for used in self.usages)
        #: The compiled form of the rule and of its `then`, which every batch shares.
        self.functions: dict[tuple[int, Loop], Callable[..., int]] = {}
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

    def in_step(self, batch: Batch, tick: Tick, spans: Spans) -> Iterator[Operation]:
        yield from super().in_step(batch, tick, spans)
        if self.rule.when and not self.schedules[0].is_pulse and tick.number >= 0:
            share = sum(spans[0]) / tick.dt
            for trait in self._means if share != 1 else ():
                yield scaling_mean(batch, self.rule._over, trait, share)
            if self.rule._has_prelude and not share:
                yield batch.bound(self.rule, self.rule.prelude).rest

    def operations(self, batch: Batch) -> Operation:
        choosing, acting, resizing = batch.bound(self, self._bind)
        if batch.manual_controls:
            before, after = (partial(_control, batch, self.name, is_after) for is_after in (0, 1))
            acting = [before, acting, after]
        return [choosing, counting_rows(batch, self.rule, acting), resizing]

    def _bind(self, batch: Batch) -> tuple[Operation, Operation, Operation]:
        rule, rows = self.rule, Rows(batch, self.rule._over)
        chosen = batch.scratch("chosen", rows.capacity * self.has_where + VECTOR, np.uint8)
        choosing, acting = list[Operation](), list[Operation]()
        if self.has_where:
            choosing += selection(batch, self.name, rule._over, chosen)
            choosing += (scaling_mean(batch, rule._over, t, 0.0, chosen) for t in self._means)
        if rule._has_prelude:
            prelude = batch.bound(rule, rule.prelude)
            call = partial(_call_prelude, prelude, rows, chosen if self.has_where else None)
            acting.append(getattr(prelude, "operations", list)() or call)
        asked = sorted({to for verb, to in self.usages[0].requests if verb != "deposit"})
        got = {
            to: batch.scratch(("got", k), rows.capacity, is_zero=False)
            for k, to in enumerate(asked)
        }
        turn = batch.zeros(1, np.int64)
        phases = [_phase(self, rows, k, got, chosen, turn) for k in range(len(self.usages))]
        for number in range(rule._turns):
            acting += [Store(turn, number)] * (rule._turns > 1)
            acting += phases
        resizing = [pool_offspring(batch, name) for name in self.adds]
        resizing += (births_and_deaths(batch, name) for name in self._resized)
        return choosing, acting, resizing

    def explained(self, error: Exception) -> BaseException:
        return explained(error, self.model, self.rule, [used.analysis for used in self.usages])


def _call_prelude(prelude: Prelude, rows: Rows, chosen: np.ndarray | None) -> None:
    size = rows.starts.item(-1)
    prelude(None if chosen is None else rows.batch.backend.asarray(chosen)[:size] != 0)


def _control(batch: Batch, rule: str, is_after: int) -> None:
    for control in batch.manual_controls.values():
        (control.after_rule if is_after else control.before_rule)(batch, rule)


def _phase(
    stage: RuleStage,
    rows: Rows,
    number: int,
    got: dict[str, Any],
    chosen: np.ndarray,
    turn: np.ndarray,
) -> Operation:
    """The rule, or its `then`, bound to one batch."""
    batch, rule, used = rows.batch, stage.rule, stage.usages[number]
    requests: dict[tuple[str, str], Requests] = {}
    for k, (verb, to) in enumerate(used.requests):
        is_read = to in got and not number
        outcome = got[to] if is_read else batch.scratch("unread", rows.capacity)
        clears = is_read and all(to != earlier for _, earlier in requests)
        is_late = stage.can_die_early or k + number > 0 or rule._turns > 1
        requests[verb, to] = Requests(
            rows, verb, to, k, outcome, clears, has_dead=is_late, codes=used.analysis.codes
        )
    # The dead stay in the table until the process ends.
    has_dead = stage.can_die_early if number else stage.can_die and rule._turns > 1
    skips_rows = has_dead or rule._turns > 1 or batch.grid.mask is not None or stage.has_where
    #: For each world, a fault that ends only that world, and then one that ends the run.
    faults = batch.zeros((2, batch.size), np.int64)
    is_selective = stage.has_where or rule._turns > 1
    views = RuleViews(rows, used, requests, has_dead, faults[0], stage.debug, is_selective)
    prefix = f"{rule._over}." if rows.table else ""
    written = {prefix + used.own[name] for name in used.written}
    filled = {to for verb, to in used.requests if verb == "deposit"}
    bounded = frozenset(written | filled)
    # The kernel itself watches the numbers that it stores.
    has_vector = any(isinstance(views.me.members[name], View) for name in used.written)
    always_checks = bool(filled) or has_vector
    outside, any_fault, has_failures = batch.zeros((3, 1), np.int64)

    names = {name: to for name, to in stage.usages[0].seen.items() if to in got and number}
    view = View(
        "rule",
        {
            "worlds": batch.size,
            "cells": batch.grid.size,
            "starts": rows.starts,
            "failed": batch.failed,
            "keys": batch.keys,
            "salt": batch.salt,
            "phase": name_key(f"phase {number}") >> 1,
            "turn": turn,
            "has_where": Constant(stage.has_where),
            "chosen": chosen,
            "outside": outside,
            "any_fault": any_fault,
            "faults": faults.reshape(-1),
            "turns": Constant(1) if rule._turns == 1 else rule._turns,
            "me": views.me,
            "p": parameters_view(batch, rule, rows.table),
            "world": views.world,
            "got": View("got", {n: Value(got[to]) for n, to in names.items()}, loaded=True),
        },
    )
    arguments = (
        ("got", "got and world")[used.function.__code__.co_argcount - 3] if number else "world"
    )
    is_sparse = rule.when == "birth" and not (stage.debug or batch.backend.is_fine_grained)
    loop = Loop(arguments, views.over, views.halos is not None, is_sparse and stage.has_where)
    if (number, loop) not in stage.functions:
        stage.functions[number, loop] = _function(stage, used, loop, view)
    proxy = RuleProxy(view) if stage.debug else None
    kernel = Kernel(stage.functions[number, loop], view, proxy)
    launch = Launch(kernel, rows.starts, explain=stage.explained)

    def raise_fault() -> None:
        if faults.max() >= PLACES:
            raise stage.explained(Fault(int(faults.max())))
        has_failures[0] = 1

    def fail_worlds() -> None:
        for code in set(faults[0].tolist()) - {0}:
            reason = reason_of_failure(Fault(code), rule, [used.analysis])
            batch.fail(np.flatnonzero(faults[0] == code), reason)
        faults[:] = 0

    return [
        *(each.clearing(skips_rows) for each in requests.values()),
        *views.refreshes,
        views.halos.around(launch) if views.halos else launch,
        views.count_kills or [],
        When(any_fault, raise_fault),
        Store(rows.table.stale, 1) if rows.table and (used.moves or used.dies) else [],
        *(one for each in requests.values() for one in each.settling()),
        [*bounds_check(batch, rule.name, bounded)]
        if always_checks
        else When(outside, partial(batch.run, bounds_check, rule.name, bounded)),
        When(has_failures, fail_worlds),
    ]


def _function(stage: RuleStage, used: Usage, loop: Loop, view: View) -> Callable[..., int]:
    if stage.debug:
        checked = checked_rule(used.function, used.analysis.codes, used.analysis.fingerprint)
        return as_python(loop.calling(checked))
    name = f"{identity(Loop.calling)}|{loop}|{used.analysis.fingerprint}"
    try:
        return machine_code(name, lambda: loop.calling(register(used.analysis)), view.layout())
    except Exception as error:
        raise explained(error, stage.model, stage.rule, [used.analysis]) from None
