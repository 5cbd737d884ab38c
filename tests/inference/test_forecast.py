import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import supersim as ss
from supersim.inference import Data, Filter, Observation, Pattern, compare, fit, hindcast, survey
from supersim.inference.fitting._weights import resampled
from supersim.inference.forecasting._baselines import autoregression, persistence
from supersim.surveys._scores import crps
from verification.inference import filter_errors, gompertz, kalman

COUNTS = survey(gompertz(), range(1, 31), seed=1)
quiet = pytest.mark.filterwarnings("ignore::UserWarning")


def test_the_likelihood_is_kalmans(assert_mean):
    errors = filter_errors(seed=2, filters=6, worlds=4000)[1]
    assert_mean(np.exp(errors), 1)
    assert abs(errors).max() < 0.5


def test_a_forecast_is_kalmans():
    running = Filter(gompertz(), replicates=20_000, seed=1)
    running.assimilate(COUNTS)
    (_, mean, variance), future = kalman(COUNTS["vole"]), running.forecast("1 year")
    for logs in np.log([running.history["vole.total"][:, -1], future["vole.total"][:, 0]]):
        assert (logs.mean(), logs.var()) == approx((mean, variance), rel=0.06, abs=0)
    logs = np.log(future["vole.counted"].sel(time=31).values)
    assert logs.mean() == approx(1.2 + 0.7 * mean, abs=0.02)
    assert logs.var() == approx(0.49 * variance + 0.3**2 + 0.25**2, rel=0.05)


def test_counts_can_come_in_parts_and_a_forecast_disturbs_nothing():
    whole, parts = (Filter(gompertz(), replicates=1200, seed=1, threads=n) for n in (1, 2))
    whole.assimilate(COUNTS)
    parts.assimilate(COUNTS.iloc[:10])
    parts.forecast("3 year")
    parts.assimilate(COUNTS, progress=(shares := []).append)
    assert shares == approx(np.arange(1, 21) / 20)
    assert parts.log_likelihood == whole.log_likelihood and parts.history.identical(whole.history)


@np.errstate(divide="ignore")
def test_resampling_gives_each_world_its_share_within_its_row():
    logs = np.log([[0.1, 0.0, 0.55, 0.35, 0.0], [0.0] * 5, [0.0, 0.0, 0.0, 1e-200, 3e-200]])
    rng = np.random.default_rng(1)
    found = [resampled(logs, rng) for _ in range(2000)]
    copies = np.array([np.bincount(one.parents, minlength=15) for one in found])
    wanted = [0.5, 0, 2.75, 1.75, 0, 1, 1, 1, 1, 1, 0, 0, 0, 1.25, 3.75]
    assert (abs(copies - wanted) < 1).all() and copies.mean(axis=0) == approx(wanted, abs=0.04)
    assert np.exp(found[0].log_means) == approx([0.2, 0, 8e-201], rel=1e-9, abs=0)
    assert found[0].effective_sizes == approx([1 / 0.435, 0, 1.6])


def test_the_likelihood_of_individuals_is_that_of_the_forward_algorithm():
    """If copies of a world shared their animals' fates, the estimate would be far off."""
    model = ss.scenarios.load("birth-death", step="1 year")
    model = model.with_params({"animal.initial": 40, "animal.birth": 0, "animal.death": 0.15})
    model = model.replace(observations={"animal": Observation("binomial", detection=0.8)})
    counts, sizes = survey(model, range(1, 13), seed=1), np.arange(41)
    chances = (sizes == 40) * 1.0
    for count in counts["animal"]:
        chances = stats.binom.pmf(sizes[:, None], sizes, np.exp(-0.15)) @ chances
        chances *= stats.binom.pmf(count, sizes, 0.8)
    running = Filter(model, replicates=10_000, seed=1)
    running.assimilate(counts)
    assert running.log_likelihood == approx(np.log(chances.sum()), abs=0.2)


