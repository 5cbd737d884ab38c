import numpy as np
import pytest
from scipy import stats

import supersim as ss

TRAITS = {name: ss.Trait() for name in ("flat", "bell", "wait", "events", "wins", "face")}


@ss.rule("dice", mean=1, tries=1, chance=0.5, sides=6)
def roll(me, p, world):
    me.flat, me.bell, me.wait = ss.uniform(me), ss.normal(me), ss.exponential(me, 2.0)
    me.events, me.wins = ss.poisson(me, p.mean), ss.binomial(me, int(p.tries), p.chance)
    me.face = ss.integer(me, int(p.sides))


@ss.rule("dice", shape=1, scale=1, a=1, b=1, mean=1, dispersion=1, angle=0, kappa=1)
def spin(me, p, world):
    me.wait, me.flat = ss.gamma(me, p.shape, p.scale), ss.beta(me, p.a, p.b)
    me.events = ss.negative_binomial(me, p.mean, p.dispersion)
    me.bell, me.face = ss.von_mises(me, p.angle, p.kappa), ss.uniform(me)


def rolled(n=200_000, steps=1, rule=roll, debug=False, **values):
    model = ss.Model(
        step="1 day", state=[ss.Species("dice", initial=n, traits=TRAITS)], processes=[rule]
    )
    simulation = ss.Simulation(
        model.with_params({f"dice.{k}": v for k, v in values.items()}), seed=1, debug=debug
    )
    simulation.step(steps)
    return simulation.individuals("dice")


def follows(sample, distribution):
    """A chi-squared test on bins of about equal chance."""
    edges = np.unique(distribution.ppf(np.linspace(0.002, 0.998, 40)))
    edges = edges[distribution.sf(edges) > 0]
    assert len(edges)
    expected = np.diff([0, *distribution.cdf(edges), 1]) * len(sample)
    seen = np.bincount(np.searchsorted(edges, sample), minlength=len(expected))
    return stats.chisquare(seen, expected).pvalue > 1e-4


def test_continuous_draws_have_their_distributions():
    dice = rolled(2_000_000)
    assert follows(dice.flat, stats.uniform())
    assert follows(dice.bell, stats.norm())
    assert follows(dice.wait, stats.expon(scale=0.5))
    far = int((abs(dice.bell) > 3.7).sum())  # beyond the ziggurat's last strip
    assert stats.binomtest(far, 2_000_000, 2 * stats.norm.sf(3.7)).pvalue > 1e-4


@pytest.mark.parametrize(
    ("mean", "tries", "chance", "sides"),
    [
        (0.02, 1, 0.3, 2),
        (0.7, 1, 0.8, 3),
        (3, 100, 0.02, 7),
        (9.99, 19, 0.5, 7),
        (10, 20, 0.5, 7),
        (14.04, 1e6, 1.1e-5, 7),
        (25, 60, 0.9, 100),
        (60, 300, 0.85, 100),
        (400, 500, 0.4, 70_000),
        (1e9, 1e9, 0.7, 1e12),
    ],
)
def test_discrete_draws_have_their_distributions(mean, tries, chance, sides):
    dice = rolled(mean=mean, tries=tries, chance=chance, sides=sides)
    assert follows(dice.events, stats.poisson(mean))
    assert follows(dice.wins, stats.binom(int(tries), chance))
    assert follows(dice.face, stats.randint(0, int(sides)))


def test_draws_are_independent_within_a_call_between_steps_and_between_rows():
    first, second = rolled(), rolled(steps=2)
    columns = [first.flat, first.bell, first.wait, second.flat, np.roll(first.flat, 1)]
    assert np.abs(np.corrcoef(columns) - np.eye(5)).max() < 4 / np.sqrt(200_000)


def test_a_parameter_shifts_no_later_draw():
    assert (rolled(1000, mean=0.1).face == rolled(1000, mean=500).face).all()


@pytest.mark.parametrize(("name", "value"), [("mean", -1), ("chance", 1.5), ("sides", 0)])
def test_an_impossible_distribution_stops_the_run(name, value):
    with pytest.raises(ss.ModelError, match=r"(?s)dice.roll failed.*(negative|0 to 1|1 or more)"):
        rolled(10, **{name: value})


def test_enormous_counts_keep_their_spread():
    """Here the logarithm of a mass is a small difference of numbers near 1e20."""
    dice = rolled(mean=4e18, tries=9e18, chance=0.25)
    assert follows(dice.events, stats.norm(4e18, 2e9))
    assert follows(dice.wins, stats.norm(2.25e18, np.sqrt(9e18 * 0.25 * 0.75)))


@pytest.mark.parametrize("mean", [10, 31.7])
def test_each_count_has_its_chance_also_in_the_tails(mean):
    dice = rolled(3_000_000, mean=mean, tries=70, chance=mean / 70)
    for sample, law in (dice.events, stats.poisson(mean)), (dice.wins, stats.binom(70, mean / 70)):
        edges = np.arange(law.ppf(1e-5), law.isf(1e-5))
        seen = np.bincount(np.searchsorted(edges, sample))
        assert stats.chisquare(seen, np.diff([0, *law.cdf(edges), 1]) * len(sample)).pvalue > 1e-4


