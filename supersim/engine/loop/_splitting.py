"""One step of a batch: cut at its dated events, and with coupled processes in sub-steps."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, cast

import numpy as np

from supersim.compiler import poll
from supersim.core.model import Coupling, Group
from supersim.core.time import ROUNDING, SET_UP, Tick
from supersim.engine.loop._step_means import MIDDLE, add_part, end_step
from supersim.engine.loop._substep_counts import HALVED, SubstepCounts
from supersim.engine.ode._rates_stage import RatesStage
from supersim.engine.rules._birth_rules import BirthRules
from supersim.engine.stages._stage import Stage
from supersim.engine.state._batch import Batch
from supersim.engine.state._mass_balance import watching

_PARTS = 1_000_003  # a prime, by which the parts of a part get numbers of their own
_LAG = 1.0  # seconds that pass before an event reads a series, so that it sees the day's value
#: Where a step is cut: the continuous stages, each moment with its event, and the final pulses.
Block = tuple[Sequence[int], Sequence[tuple[float, int | None]], Sequence[int]]
_UNCUT: tuple[set[int], dict[int, Block]] = set(), {}


class OperatorSplitting:
    """Has the stages act on one batch in turn. A stage is known by its number, k."""

    #: Set only during `take`. The batch keeps this object, and a cycle would delay freeing it.
    _batch: Batch

    def __init__(self, batch: Batch, stages: Sequence[Stage], births: BirthRules) -> None:
        self._stages, self._births, self._tick = stages, births, SET_UP
        #: Each is called with k whenever stage k has acted.
        self.after_stage: Sequence[Callable[[int], object]] = ()
        self._coupling = coupling = Coupling.of(batch.model)
        self._nodes = nodes = coupling.nodes
        self._groups = {k: group for group in coupling.groups for k in group.nodes}
        begun = {group.nodes[0]: group for group in coupling.groups}
        #: The stages that act after the start, each with the group that it begins.
        self._order = [
            (k, stage, begun.get(k))
            for k, stage in enumerate(stages)
            if nodes[k].processes[0].when != "start"
        ]
        sections = coupling.sections
        main = max(sections, key=len, default=())
        #: For each section, its events, what else cuts it, and the pulses that end a step.
        self._timed: list[tuple[Any, ...]] = []
        for section, before in zip(sections, [(), *sections], strict=False):
            earlier = range(max(before, default=0), max(section, default=0))
            ending = [k for k in earlier if nodes[k].schedules[0].ends_step]
            periods: list[Callable[[Tick], Sequence[float]]]
            periods = [nodes[k].breaks for k in section if nodes[k].has_breaks]
            periods += [
                partial(series._breaks, batch.model)
                for k in section
                if k in coupling.followed and (series := nodes[k].series)
            ]
            events = coupling.events if section is main else []
            if events or ending or periods:
                self._timed.append((section, events, periods, ending))

    def take(self, batch: Batch, tick: Tick, stop: int | None) -> None:
        """The stages from the batch's next one to the end of the step, or up to `stop`."""
        self._batch, self._tick, order = batch, tick, self._order
        moved, blocks = self._cut(tick) if self._timed else _UNCUT
        is_plain = not (blocks or self._coupling.sources or self.after_stage or batch.mass_balance)
        if batch.next_stage or stop is not None:
            some = range(len(self._stages))[batch.next_stage : stop]
            is_plain, order = False, [entry for entry in order if entry[0] in some]
        for k, stage, group in order:
            if is_plain and group is not None:
                batch.substeps[group] = counts = self._counts(group, tick)
                is_plain = counts is None
            if is_plain:  # as the calls below would do, without their cost to a small world
                stage.advance(batch, tick)
                if stage.adds:
                    self._births.run_for_new(batch, tick, stage.adds)
            elif k in blocks:
                self._in_parts(*blocks[k])
            elif k not in moved:
                self._in_its_place(k, tick, False)
        del self._batch

    def _cut(self, tick: Tick) -> tuple[set[int], dict[int, Block]]:
        """The stages that leave their places in this step, and by place, what acts there."""
        nodes, moved, blocks = self._nodes, set[int](), dict[int, Block]()
        for section, events, periods, ending in self._timed:
            dated = [(time, k) for k in events for time in nodes[k].schedules[0].moments(tick)]
            ends = [(time, None) for period in periods for time in period(tick)]
            due = [k for k in ending if nodes[k].schedules[0].spans(tick)]
            if dated or ends or due:
                members = {*section, *(k for _, k in dated)}
                slot = self._coupling.slot(members)
                early = [k for k in due if k < slot]
                moved |= members.union(early)
                blocks[slot] = section, sorted(dated + ends, key=lambda moment: moment[0]), early
        return moved, blocks

    def _counts(self, group: Group, tick: Tick) -> np.ndarray | None:
        return self._batch.bound(group, SubstepCounts, self._coupling, group)(tick)

    def _act(self, k: int, tick: Tick, is_part: bool, span: float | None = None) -> None:
        """A source acts with the rate laws of its field, and not in its own place."""
        sources = self._coupling.sources
        if not sources:
            return self._act_alone(k, tick, is_part, span)
        if own := [source for source, laws in sources.items() if laws == k]:
            cast("RatesStage", self._stages[k]).sources(self._batch).note()
        for one in () if k in sources else (*own, k):
            self._act_alone(one, tick, is_part, span)

    def _act_alone(self, k: int, tick: Tick, is_part: bool, span: float | None) -> None:
        batch, stage = self._batch, self._stages[k]
        with watching(batch, stage.processes):
            stage.advance(batch, tick) if span is None else stage.act_for(batch, tick, span)
        for name in self._nodes[k].means if is_part else ():
            share = tick.dt / self._tick.dt
            if (series := self._nodes[k].series) and series._sets_classes:
                share = float(0 <= self._tick.time + MIDDLE * self._tick.dt - tick.time < tick.dt)
            add_part(batch, name, share)
        if stage.adds:
            self._births.run_for_new(batch, tick, stage.adds)
        for call in self.after_stage:
            call(k)

    def _end_means(self, nodes: Iterable[int]) -> None:
        for k in nodes:
            for name in self._nodes[k].means:
                with watching(self._batch, self._stages[k].processes):
                    end_step(self._batch, name)
                for call in self.after_stage:
                    call(k)

    def _in_parts(
        self,
        continuous: Sequence[int],
        moments: Sequence[tuple[float, int | None]],
        at_end: Sequence[int],
    ) -> None:
        """Run up to each moment, and have its event act, if it has one."""
        tick, now, readers = self._tick, self._tick.time, self._coupling.series_readers
        is_cut = any(time > now + ROUNDING or event in readers for time, event in moments)
        end = tick.time + tick.dt
        for part, (time, event) in enumerate([*moments, (end, None)]):
            stops = {part: time}
            if event in readers:
                stops[part + len(moments) + 1] = min(time + _LAG, end)
            for number, stop in stops.items():
                if stop > now + ROUNDING:
                    span = tick._replace(time=now, dt=stop - now, part=number) if is_cut else tick
                    for k in continuous:
                        self._in_its_place(k, span, is_cut)
                    now = stop
            if event is not None:
                self._act(event, tick._replace(time=time, dt=0.0, part=part), False, tick.dt)
        self._end_means(continuous if is_cut else ())
        for k in at_end:
            self._act(k, tick, False)

    def _in_its_place(self, k: int, tick: Tick, is_part: bool) -> None:
        """A stage acts here in the worlds that need no sub-steps. The others wait for the slot."""
        batch, group = self._batch, self._groups.get(k)
        if group is None:
            return self._act(k, tick, is_part)
        if k == group.nodes[0]:
            batch.substeps[group] = self._counts(group, tick)
        if (counts := batch.substeps[group]) is None:
            return self._act(k, tick, is_part)
        if not counts.all():
            with batch.only(counts == 0):
                self._act(k, tick, is_part)
        if k == group.slot:
            with batch.only(counts > 0):
                self._together(group, tick, counts)
                self._end_means(() if is_part else group.nodes)

    def _together(self, group: Group, tick: Tick, counts: np.ndarray) -> None:
        batch = self._batch
        for count in sorted(set(counts[batch.failed == 0].tolist())):
            with batch.only(counts == count):
                if count < HALVED:
                    self._substeps(group, tick, count)
                    continue
                poll()
                for half in range(2):
                    part = _part(tick, half, 2)
                    again = self._counts(group, part)
                    self._together(
                        group, part, np.maximum(0 * counts if again is None else again, 1)
                    )

    def _substeps(self, group: Group, tick: Tick, count: int) -> None:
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
            part = _part(tick, n, count)
            first, second = _part(part, 0, 2), _part(part, 1, 2)
            through = second._replace(dt=part.dt) if n < count - 1 else second
            for k in series:
                self._act(k, part, True)
            for k in laws[len(joined) * (n > 0) :]:
                self._act(k, first, True)
            for k in others:
                self._act(k, part, True)
            for k in laws[::-1]:
                self._act(k, through if k in joined else second, True)


def _part(tick: Tick, n: int, count: int) -> Tick:
    dt = tick.dt / count
    return Tick(tick.number, tick.time + n * dt, dt, ((tick.part + 1) * _PARTS + n) % 2**64)
