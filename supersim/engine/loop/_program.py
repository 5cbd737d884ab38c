"""A model's processes, made ready to act, and the one loop that advances a batch."""

from __future__ import annotations

import threading
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import closing
from itertools import chain
from typing import Any

from supersim.compiler import Abandoned
from supersim.core.model import Coupling, DelayProcess, Model, Process
from supersim.core.time import SET_UP, Tick
from supersim.engine.backends._devices import backend_for, checked_device
from supersim.engine.backends._operations import NextStep, Operation, Section
from supersim.engine.loop._ensemble import Ensemble
from supersim.engine.loop._observer import Observer
from supersim.engine.loop._splitting import OperatorSplitting
from supersim.engine.loop._step_plans import StepPlan, StepPlans
from supersim.engine.loop._workers import Workers, thread_count
from supersim.engine.ode._rates_stage import RatesStage
from supersim.engine.rules._birth_rules import BirthRules
from supersim.engine.rules._rule import Rule
from supersim.engine.rules._rule_stage import RuleStage
from supersim.engine.stages._kernel_stage import KernelProcess, KernelStage
from supersim.engine.stages._stage import Stage
from supersim.engine.stages._tensor_stage import TensorStage
from supersim.engine.stages._transport_stage import TransportStage
from supersim.engine.state._batch import Batch
from supersim.engine.state._bounds import named_parameters
from supersim.engine.state._indexes import sorting_by_place
from supersim.engine.state._initialisation import initialise
from supersim.engine.state._memory import MemoryLimit

_ROWS_TO_EXPECT = 100_000
_MOST_REUSED = 32e6  # bytes


