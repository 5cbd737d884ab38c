"""No row has an advantage, and nothing is taken twice."""

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import supersim as ss

WORLDS = 6000
MEALS = {"meals": ss.Trait(), "rank": ss.Trait()}


def count_prey(me, p, got):
    me.meals += got.prey


@ss.rule("hunter", then=count_prey, number=1, haste=0)
def in_cell(me, p, world):
    ss.hunt(me, world.prey, p.number, at=p.haste * me.rank)


@ss.rule("hunter", then=count_prey, number=1, haste=0)
def in_reach(me, p, world):
    ss.catch(me, world.prey, 5, ss.nearest(me, world.prey), p.number, p.haste * me.rank)


@ss.rule("hunter", then=count_prey, number=1, haste=0)
def by_lot(me, p, world):
    ss.seize(me, world.prey, p.number)


def contest(rule, prey, hunters=3, worlds=WORLDS, **values):
    state = [ss.Species("hunter", traits=MEALS), prey]
    model = ss.Model(grid=ss.Grid((1, 1)), step="1 day", state=state, processes=[rule])
    model = model.with_params({f"hunter.{name}": value for name, value in values.items()})
    simulation = ss.Simulation(model, replicates=worlds, seed=1)
    simulation.release("hunter", hunters, rank=np.arange(hunters)[::-1])
    simulation.step()
    return simulation.individuals("hunter").meals.values.reshape(worlds, hunters), simulation


CONTESTS = [(in_cell, ss.Species), (in_reach, ss.Species), (in_cell, ss.Field), (by_lot, ss.Field)]


@pytest.mark.parametrize(("rule", "kind"), CONTESTS)
def test_three_equal_hunters_and_one_prey(rule, kind, assert_mean):
    meals, simulation = contest(rule, kind("prey", initial=1))
    assert (np.sort(meals) == [0, 0, 1]).all()
    assert (simulation.look()["prey.total"] == 0).all()
    for hunter in meals.T:
        assert_mean(hunter, 1 / 3)


@pytest.mark.parametrize(("rule", "kind"), CONTESTS)
def test_a_loser_takes_other_prey_until_none_is_left(rule, kind):
    meals, _ = contest(rule, kind("prey", initial=5), worlds=50, number=2)
    assert (np.sort(meals) == [1, 2, 2]).all()


@pytest.mark.parametrize(("rule", "kind"), CONTESTS[:3])
def test_the_earliest_hunters_are_served_first(rule, kind):
    meals, _ = contest(rule, kind("prey", initial=7), hunters=40, worlds=20, haste=1)
    assert (meals == (np.arange(40) >= 33)).all()


@pytest.mark.parametrize("rule", [in_cell, in_reach])
def test_a_kill_takes_one_animal_of_a_record(rule):
    meals, simulation = contest(
        rule, ss.Species("prey", initial=130, per_record=100), worlds=20, number=4
    )
    assert (meals == 4).all()
    assert (simulation.look()["prey.total"] == 118).all()


def test_every_animal_is_as_likely_to_be_killed(assert_mean):
    _, simulation = contest(in_cell, ss.Species("prey", initial=130, per_record=100), number=13)
    left = simulation.individuals("prey")["count"].values.reshape(WORLDS, 2)
    assert_mean(left[:, 0], 70)


@pytest.mark.parametrize("number", [1, 3, 4])
def test_the_losses_of_each_record_are_hypergeometric(number, assert_mean):
    herds = ss.Species("prey", initial=14, per_record=5)
    before = contest(in_cell, herds, number=0)[1].individuals("prey")
    fours = before.id.values[before["count"] == 4]
    _, simulation = contest(in_cell, herds, number=number)
    prey = simulation.individuals("prey")
    assert (simulation.look()["prey.total"] == 14 - 3 * number).all()
    left = np.bincount(prey.replicate, prey["count"] * prey.id.isin(fours), WORLDS)
    law = stats.hypergeom(14, 4, 14 - 3 * number)
    assert_mean(left, law.mean())
    assert_mean((left - law.mean()) ** 2, law.var())


def test_hunters_of_large_records_stop_when_none_is_left():
    prey = ss.Species("prey", initial=250, per_record=100)
    meals, simulation = contest(in_cell, prey, worlds=20, number=100)
    assert (np.sort(meals) == [50, 100, 100]).all()
    assert (simulation.look()["prey.total"] == 0).all()


def test_catch_takes_the_one_aimed_at_and_nobody_out_of_reach():
    state = [ss.Species("hunter", traits=MEALS), ss.Species("prey")]
    model = ss.Model(grid=ss.Grid((1, 1), cell=50), step="1 day", state=state, processes=[in_reach])
    simulation = ss.Simulation(model, replicates=20, seed=1)
    simulation.release("hunter", 1, x=10, y=10)
    simulation.release("prey", 3, x=[14, 11, 16], y=10)
    for survivors in ({14, 16}, {16}, {16}):
        simulation.step()
        assert set(simulation.individuals("prey").x.values) == survivors


def test_a_short_supply_is_shared_in_proportion():
    @ss.rule("hunter", then=count_prey)
    def share(me, p, world):
        ss.eat(me, world.prey, me.rank)

    meals, _ = contest(share, ss.Field("prey", initial=3.5, low=2), worlds=1)
    assert meals[0] == approx([1, 0.5, 0])


