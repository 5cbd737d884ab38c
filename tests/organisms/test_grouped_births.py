import numpy as np
import pytest

import supersim as ss
from supersim import organisms as o


def voles(per_record, step, *processes, initial=1000, **settings):
    state = [ss.Species("a", initial=initial, per_record=per_record)]
    return ss.Model(step=step, state=state, processes=processes, **settings)


def totals(model, duration, replicates=2000):
    return ss.run(model, duration, every=duration, replicates=replicates, seed=1)["a.total"][:, -1]


@pytest.mark.parametrize("has_age", [False, True])
@pytest.mark.parametrize(("per_record", "step"), [(10, "2 year"), (1000, "1 month")])
def test_numbers_have_kendalls_mean_and_variance(per_record, step, has_age, assert_mean):
    processes = [o.BirthDeath("a", birth=1.2, death=1), o.Age("a")][: 1 + has_age]
    n, growth = totals(voles(per_record, step, *processes), "2 year"), np.exp(0.4)
    assert_mean(n, 1000 * growth)
    assert_mean((n - 1000 * growth) ** 2, 1000 * 11 * growth * (growth - 1))


@pytest.mark.parametrize("step", ["5 year", "1 month"])
def test_the_risk_of_extinction_is_kendalls(step, assert_mean):
    model = voles(100, step, o.BirthDeath("a", birth=1, death=1), initial=4)
    assert_mean(totals(model, "5 year") == 0, (5 / 6) ** 4)


@pytest.mark.parametrize(("exact", "variance"), [(False, 1.25 + 1.5625), (True, 0.125 + 1.5625)])
def test_each_mother_of_a_record_has_her_own_litter(exact, variance, assert_mean):
    litter = o.Litter("a", litter=2.5, breeding=0.5, exact=exact, when="every 1 year")
    n = totals(voles(100, "1 year", litter), "1 year")
    assert_mean(n, 2250)
    assert_mean((n - 2250) ** 2, 1000 * variance)


@pytest.mark.parametrize("has_age", [False, True])
def test_records_stay_few_on_a_fine_grid(has_age):
    processes = [o.BirthDeath("a", birth=1, death=1), o.Walk("a", diffusivity=1), o.Age("a")]
    grid = ss.Grid((50, 50), cell="1 km")
    model = voles(1000, "1 week", *processes[: 2 + has_age], initial=500_000, grid=grid)
    simulation = ss.Simulation(model, seed=1)
    simulation.advance("10 year")
    counts = simulation.individuals("a")["count"]
    assert counts.max() <= 1000 and counts.mean() > (100 if has_age else 300)


def test_pooled_young_come_from_each_mother_in_proportion(assert_mean):
    @ss.rule("a", when="start")
    def found(me, p, world):
        me.gene = me.x > 5

    @ss.rule("a")
    def breed(me, p, world):
        me.is_old = True
        ss.give_birth(me, 0.3 if me.gene else 0.02)

    traits = {"gene": ss.Trait(kind=bool, inherit=True), "is_old": ss.Trait(kind=bool)}
    state = [ss.Species("a", initial=2000, per_record=100, traits=traits)]
    model = ss.Model(grid=ss.Grid((1, 10)), step="1 day", state=state, processes=[found, breed])
    simulation = ss.Simulation(model, replicates=2000, seed=1)
    simulation.step()
    young = simulation.individuals("a").to_dataframe().query("not is_old")
    assert (young.gene == (young.x > 5)).all()
    assert_mean((young["count"] * ~young.gene).groupby(young.replicate).sum(), 20)
