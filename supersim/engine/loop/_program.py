"""A model's processes, made ready to advance batches, and the threads that they run on."""

from __future__ import annotations

import os
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Container, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from contextvars import copy_context
from typing import Any, TypeVar

from supersim.compiler._interrupts import Abandoned, abandon_if
from supersim.core._errors import whole_number
from supersim.core.model._coupling import Coupling
from supersim.core.model._model import Model
from supersim.core.model._process import Process
from supersim.core.time._schedule import SET_UP, Tick
from supersim.engine.backends._devices import backend_for, checked_device
from supersim.engine.backends._threads import ThreadedBackend
from supersim.engine.loop._ensemble import Ensemble
from supersim.engine.loop._splitting import Plan, Step
from supersim.engine.ode._rates_stage import RatesStage
from supersim.engine.rules._birth_rules import BirthRules
from supersim.engine.rules._rule import Rule
from supersim.engine.rules._rule_stage import RuleStage
from supersim.engine.stages._kernel_stage import KernelProcess, KernelStage
from supersim.engine.stages._stage import Stage
from supersim.engine.stages._tensor_stage import TensorStage, one_torch_thread
from supersim.engine.stages._transport_stage import TransportStage
from supersim.engine.state._batch import Batch
from supersim.engine.state._bounds import named_parameters
from supersim.engine.state._indexes import sort_by_place
from supersim.engine.state._initialisation import initialise

T = TypeVar("T")
_ALL = slice(None)
_ROWS_TO_EXPECT = 100_000
_STEPS_BETWEEN_SORTS = 32
_MOST_REUSED = 32e6  # bytes


