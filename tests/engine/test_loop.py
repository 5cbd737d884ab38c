"""The one loop that advances a batch, and its observers."""

import gc
import math
import weakref

import pytest
from pytest import approx

import supersim as ss
from supersim.engine.loop._ensemble import Ensemble
from supersim.engine.loop._observer import EachStage, EachStep, Observer
from supersim.engine.loop._program import Program
from supersim.engine.state._memory import MemoryLimit

DAY = 86_400.0


class Looks(Observer):
    def __init__(self, days, pause_on=None):
        self.days, self.pause_on, self.seen = iter(days), pause_on, {}
        self.due = next(self.days) * DAY

    def look(self, batch):
        self.seen[batch.time / DAY] = batch.fields["n"].item()
        self.due = next(self.days, math.inf) * DAY
        return batch.time / DAY == self.pause_on


def begun(step, *more):
    decay = ss.fields.Decay("n", loss="0.1 /day")
    state = [ss.Field("n", initial=1)]
    model = ss.Model(grid=ss.Grid((1, 1)), step=step, state=state, processes=[decay, *more])
    program = Program(model, debug=True)
    batch = program.new_batch(Ensemble(model, 1, 0, None), range(1), MemoryLimit(None))
    program.begin(batch)
    return program, batch


@pytest.mark.parametrize(("step", "days", "steps"), [("1 day", [3, 7], 9), (None, [2.2, 7], 3)])
def test_an_observer_looks_only_when_it_is_due(step, days, steps):
    (program, batch), looks, ends = begun(step), Looks([2.2, 7]), []
    program.advance(batch, 9 * DAY, [looks, EachStep(ends.append)])
    assert list(looks.seen) == approx(days)
    assert list(looks.seen.values()) == approx([math.exp(-0.1 * day) for day in days], rel=1e-5)
    assert (batch.time, batch.steps_taken, len(ends)) == (9 * DAY, steps, steps)


def test_a_pause_changes_no_bit():
    (program, paused), (_, whole) = begun("1 day"), begun("1 day")
    program.advance(paused, 9 * DAY, [Looks([2, 4, 6], pause_on=4)])
    assert paused.steps_taken == 4
    for batch in (paused, whole):
        program.advance(batch, 9 * DAY)
    assert paused.fields["n"].item() == whole.fields["n"].item()


@pytest.mark.parametrize("name", ["lotka-volterra", "wolf-sheep", "boreal"])
def test_the_loop_does_not_keep_a_dropped_batch_in_memory(name):
    live = ss.Simulation(ss.scenarios.load(name))
    live.advance("14 day")
    batch = weakref.ref(live._batches[0])
    gc.disable()
    try:
        del live
        assert batch() is None
    finally:
        gc.enable()


def test_a_step_that_stops_before_a_stage_is_ended_by_the_next_call():
    @ss.rule("cells")
    def refill(me, p, world):
        me.n = 1.0

    (program, batch), acted = begun("1 day", refill), []
    program.advance(batch, DAY, [EachStage(acted.append)], stage=1)
    assert (acted, batch.fields["n"].item()) == ([0, 1, 0], approx(math.exp(-0.1)))
    program.advance(batch, 2 * DAY, [EachStage(acted.append)])
    assert (acted, batch.steps_taken, batch.fields["n"].item()) == ([0, 1, 0, 1], 2, 1)


@pytest.mark.parametrize("component", [0, 2])
def test_any_component_of_a_vector_trait_fails_its_own_world(component):
    @ss.rule("deer", level=0.5, component=component)
    def fill(me, p, world):
        me.shares[int(p.component)] = p.level

    deer = ss.Species("deer", initial=3, traits={"shares": ss.Trait(size=3, high=1)})
    model = ss.Model(step="1 day", state=[deer], processes=[fill])
    with pytest.warns(RuntimeWarning, match="1 of 3 worlds failed: .* deer.shares"):
        result = ss.run(model, "1 day", sweep={"deer.level": [0.5, 2, 1]}, seed=1)
    assert result.failed.values.ravel().tolist() == [False, True, False]
