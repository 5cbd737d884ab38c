"""The operations of one step: cut at its dated events, and with coupled processes in sub-steps."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from supersim.compiler import poll
from supersim.core.model import Coupling, Group
from supersim.core.time import ROUNDING, Tick
from supersim.engine.backends._operations import Operation, Section
from supersim.engine.loop._substep_counts import HALVED, SubstepCounts
from supersim.engine.ode._rates_stage import RatesStage
from supersim.engine.rules._birth_rules import BirthRules
from supersim.engine.stages._stage import Spans, Stage
from supersim.engine.state._batch import Batch
from supersim.engine.state._mass_balance import watching
from supersim.engine.state._step_means import MIDDLE, adding_part, ending_step

_PARTS = 1_000_003  # a prime, by which the parts of a part get numbers of their own
_LAG = 1.0  # seconds that pass before an event reads a series, so that it sees the day's value
_UNEVEN = -1  # in place of the number of sub-steps that all worlds take


class Interval(NamedTuple):
    """A step or a part of one, with all that its operations depend on, so that they can be kept."""

    #: Its time is counted from the beginning of the step, and its number is 0.
    tick: Tick
    #: Of the stages that do not simply act throughout.
    spans: tuple[tuple[int, Spans], ...]
    #: The length of the whole step.
    step: float
    is_part: bool
    #: Each is called with k whenever stage k has acted.
    after_stage: tuple[Callable[[int], object], ...]

    def part(self, n: int, count: int) -> "Interval":
        tick, dt = self.tick, self.tick.dt / count
        number = ((tick.part + 1) * _PARTS + n) % 2**64
        return self.lasting(Tick(0, tick.time + n * dt, dt, number))

    def lasting(self, tick: Tick) -> "Interval":
        """No period begins or ends in what is divided, so each acts throughout or not at all."""
        spans = ((k, tuple((tick.dt,) if s else () for s in own)) for k, own in self.spans)
        return Interval(tick, tuple(spans), self.step, True, self.after_stage)


class Cut(NamedTuple):
    """What acts in the place of stage `slot`, in a step that has events."""

    slot: int
    continuous: tuple[int, ...]
    #: Each time from the beginning of the step, with its event if it has one.
    moments: tuple[tuple[float, int | None], ...]
    final_pulses: tuple[int, ...]


class OperatorSplitting:
    """Lists the stages' operations in turn. A stage is known by its number, k."""

    def __init__(self, batch: Batch, stages: Sequence[Stage], births: BirthRules) -> None:
        self._stages, self._births = stages, births
        self._coupling = coupling = Coupling.of(batch.model)
        self._nodes = nodes = coupling.nodes
        self._groups = {k: group for group in coupling.groups for k in group.nodes}
        batch.common_substeps = dict.fromkeys(coupling.groups, 0) | batch.common_substeps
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
                    periods.append(partial(series._breaks, batch.model))
                    self._follows_series = True
            events = coupling.events if section is main else []
            if events or ending or periods:
                self._timed.append((section, events, periods, ending))
        self._limits = [c.limit for node in nodes for c in node.clauses if c.source == "time"]

    def interval(self, tick: Tick, after_stage: tuple[Callable[[int], object], ...]) -> Interval:
        """A whole step."""
        spans = tuple((k, self._stages[k].spans(tick)) for k in self._scheduled)
        return Interval(Tick(0, 0.0, tick.dt), spans, tick.dt, False, after_stage)

    def like_steps(self, tick: Tick) -> float:
        """How many steps of this length, from this one on, are sure to have its operations."""
        if self._follows_series:
            return 1
        schedules = (s for k in self._scheduled for s in self._stages[k].schedules)
        changes = [schedule.next_change(tick) for schedule in schedules]
        changes += (limit for limit in self._limits if limit > tick.time)
        change = min(changes, default=math.inf)
        return max(1, (change - tick.time) // tick.dt) if change < math.inf else change

    def cuts(self, tick: Tick) -> tuple[Cut, ...]:
        nodes, found = self._nodes, []
        for section, events, periods, ending in self._timed:
            dated = [(time, k) for k in events for time in nodes[k].schedules[0].moments(tick)]
            ends = [(time, None) for period in periods for time in period(tick)]
            due = [k for k in ending if nodes[k].schedules[0].spans(tick)]
            if dated or ends or due:
                slot = self._coupling.slot({*section, *(k for _, k in dated)})
                moments = sorted(dated + ends, key=lambda moment: moment[0])
                since = tuple((time - tick.time, k) for time, k in moments)
                found.append(Cut(slot, section, since, tuple(k for k in due if k < slot)))
        return tuple(found)

    def plan(
        self, batch: Batch, stages: Iterable[int], interval: Interval, cuts: Sequence[Cut] = ()
    ) -> Iterator[Operation]:
        """Call `expect` before these are run."""
        moved: set[int | None] = {k for cut in cuts for k in (*cut.continuous, *cut.final_pulses)}
        moved.update(k for cut in cuts for _, k in cut.moments)
        slots = {cut.slot: cut for cut in cuts}
        for k in stages:
            yield Section()
            if (cut := slots.get(k)) and cut.moments:
                yield partial(self._in_parts, batch, interval, cut)
            elif cut:
                yield self.plan(batch, cut.continuous, interval)
                yield [[Section(), self._act(batch, j, interval)] for j in cut.final_pulses]
            elif k not in moved:
                yield self._in_its_place(batch, k, interval)

    def expect(self, batch: Batch, dt: float) -> None:
        """Sub-steps are counted anew when the span has another length than the last."""
        if dt != batch.substeps_span:
            batch.substeps_span = dt
            for group in self._coupling.groups:
                self._counter(batch, group).doubt()

    def _counter(self, batch: Batch, group: Group) -> SubstepCounts:
        return batch.bound(group, SubstepCounts, self._coupling, group)

    def _act(
        self, batch: Batch, k: int, interval: Interval, span: float | None = None
    ) -> Iterator[Operation]:
        """A source acts with the rate laws of its field, and not in its own place."""
        sources = self._coupling.sources
        if own := [source for source, laws in sources.items() if laws == k]:
            yield cast("RatesStage", self._stages[k]).sources(batch).note()
        for one in () if k in sources else (*own, k):
            yield from self._act_alone(batch, one, interval, span)

    def _act_alone(
        self, batch: Batch, k: int, interval: Interval, span: float | None
    ) -> Iterator[Operation]:
        stage, tick = self._stages[k], interval.tick
        spans = dict(interval.spans).get(k) or ((tick.dt,),) * len(stage.schedules)
        own = stage.in_step(batch, tick, spans) if span is None else stage.acting(batch, tick, span)
        yield watching(batch, stage.processes, own)
        for name in self._nodes[k].means if interval.is_part else ():
            share = tick.dt / interval.step
            if (series := self._nodes[k].series) and series._sets_classes:
                share = float(0 <= MIDDLE * interval.step - tick.time < tick.dt)
            yield adding_part(batch, name, share)
        yield self._births.for_new(batch, tick, stage.adds, stage.releases)
        yield [partial(call, k) for call in interval.after_stage]

    def _end_means(
        self, batch: Batch, nodes: Iterable[int], interval: Interval
    ) -> Iterator[Operation]:
        for k in nodes:
            for name in self._nodes[k].means:
                yield watching(batch, self._stages[k].processes, ending_step(batch, name))
                yield [partial(call, k) for call in interval.after_stage]

    def _in_parts(self, batch: Batch, whole: Interval, cut: Cut) -> None:
        """Run up to each moment, and have its event act, if it has one."""
        now, end, readers = 0.0, whole.step, self._coupling.series_readers
        is_cut = any(time > ROUNDING or event in readers for time, event in cut.moments)
        for part, (time, event) in enumerate([*cut.moments, (end, None)]):
            stops = {part: time}
            if event in readers:
                stops[part + len(cut.moments) + 1] = min(time + _LAG, end)
            for number, stop in stops.items():
                if stop > now + ROUNDING:
                    tick = Tick(0, now, stop - now, number)
                    interval = self._part(batch, whole, tick) if is_cut else whole
                    self.expect(batch, interval.tick.dt)
                    batch.run(self.plan, cut.continuous, interval)
                    now = stop
            if event is not None:
                batch.run(self._act, event, whole._replace(tick=Tick(0, time, 0.0, part)), end)
        if is_cut:
            batch.run(self._end_means, cut.continuous, whole)
        for k in cut.final_pulses:
            batch.run(self._act, k, whole)

    def _part(self, batch: Batch, whole: Interval, tick: Tick) -> Interval:
        dated = Tick(batch.driver.step.item(), batch.driver.time + tick.time, tick.dt)
        spans = self.interval(dated, ()).spans
        return whole._replace(tick=tick, spans=spans, is_part=True)

    def _in_its_place(self, batch: Batch, k: int, interval: Interval) -> Iterator[Operation]:
        """A stage acts here in the worlds that need no sub-steps. The others wait for the slot."""
        group = self._groups.get(k)
        if group and k == group.nodes[0]:
            yield self._counter(batch, group).check(partial(self._count, batch, group, interval))
        if not (group and (count := batch.common_substeps[group])):
            yield self._act(batch, k, interval)
        elif count == _UNEVEN:
            yield partial(self._unevenly, batch, k, interval)
        elif k == group.slot:
            yield self._substeps(batch, group, interval, count)
            yield self._end_means(batch, () if interval.is_part else group.nodes, interval)

    def _count(self, batch: Batch, group: Group, interval: Interval) -> None:
        batch.substeps[group] = counts = self._counter(batch, group)(interval.tick)
        least, most = (0, 0) if counts is None else (int(counts.min()), int(counts.max()))
        common = most if least == most < HALVED else _UNEVEN
        batch.driver.changes += common != batch.common_substeps[group]
        batch.common_substeps[group] = common

    def _unevenly(self, batch: Batch, k: int, interval: Interval) -> None:
        counts = cast("np.ndarray", batch.substeps[group := self._groups[k]])
        if not counts.all():
            with batch.only(counts == 0):
                batch.run(self._act, k, interval)
        if k == group.slot:
            with batch.only(counts > 0):
                self._together(batch, group, interval, counts)
                if not interval.is_part:
                    batch.run(self._end_means, group.nodes, interval)

    def _together(self, batch: Batch, group: Group, interval: Interval, counts: np.ndarray) -> None:
        for count in sorted(set(counts[batch.failed == 0].tolist())):
            with batch.only(counts == count):
                if count < HALVED:
                    batch.run(self._substeps, group, interval, count)
                    continue
                poll()
                for half in range(2):
                    part, counter = interval.part(half, 2), self._counter(batch, group)
                    batch.run(counter.summaries)
                    again = counter(part.tick)
                    counter.doubt()
                    again = np.maximum(0 * counts if again is None else again, 1)
                    self._together(batch, group, part, again)

    def _substeps(
        self, batch: Batch, group: Group, interval: Interval, count: int
    ) -> Iterator[Operation]:
        """Strang's splitting: rate laws take half a sub-step before the others, and half after."""
        nodes = [k for k in group.nodes if k not in self._coupling.sources]
        series = [k for k in nodes if self._nodes[k].is_series]
        laws = [k for k in nodes if self._nodes[k].is_halved]
        others = [k for k in nodes if k not in (*series, *laws)]
        if laws and not others:
            others = [laws.pop()]
        # Where two halves of the outermost laws meet, and nothing comes between, they act as one.
        joined = laws[:1] * (not series)
        for n in range(count):
            part = interval.part(n, count)
            first, second = part.part(0, 2), part.part(1, 2)
            through = (
                part.lasting(second.tick._replace(dt=part.tick.dt)) if n < count - 1 else second
            )
            for k in series:
                yield self._act(batch, k, part)
            for k in laws[len(joined) * (n > 0) :]:
                yield self._act(batch, k, first)
            for k in others:
                yield self._act(batch, k, part)
            for k in laws[::-1]:
                yield self._act(batch, k, through if k in joined else second)