def test_a_fit_is_not_narrowed_again_by_the_counts_that_it_has_seen():
    model, flu = ss.scenarios.load("epidemic"), ss.io.dataset("boarding_school_influenza")
    early, whole = (fit(model, data, seed=1) for data in (flu.head(8), flu))
    running = Filter(early, seed=1)
    running.assimilate(flu.head(8))
    assert running.log_likelihood == 0 and running.history["effective_worlds"].min() > 3999
    running.assimilate(flu)
    gain = whole.groups.attrs["log_evidence"] - early.groups.attrs["log_evidence"]
    assert running.log_likelihood == approx(gain, abs=0.3)


def test_crps_is_that_of_a_normal_distribution():
    right = 0.7 * (2 * stats.norm.cdf(0.7) - 1) + 2 * stats.norm.pdf(0.7) - np.pi**-0.5
    assert crps(stats.norm.ppf((np.arange(5000) + 0.5) / 5000), 0.7) == approx(right, abs=1e-3)


def test_crps_of_many_quantities_at_once_follows_its_definition():
    rng = np.random.default_rng(0)
    members, observed = rng.normal(size=(7, 3, 4)), rng.normal(size=(3, 4))
    between = abs(members[:, None] - members).sum(axis=(0, 1)) / (7 * 6)
    assert crps(members, observed) == approx(abs(members - observed).mean(axis=0) - between / 2)
    assert crps(members[:1], observed) == approx(abs(members[0] - observed))


def test_the_baselines_forecast_the_processes_that_they_stand_for():
    noise, series = np.random.default_rng(1).normal(size=20_000), [0.0, 0.0]
    for shock in noise:
        series.append(2 + 1.2 * series[-1] - 0.6 * series[-2] + shock)
    one = 2 + 1.2 * series[-1] - 0.6 * series[-2]
    for found in (
        autoregression(np.array(series), 2),
        autoregression(np.array([*series, np.nan]), 1),
    ):
        assert found.mean() == approx(2 + 1.2 * one - 0.6 * series[-1], abs=0.1)
        assert found.var() == approx(1 + 1.2**2, rel=0.05)
    walk = persistence(noise.cumsum(), 4)
    assert (walk.mean(), walk.var()) == approx((noise.sum(), 4), rel=0.07)


@quiet
def test_a_hindcast_never_sees_the_future():
    options = {"ahead": "2 year", "since": 20, "refit": "4 year", "replicates": 400, "seed": 1}
    options |= {"priors": {"renew.noise": "uniform(0, 1)"}, "method": "abc", "simulations": 1000}
    spoilt = COUNTS.assign(vole=COUNTS["vole"] * np.where(COUNTS.index > 24, 3, 1))
    one, other = (hindcast(gompertz(), data, **options) for data in (COUNTS, spoilt))
    is_same = (
        (one.forecasts["median"] == other.forecasts["median"]).groupby(one.forecasts.origin).all()
    )
    assert is_same.to_dict() == {origin: origin <= 24 for origin in range(20, 30)}
    assert len(one.fits) == 3


@quiet
def test_the_true_model_beats_persistence_and_climatology_and_covers():
    model = ss.scenarios.load("lynx-cycle").replace(priors={}).with_params({"lynx.mortality": 2})
    table = hindcast(
        model, survey(model, range(120), seed=1), ahead="3 year", replicates=1000, seed=1
    ).table
    scores = table["log_crps"].unstack()
    assert (scores["model"] < scores[["persistence", "climatology"]].min(axis=1)).all()
    assert table["coverage"].unstack()["model"].mean() == approx(0.9, abs=0.1)


@quiet
def test_the_true_model_ranks_first_on_held_out_counts():
    model, flu = ss.scenarios.load("epidemic"), ss.io.dataset("boarding_school_influenza")
    priors = {name: text for name, text in model.priors.items() if name != "infection.recovery"}
    rivals = {
        "no recovery": model.replace(priors=priors).with_params({"infection.recovery": 0}),
        "SIR": model,
    }
    shares = []
    table = compare(rivals, flu, draws=400, replicates=400, seed=1, progress=shares.append)
    assert len(shares) > 4 and shares == sorted(shares) and shares[-1] == approx(1)
    assert table.index.tolist() == ["SIR", "no recovery"]
    assert table["behind"].iloc[1] > 2 * table["error"].iloc[1] > 0


