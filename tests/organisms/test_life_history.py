import numpy as np
import pytest
from pytest import approx
from scipy import stats
from scipy.linalg import expm

import supersim as ss
from supersim import management, organisms as o

YEARLY = "every 1 year"


def herd(n, *processes, **settings):
    return ss.Model(
        state=[ss.Species("a", initial=n)], processes=processes, **{"step": "1 year"} | settings
    )


def after(model, duration, **options):
    simulation = ss.Simulation(model, seed=1, **options)
    simulation.advance(duration)
    return simulation.individuals("a")


def test_founders_young_and_released_all_get_a_sex_unless_it_was_stated(assert_mean):
    hens = management.Release("a", amount=100, traits={"is_female": True, "age": 7}, when="2 year")
    model = herd(
        5000,
        o.Sexes("a", female_share=0.3),
        o.Age("a"),
        o.Litter("a", litter=2, when="1 year"),
        hens,
    )
    rows = after(model, "3 year")
    assert rows.is_female[rows.age == 8].values.tolist() == [True] * 100
    assert_mean(rows.is_female[rows.age == 3], 0.3)
    assert_mean(rows.is_female[rows.parent > 0], 0.3)
    assert np.isin(rows.parent[rows.parent > 0], rows.id[rows.is_female]).all()
    simulation = ss.Simulation(model.with_params({"a.initial": 0}), seed=1)
    simulation.release("a", 2000)
    assert_mean(simulation.individuals("a").is_female, 0.3)


@pytest.mark.parametrize("shape", [(1, 1), (1, 1, 1)])
def test_a_female_finds_a_mate_if_any_male_is_in_reach(shape, assert_mean):
    model = herd(
        40,
        o.Sexes("a"),
        o.Mate("a", mate_radius="0.15 m"),
        o.Litter("a", litter=1, exact=True, when=YEARLY),
        grid=ss.Grid(shape, boundary="periodic"),
    )
    reach = np.pi * 0.15**2 * (1 if len(shape) == 2 else 0.2)
    young = ss.run(model, "1 year", replicates=2000, seed=1)["a.total"][:, 1] - 40
    assert_mean(young, 20 * (1 - (1 - reach / 2) ** 39))


@pytest.mark.parametrize("shape", [(1, 1), (1, 1, 1)])
@pytest.mark.parametrize("female_share", [0.5, 0.98])
def test_in_a_crowd_each_male_in_reach_is_as_likely_a_mate(shape, female_share):
    grid, sexes = ss.Grid(shape, boundary="periodic"), o.Sexes("a", female_share=female_share)
    rows = after(herd(3000, sexes, o.Mate("a", mate_radius="0.2 m"), grid=grid), "1 year")
    places = np.stack([rows[axis].values for axis in "xyz"[: len(shape)]], axis=1)
    is_female, ids, mates = rows.is_female.values, rows.id.values, rows.mate.values
    offsets = (places[~is_female] - places[is_female, None] + 0.5) % 1 - 0.5
    is_near = np.linalg.norm(offsets, axis=-1) <= 0.2
    is_chosen = ids[~is_female] == mates[is_female, None]
    assert (is_chosen.any(axis=1) == is_near.any(axis=1)).all() and is_near[is_chosen].all()
    for key in (*offsets.transpose(2, 0, 1), np.linalg.norm(offsets, axis=-1)):
        before = (is_near & (key < (key * is_chosen).sum(axis=1, keepdims=True))).sum(axis=1)
        ranks = (before + np.random.default_rng(1).random(len(before))) / is_near.sum(1).clip(1)
        assert stats.kstest(ranks[is_near.any(axis=1)], "uniform").pvalue > 0.001


@pytest.mark.parametrize("debug", [False, True])
def test_a_search_in_vain_keeps_no_other_female_from_her_mate(debug):
    """Those in the west want a male of 2 years, and the others one of 3."""
    model = ss.Model(
        grid=ss.Grid((1, 2)),
        step="1 year",
        state=[ss.Species("a", initial=60), ss.Field("wanted", unit="year", initial=[[2, 3]])],
        processes=[o.Sexes("a"), o.Age("a"), o.Mate("a", maturity="wanted")],
    )
    simulation = ss.Simulation(model, seed=1, replicates=3, debug=debug)
    for reach in (0, 1, 2):
        simulation.step()
        rows = simulation.individuals("a")
        assert ((rows.mate > 0) == (rows.is_female & (rows.x < reach))).all()


