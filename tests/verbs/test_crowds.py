"""Searches where most of a species stands in one spot, against brute force."""

import numpy as np
import pytest

import supersim as ss

SIDE, N = 1000.0, 1500


def crowded(processes, *, boundary="periodic", depth=False, replicates=1, traits=(), **others):
    """A tight crowd round a corner, a heap on one point, and some loners."""
    rng, shape = np.random.default_rng(0), (2, 10, 10)[not depth :]
    sides = np.array([SIDE, SIDE, 200])[: len(shape)]
    places = np.concatenate(
        [
            rng.normal(0, 1, (N, len(shape))) % sides,
            np.full((200, len(shape)), 3.0),
            rng.uniform(0, sides, (100, len(shape))),
        ]
    )
    own = {name: ss.Trait(low=None) for name in ("gap", "seen", "meals")}
    state = [ss.Species("a", traits=own | {"other": ss.Trait(kind=int)}), *others.values()]
    grid = ss.Grid(shape, cell=100, boundary=boundary)
    model = ss.Model(grid=grid, step="1 day", state=state, processes=processes)
    live = ss.Simulation(model, seed=1, replicates=replicates)
    live.release("a", len(places), **dict(zip("xyz", places.T, strict=False)))
    gaps = abs(places[:, None] - places)
    gaps = np.minimum(gaps, sides - gaps) if boundary == "periodic" else gaps
    return live, np.linalg.norm(gaps, axis=2) + np.diag(np.full(len(places), np.inf))


@ss.rule("a")
def look(me, p, world):
    other = world.a[ss.nearest(me, world.a)]
    me.gap, me.other = ss.distance(me, other), other.id
    for _ in ss.neighbours(me, world.a, 0.4):
        me.seen += 1


@pytest.mark.parametrize(
    ("boundary", "depth"), [("periodic", False), ("reflecting", True), ("periodic", True)]
)
def test_a_crowd_is_searched_as_by_brute_force(boundary, depth):
    live, gaps = crowded([look], boundary=boundary, depth=depth)
    live.step()
    found = live.individuals("a")
    assert found.gap.values == pytest.approx(gaps.min(axis=1), abs=1e-9)
    assert (found.seen.values == (gaps <= 0.4).sum(axis=1)).all()
    assert (found.other != found.id).all()
    # Of 200 on one point, each picks another at random, so about 1 - 1/e of them are picked.
    assert 110 < len(set(found.other.values[N : N + 200])) < 143


@ss.rule("fox", then=lambda me, p, got: eaten(me, got.a))
def pounce(me, p, world):
    ss.catch(me, world.a, 1.0, number=2)


def eaten(me, meals):
    me.meals = meals


@pytest.mark.parametrize("foxes", [50, 1000])
def test_a_catch_in_a_crowd_takes_those_in_reach_alike_and_none_twice(foxes, assert_mean):
    fox = ss.Species("fox", traits={"meals": ss.Trait()})
    live, _ = crowded([pounce], replicates=40, fox=fox)
    live.release("fox", foxes, x=0, y=0)

    def gaps():
        found = live.individuals("a")
        return np.hypot(*(np.minimum(v, SIDE - v) for v in (found.x.values, found.y.values)))

    before = gaps()
    live.step()
    after, taken = gaps(), min(40 * 2 * foxes, (before <= 1).sum())
    assert live.individuals("fox").meals.sum() == taken == len(before) - len(after)
    assert (after > 1).sum() == (before > 1).sum()
    if foxes == 50:
        assert_mean(after[after <= 1], before[before <= 1].mean())


def test_a_brain_senses_the_nearest_in_a_crowd():
    from supersim.learned.brains._decision import next_decisions

    brain = ss.brains.Brain(
        [ss.brains.Nearest("a", "50 m", 3)], speed="1 mm/day", network="student"
    )
    live, gaps = crowded([ss.brains.Think("a", brain)])
    ids = live.individuals("a").id.values
    for row in (0, 700, N + 5, N + 250):
        nearness = next_decisions(live, "a", ids[row], 1)[0].senses[:9:3]
        assert nearness == pytest.approx((1 - np.sort(gaps[row])[:3] / 50).clip(0), abs=1e-6)
