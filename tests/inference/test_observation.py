"""Errors of observation, priors, and how data meet a model's time and space."""

import json

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import supersim as ss
from supersim.inference import Data, Observation, collar, fit, survey
from supersim.inference.fitting._priors import Marginal
from supersim.surveys._matching import matched
from supersim.surveys._noise import counted, log_likelihood

YEAR, DAY = ss.unit("year"), ss.unit("day")
LAWS = {
    "lognormal": ({"sigma": 0.3}, stats.lognorm(0.3, scale=12)),
    "index": ({"sigma": 0.3, "scale": 0.5}, stats.lognorm(0.3, scale=6)),
    "normal": ({"sigma": 2}, stats.norm(12, 2)),
    "poisson": ({"scale": 0.5}, stats.poisson(6)),
    "negative-binomial": ({"dispersion": 0.25}, stats.nbinom(4, 4 / 16)),
    "binomial": ({"detection": 0.3}, stats.binom(12, 0.3)),
    "presence": ({"detection": 0.1}, stats.bernoulli(1 - 0.9**12)),
}


@pytest.mark.parametrize("error", LAWS)
def test_an_error_has_scipys_law(error, assert_mean):
    numbers, law = LAWS[error]
    y = counted(error, np.full(20_000, 12.0), numbers, np.random.default_rng(1))
    assert_mean(y, law.mean())
    assert_mean((y - law.mean()) ** 2, law.var())
    right = law.logpmf(y) if hasattr(law.dist, "pmf") else law.logpdf(y)
    np.testing.assert_allclose(
        log_likelihood(error, y, np.full((1, len(y)), 12), numbers)[0], right, rtol=1e-9
    )


@pytest.mark.parametrize("error", ["poisson", "negative-binomial", "binomial", "presence"])
def test_where_there_are_none_only_zero_is_counted(error):
    found = log_likelihood(error, np.array([0.0, 1, 0]), np.array([[0, 0, np.nan]]), LAWS[error][0])
    assert found[0].tolist() == approx([0, -np.inf, -np.inf])


def test_each_world_has_its_own_numbers_and_large_ones_lose_no_digits():
    y, x = np.array([3.0, np.nan, 70_000]), np.array([[4.0, 1, 71_000]] * 3)
    sizes, scales = np.array([[2.0], [2], [3e4]]), np.array([[1.0], [2], [1]])
    found = log_likelihood("negative-binomial", y, x, {"dispersion": 1 / sizes, "scale": scales})
    right = stats.nbinom.logpmf(y, sizes, sizes / (sizes + scales * x))
    np.testing.assert_allclose(found, np.nan_to_num(right), rtol=1e-9)
    found = log_likelihood("binomial", y[:1], np.array([[1e15]]), {"detection": 2e-15})
    assert found.item() == approx(stats.poisson.logpmf(3, 2), rel=1e-9)


@pytest.mark.parametrize("error", ["binomial", "presence"])
def test_a_part_of_an_animal_is_counted_as_its_likelihood_says(error, assert_mean):
    numbers, values = {"detection": 0.6}, np.arange(4.0 if error == "binomial" else 2.0)
    chances = np.exp(log_likelihood(error, values, np.full((1, len(values)), 2.3), numbers)[0])
    assert chances.sum() == approx(1)
    drawn = counted(error, np.full(20_000, 2.3), numbers, np.random.default_rng(1))
    assert_mean(drawn, chances @ values)


@pytest.mark.parametrize(
    ("text", "law"),
    [
        ("normal(0.4, 0.5)", stats.truncnorm(-0.8, np.inf, 0.4, 0.5)),
        ("LogNormal(log(2), sdlog=0.5)", stats.lognorm(0.5, scale=2)),
        ("uniform(7, 14) /week", stats.uniform(1, 1)),
        ("log-uniform(0.01, 1)", stats.loguniform(0.01, 1)),
        ("exponential(5)", stats.expon(scale=0.2)),
        ("gamma(rate=4, shape=2)", stats.gamma(2, scale=0.25)),
        ("beta(2, 5)", stats.beta(2, 5)),
    ],
)
def test_a_prior_has_its_law_within_the_bounds_and_in_the_declared_unit(text, law):
    z, prior = (
        np.linspace(-4, 4, 9),
        Marginal(ss.scenarios.load("epidemic"), "infection.recovery", text),
    )
    np.testing.assert_allclose(prior.values(z), law.ppf(stats.norm.cdf(z)), rtol=1e-7)


def test_priors_and_observations_survive_a_dict_and_a_file(tmp_path):
    model = ss.scenarios.load("epidemic", hosts="individuals")
    seen = Observation("binomial", of="recovered.total", detection=0.8)
    model = model.replace(observations={**model.observations, "well": seen})
    model = model.with_params({"infected.dispersion": 0.05})
    ss.scenarios.save(model, tmp_path / "mine.toml")
    for same in (
        ss.scenarios.load(tmp_path / "mine.toml"),
        ss.Model.from_dict(json.loads(json.dumps(model.to_dict()))),
    ):
        assert same.observations == model.observations and same.observations["well"] == seen
        assert same.priors == model.priors and len(same.priors) == 3
        assert same.parameters["infected.dispersion"].value == 0.05