@pytest.mark.parametrize(
    ("mating", "bearing", "step"),
    [("15 May", "15 May", "1 week"), ("15 May", "15 May", "1 year"), ("1 Nov", "1 Nov", "1 hour")],
)
def test_a_litter_before_the_first_mating_of_its_step_is_refused(mating, bearing, step):
    sexes, mate, litter = (
        o.Sexes("a"),
        o.Mate("a", when=mating),
        o.Litter("a", litter=1, when=bearing),
    )
    with pytest.raises(ss.ModelError, match="List Litter after Mate"):
        herd(10, sexes, litter, mate, step=step)
    herd(10, sexes, mate, litter, step=step)
    herd(10, sexes, litter, mate, o.Mate("a", name="founders", when="start"), step=step)
    herd(10, sexes, litter, o.Mate("a", when="1 Jan to 5 Jan"), step="1 day")


def test_the_pedigree_holds_everyone_with_their_true_parents():
    processes = [
        o.Sexes("a"),
        o.Parentage("a"),
        o.Age("a"),
        o.Mate("a", maturity=2, lasting=True),
        o.Litter("a", litter=0.6, when=YEARLY),
    ]
    model = herd(30, *processes)
    result = ss.run(model, "5 year", every="5 year", seed=1, record="a.pedigree")
    pedigree = result[
        [f"a.pedigree.{k}" for k in ("id", "mother", "father", "time")]
    ].to_dataframe()
    pedigree = pedigree.rename(columns=lambda name: name.split(".")[-1]).set_index("id")
    living = after(model, "5 year").to_dataframe().set_index("id").loc[pedigree.index]
    assert len(pedigree) == result["a.total"][0, -1] and (
        pedigree.time + living.age
    ).values == approx(5)
    young = pedigree[pedigree.mother > 0]
    assert living.is_female[young.mother].all() and not living.is_female[young.father].any()
    assert (young.time.values - pedigree.time[young.father].values).min() == approx(2)
    assert young.groupby("mother").father.nunique().max() == 1


@pytest.mark.parametrize("step", ["0.05 year", "2 year"])
def test_crowding_holds_a_population_at_its_capacity(step):
    processes = [
        o.BirthDeath("a", birth=1.5, death=0.5),
        o.Crowding("a", crowding=1, capacity="5 /ha"),
    ]
    model = herd(200, *processes, step=step, grid=ss.Grid((1, 1), cell="2 km"))
    counts = ss.run(model, "12 year", every="2 year", replicates=16, seed=1)["a.total"].mean(
        "replicate"
    )
    assert counts.values == approx(2000 / (1 + 9 * np.exp(-counts.time.values)), rel=0.04)


@pytest.mark.parametrize("step", ["2 year", "1 month"])
def test_stages_follow_their_markov_chain_at_any_step(step, assert_mean):
    stage = after(herd(20_000, o.Develop("a", [2, 0.5, 1]), step=step), "2 year").stage
    chain = np.diag([-2, -0.5, -1, 0]) + np.diag([2, 0.5, 1], 1)
    for k, chance in enumerate(expm(2 * chain)[0]):
        assert_mean(stage == k, chance)


@pytest.mark.parametrize("calendar", ["standard", "360_day"])
@pytest.mark.parametrize("step", ["1 day", "1 week", "1 month"])
def test_the_young_breed_on_their_second_birthday_at_any_step(step, calendar):
    litter = o.Litter("a", litter=1, exact=True, when="15 May", where="age >= 2 year")
    model = herd(
        1,
        management.Change("a.age", to=3, when="start"),
        litter,
        o.Age("a"),
        step=step,
        start="2030-01-01",
        calendar=calendar,
    )
    assert ss.run(model, "9.8 year", every="1 Jan")["a.total"].values[0].tolist() == [
        1,
        2,
        3,
        5,
        8,
        13,
        21,
        34,
        55,
        89,
        144,
    ]


def test_management_can_act_at_birth(assert_mean):
    processes = [
        o.Age("a"),
        management.Harvest("a", fraction=0.4, when="birth"),
        management.Change("a.age", to=5, fraction=0.25, when="birth"),
    ]
    result = ss.run(herd(100, *processes), "0 year", replicates=200, seed=1, record="a.age.mean")
    assert_mean(result["a.total"], 60)
    assert_mean(result["a.age.mean"], 1.25)


