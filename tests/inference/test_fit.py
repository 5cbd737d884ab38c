import numpy as np
import pandas as pd
import pytest
import xarray as xr
from pytest import approx
from scipy import stats

import supersim as ss
from supersim.inference import Data, Fit, Observation, Pattern, fit, survey
from supersim.inference.fitting._problem import FitProblem
from supersim.surveys import as_data, matched
from verification.inference import coverage, gompertz, kalman, reference

PELTS = ss.io.dataset("hudson_bay_pelts")
quiet = pytest.mark.filterwarnings("ignore::UserWarning")


@ss.rates(rate=ss.Parameter("1/year", value=0.3))
def grow(du, u, p):
    du.vole += p.rate * u.vole


def voles(**settings):
    priors = {"grow.rate": "normal(0, 0.5)", "vole.initial": "lognormal(3, 1)"}
    usual = {"observations": {"vole": Observation("lognormal", sigma=0.2)}, "priors": priors}
    state = [ss.Field("vole", initial=20)]
    return ss.Model(state=state, processes=[grow], duration="10 year", **usual | settings)


@pytest.fixture(scope="module")
def counts():
    return survey(voles(), [0, 0.4, 1, 2.5, 2.6, 4, 7], seed=1)


@pytest.fixture(scope="module")
def fitted(counts):
    return fit(voles(), counts, seed=1)


def regression(counts):
    """The exact posterior of the rate and the log of the start, and the exact evidence."""
    y, design = np.log(counts["vole"].values), np.column_stack([counts.index, np.ones(len(counts))])
    mean, prior = np.array([0, 3.0]), np.diag([0.25, 1])
    covariance = np.linalg.inv(np.linalg.inv(prior) + design.T @ design / 0.04)
    spread = design @ prior @ design.T + 0.04 * np.eye(len(y))
    evidence = stats.multivariate_normal.logpdf(y, design @ mean, spread) - y.sum()
    return covariance @ (np.linalg.solve(prior, mean) + design.T @ y / 0.04), covariance, evidence


@pytest.mark.parametrize("scenario", ["lotka-volterra", "epidemic"])
def test_a_reference_posterior_is_reproduced(scenario):
    found = reference(scenario, seed=3)
    assert found.gap.abs().max() < 0.25 and found.sd.between(0.75, 1.25).all()


@pytest.mark.parametrize("method", ["smc", "abc"])
def test_a_posterior_is_that_of_bayesian_regression(counts, fitted, method):
    found = fitted if method == "smc" else fit(voles(), counts, method=method, seed=1)
    (mean, covariance, evidence), draws = regression(counts), found.draws()
    points, sd = (
        np.array([draws["grow.rate"], np.log(draws["vole.initial"])]),
        covariance.diagonal() ** 0.5,
    )
    assert (abs(points.mean(axis=1) - mean) < 4 * sd / found.table.ess.min() ** 0.5).all()
    assert points.std(axis=1) == approx(sd, rel=0.1)
    assert found.warnings == []
    assert method == "abc" or found.groups.attrs["log_evidence"] == approx(evidence, abs=0.2)


def test_gradients_find_the_exact_mode_and_its_curvature(counts):
    found = fit(voles(), counts, method="gradient", starts=3, seed=1)
    mean, covariance, _ = regression(counts)
    rate, log_start = mean - covariance[1]  # the density of the start itself has a factor 1/start
    assert found.table.estimate.tolist() == approx([rate, np.exp(log_start)], rel=1e-4)
    assert found.table.high.iloc[0] - mean[0] == approx(1.645 * covariance[0, 0] ** 0.5, rel=0.01)
    assert found.model.parameters["grow.rate"].value == found.table.estimate.iloc[0]


def test_several_starts_get_past_the_false_summits_of_a_cycle():
    found = fit(ss.scenarios.load("lotka-volterra"), PELTS, method="gradient", starts=8, seed=2)
    right = ss.io.dataset("lotka_volterra_reference").set_index("parameter")
    assert (abs(found.table.estimate - right["mean"]) < right.sd).all()
    assert np.ptp(found.groups["starts"]["log_density"].values) > 10


@quiet
def test_a_filtered_likelihood_gives_the_posterior_that_kalmans_does():
    data = survey(gompertz(), range(1, 21), seed=4)
    priors = {"renew.noise": "uniform(0.05, 1)"}
    found = fit(gompertz(), data, priors=priors, method="smc", draws=400, particles=50, seed=1)
    grid = np.linspace(0.05, 1, 400)
    weights = np.exp(kalman(data["vole"], noise=grid)[0])
    mean = np.average(grid, weights=weights)
    sd = np.average((grid - mean) ** 2, weights=weights) ** 0.5
    assert found.table["mean"].item() == approx(mean, abs=4 * sd / found.table.ess.item() ** 0.5)
    assert found.table["sd"].item() == approx(sd, rel=0.25)