def test_a_prior_goes_with_the_part_that_is_replaced():
    model = ss.scenarios.load("lotka-volterra").replace({"predation": None, "lynx": None})
    assert list(model.priors) == ["hare.initial", "hare.sigma"]
    assert list(model.replace(observations={"hare": "poisson"}).priors) == ["hare.initial"]


@pytest.mark.parametrize(
    ("scenario", "settings", "column", "times", "options", "right"),
    [
        ("lotka-volterra", {}, "Year", [1900, 1901, 1905], {}, [0, YEAR, 5 * YEAR]),
        ("lotka-volterra", {}, "t", [1, 2, 4], {}, [YEAR, 2 * YEAR, 4 * YEAR]),
        (
            "lotka-volterra",
            {},
            "Year",
            [1900, 1901, 1905],
            {"start": "1899"},
            [YEAR, 2 * YEAR, 6 * YEAR],
        ),
        (
            "lotka-volterra",
            {"start": "1899-01-01"},
            "year",
            [1900, 1901, 1905],
            {},
            [YEAR, 2 * YEAR, 6 * YEAR],
        ),
        (
            "epidemic",
            {},
            "date",
            ["1978-01-22", "1978-01-23", "1978-02-01"],
            {},
            [DAY, 2 * DAY, 11 * DAY],
        ),
        ("epidemic", {}, "Week", [1, 2, 3], {}, [7 * DAY, 14 * DAY, 21 * DAY]),
        ("epidemic", {}, "Time (h)", [12, 24, 48], {}, [DAY / 2, DAY, 2 * DAY]),
        ("epidemic", {"start": "1978-02-01"}, "doy", [33, 34, 40], {}, [DAY, 2 * DAY, 8 * DAY]),
        (
            "epidemic",
            {"start": "1978-02-30", "calendar": "360_day"},
            "date",
            ["1978-03-01", "1978-04-01", "1978-04-02"],
            {},
            [DAY, 31 * DAY, 32 * DAY],
        ),
        (
            "boreal",
            {},
            "date",
            ["2001-02-01", "2001-03-01", "2002-01-01"],
            {},
            [31 * DAY, 59 * DAY, 365 * DAY],
        ),
    ],
)
def test_times_fall_where_the_manual_says(
    scenario, settings, column, times, options, right, tmp_path
):
    table = pd.DataFrame({column: times, "Snowshoe hares": [1, 2, 3], "Infected (n)": [4, 5, 6]})
    table.to_csv(tmp_path / "counts.csv", index=False)
    model = ss.scenarios.load(scenario).replace(**settings)
    observe = {"hare": "snowshoe_hares"} if scenario == "lotka-volterra" else None
    design = matched(model, Data(tmp_path / "counts.csv", observe=observe, **options))
    assert design.times.tolist() == approx(right)
    assert design.observed[:, 0].tolist() == ([4, 5, 6] if scenario == "epidemic" else [1, 2, 3])


def meadow(**settings):
    return ss.Model(
        grid=ss.Grid((4, 6), cell="100 m", origin=(1000, 5000), boundary="periodic"),
        step="1 day",
        state=[
            ss.Field("grass", unit="kg/ha", initial=np.arange(1.0, 25).reshape(4, 6)),
            ss.Species("deer", initial=200),
        ],
        processes=[
            ss.fields.Regrowth("grass", rate="0.1 /day", capacity="50 kg/ha"),
            ss.organisms.Walk("deer", diffusivity="5000 m^2/day"),
        ],
        **settings,
    )


def test_a_survey_reads_the_cells_of_the_same_world_as_a_run():
    world = ss.run(meadow(), "5 day", seed=3, record=["grass", "deer.density"]).isel(replicate=0)
    sites = {"north": (1130, 5390), "east": (1599, 5010)}
    table, maps = (
        survey(meadow(), [2, 5], sites=sites, seed=3),
        survey(meadow(), [2, 5], maps=True, seed=3),
    )
    for site, (x, y) in sites.items():
        there = world.sel(time=5, x=x, y=y, method="nearest")
        assert table.loc[(5, site), "grass"] == there["grass"]
        assert table.loc[(5, site), "deer"] == approx(there["deer.density"].item() * 0.01)
    np.testing.assert_array_equal(maps["grass"], world["grass"].sel(time=[2, 5]))
    assert maps["deer"].sum(["y", "x"]).values == approx([200, 200])