@pytest.mark.parametrize(
    ("shape", "a", "b", "mean", "dispersion", "kappa"),
    [
        (0.01, 0.02, 0.5, 0.05, 1, 1e-9),
        (0.55, 0.5, 0.5, 3, 20, 0.3),
        (1, 1, 1, 1e6, 0.5, 1),
        (1.8, 0.3, 40, 40, 1e-3, 5),
        (30, 7, 2, 12, 1e-9, 40),
        (1e5, 1e6, 3e6, 1e9, 3, 1e6),
    ],
)
def test_further_draws_have_their_distributions(shape, a, b, mean, dispersion, kappa):
    given = {"shape": shape, "a": a, "b": b, "mean": mean, "dispersion": dispersion, "kappa": kappa}
    dice = rolled(rule=spin, scale=3, **given)
    assert follows(dice.wait, stats.gamma(shape, scale=3))
    assert follows(dice.flat, stats.beta(a, b))
    assert follows(dice.events, stats.nbinom(1 / dispersion, 1 / (1 + dispersion * mean)))
    assert stats.kstest(dice.bell[:50_000], stats.vonmises(kappa).cdf).pvalue > 1e-4
    assert (dice.face == rolled(rule=spin).face).all()  # each took one draw


def test_draws_reach_their_limits():
    dice = rolled(rule=spin, shape=1e18, a=1e-9, b=3e-9, mean=20, dispersion=0, kappa=0, angle=40)
    assert follows(dice.wait, stats.norm(1e18, 1e9))
    assert follows(dice.flat, stats.bernoulli(0.25))
    assert follows(dice.events, stats.poisson(20))
    assert follows(dice.bell, stats.uniform(-np.pi, 2 * np.pi))
    dice = rolled(rule=spin, shape=1e-4, a=0, mean=0, kappa=1e20, angle=4)
    small = stats.gamma(1e-4).cdf(1e-300)
    assert stats.binomtest(int((dice.wait < 1e-300).sum()), 200_000, small).pvalue > 1e-4
    assert (
        not dice.flat.any() and not dice.events.any() and not rolled(9, 1, spin, shape=0).wait.any()
    )
    assert follows(dice.bell, stats.norm(4 - 2 * np.pi, 1e-10))


@pytest.mark.parametrize(
    ("rule", "values"),
    [
        (roll, {"mean": 12, "tries": 40, "chance": 0.6}),
        (roll, {"chance": 0.8}),
        (spin, {"shape": 0.3, "a": 0.001, "mean": 500, "kappa": 3}),
        (spin, {"shape": 4, "a": 2, "dispersion": 0, "kappa": 0}),
    ],
)
def test_plain_python_draws_the_same_numbers(rule, values):
    assert rolled(300, 1, rule, True, **values).equals(rolled(300, 1, rule, **values))


@pytest.mark.parametrize("debug", [False, True])
@pytest.mark.parametrize(
    ("values", "verb"),
    [
        ({"shape": -1}, "gamma"),
        ({"scale": -1}, "gamma"),
        ({"b": -1}, "beta"),
        ({"a": 0, "b": 0}, "beta"),
        ({"dispersion": -1}, "negative_binomial"),
        ({"mean": 1e19}, "negative_binomial"),
        ({"kappa": -1}, "von_mises"),
    ],
)
def test_an_impossible_argument_names_its_verb(values, verb, debug):
    with pytest.raises(ss.ModelError, match=rf"(?s)dice.spin failed.*ss\.{verb} "):
        rolled(10, 1, spin, debug, **values)


TRANSITIONS = np.array([[9, 9, 9, 9], [0, 1, 0, 3]])


@ss.rule("dice", first=0, second=0.5)
def pick(me, p, world):
    me.odds[1], me.odds[3] = 1e-200, 3e-200
    me.picks[0] = ss.choice(me, (p.first, p.second, False, 3 * p.second, 0))
    me.picks[1] = ss.choice(me, me.odds)
    me.picks[2] = ss.choice(me, world.cover[me])
    me.picks[3] = ss.choice(me, TRANSITIONS[me.count])


def picked(n, debug=False, **values):
    traits = {"odds": ss.Trait(size=4), "picks": ss.Trait(kind=int, size=4)}
    cover = ss.Field("cover", size=4, initial=[0, 2, 0, 6])
    state = [ss.Species("dice", initial=n, traits=traits), cover]
    model = ss.Model(step="1 day", state=state, processes=[pick])
    live = ss.Simulation(
        model.with_params({f"dice.{k}": v for k, v in values.items()}), seed=1, debug=debug
    )
    live.step()
    return live.individuals("dice").picks.values


def test_a_choice_follows_weights_of_every_kind_and_never_takes_a_zero():
    for picks in picked(100_000).T:
        assert set(picks) == {1, 3}
        assert stats.binomtest(int((picks == 1).sum()), 100_000, 0.25).pvalue > 1e-4
    assert (picked(50) == picked(50, debug=True)).all()


@pytest.mark.parametrize("values", [{"first": -0.1}, {"second": 0}, {"second": 1e308}])
def test_impossible_weights_stop_the_run(values):
    with pytest.raises(ss.ModelError, match=r"(?s)dice.pick failed.*ss.choice needs weights"):
        picked(10, **values)