def test_a_filter_says_when_no_world_can_follow():
    model = ss.scenarios.load("birth-death").replace(observations={"animal": "binomial"})
    with pytest.raises(ss.ModelError, match=r"No world.*year 1"):
        Filter(model, replicates=50).assimilate(pd.DataFrame({"year": [0, 1], "animal": [1, 500]}))
    with pytest.raises(ss.ModelError, match="no counts yet"):
        Filter(model).forecast("1 year")


def test_counts_that_a_fit_has_not_seen_reweigh_it_even_within_its_years():
    """On a model without chance, the evidence of the new counts is a ratio of two fits'."""
    model, flu = ss.scenarios.load("epidemic"), ss.io.dataset("boarding_school_influenza")
    gappy = flu.assign(in_bed=flu.in_bed.mask(flu.index.isin([4, 8, 9])))
    some, whole = (fit(model, data, draws=2000, seed=1) for data in (gappy, flu))
    running = Filter(some, replicates=2000, seed=1)
    running.assimilate(flu)
    gain = whole.groups.attrs["log_evidence"] - some.groups.attrs["log_evidence"]
    assert running.log_likelihood == approx(gain, abs=0.4)
    elsewhere = Filter(whole, replicates=2000, seed=1)
    elsewhere.assimilate(flu.assign(in_bed=flu.in_bed + 1))
    assert elsewhere.history["effective_worlds"][-1] < 1900


def steady(level):
    return ss.Model(
        state=[ss.Field("owl", initial=level)],
        processes=[ss.fields.Logistic("owl", rate=0.1, capacity=level)],
        observations={"owl": "poisson"},
        duration="1 year",
    )


def test_the_baselines_can_forecast_a_zero():
    counts = survey(steady(0.7), range(80), seed=1)
    table = hindcast(steady(0.7), counts, ahead="1 year", replicates=100, seed=1).table
    assert (counts["owl"] == 0).mean() > 0.4 and table["coverage"].min() > 0.8


def test_a_hindcast_warns_when_its_filter_has_lost_the_counts():
    jumped = COUNTS.assign(vole=COUNTS["vole"] * np.where(COUNTS.index > 24, 100, 1))
    with pytest.warns(UserWarning, match=r"year 25.*fewer than 5"):
        hindcast(gompertz(), jumped, ahead="1 year", replicates=500, seed=1)


def test_a_filter_says_what_error_it_assumes():
    model = steady(20).replace(observations={"owl": "negative-binomial"})
    with pytest.warns(UserWarning, match="this assumes owl.dispersion = "):
        Filter(model, replicates=10, seed=1).assimilate(survey(model, [1, 2], seed=1))


@quiet
def test_counts_reweigh_a_fit_that_saw_only_a_pattern_of_them():
    model, flu = ss.scenarios.load("epidemic"), ss.io.dataset("boarding_school_influenza")
    rough = fit(model, flu, patterns=[Pattern("mean", "infected")], simulations=1000, seed=1)
    running = Filter(rough, replicates=500, seed=1)
    running.assimilate(flu)
    assert running.log_likelihood < -50


@quiet
def test_rivals_are_split_at_one_time_whatever_else_they_observe():
    both = ss.scenarios.load("lotka-volterra").replace(priors={})
    one = both.replace(observations={"hare": both.observations["hare"]})
    both, one = (m.with_params({f"{n}.sigma": 0.3 for n in m.observations}) for m in (both, one))
    counts = survey(both, range(20), seed=1)
    counts["hare"] = counts["hare"].where(counts.index < 12)
    data = Data(counts, observe={"hare": "hare"})
    scores = compare({"both": both, "one": one}, data, draws=200, replicates=1000, seed=1)[
        "log_crps"
    ]
    assert scores["both"] == approx(scores["one"], rel=0.3)