@pytest.mark.parametrize(
    ("name", "options"), [("epidemic", {"draws": 400}), ("birth-death", {"simulations": 4000})]
)
def test_intervals_cover_truths_from_the_prior(name, options):
    found = coverage(name, seed=1, sets=12, **options)
    assert found.covered.mean() > 0.9 - 4 * np.sqrt(0.09 / len(found))
    assert found.width.mean() < 0.6


@quiet
def test_a_fit_to_chosen_patterns_uses_only_those(counts):
    patterns = [Pattern(lambda vole: np.log(vole[-1] / vole[0]), "vole", name="growth")]
    table = fit(voles(), counts, patterns=patterns, simulations=5000, seed=1).table
    slope = np.log(counts["vole"].iloc[-1] / counts["vole"].iloc[0]) / 7
    assert table.loc["grow.rate", "mean"] == approx(slope, abs=0.015)
    assert table.loc["grow.rate", "sd"] == approx(0.2 * 2**0.5 / 7, rel=0.2)
    assert table.loc["vole.initial", "high"] > 60  # the prior's is 104, and the counts' about 25


def test_a_start_and_an_unknown_scale_cannot_be_told_apart(counts):
    model = voles(observations={"vole": Observation("index", sigma=0.2)})
    with pytest.warns(UserWarning, match=r"vole.initial.*vole.scale.*told apart"):
        fit(model, counts, draws=800, seed=1)


def test_a_bounded_prior_that_leaves_out_the_truth_gives_a_warning(counts):
    priors = {"grow.rate": "uniform(0, 0.001)", "vole.initial": None}
    with pytest.warns(UserWarning) as caught:
        fit(voles(), counts, priors=priors, draws=400, seed=1)
    assert any("7 counts of vole" in str(warning.message) for warning in caught)


def test_failed_worlds_are_counted_and_the_fit_goes_on():
    @ss.rates(loss="1 /year")
    def drain(du, u, p):
        du.vole -= p.loss

    model = ss.Model(
        state=[ss.Field("vole", initial=20)],
        processes=[drain],
        duration="10 year",
        observations={"vole": Observation("normal", sigma=1)},
    )
    data = survey(model, range(11), seed=1)
    with pytest.warns(UserWarning, match=r"worlds failed.*left its bounds"):
        found = fit(model, data, priors={"drain.loss": "uniform(0, 20)"}, draws=400, seed=1)
    assert found.groups.attrs["failed_worlds"] > 300  # nine in ten of the prior's run dry
    assert found.table["mean"].item() == approx(1, abs=4 / np.sqrt(385))


def test_a_population_that_explodes_does_not_end_the_fit():
    model = ss.scenarios.load("birth-death", step="1 year").with_params({"animal.initial": 40})
    model = model.replace(observations={"animal": Observation("binomial", detection=0.8)})
    data, priors = survey(model, range(8), seed=1), {"animal.birth": "uniform(0, 4)"}
    with pytest.warns(UserWarning, match="grew past the ceiling"):
        found = fit(model, data, priors=priors, simulations=2000, seed=1)
    assert found.table["mean"].item() == approx(0.6, abs=0.15)


@quiet
@pytest.mark.parametrize("method", ["abc", "smc"])
def test_a_draw_that_breaks_a_rule_fails_alone(method):
    @ss.rule("cells", level=5.0)
    def arrive(me, p, world):
        me.vole = ss.poisson(me, p.level)

    model = ss.Model(
        step="1 year",
        state=[ss.Field("vole")],
        processes=[arrive],
        observations={"vole": "poisson"},
    )
    data, priors = survey(model, range(1, 20), seed=1), {"arrive.level": "uniform(-0.5, 20)"}
    found = fit(
        model, data, priors=priors, method=method, simulations=2000, draws=120, particles=20, seed=1
    )
    assert found.groups.attrs["failed_worlds"] > 0 and "ss.poisson" in found.warnings[0]
    assert found.table["mean"].item() == approx(5, abs=4 * (10 / 19) ** 0.5)


def test_the_seed_decides_a_fit_and_the_threads_do_not(counts):
    one, two, other = (
        fit(voles(), counts, draws=1200, seed=s, threads=t) for s, t in ((1, 1), (1, 2), (2, 1))
    )
    xr.testing.assert_identical(one.groups, two.groups)
    assert not one.posterior.equals(other.posterior)


def test_arviz_opens_a_saved_fit_and_so_does_load(fitted, tmp_path):
    import arviz

    fitted.save(tmp_path / "fit.nc")
    opened = arviz.from_netcdf(tmp_path / "fit.nc")
    assert list(arviz.summary(opened).index) == ["grow.rate", "vole.initial"]
    assert arviz.loo(fitted.to_arviz()).p_loo == approx(2, abs=1.5)
    again = Fit.load(tmp_path / "fit.nc", processes=[grow])
    pd.testing.assert_frame_equal(again.table, fitted.table)
    assert again.model.parameters == fitted.model.parameters