class Program:
    """Without `keeps_solver_state` a run is faster, but its errors depend on when it is read."""

    def __init__(
        self, model: Model, threads: Any, device: Any, debug: bool, keeps_solver_state: bool = True
    ) -> None:
        model._check_runnable()
        self.device = checked_device(device)
        self.backend = backend_for(self.device, model, debug)
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        self.threads = (cores or 1) if threads is None else whole_number(threads, "threads", 1)
        self.threads = self.threads if self.backend.is_thread_safe and not debug else 1
        #: Set when the work is abandoned, so that every thread returns at its next step,
        #: or from within a long loop.
        self.stop = threading.Event()
        self._left = threading.local()  # by each thread's last batch
        self._rows_needed: dict[str, float] = {}
        self._stages: list[Stage] = []
        self.births, self._uses_torch = BirthRules(), any(p._uses_torch for p in model.processes)
        for node in Coupling.of(model).nodes:
            members: Any = node.processes
            if node.is_law:
                laws = [(p, p._law(model.state, model.grid)) for p in members]
                self._stages.append(
                    RatesStage(model, laws, debug, keeps_solver_state and not model._dt)
                )
            elif len(members) > 1:
                self._stages.append(TransportStage(model, members))
            else:
                self._stages.append(_stage(model, members[0], debug))
        for process in model.processes:
            first = process._at_birth(model.state) if isinstance(process, Rule) else None
            if at_birth := process if process.when == "birth" else first:
                species = process._rows(model.state) or ""
                self.births.stages.setdefault(species, []).append(_stage(model, at_birth, debug))
        self._spatially_sorted = sorted(
            {name for stage in self._stages for name in stage.spatially_sorted}
        )

    def begin(self, batch: Batch) -> None:
        """Fill new worlds, compile everything, and run the processes that act at the start."""
        for name, rows in self._rows_needed.copy().items():
            batch.make_room(name, rows * batch.size)
        initialise(batch)
        self.set_up(batch, SET_UP)

    def set_up(self, batch: Batch, tick: Tick, done: Container[str] = ()) -> None:
        """Run the processes that act at the start, except those that are `done`."""
        for stage in self._stages:
            stage.prepare(batch)
        self.births.set_up(batch, tick, done)
        for stage in self._stages:
            if stage.name not in done:
                stage.advance(batch, tick._replace(number=-1))
                self.births.run_for_new(batch, tick, stage.adds)
        for named in named_parameters(batch, batch.model._keywords):
            named.refuse_if_fixed(batch)

    def chunk_size(self, ensemble: Ensemble) -> int:
        return ensemble.chunk_size(self.device)

    def home(self) -> dict[str, Any]:
        """Where a new batch is to live."""
        return {"backend": self.backend, "reusable": vars(self._left).pop("reusable", ())}

    def finish(self, batch: Batch) -> None:
        """Free a batch. The next starts with tables of its size, since growing them takes time."""
        for name, table in batch.tables.items():
            rows = min(table.most_rows, _ROWS_TO_EXPECT) / batch.size
            if not 0.75 * rows < self._rows_needed.get(name, 0) < 2 * rows:
                self._rows_needed[name] = rows
        reusable = batch.reusable()
        self._left.reusable = reusable if sum(a.nbytes for a in reusable) < _MOST_REUSED else ()
        batch.close()

    def step(
        self,
        batch: Batch,
        tick: Tick,
        stages: slice = _ALL,
        after: Callable[[int], Any] | None = None,
    ) -> None:
        """`after(k)` is called each time that stage k has acted, which may be many."""
        if not stages.start and tick.number % _STEPS_BETWEEN_SORTS == 0:
            for name in self._spatially_sorted:
                sort_by_place(batch, name)
        is_watched = after or batch.mass_balance or stages != _ALL
        if rest := stages if is_watched else self._in_order(batch, tick):
            Step(batch, tick, self._stages, self.births, after).take(rest)
        batch.manual_controls.clear()

    def _in_order(self, batch: Batch, tick: Tick) -> slice | None:
        """Run stages while none needs a `Step`, whose calls a small world would feel.

        Returns those that are left.
        """
        plan = batch.bound(Plan, Plan)
        if plan.plain is None:
            return _ALL
        for k, group in plan.plain:
            if group is not None:
                batch.substeps[group] = counts = plan.counts(batch, group, tick)
                if counts is not None:
                    return slice(k, None)
            (stage := self._stages[k]).advance(batch, tick)
            if stage.adds:
                self.births.run_for_new(batch, tick, stage.adds)
        return None

    def trigger(self, batch: Batch, tick: Tick, name: str, occasion: int) -> None:
        """Each occasion has random numbers of its own."""
        stage = next(stage for stage in self._stages if stage.name == name)
        batch.reset_solver()
        stage.act_for(batch, tick, getattr(stage.schedule, "interval", tick.dt), -occasion)
        self.births.run_for_new(batch, tick._replace(dt=0.0), stage.adds)

    def each(self, work: Callable[[T, Callable[[Batch], None]], None], items: Sequence[T]) -> None:
        """Call `work(item, share)` for every item, on threads.

        `share(batch)` lets a batch use the threads that the items leave idle.
        """
        self.stop.clear()
        uses_torch = self._uses_torch or any(isinstance(s, TensorStage) for s in self._stages)
        with (
            one_torch_thread() if uses_torch else nullcontext(),
            abandon_if(self.stop),
            ThreadPoolExecutor(self.threads, "supersim") as pool,
            ThreadedBackend(self.threads)
            if len(items) == 1 < self.threads
            else nullcontext() as threaded,
        ):

            def share(batch: Batch) -> None:
                batch.backend = threaded or self.backend

            def guarded(item: T) -> None:
                try:
                    if not self.stop.is_set():
                        work(item, share)
                except Abandoned:
                    pass
                except BaseException:
                    self.stop.set()
                    raise

            try:
                if self.threads == 1 or len(items) == 1:
                    for item in items:
                        guarded(item)
                else:
                    for done in [pool.submit(copy_context().run, guarded, x) for x in items]:
                        done.result()
            finally:
                self.stop.set()


def events(model: Model) -> list[str]:
    """The processes that act at moments. Of those that set a world up, only pulses count."""
    return [
        p.name
        for p in model.processes
        if model._schedules[p.name].is_pulse
        and p.when != "birth"
        and (p.when != "start" or p._is_pulse)
    ]


def _stage(model: Model, process: Process, debug: bool) -> Stage:
    if isinstance(process, Rule):
        return RuleStage(model, process, debug)
    if isinstance(process, KernelProcess):
        return KernelStage(model, process)
    return TensorStage(model, process)


def warn_of_failures(reasons: Iterable[str], worlds: int) -> None:
    for reason, count in Counter(reasons).items():
        warnings.warn(
            f"{count} of {worlds} worlds failed: {reason}. They are NaN from then on, and marked "
            "in the variable 'failed'.",
            RuntimeWarning,
            stacklevel=3,
        )