@pytest.mark.parametrize("limit", [{"when": "0 day to 4.5 day"}, {"where": "hay.total > 955 kg"}])
def test_an_animal_gains_nothing_while_it_does_not_graze(limit):
    metabolism = o.Metabolism("a", upkeep=1, reserve=1, ration="hay_ration", ration_energy=1)
    state = [ss.Field("hay", unit="kg", initial=1000), ss.Species("a", initial=10)]
    model = ss.Model(
        step="1 day",
        state=state,
        processes=[ss.hybrid.Graze("a", "hay", appetite=1, **limit), metabolism],
    )
    result = ss.run(model, "8 day", sweep={"a.reserve": [2, 50]}, record="a.energy.mean").isel(
        replicate=0, time=-1
    )
    assert result["a.total"].values.tolist() == [0, 10]
    assert result["a.energy.mean"][1] == approx(
        50 - 8 + (1000 - result["hay.total"][1].item()) / 10
    )


def test_nobody_outlives_the_longevity():
    counts = ss.run(herd(5, o.Age("a", longevity=3), step="1 month"), "37 month")["a.total"]
    assert counts.values[0, -2:].tolist() == [5, 0]


def test_an_animal_starves_when_its_reserve_is_spent_and_pays_for_its_young():
    metabolism = o.Metabolism(
        "a", upkeep=5, reserve=20, ration=0.5, ration_energy=4, meals=0.5, meal_energy=2
    )
    result = ss.run(herd(10, metabolism, step="1 day"), "11 day", record="a.energy.mean")
    assert result["a.energy.mean"].values[0, :10] == approx(20 - 2 * np.arange(10))
    assert result["a.total"][0, -1] == 0
    rows = after(
        herd(1, metabolism, o.Litter("a", litter=50, litter_cost=5, when="0 day"), step="1 day"),
        "1 day",
    )
    assert rows.energy.values == approx([18] * 4)


def test_offspring_resemble_their_midparent_by_the_heritability():
    size = o.Heritable("a", "size", unit="cm", average=50, spread=2, heritability=0.6, mutation=0.5)
    rows = (
        after(herd(20_000, o.Parentage("a"), size, o.Litter("a", litter=1, when=YEARLY)), "1 year")
        .to_dataframe()
        .set_index("id")
    )
    young = rows[rows.parent > 0]
    fit = stats.linregress(
        (rows["size"][young.parent].values + rows["size"][young.father].values) / 2, young["size"]
    )
    assert fit.slope == approx(0.6, abs=4 * fit.stderr)
    assert (young["size"].mean(), young["size"].var()) == approx((50, 6), rel=0.05)


def test_released_animals_show_the_genes_that_they_were_given(assert_mean):
    size = o.Heritable("a", "size", unit="degC", average=10, spread=1, heritability=0.9)
    giants = management.Release("a", amount=500, traits={"size_genes": 20}, when="start")
    sizes = after(herd(500, o.Parentage("a"), size, giants), "1 year")["size"].values
    assert_mean(sizes[:500], 10)
    assert_mean(sizes[500:], 20)


def test_alleles_come_one_from_each_parent_or_mutate(assert_mean):
    loci = o.Loci("a", loci=5, allele_count=1000, allele_frequency=1, allele_mutation=0.1)
    rows = after(
        herd(2000, o.Parentage("a"), loci, o.Litter("a", litter=1, when=YEARLY)), "1 year"
    ).swap_dims(individual="id")
    young = rows.isel(id=rows.parent.values > 0)
    for side, parent in enumerate(("parent", "father")):
        theirs = rows.alleles.sel(id=young[parent].values).values
        for copy in (0, 1):
            assert_mean(young.alleles.values[:, side::2] == theirs[:, copy::2], 0.4505)
    assert young.heterozygosity.values == approx(
        (young.alleles.values[:, ::2] != young.alleles.values[:, 1::2]).mean(axis=1)
    )


@pytest.mark.parametrize("step", ["1 day", "1 month", "1 year"])
def test_those_just_short_of_a_birthday_do_not_breed_at_any_step(step):
    processes = [
        management.Change("a.age", to="1.45 year", when="start"),
        o.Age("a"),
        o.Litter("a", litter=1, exact=True, when="1 Jul", where="age >= 2 year"),
    ]
    counts = ss.run(herd(1, *processes, step=step), "2 year", every="1 year")["a.total"]
    assert counts.values[0].tolist() == [1, 1, 2]


def test_mating_earlier_in_the_step_may_be_listed_after_the_litter():
    litter = o.Litter("a", litter=1, exact=True, when="1 Jun")
    model = herd(100, o.Sexes("a"), litter, o.Mate("a", when="1 Mar"), step="1 year")
    assert ss.run(model, "1 year", seed=1)["a.total"][0, -1] > 130
    with pytest.raises(ss.ModelError, match="List Litter after Mate"):
        herd(100, o.Sexes("a"), litter, o.Mate("a", when="1 Jun"), step="1 year")