class Program:
    """The stages of one model, and the threads that advance its batches.

    Without `keeps_solver_state` a run is faster, but its errors depend on when it is read.
    """

    def __init__(
        self,
        model: Model,
        threads: Any = 1,
        device: Any = None,
        debug: bool = False,
        *,
        keeps_solver_state: bool = True,
    ) -> None:
        model._check_runnable()
        self.device = checked_device(device)
        backend, threads = backend_for(self.device, model, debug), thread_count(threads)
        self._finished = threading.local()  # what is left of each thread's last batch
        self._rows_needed: dict[str, float] = {}
        self.stages: list[Stage] = []
        self.births, keeps_solver_state = BirthRules(), keeps_solver_state and not model._dt
        for node in Coupling.of(model).nodes:
            members: Any = node.processes
            if node.is_law:
                laws = [(p, p._law(model.state, model.grid)) for p in members]
                self.stages.append(RatesStage(model, laws, debug, keeps_solver_state))
            elif len(members) > 1:
                self.stages.append(TransportStage(model, members))
            else:
                self.stages.append(_stage(model, members[0], debug))
        self._delays = {p.name for p in model.processes if isinstance(p, DelayProcess)}
        for process in sorted(model.processes, key=lambda p: p.name in self._delays):
            first = process._at_birth(model.state) if isinstance(process, Rule) else None
            species = model._declarations[process.name].rows or ""
            is_whole = process.when == "birth" or (species and process.name in self._delays)
            if at_birth := process if is_whole else first:
                self.births.stages.setdefault(species, []).append(_stage(model, at_birth, debug))
        self.spatially_sorted = sorted({n for s in self.stages for n in s.spatially_sorted})
        self._plans = StepPlans(model, self.stages)
        uses_torch = any(getattr(p, "_uses_torch", False) for p in model.processes)
        uses_torch |= any(isinstance(stage, TensorStage) for stage in self.stages)
        threads = threads if backend.is_thread_safe and not debug else 1
        self.workers = Workers(threads, backend, uses_torch=uses_torch)

    def new_batch(self, ensemble: Ensemble, worlds: range, limit: MemoryLimit) -> Batch:
        """Empty worlds, in the memory of the last batch that this thread finished."""
        reusable = vars(self._finished).pop("reusable", ())
        return ensemble.batch(worlds, limit, self.workers.backend, reusable)

    def unread_columns(self, model: Model) -> set[str]:
        """The columns of every table that no process can look at."""
        names, may_locate = set[str](), bool(model.grid)
        for stage in chain(self.stages, *self.births.stages.values()):
            if isinstance(stage, RuleStage) and not (stage.rule._has_prelude or stage.debug):
                names = names.union(*(used.analysis.names(0) for used in stage.usages))
                names.update(stage.rule.roles.values())
                may_locate |= any(used.needs_position for used in stage.usages)
            elif not isinstance(stage, RatesStage | TransportStage):
                return set()
        options = (own for where in model._conditions.values() for own in where.alternatives)
        names |= {clause.source for clause in chain(*options) if isinstance(clause.source, str)}
        may_locate |= not names.isdisjoint(("x", "y", "map_x", "map_y"))
        return ({"parent"} if may_locate else {"parent", "x", "y"}) - names

    def try_one_world(self, ensemble: Ensemble, limit: MemoryLimit) -> None:
        """Set up one world, so that a rule that does not compile is found before a run begins."""
        with closing(self.new_batch(ensemble, range(1), limit)) as batch:
            self.begin(batch)

    def begin(self, batch: Batch) -> None:
        """Fill new worlds, compile everything, and run the processes that act at the start."""
        for name, rows in self._rows_needed.copy().items():
            batch.make_room(name, rows * batch.size)
        initialise(batch)
        self.set_up(batch, SET_UP)

    def set_up(self, batch: Batch, tick: Tick, done: Container[str] = ()) -> None:
        """Run the processes that act at the start, except those that are `done`."""
        for stage in self.stages:
            stage.prepare(batch)
        batch.driver.start(tick)
        self.births.set_up(batch, tick._replace(time=0.0), done)
        for stage in sorted(self.stages, key=lambda stage: stage.name in self._delays):
            if stage.name not in done:
                batch.driver.start(starting := tick._replace(number=-1))
                batch.run(stage.in_step, starting._replace(time=0.0), stage.spans(starting))
                self.births.run_for_new(batch, tick, stage.adds)
        for named in named_parameters(batch, batch.model._keywords):
            named.refuse_if_fixed(batch)

    def finish(self, batch: Batch) -> None:
        """Free a batch. The next starts with tables of its size, since growing them takes time."""
        for name, table in batch.tables.items():
            rows = min(table.most_rows.item(), _ROWS_TO_EXPECT) / batch.size
            if not 0.75 * rows < self._rows_needed.get(name, 0) < 2 * rows:
                self._rows_needed[name] = rows
        reusable = batch.reusable()
        is_small = sum(array.nbytes for array in reusable) < _MOST_REUSED
        self._finished.reusable = reusable if is_small else ()
        batch.close()

    def advance(
        self,
        batch: Batch,
        until: float,
        observers: Sequence[Observer] = (),
        *,
        stage: int | None = None,
        delay: float = 0.0,
    ) -> None:
        """Take steps until a time, to the nearest step, or until an observer asks for a pause.

        Args:
            stage: Go on into the next step, and stop before this stage. A later call ends the step.
            delay: Added to the time that processes see.

        Raises:
            Abandoned: Another thread has ended the work.
        """
        steps, end = batch.model._steps, until
        if steps.dt:
            end = steps.time(last := steps.number(until))
        observers, is_paused = tuple(observers), False
        while batch.time < end and not is_paused:
            first, begin, due = batch.steps_taken, batch.time, end
            for observer in observers:
                if observer.due < due and (steps.dt or observer.due > begin):
                    due = observer.due
            if steps.dt:
                wanted = last if due == end else steps.number(due) if due > begin else 0
                self._take(batch, steps.tick(first), max(wanted - first, 1), observers, None, delay)
                batch.time = steps.time(batch.steps_taken)
            else:
                self._take(batch, Tick(first, begin, due - begin), 1, observers, None, delay)
                batch.time = due
            for observer in observers:
                if observer.due <= batch.time or observer.is_polled:
                    is_paused |= observer.look(batch)
        if stage is not None and not is_paused:
            self._take(batch, steps.tick(batch.steps_taken), 1, observers, stage, delay)

    def _take(
        self,
        batch: Batch,
        tick: Tick,
        most: int,
        observers: tuple[Observer, ...],
        stop: int | None,
        delay: float,
    ) -> None:
        """The rest of a step, or its stages up to `stop`. Then perhaps more that are like it."""
        if self.workers.stop.is_set():
            raise Abandoned
        plans, splitting = batch.bound(self, self._bind)
        seen = tick._replace(time=tick.time + delay) if delay else tick
        plan, alike = plans(seen)
        is_alone = batch.next_stage or batch.manual_controls
        batch.driver.start(tick, 1 if is_alone else int(min(most, alike)), delay)
        splitting.expect(batch, tick.dt)
        # The operations are kept, so they name only the observers that add to them.
        adding = tuple(o for o in observers if type(o).operations is not Observer.operations)
        batch.after_stage = [o.after_stage for o in observers if o.after_stage]
        try:
            batch.run(self._step, batch.next_stage, stop, plan, adding)
        except BaseException:
            batch.share[:] = 1  # which transports that were taking turns have changed
            raise
        finally:
            batch.steps_taken, batch.after_stage = batch.driver.step.item(), ()
        batch.manual_controls.clear()
        batch.next_stage = stop or 0

    def _bind(self, batch: Batch) -> tuple[StepPlans, OperatorSplitting]:
        if (plans := self._plans).coupling is not Coupling.of(batch.model):
            plans = self._plans = StepPlans(batch.model, self.stages)
        return plans, OperatorSplitting(batch, self.stages, self.births)

    def _step(
        self,
        batch: Batch,
        first: int,
        stop: int | None,
        plan: StepPlan,
        observers: Sequence[Observer],
    ) -> Iterator[Operation]:
        plans, splitting = batch.bound(self, self._bind)
        yield [sorting_by_place(batch, name) for name in self.spatially_sorted if not first]
        stages = range(len(self.stages))[first:stop]
        yield splitting.plan(batch, (k for k in plans.order if k in stages), *plan)
        if stop is None:
            yield [Section(), [observer.operations(batch) for observer in observers], NextStep()]

    def trigger(self, batch: Batch, tick: Tick, name: str, occasion: int) -> None:
        """Each occasion has random numbers of its own."""
        stage = next(stage for stage in self.stages if stage.name == name)
        batch.reset_solver()
        batch.driver.start(tick)
        span = getattr(stage.schedules[0], "interval", tick.dt)
        batch.run(stage.acting, tick._replace(time=0.0), span, -occasion)
        self.births.run_for_new(batch, tick._replace(dt=0.0), stage.adds)

    def each_batch(self, work: Callable[[Batch], object], batches: Sequence[Batch]) -> list[str]:
        """As `Workers.each`, for live batches. Returns the reasons of the new failures."""

        def on_worker(batch: Batch) -> None:
            batch.backend = self.workers.backend
            work(batch)

        known = [(batch, len(batch.reasons)) for batch in batches]
        self.workers.each(on_worker, batches)
        return [reason for batch, n in known for reason in [*batch.reasons.values()][n:]]


def _stage(model: Model, process: Process, debug: bool) -> Stage:
    if isinstance(process, Rule):
        return RuleStage(model, process, debug)
    if isinstance(process, KernelProcess):
        return KernelStage(model, process)
    return TensorStage(model, process)
