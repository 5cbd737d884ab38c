import re

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import supersim as ss
from supersim.inference import Data, Pattern, fit, hindcast, survey, validate
from verification.inference import gompertz, own_output, twice_as_fast

PELTS = ss.io.dataset("hudson_bay_pelts")


def test_a_five_year_cycle_is_rejected_and_a_ten_year_one_is_not():
    wrong = validate(twice_as_fast(), PELTS, seed=1)
    assert not wrong.accepted and wrong.table.loc["period(hare)", "verdict"] == "model too low"
    assert wrong.table.loc["period(hare)", "median"] == approx(5.05, abs=0.15)
    assert validate(ss.scenarios.load("lotka-volterra"), PELTS, seed=1).accepted


def test_progress_is_told_as_the_worlds_pass_each_count():
    shares = []
    found = validate(twice_as_fast(), PELTS, replicates=20, seed=1, progress=shares.append)
    assert shares == approx(np.arange(1, len(PELTS) + 1) / len(PELTS))
    assert found.patterns.sizes["replicate"] == found.simulated.sizes["replicate"] == 20


def test_boreal_without_lynx_is_rejected():
    model = ss.scenarios.load("boreal", hares="field").with_params({"lynx.initial": 0})
    found = validate(model, PELTS, replicates=20, spin_up="5 year", seed=1)
    assert not found.accepted
    assert found.table.loc["period(lynx)", "verdict"] == "not in the model"
    assert found.table.loc["amplitude(hare)", "verdict"] == "model too low"


def test_a_models_own_output_passes_nine_times_in_ten(assert_mean):
    found = own_output(gompertz(), seed=1, sets=150, replicates=99)
    assert_mean(found["accepted"], 0.9)
    assert found["accepted"].mean() < 1 and found["patterns met"].mean() == approx(0.89, abs=0.05)


def test_worlds_are_surveyed_with_the_datas_gaps():
    data = survey(gompertz(), [1, 2, 3, 7, 8, 20], seed=1).assign(
        vole=lambda t: t.vole.mask(t.index == 3)
    )
    found = validate(
        gompertz(), data, [Pattern(lambda vole: vole.time.sum(), "vole")], replicates=10
    )
    assert found.table.iloc[0][["observed", "low", "high"]].tolist() == [38, 38, 38]


def test_runs_are_cut_into_pieces_as_long_as_the_data():
    exact = gompertz().replace(observations={})
    runs, data = (
        ss.run(exact, "34 year", replicates=5, seed=1),
        survey(exact, range(2000, 2010), seed=2),
    )
    found = validate(exact, data, [Pattern("mean", "vole")], runs=runs, spin_up="5 year")
    pieces = runs["vole.total"].values[:, 5:].reshape(15, 10)
    assert sorted(found.patterns.values.ravel()) == approx(sorted(pieces.mean(axis=1)))
    with pytest.raises(ss.ModelError, match="outside the run"):
        validate(exact, data, runs=runs, spin_up="30 year")


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_patterns_that_were_fitted_are_marked_and_held_out_ones_are_not():
    data, priors = survey(gompertz(), range(1, 41), seed=1), {"renew.noise": "uniform(0, 1)"}
    chosen, other = Pattern("variability", "vole"), Pattern("autocorrelation", "vole")
    found = fit(gompertz(), data[:20], priors=priors, patterns=[chosen], simulations=2000, seed=1)
    assert validate(found, data[:20], [chosen, other]).table.fitted.tolist() == [True, False]
    assert not validate(found, data.iloc[25:], [chosen, other]).table.fitted.any()


def test_a_period_and_a_lag_are_found_at_irregular_dates():
    years = np.sort(np.random.default_rng(1).uniform(0, 40, 60))
    waves = {
        n: np.exp(np.cos(2 * np.pi * (years - late) / 7))
        for n, late in (("hare", 0), ("lynx", 1.5))
    }
    data = pd.DataFrame(
        {"date": pd.Timestamp("1950") + pd.to_timedelta(years * 365.25, "D"), **waves}
    )
    observed = validate(ss.scenarios.load("lotka-volterra"), data, replicates=10).table.observed
    assert observed[["period(hare)", "lag(hare, lynx)"]].tolist() == approx([7, 1.5], abs=0.02)


def test_patterns_in_space_have_their_known_values():
    checkers = 1.0 + np.indices((6, 6)).sum(axis=0) % 2
    model = ss.Model(
        grid=ss.Grid((6, 6), cell="10 km"),
        step="1 day",
        state=[ss.Field("grass", initial=checkers), ss.Species("deer", initial=30)],
        processes=[ss.organisms.Walk("deer", diffusivity="5000 m^2/day")],
    )
    angles = 2 * np.pi * np.arange(60) / 30
    ring = pd.DataFrame(
        {"id": "a", "time": np.arange(60), "x": 1000 * np.cos(angles), "y": 1000 * np.sin(angles)}
    )
    data = Data(survey(model, [0], "grass", maps=True), tracks={"deer": ring})
    table = validate(model, data, replicates=50, seed=1).table
    assert table.loc["spatial_correlation(grass)", ["observed", "median"]].tolist() == approx(
        [-1, -1]
    )
    assert table.loc["step_length(deer)", "observed"] == approx(2000 * np.sin(np.pi / 30))
    assert table.loc["home_range(deer)", "observed"] == approx(15 * np.sin(np.pi / 15), rel=0.01)
    rayleigh = np.sqrt(2 * 5000) * np.sqrt(2 * np.log(2))
    assert table.loc["step_length(deer)", "median"] == approx(rayleigh, rel=0.07)


def test_too_few_points_for_a_pattern_are_named():
    with pytest.raises(ss.ModelError, match=r"period\(hare\).*8 times"):
        validate(twice_as_fast(), PELTS.head(5), [Pattern("period", "hare")])


def test_the_report_opens_offline_and_gives_each_verdict(tmp_path):
    wrong = validate(twice_as_fast(), PELTS, [Pattern("period", "hare", name="<b>period")], seed=1)
    forecasts = hindcast(
        gompertz(), survey(gompertz(), range(16), seed=1), ahead="2 year", replicates=200
    )
    ss.viz.report([wrong, forecasts], tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    text = re.sub(r"(?s)<script.*?>.*?</script>", "", page)
    assert "http" not in text and text.count("data-root-id") == 6
    assert "is rejected" in text and "model too low" in text and "AR(2)" in text
    assert "&lt;b&gt;period" in text