@pytest.mark.parametrize("verb", ["hunt", "catch"])
def test_eaten_prey_never_act_again(verb, assert_mean):
    def celebrate(me, p, got, world):
        ss.deposit(me, world.cheers, 1)

    def hunt(me, p, world):
        ss.hunt(me, world.fish)

    def catch(me, p, world):
        ss.catch(me, world.fish, 10)

    rule = ss.rule("fish", then=celebrate)({"hunt": hunt, "catch": catch}[verb])
    state = [ss.Species("fish", initial=2), ss.Field("cheers", per="world")]
    model = ss.Model(grid=ss.Grid((1, 1)), step="1 day", state=state, processes=[rule])
    simulation = ss.Simulation(model, replicates=WORLDS, seed=1)
    firstborn = simulation.individuals("fish").id.values[::2]
    simulation.step(2)
    assert (simulation.look()["fish.total"] == 1).all()  # not eaten by the dead, nor by itself
    assert (simulation.look()["cheers.total"] == 2).all()
    assert_mean(simulation.individuals("fish").id == firstborn, 1 / 2)


def test_greedy_movers_on_flat_food_do_not_drift(assert_mean):
    @ss.rule("sheep")
    def seek(me, p, world):
        ss.climb(me, world.grass)

    state = [ss.Species("sheep"), ss.Field("grass", initial=1)]
    simulation = ss.Simulation(
        ss.Model(grid=ss.Grid((41, 41)), step="1 day", state=state, processes=[seek]), seed=1
    )
    simulation.release("sheep", 5000, x=20.5, y=20.5)
    sloped = simulation.fork()
    simulation.step(12)
    sheep = simulation.individuals("sheep")
    for axis in (sheep.x, sheep.y):
        assert_mean(axis, 20.5)
        assert_mean((axis - 20.5) ** 2, 12 * 2 / 3)
    sloped.set("grass", np.tile(np.arange(41), (41, 1)))
    sloped.step(12)
    assert sloped.individuals("sheep").x.values == approx(32.5)


def test_the_nearest_of_equals_is_chosen_by_lot(assert_mean):
    @ss.rule("hunter")
    def pick(me, p, world):
        me.meals = world.prey[ss.nearest(me, world.prey)].x

    state = [ss.Species("hunter", traits=MEALS), ss.Species("prey")]
    simulation = ss.Simulation(
        ss.Model(grid=ss.Grid((9, 9)), step="1 day", state=state, processes=[pick]), seed=1
    )
    simulation.release("hunter", WORLDS, x=4, y=4)
    simulation.release("prey", 2, x=[2, 6], y=4)
    simulation.step()
    assert_mean(simulation.individuals("hunter").meals, 4)


def test_a_newborn_in_a_reused_row_is_new():
    @ss.rule("host")
    def replace_self(me, p, world):
        me.sick, me.memory[1], me.gene = True, 7.0, me.gene + 1
        ss.give_birth(me, 2)
        ss.die(me)

    traits = {
        "sick": ss.Trait(kind=bool),
        "memory": ss.Trait(size=3, initial=0.5),
        "gene": ss.Trait(kind=int, inherit=True),
    }
    model = ss.Model(
        step="1 day", state=[ss.Species("host", initial=5, traits=traits)], processes=[replace_self]
    )
    simulation = ss.Simulation(model, replicates=3, seed=1)
    seen = set()
    for generation in range(1, 6):
        parents = simulation.individuals("host").id.values
        seen |= set(parents)
        simulation.step()
        young = simulation.individuals("host")
        assert len(set(young.id.values) - seen) == 15 * 2**generation
        assert sorted(young.parent.values) == sorted([*parents, *parents])
        assert not young.sick.any()
        assert (young.memory == 0.5).all()
        assert (young.gene == generation).all()


def test_each_animal_of_a_record_has_its_own_young(assert_mean):
    @ss.rule("hare")
    def breed(me, p, world):
        ss.give_birth(me, 0.3)

    model = ss.Model(
        step="1 day", state=[ss.Species("hare", initial=130, per_record=100)], processes=[breed]
    )
    born = ss.run(model, "1 day", replicates=WORLDS, seed=1)["hare.total"][:, -1] - 130
    assert_mean((born - 39) ** 2, 130 * 0.3 * 0.7)
    assert_mean(born, 39)


def test_a_rule_sees_others_as_they_were_when_it_began():
    @ss.rule("a")
    def copy(me, p, world):
        other = world.a[ss.nearest(me, world.a)]
        me.colour, me.memory[0] = other.colour, other.memory[0]
        ss.move_toward(me, other, 10)

    species = ss.Species("a", traits={"colour": ss.Trait(kind=bool), "memory": ss.Trait(size=2)})
    simulation = ss.Simulation(
        ss.Model(grid=ss.Grid((9, 9)), step="1 day", state=[species], processes=[copy])
    )
    simulation.release("a", 2, x=[1, 5], y=1, colour=[0, 1], memory=[[1, 2], [3, 4]])
    simulation.step()
    a = simulation.individuals("a")
    assert (a.x.values.tolist(), a.colour.values.tolist()) == ([5, 1], [True, False])
    assert a.memory.values.tolist() == [[3, 2], [1, 4]]


@pytest.mark.parametrize(("turns", "least", "most"), [(1, 0, 0), (50, 180, 220)])
def test_turns_keep_a_crowd_from_moving_as_one(turns, least, most):
    @ss.rule("a", turns=turns)
    def avoid(me, p, world):
        me.acted += 1
        if ss.count(me, world.a) > world.a.total / 2:
            ss.move(me, 1, 0)

    species = ss.Species("a", traits={"acted": ss.Trait()})
    grid = ss.Grid((1, 2), boundary="periodic")
    simulation = ss.Simulation(
        ss.Model(grid=grid, step="1 day", state=[species], processes=[avoid]), seed=1
    )
    simulation.release("a", 400, x=0.5, y=0.5)
    simulation.step()
    a = simulation.individuals("a")
    assert least <= (a.x < 1).sum() <= most
    assert (a.acted == 1).all()
