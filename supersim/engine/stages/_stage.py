"""What every kind of process shares once it is part of a run."""

from supersim.compiler.verbs import GOLDEN, name_key
from supersim.core.model import Model
from supersim.core.time import Tick
from supersim.engine.state._batch import Batch
from supersim.engine.state._bounds import named_parameters

_STEP, _REPEAT, _PART = int(GOLDEN), name_key("repeat"), name_key("part")


class Stage:
    """A process, or adjacent rate laws, ready to advance any batch of one model."""

    def __init__(self, model: Model, name: str) -> None:
        self.model, self.name = model, name
        self.schedule = model._schedules[name]
        self._key = name_key(name)
        self.declared = declared = model._declarations[name]
        self.needs_date, self._acts_at_start = declared.reads_date, declared.acts_at_start
        self._acts_when_idle = declared.acts_when_idle and not self.schedule.is_pulse
        self._is_nominal = declared.counts_age and model._steps.follow_calendar
        #: The processes that it stands for, and the species to which it may add records.
        self.processes, self.adds = [name], set[str]()
        #: The species that it searches by place, whose rows are best kept in order of place.
        self.spatially_sorted = set[str]()

    @property
    def members(self) -> list[str]:
        """Its processes, also those that enter their own changes in the mass balance."""
        return self.processes

    def prepare(self, batch: Batch) -> None:
        """Compile, so that any mistake is found before the first step."""

    def advance(self, batch: Batch, tick: Tick) -> None:
        spans = self.schedule.spans(tick)
        if not spans and (self._acts_at_start if tick.number < 0 else self._acts_when_idle):
            spans = (0.0,)
        for repeat, span in enumerate(spans):
            self.act_for(batch, tick, span, repeat)

    def act_for(self, batch: Batch, tick: Tick, span: float, repeat: int = 0) -> None:
        if self._is_nominal:
            steps, end = self.model._steps, tick.time + tick.dt
            span = steps.nominal(end) - steps.nominal(end - span)
        batch.clock[0], batch.clock[1], batch.clock[3] = tick.time, span, max(span, tick.dt)
        if self.needs_date:
            batch.year[0], batch.clock[2] = self.model._calendar.locate(tick.time)
        salt = self._key + tick.number * _STEP + repeat * _REPEAT + tick.part * _PART
        batch.salt[0] = salt & 2**64 - 1
        self.check_parameters(batch)
        self.act(batch)
        batch.backend.wait()

    def check_parameters(self, batch: Batch) -> None:
        for named in batch.bound((self, "named"), named_parameters, self.processes):
            named.check(batch)

    def act(self, batch: Batch) -> None:
        raise NotImplementedError
