"""What `validate` sees by default, what it concludes, and how it says so."""

import re
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import supersim as ss
from supersim.inference import Data, Observation, Pattern, collar, fit, survey, validate
from supersim.inference._sentences import LATER, RATIO, Wording, difference
from supersim.inference.validation import _ranking
from verification.inference import gompertz

FOREST = 1.0 * (np.random.default_rng(3).random((10, 10)) < 0.3)
GRID = ss.Grid((10, 10), cell="200 m", origin=(500_000, 4_000_000), crs="EPSG:32633")
SITES = {f"s{k}": (500_100 + 400 * (k % 5), 4_000_100 + 400 * (k // 5)) for k in range(25)}
FORMS = {
    "sites": lambda model: survey(model, [10, 20, 30], "deer", sites=SITES, seed=1),
    "maps": lambda model: survey(model, [10, 20, 30], "deer", maps=True, seed=1),
    "tracks": lambda model: Data(tracks={"deer": collar(model, "deer", range(30), seed=1)}),
}


def wood(*processes, grid=GRID):
    state = [ss.Field("forest", initial=FOREST + 0.1), ss.Species("deer", initial=80)]
    return ss.Model(grid=grid, step="1 day", duration="30 day", state=state, processes=processes)


def choosy(selection):
    return wood(ss.organisms.SelectHabitat("deer", habitat="forest", looks=3, selection=selection))


def walking(*others):
    return wood(ss.organisms.Walk("deer", diffusivity="1000 m^2/day"), *others)


def growing(rate=0.3, error=None, initial=20):
    return ss.Model(
        name="herd",
        duration="20 year",
        state=[ss.Field("deer", initial=initial)],
        processes=[ss.fields.Logistic("deer", rate=rate, capacity=200)],
        observations={"deer": error or Observation("lognormal", sigma=0.1)},
    )


def checked(model, data, *patterns, **options):
    options = {"replicates": 59, "seed": 1, "threads": 1} | options
    return validate(model, data, patterns or None, **options)


def test_a_late_epidemic_is_rejected_and_the_delay_is_said():
    flu = ss.io.dataset("boarding_school_influenza")
    late = ss.scenarios.load("epidemic").with_params(
        {"infection.transmission": 0.95, "infected.dispersion": 0.2}
    )
    found = checked(late, flu)
    assert found.verdict == "rejected" and not found.accepted
    days = re.search(
        r"peak of infected comes (\S+) days later than the data's", str(found.sentences)
    )
    curve = ss.run(late, "14 day")["infected.total"].values[0]
    assert float(days[1]) == approx(curve.argmax() - (flu["in_bed"].argmax() + 1), abs=1)
    assert "period(infected)" not in found.table.index


@pytest.mark.parametrize("form", FORMS)
def test_deer_that_avoid_the_forest_are_rejected(form):
    data = FORMS[form](choosy(1))
    wrong, right = (checked(choosy(selection), data) for selection in (-1, 1))
    assert wrong.verdict == "rejected"
    assert wrong.table.loc["use(deer, forest)", "verdict"] == "model too low"
    assert wrong.differences["use(deer, forest)"] in wrong.sentences
    if form != "sites":  # time in each cell is in proportion to its forest
        weights = FOREST + 0.1
        wanted = (weights**2).sum() / weights.sum()
        assert right.table.loc["use(deer, forest)", "median"] == approx(wanted, rel=0.08)


def test_tracks_in_degrees_are_placed_on_the_grid():
    pyproj = pytest.importorskip("pyproj")
    fixes = collar(choosy(1), "deer", range(30), seed=1)
    to_degrees = pyproj.Transformer.from_crs(GRID.crs, "EPSG:4326", always_xy=True)
    degrees = fixes.assign(**dict(zip("xy", to_degrees.transform(fixes.x, fixes.y), strict=True)))
    degrees.attrs["crs"] = "EPSG:4326"
    found = checked(choosy(1), Data(tracks={"deer": degrees}), Pattern("use", "deer", "forest"))
    cells = ((fixes[["y", "x"]] - [4_000_000, 500_000]) // 200).astype(int)
    assert found.table["observed"].item() == approx(FOREST[cells.y, cells.x].mean() + 0.1)


def test_tracks_off_the_grid_are_judged_by_their_steps_alone():
    fixes = collar(walking(), "deer", range(30), seed=1)
    found = checked(walking(), Data(tracks={"deer": fixes.assign(x=fixes.x + 1e4)}))
    assert found.accepted and "is not tested" in " ".join(found.notes)
    assert not found.table.index.str.contains("centre|use|layout").any()


@pytest.mark.parametrize("form", FORMS)
def test_a_drift_the_wrong_way_is_rejected(form):
    east, north = (walking(ss.organisms.Drift("deer", **{way: 25})) for way in ("east", "north"))
    found = checked(north, FORMS[form](east))
    assert found.verdict == "rejected"
    name, verdict = ("drift_east(deer)" if form == "tracks" else "centre_east(deer)"), "verdict"
    assert found.table.loc[name, verdict] == "model too low"


def test_a_model_that_kills_the_tracked_animals_is_rejected_but_failed_collars_are_no_fault():
    fixes, deadly = collar(walking(), "deer", range(30), animals=10, seed=1), "0.04 /day"
    dying = walking(ss.organisms.BirthDeath("deer", death=deadly))
    found = checked(dying, Data(tracks={"deer": fixes}))
    assert found.verdict == "rejected" and "home_range(deer)" not in found.table.index
    assert found.table.loc["survival(deer.tracks)", "median"] == approx(np.exp(-1.16), abs=0.1)
    cut = fixes[(fixes.time < 15) | (fixes.id == "deer 1")]
    assert checked(walking(), Data(tracks={"deer": cut})).accepted


def test_a_cycle_out_of_phase_is_rejected_unless_the_start_is_to_be_forgotten():
    model = ss.scenarios.load("lotka-volterra")
    whole = survey(model, range(33), seed=1)
    early = whole[3:].set_axis(pd.Index(range(30), name="time"))
    found = checked(model, early)
    assert found.verdict == "rejected"
    phase = found.table.loc["phase(hare)"]
    assert phase["median"] - phase["observed"] == approx(3, abs=0.3)
    assert "phase(hare)" not in checked(model, early, spin_up="7 year").table.index


def test_the_level_is_tested_unless_the_counts_are_an_index_of_unknown_scale():
    data = 3 * survey(growing(), range(15), seed=1)
    assert checked(growing(), data).table.loc["mean(deer)", "verdict"] == "model too low"
    assert checked(growing(error=Observation("index", sigma=0.1)), data).accepted
    assert checked(growing(0.15, Observation("index", sigma=0.1)), data).verdict == "rejected"
    exact = gompertz().replace(observations={})
    assert checked(exact, 3 * survey(exact, range(1, 20), seed=1)).verdict == "rejected"


def test_a_trait_is_tested_even_if_some_worlds_die_out():
    def model(fat):
        deer = ss.Species("deer", initial=4, traits={"fat": ss.Trait("kg", initial=fat)})
        return ss.Model(
            step="1 year",
            state=[deer],
            processes=[ss.organisms.BirthDeath("deer", birth=0.2, death=0.2)],
            observations={"fat": Observation("normal", of="deer.fat.mean", sigma=0.5)},
        )

    data = pd.DataFrame({"time": range(10), "fat": np.random.default_rng(1).normal(9, 0.5, 10)})
    assert [checked(model(fat), data).verdict for fat in (9, 7)] == ["not rejected", "rejected"]


def test_too_little_to_go_on_is_no_pass():
    def reason(*arguments, **options):
        found = checked(*arguments, **options)
        assert found.verdict == "cannot tell" and not found.accepted
        return found.sentences[0]

    data = survey(growing(), range(15), seed=1)
    assert "only 1 count" in reason(growing(), data[:1])
    assert "only 3 counts" in reason(growing(), data[:3])
    assert checked(growing(), 5 * data[:3]).verdict == "rejected"
    rare = growing(0, Observation("poisson"), initial=0.1)
    assert "too few" in reason(rare, survey(rare, range(15), seed=1))
    runs = ss.run(growing(), every="1 year", replicates=5)
    assert "5 surveys are too few" in reason(growing(), data, runs=runs)
    assert "fitted" in reason(growing(), data, Pattern("mean", "deer", fitted=True))
    assert checked(growing(0.1), data, Pattern("mean", "deer", fitted=True)).verdict == "rejected"
    coin = Pattern(lambda deer: deer[0] > 20, "deer")
    assert "so few values" in reason(growing(), data, coin)


def test_a_fit_is_checked_on_what_its_parameters_leave_over():
    data, priors = survey(growing(), range(15), seed=1), {"deer.rate": "uniform(0, 1)"}
    fitted = fit(growing(), data, priors=priors, draws=400, seed=1, threads=1)
    for subject in (fitted, fitted.model):
        found = checked(subject, data)
        assert found.accepted and found.table["fitted"].all()
        assert "not that it predicts others" in found.sentences[-1]
        assert checked(subject, data, Pattern("mean", "deer")).verdict == "cannot tell"


def test_a_model_without_chance_meets_its_own_numbers():
    exact = growing().replace(observations={})
    data = survey(exact, range(15))
    assert checked(exact, data).p_value == 1
    assert checked(exact, data * 1.01).verdict == "rejected"


@pytest.mark.parametrize("size", [5, 12, 60])
def test_the_test_is_exact_with_ties_gaps_and_few_worlds(size):
    rng = np.random.default_rng(size)
    values = np.column_stack(
        [rng.poisson(0.2, (size, 5)), rng.standard_cauchy((size, 20)), np.full(size, np.nan)]
    )
    values[rng.random(values.shape) < 0.1] = np.nan

    def p_values(values):
        features = _ranking.scores(values)
        more = _ranking.mahalanobis(features), _ranking.smooth_distance(features)
        rarities = _ranking.rarity(np.column_stack([values, *more]), np.arange(28) > 25)
        return _ranking.p_values(rarities, np.ones(rarities.shape, bool))

    found, order = p_values(values), rng.permutation(size)
    assert p_values(values[order]) == approx(found[order])  # so any row is as likely the data's
    assert all((found <= share).mean() <= share for share in found)


def test_a_hundred_idle_patterns_do_not_hide_one_that_is_far_out():
    rng, found = np.random.default_rng(1), []
    for _ in range(20):
        values = rng.standard_normal((201, 101))
        values[-1, 0] = 5
        rarities = _ranking.rarity(values, np.zeros(101, bool))
        found.append(_ranking.p_values(rarities, np.ones(values.shape, bool))[-1])
    assert max(found) <= 0.1


def test_the_whole_survey_shows_values_that_do_not_go_together():
    rng = np.random.default_rng(1)
    values = rng.standard_normal((201, 1)) + 0.2 * rng.standard_normal((201, 10))
    values[-1] = [1, -1] * 5
    assert _ranking.rarity(values, np.zeros(10, bool))[-1].min() > 0.1
    assert _ranking.mahalanobis(_ranking.scores(values)).argmax() == 200


@pytest.mark.parametrize(
    ("change", "numbers", "unit", "wanted"),
    [
        (LATER, (6, 10, 11, 12), "day", "comes 5 days later than the data's (4–6)"),
        (RATIO, (100, 83, 86, 89), "", "is 14% lower than the data's (11–17%)"),
        (
            RATIO,
            (100, 90, 102, 115),
            "",
            "is 2% higher than the data's (from 10% lower to 15% higher)",
        ),
        (RATIO, (4, 150, 200, 1250.4), "", "is 200 (150–1,250), against 4 in the data"),
        (RATIO, (0, 1, 2, 3), "", "is 2 (1–3), against 0 in the data"),
        (
            None,
            (0.5, -2, -1, 0),
            "m/day",
            "is -1 m per day (-2 to 0), against 0.5 m per day in the data",
        ),
    ],
)
def test_a_difference_is_a_plain_sentence(change, numbers, unit, wanted):
    row = dict(zip(("observed", "low", "median", "high"), numbers, strict=True))
    said = difference(Wording("", "peak", change), SimpleNamespace(**row, unit=unit, verdict=""))
    assert "peak" in said and wanted in said


@pytest.mark.parametrize(
    ("form", "sizes", "coords"),
    [
        ("series", {"time": 3}, {"time"}),
        ("sites", {"time": 3, "site": 25}, {"time", "site", "x", "y"}),
        ("maps", {"time": 3, "y": 10, "x": 10}, {"time", "x", "y"}),
        (
            "tracks",
            {"time": 30, "deer.tracks.id": 5, "axis": 2},
            {"time", "deer.tracks.id", "axis"},
        ),
    ],
)
def test_a_custom_pattern_is_given_the_documented_array(form, sizes, coords):
    forms, given = FORMS | {"series": lambda model: survey(model, [1, 2, 3], "deer")}, []

    def kept(deer):
        given.append(deer)
        return deer.mean()

    found = checked(walking(), forms[form](walking()), Pattern(kept, "deer"), replicates=10)
    assert len(given) == 11
    assert all(
        [*one.sizes.items()] == [*sizes.items()] and {*one.coords} == coords for one in given
    )
    assert given[-1].values == approx(next(iter(found.observed.values())).values)
    if form == "sites":
        assert (given[0].x.sel(site="s7"), given[0].y.sel(site="s7")) == SITES["s7"]


def test_a_bare_table_of_tracks_is_of_the_one_species_that_it_can_be(tmp_path):
    model = walking()
    fixes = collar(model, "deer", range(12), seed=1)
    whole = checked(model, Data(tracks={"deer": fixes})).table
    renamed = fixes.assign(id=fixes["id"].str[-1], speed=0.0)
    two = model.replace(state=[*model.state.values(), ss.Species("boar", initial=5)])
    pd.testing.assert_frame_equal(checked(model, renamed).table, whole)
    assert "step_length(deer)" in checked(two, fixes).table.index
    with pytest.raises(ss.ModelError, match=r"table of tracks.*Data\(tracks={'deer': table}\)"):
        checked(two, renamed)
    fixes.to_csv(tmp_path / "fixes.csv", index=False)
    with pytest.raises(ss.ModelError, match=r"Give tracks as Data\(tracks="):
        checked(model, tmp_path / "fixes.csv")
    assert "all the same" not in repr(checked(model.with_params({"deer.initial": 0}), fixes))


def test_a_model_without_chance_or_error_is_told_why_it_is_rejected():
    exact = growing().replace(observations={})
    counts = survey(exact, range(20), seed=1).round()
    found = checked(exact, counts)
    assert found.verdict == "rejected" and "surveys are all the same" in found.sentences[1]
    assert "all the same" not in repr(checked(growing(rate=1), counts))


def test_counts_that_are_all_zero_are_first_said_to_be_too_low():
    model = growing(error=Observation("poisson"))
    found = checked(model, 0 * survey(model, range(20), seed=1))
    assert "against" in found.sentences[3] and "show no" not in found.sentences[3]