@pytest.mark.parametrize(
    "where", [{"maps": True}, {"sites": {k: (1050 + 100 * k, 5150) for k in range(6)}}]
)
def test_sites_and_maps_with_gaps_are_fitted(where):
    model = meadow(observations={"grass": Observation("lognormal", sigma=0.05)}, start="2020-05-01")
    model = model.replace({"deer": None, "deer.walk": None})
    data = survey(model, ["2020-05-03", "2020-05-04", "2020-05-19"], seed=1, **where)
    data["grass"] = data["grass"].where(np.random.default_rng(1).random(data["grass"].shape) > 0.3)
    data = data.isel(y=slice(None, None, -1)) if "maps" in where else data
    table = fit(model, data, priors={"grass.rate": "uniform(0, 1) /day"}, draws=400, seed=1).table
    assert table["mean"].item() == approx(36.525, abs=4 * table["sd"].item())
    assert table["sd"].item() < 3


def test_a_site_needs_a_place_on_the_grid():
    table = pd.DataFrame({"day": [1, 1], "site": ["a", "b"], "deer": [3, 4]})
    with pytest.raises(ss.ModelError, match="not their places"):
        ss.inference.validate(meadow(), Data(table))
    with pytest.raises(ss.ModelError, match=r"'b'.*0\.0, 0\.0.*off the grid"):
        ss.inference.validate(meadow(), Data(table, sites={"a": (1000, 5000), "b": (0, 0)}))


def test_a_site_that_moves_is_warned_of():
    table = pd.DataFrame({"day": [1, 2], "site": "a", "deer": 3, "x": [1010, 1400], "y": 5010})
    with pytest.warns(UserWarning, match="'a' has several places"):
        matched(meadow(), Data(table))


def test_values_are_converted_to_the_models_unit_or_refused():
    def at_a_site(heading):
        table = pd.DataFrame({"day": [1, 2], "site": "a", heading: [2, 3]})
        return matched(meadow(), Data(table, sites={"a": (1010, 5010)}))

    assert at_a_site("Grass (g/m2)").observed.ravel() == approx([20, 30])
    with pytest.raises(ss.ModelError, match=r"kg/ha.*'cm'"):
        at_a_site("Grass (cm)")


def test_a_density_is_counted_as_the_number_in_its_cell():
    model = ss.Model(
        grid=ss.Grid((2, 2), cell="2 km"),
        step="1 day",
        state=[ss.Field("vole", unit="1/km^2", initial=5)],
        processes=[ss.fields.Logistic("vole", rate=0, capacity=5)],
    )
    assert survey(model, [1], sites={"a": (1, 1)})["vole"].item() == approx(20)


def test_a_lone_column_is_not_taken_for_a_series_that_it_does_not_name():
    with pytest.raises(ss.ModelError, match="no column for infected"):
        ss.inference.validate(
            ss.scenarios.load("epidemic"), Data(pd.DataFrame({"day": [1], "recovered": [3]}))
        )


def test_seasons_keep_their_dates_whenever_the_counts_begin():
    model = ss.Model(
        step="1 day",
        state=[ss.Field("heat", low=None)],
        processes=[ss.fields.Seasons("heat", average=0, amplitude=10)],
    )
    july = pd.DataFrame({"date": ["2001-07-15", "2001-07-16"], "heat": [10, 10]})
    assert matched(model, Data(july)).times[0] == 195 * DAY
    with pytest.raises(ss.ModelError, match="begins on 1 January"):
        ss.inference.validate(model, Data(july, start="2001-07-01"))


def test_counts_and_tracks_each_keep_their_unit_of_time():
    fixes = collar(meadow(), "deer", [1, 2, 3], animals=2, seed=1)
    design = matched(
        meadow(), Data(pd.DataFrame({"week": [1], "deer": [9]}), tracks={"deer": fixes})
    )
    assert design.times / DAY == approx([1, 2, 3, 7])


def test_collars_follow_one_animal_each_past_the_edge_of_a_torus(assert_mean):
    model = meadow().with_params({"deer.diffusivity": "500 m^2/day"})
    fixes = collar(model, "deer", range(101), animals=150, seed=1)
    assert fixes.groupby("id")["x"].first().nunique() == 150
    moved = fixes.groupby("id")[["x", "y"]].agg(lambda own: own.iloc[-1] - own.iloc[0])
    assert_mean(moved**2, 2 * 500 * 100)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_tracks_are_fitted_through_their_patterns():
    model = meadow().with_params({"deer.diffusivity": "500 m^2/day", "deer.initial": 6})
    data = Data(tracks={"deer": collar(model, "deer", range(40), seed=1)})
    priors, patterns = (
        {"deer.diffusivity": "loguniform(50, 2000) m^2/day"},
        [ss.inference.Pattern("step_length", "deer")],
    )
    found = fit(model, data, priors=priors, patterns=patterns, simulations=2000, seed=1)
    assert found.table["mean"].item() == approx(model.parameters["deer.diffusivity"].value, rel=0.4)
