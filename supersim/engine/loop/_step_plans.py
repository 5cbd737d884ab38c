"""What the dates make of each step: who acts for how long, and where it is cut at events."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from supersim.core.model import Coupling, Model
from supersim.core.time import ROUNDING, Tick
from supersim.engine.stages._stage import Spans, Stage

_PARTS = 1_000_003  # a prime, by which the parts of a part get numbers of their own
_LAG = 1.0  # seconds that pass before an event reads a series, so that it sees the day's value
_MOST_KNOWN = 10_000


class Interval(NamedTuple):
    """A step or a part of one, with all that its operations depend on, so that they can be kept."""

    #: Its time is counted from the beginning of the step, and its number is 0.
    tick: Tick
    #: Of the stages that do not simply act throughout.
    spans: tuple[tuple[int, Spans], ...]
    #: The length of the whole step.
    step: float
    is_part: bool

    def part(self, n: int, count: int) -> "Interval":
        tick, dt = self.tick, self.tick.dt / count
        number = ((tick.part + 1) * _PARTS + n) % 2**64
        return self.lasting(Tick(0, tick.time + n * dt, dt, number))

    def lasting(self, tick: Tick) -> "Interval":
        """No period begins or ends in what is divided, so each acts throughout or not at all."""
        spans = ((k, tuple((tick.dt,) if s else () for s in own)) for k, own in self.spans)
        return Interval(tick, tuple(spans), self.step, True)


class Cut(NamedTuple):
    """What acts in the place of stage `slot`, in a step that has events."""

    slot: int
    continuous: tuple[int, ...]
    #: In turn: an event at its moment, or None for the continuous stages through an interval.
    parts: tuple[tuple[int | None, Interval], ...]
    final_pulses: tuple[int, ...]


class StepPlan(NamedTuple):
    interval: Interval
    cuts: tuple[Cut, ...]


class StepPlans:
    """They are the same for every batch, and so are worked out once."""

    def __init__(self, model: Model, stages: Sequence[Stage]) -> None:
        self.coupling = coupling = Coupling.of(model)
        self._stages, self._is_even = stages, not model._steps.follow_calendar
        self._known: dict[Tick, tuple[StepPlan, float]] = {}
        self._nodes = nodes = coupling.nodes
        #: The stages that act after the start.
        self.order = tuple(k for k, node in enumerate(nodes) if node.processes[0].when != "start")
        self._scheduled = [k for k in self.order if any(s.varies for s in stages[k].schedules)]
        sections = coupling.sections
        main = max(sections, key=len, default=())
        #: For each section, its events, what else cuts it, and the pulses that end a step.
        self._timed: list[tuple[Any, ...]] = []
        self._follows_series = False
        for section, before in zip(sections, [(), *sections], strict=False):
            earlier = range(max(before, default=0), max(section, default=0))
            ending = [k for k in earlier if nodes[k].schedules[0].ends_step]
            periods: list[Callable[[Tick], Sequence[float]]]
            periods = [nodes[k].breaks for k in section if nodes[k].has_breaks]
            for k in coupling.followed.intersection(section):
                if series := nodes[k].series:
                    periods.append(partial(series._breaks, model))
                    self._follows_series = True
            events = coupling.events if section is main else []
            if events or ending or periods:
                self._timed.append((section, events, periods, ending))
        self._limits = [c.limit for node in nodes for c in node.clauses if c.source == "time"]

    def __call__(self, tick: Tick) -> tuple[StepPlan, float]:
        """A step's plan, and how many steps from this one on are sure to have it."""
        key = tick if self._scheduled or self._timed else Tick(0, 0.0, tick.dt)
        if (found := self._known.get(key)) is None:
            if len(self._known) >= _MOST_KNOWN:
                self._known.clear()
            whole = Interval(Tick(0, 0.0, tick.dt), self._spans(tick), tick.dt, False)
            plan = StepPlan(whole, tuple(self._cuts(tick, whole)))
            found = self._known[key] = plan, self._like_steps(tick) if self._is_even else 1
        return found

    def _spans(
        self, tick: Tick, among: Sequence[int] | None = None
    ) -> tuple[tuple[int, Spans], ...]:
        scheduled = (k for k in self._scheduled if among is None or k in among)
        return tuple((k, self._stages[k].spans(tick)) for k in scheduled)

    def _like_steps(self, tick: Tick) -> float:
        if self._follows_series:
            return 1
        schedules = (s for k in self._scheduled for s in self._stages[k].schedules)
        changes = [schedule.next_change(tick) for schedule in schedules]
        changes += (limit for limit in self._limits if limit > tick.time)
        change = min(changes, default=math.inf)
        return max(1, (change - tick.time) // tick.dt) if change < math.inf else change

    def _cuts(self, tick: Tick, whole: Interval) -> Iterator[Cut]:
        nodes = self._nodes
        for section, events, periods, ending in self._timed:
            dated = [(time, k) for k in events for time in nodes[k].schedules[0].moments(tick)]
            ends = [(time, None) for period in periods for time in period(tick)]
            due = [k for k in ending if nodes[k].schedules[0].spans(tick)]
            if dated or ends or due:
                slot = self.coupling.slot({*section, *(k for _, k in dated)})
                moments = [(time - tick.time, k) for time, k in dated + ends]
                moments.sort(key=lambda moment: moment[0])
                parts = tuple(self._parts(tick, whole, section, moments))
                yield Cut(slot, section, parts, tuple(k for k in due if k < slot))

    def _parts(
        self,
        step: Tick,
        whole: Interval,
        continuous: Sequence[int],
        moments: Sequence[tuple[float, int | None]],
    ) -> Iterator[tuple[int | None, Interval]]:
        """Run up to each moment, and have its event act, if it has one."""
        now, readers = 0.0, self.coupling.series_readers
        is_cut = any(time > ROUNDING or event in readers for time, event in moments)
        for part, (time, event) in enumerate([*moments, (step.dt, None)]):
            stops = {part: time}
            if event in readers:
                stops[part + len(moments) + 1] = min(time + _LAG, step.dt)
            for number, stop in stops.items():
                if stop > now + ROUNDING:
                    spans = self._spans(Tick(step.number, step.time + now, stop - now), continuous)
                    tick = Tick(0, now, stop - now, number)
                    own = whole._replace(tick=tick, spans=spans, is_part=True)
                    yield None, own if is_cut else whole
                    now = stop
            if event is not None:
                yield event, whole._replace(tick=Tick(0, time, 0.0, part))
