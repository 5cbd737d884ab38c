"""The operations of one step, with coupled processes in sub-steps."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import cast

import numpy as np

from supersim.compiler import poll
from supersim.core.model import Coupling, Group
from supersim.engine.backends._operations import Operation, Section
from supersim.engine.loop._step_plans import Cut, Interval
from supersim.engine.loop._substep_counts import HALVED, SubstepCounts
from supersim.engine.ode._rates_stage import RatesStage
from supersim.engine.rules._birth_rules import BirthRules
from supersim.engine.stages._stage import Stage
from supersim.engine.state._batch import Batch
from supersim.engine.state._mass_balance import watching
from supersim.engine.state._step_means import MIDDLE, adding_part, ending_step

_UNEVEN = -1  # in place of the number of sub-steps that all worlds take


class OperatorSplitting:
    """Lists the stages' operations in turn. A stage is known by its number, k."""

    def __init__(self, batch: Batch, stages: Sequence[Stage], births: BirthRules) -> None:
        self._stages, self._births = stages, births
        self._coupling = coupling = Coupling.of(batch.model)
        self._nodes = coupling.nodes
        self._groups = {k: group for group in coupling.groups for k in group.nodes}
        batch.common_substeps = dict.fromkeys(coupling.groups, 0) | batch.common_substeps

    def plan(
        self, batch: Batch, stages: Iterable[int], interval: Interval, cuts: Sequence[Cut] = ()
    ) -> Iterator[Operation]:
        """Call `expect` before these are run."""
        moved: set[int | None] = {k for cut in cuts for k in (*cut.continuous, *cut.final_pulses)}
        moved.update(k for cut in cuts for k, _ in cut.parts)
        slots = {cut.slot: cut for cut in cuts}
        for k in stages:
            yield Section()
            if cut := slots.get(k):
                yield self._in_parts(batch, interval, cut)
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
        yield _after_stage(batch, k)

    def _end_means(self, batch: Batch, nodes: Iterable[int]) -> Iterator[Operation]:
        for k in nodes:
            for name in self._nodes[k].means:
                yield watching(batch, self._stages[k].processes, ending_step(batch, name))
                yield _after_stage(batch, k)

    def _in_parts(self, batch: Batch, whole: Interval, cut: Cut) -> Iterator[Operation]:
        takes_substeps = not self._groups.keys().isdisjoint(cut.continuous)
        for event, interval in cut.parts:
            yield Section()
            if event is not None:
                yield self._act(batch, event, interval, whole.step)
            elif interval.is_part and takes_substeps:
                yield partial(self._run_part, batch, cut.continuous, interval)
            else:
                yield self.plan(batch, cut.continuous, interval)
        is_cut = any(interval.is_part for _, interval in cut.parts)
        yield [Section(), self._end_means(batch, cut.continuous if is_cut else ())]
        yield [self._act(batch, k, whole) for k in cut.final_pulses]

    def _run_part(self, batch: Batch, stages: tuple[int, ...], interval: Interval) -> None:
        """In a table of its own, since one table has one number of sub-steps for each group."""
        self.expect(batch, interval.tick.dt)
        batch.run(self.plan, stages, interval)

    def _in_its_place(self, batch: Batch, k: int, interval: Interval) -> Iterator[Operation]:
        """A stage acts here in the worlds that need no sub-steps. The others wait for the slot."""
        group = self._groups.get(k)
        if group and k == group.nodes[0]:
            yield self._counter(batch, group).check(partial(self._count, batch, group, interval))
            yield Section()  # since a check that is made anew may read other levels
        if not (group and (count := batch.common_substeps[group])):
            yield self._act(batch, k, interval)
        elif count == _UNEVEN:
            yield partial(self._unevenly, batch, k, interval)
        elif k == group.slot:
            yield self._substeps(batch, group, interval, count)
            yield self._end_means(batch, () if interval.is_part else group.nodes)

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
                    batch.run(self._end_means, group.nodes)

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


def _after_stage(batch: Batch, k: int) -> Operation:
    return [lambda: [call(k) for call in batch.after_stage]] * bool(batch.after_stage)