def test_arviz_is_given_no_likelihood_for_a_gap():
    state = [ss.Field("vole", initial=20), ss.Field("owl", initial=3)]
    model = ss.Model(
        state=state,
        processes=[grow],
        duration="10 year",
        observations={"vole": Observation("lognormal", sigma=0.2), "owl": "poisson"},
    )
    data = survey(model, range(10), seed=1)
    data.loc[[2, 5, 6], "vole"] = np.nan
    found = fit(model, data, priors={"grow.rate": "normal(0, 0.5)"}, draws=400, seed=1)
    seen, rates = data["vole"].dropna(), found.posterior["grow.rate"].values[..., None]
    right = stats.lognorm.logpdf(seen, 0.2, scale=20 * np.exp(rates * seen.index.values))
    np.testing.assert_allclose(found.groups["log_likelihood"]["vole"], right, atol=1e-3)


def test_a_column_that_the_reader_leaves_out_does_not_hide_the_others():
    data = Data(PELTS.rename(columns={"hare": "x"}), observe={"hare": "x"})
    assert set(data._columns) == {"x", "lynx"}


def test_a_misspelt_argument_beside_maps_is_not_passed_over():
    maps = xr.DataArray(np.ones((1, 2, 2)), {"time": [2020]}, ("time", "y", "x"), "hare")
    with pytest.raises(ss.ModelError, match=r"'obseve'.*'observe'"):
        Data(maps, obseve={"hare": "hare"})


def test_draws_feed_a_run(fitted):
    runs = ss.run(voles(), "2 year", every="2 year", draws=fitted.draws(5), replicates=3)
    assert runs["vole.total"].dims == ("draw", "replicate", "time")
    right = runs["vole.initial"] * np.exp(2 * runs["grow.rate"])
    np.testing.assert_allclose(runs["vole.total"][:, 1, -1], right, rtol=1e-8)
    assert len(set(right.values)) == 5


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (
            PELTS.assign(lynx=PELTS.lynx.where(PELTS.year != 1905, 0)),
            {},
            "'lynx'.* 0 .*1905.*lognormal.*negative-binomial",
        ),
        (
            PELTS.replace({1905: 19050}),
            {},
            "outside the run.*1920.*19050",
        ),
        (PELTS.head(3), {}, "few points.* 6.*8 parameters"),
        (Data(PELTS, start=1903), {}, "1900.*before.*1903"),
        (
            PELTS.rename(columns={"hare": "a", "lynx": "b"}),
            {},
            r"hare or lynx.*\['a', 'b'\]",
        ),
        (Data(PELTS, observe={"hair": "hare"}), {}, "'hair'.*'hare'"),
        (PELTS, {"priors": {"hare.grwth": "normal(1, 1)"}}, "Did you mean 'hare.growth'"),
        (PELTS, {"priors": {"hare.growth": "uniform(-2, -1)"}}, "outside its bounds"),
        (PELTS, {"priors": {"lynx.initial": "uniform(0, 1) km"}}, "is in km"),
        (PELTS, {"method": "nuts"}, "no method 'nuts'"),
        (PELTS, {"patterns": [Pattern("home_range", "hare")]}, "it needs tracks"),
    ],
)
def test_a_mistake_is_named(data, options, message):
    with pytest.raises(ss.ModelError, match=message):
        fit(ss.scenarios.load("lotka-volterra"), data, **options)


def test_what_no_draw_can_give_is_named():
    model, flu = ss.scenarios.load("epidemic"), ss.io.dataset("boarding_school_influenza")
    with pytest.raises(ss.ModelError, match=r"priors.*1978-01-22"):
        fit(model.with_params({"infected.initial": 0}), flu, draws=200)
    with pytest.raises(ss.ModelError, match=r"1978-02-04.*after.*1978-01-31"):
        fit(model.replace(start="1978-01-21", duration="10 day"), flu)
    with pytest.raises(ss.ModelError, match="has no gradient"):
        fit(ss.scenarios.load("epidemic", hosts="individuals"), flu, method="gradient")


@quiet
def test_a_point_estimate_on_a_bound_has_the_posteriors_interval(counts):
    model = voles(priors={"grow.rate": "uniform(0.32, 1)"})
    point, cloud = (fit(model, counts, method=m, seed=1) for m in ("gradient", "smc"))
    high = cloud.posterior["grow.rate"].quantile(0.95).item()
    assert point.groups["diagnostics"]["high"].item() == approx(high, abs=0.02)


def test_whole_filters_on_threads_give_the_same_estimates_and_counts():
    design = matched(gompertz(), as_data(survey(gompertz(), range(1, 6), seed=1)))
    found = []
    for threads in 1, 3:
        rng, priors = np.random.default_rng(1), {"renew.noise": "uniform(0, 1)"}
        problem = FitProblem(design, priors, rng, threads, None, is_precise=False)
        logs = problem.filtered(rng.standard_normal((400, 1)), 100)
        found.append((logs.tolist(), problem.runner.worlds_run))
    assert found[0] == found[1] and found[0][1] == 40_000 and len(np.unique(logs)) == 400
