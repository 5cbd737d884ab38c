"""What every kind of process shares once it is part of a run."""

from collections.abc import Iterator, Sequence
from functools import partial

from supersim.compiler.verbs import name_key
from supersim.core.model import Model
from supersim.core.time import Tick
from supersim.engine.backends._operations import Operation, SetClock
from supersim.engine.state._batch import Batch
from supersim.engine.state._bounds import named_parameters

_REPEAT, _PART = name_key("repeat"), name_key("part")
#: For each of a stage's schedules, and each time that it acts in a step, the time that it covers.
Spans = tuple[tuple[float, ...], ...]


class Stage:
    """A process, or adjacent rate laws, ready to list its operations on any batch of one model.

    The time of a `tick` is counted from the beginning of the step, so a list serves every step.
    """

    def __init__(self, model: Model, name: str) -> None:
        self.model, self.name = model, name
        self.schedules = [model._schedules[name]]
        self._key = name_key(name)
        self.declared = declared = model._declarations[name]
        self.needs_date, self._acts_at_start = declared.reads_date, declared.acts_at_start
        self._acts_when_idle = declared.acts_when_idle and not self.schedules[0].is_pulse
        self._is_nominal = declared.counts_age and model._steps.follow_calendar
        #: The processes that it stands for, and the species to which it may add records.
        self.processes, self.adds = [name], set[str]()
        #: Whether those may come with stated traits, as released animals do.
        self.releases = False
        #: The species that it searches by place, whose rows are best kept in order of place.
        self.spatially_sorted = set[str]()

    @property
    def members(self) -> list[str]:
        """Its processes, also those that enter their own changes in the mass balance."""
        return self.processes

    def prepare(self, batch: Batch) -> None:
        """Compile, so that any mistake is found before the first step."""

    def spans(self, tick: Tick) -> Spans:
        """In a step, or a part of one, whose time is counted from the start of the run."""
        return tuple(schedule.spans(tick) for schedule in self.schedules)

    def in_step(self, batch: Batch, tick: Tick, spans: Spans) -> Iterator[Operation]:
        """All that it does in a step, or in a part of one."""
        is_forced = self._acts_at_start if tick.number < 0 else self._acts_when_idle
        for repeat, span in enumerate(spans[0] or (0.0,) * is_forced):
            yield self.acting(batch, tick, span, repeat)

    def acting(self, batch: Batch, tick: Tick, span: float, repeat: int = 0) -> Operation:
        """Once, for so many seconds."""
        salt = self._key + repeat * _REPEAT + tick.part * _PART
        operations: list[Operation] = [SetClock(tick.time, span, max(span, tick.dt), salt)]
        if self._is_nominal:
            operations.append(partial(self._make_nominal, batch, tick.dt))
        if self.needs_date:
            operations.append(batch.driver.dating(self.model._calendar))
        checks = batch.bound((self, "named", batch.has_paused), _parameter_checks, self.processes)
        return [operations, checks, self.operations(batch)]

    def operations(self, batch: Batch) -> Operation:
        """What it does once the clock is set."""
        raise NotImplementedError

    def _make_nominal(self, batch: Batch, dt: float) -> None:
        steps, end = self.model._steps, batch.clock.item(0) + dt
        batch.clock[1] = span = steps.nominal(end) - steps.nominal(end - batch.clock.item(1))
        batch.clock[3] = max(span, dt)


def _parameter_checks(batch: Batch, processes: Sequence[str]) -> list[Operation]:
    return [named.check_if_changed(batch) for named in named_parameters(batch, processes)]
