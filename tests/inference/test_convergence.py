"""A fit finds every mode and weighs it rightly, or says that it has failed."""

import math

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.special import ndtr

import supersim as ss
from supersim.cli import main
from supersim.inference import Fit, Observation, fit, validate
from supersim.inference.fitting import _abc, _diagnostics, _smc_runs

YEARS = np.arange(1, 61)


@ss.rule("worlds", period="9 year", swing=1.0)
def cycle(me, p, world):
    me.vole = 100 * math.exp(p.swing * math.sin(2 * math.pi * (world.time + world.dt) / p.period))


VOLES = ss.Model(
    step="1 year",
    duration="60 year",
    state=[ss.Field("vole", initial=100, per="world")],
    processes=[cycle],
    observations={"vole": "lognormal"},
    priors={"cycle.period": "uniform(2, 20)", "cycle.swing": "uniform(0, 3)"},
)


def counts(periods):
    logs = np.sin(2 * np.pi * YEARS / periods) + np.random.default_rng(1).normal(0, 0.2, 60)
    return pd.DataFrame({"year": YEARS, "vole": 100 * np.exp(logs)})


def sampled(likelihood, d, *, is_exact=True):
    rng, draws = np.random.default_rng(1), 4000 if is_exact else 400
    return _smc_runs.sample(likelihood, (draws, d), rng, lambda _: None, is_exact=is_exact)


@pytest.mark.parametrize("misleading", [YEARS <= 15, YEARS > 42])
def test_a_period_that_most_counts_favour_is_found_whichever_ones_mislead(misleading):
    found = fit(VOLES, counts(np.where(misleading, 9, 3.7)), seed=1)
    assert found.converged and (abs(found.posterior["cycle.period"] - 3.7) < 0.1).mean() > 0.99


@pytest.mark.parametrize("is_exact", [True, False])
def test_two_modes_have_the_weights_and_the_evidence_that_the_prior_gives_them(is_exact):
    noise = np.random.default_rng(2)

    def likelihood(z, times):
        """Only the square of z + 0.5 is seen, so z is 0.5 or -1.5."""
        logs = -0.5 * ((abs(z[:, :1] + 0.5) - 1) / 0.02) ** 2
        return logs if is_exact else logs + noise.normal(-0.125, 0.5, logs.shape)

    cloud, runs = sampled(likelihood, 2, is_exact=is_exact)
    masses = 0.02 * np.exp(-0.5 * np.array([0.5, -1.5]) ** 2)
    error = 4 * math.sqrt(0.2 / (len(cloud.points) / 2))
    assert (cloud.points[:, 0] > -0.5).mean() == approx(masses[0] / masses.sum(), abs=error)
    assert cloud.log_evidence == approx(np.log(masses.sum()), abs=0.3)
    assert _diagnostics.agree(runs)


def test_runs_that_each_find_another_of_many_narrow_modes_do_not_agree():
    def likelihood(z, times):
        return -0.5 * ((ndtr(z) * 40 % 1 - 0.5) ** 2).sum(axis=1, keepdims=True) / 1e-4**2

    assert not _diagnostics.agree(sampled(likelihood, 4, is_exact=False)[1])


@pytest.mark.parametrize("r_hats", [[1.3, 1.2, 1.1, 1.0], [1.3, 1.2, 1.25]])
def test_runs_with_a_filter_move_on_for_as_long_as_they_come_closer(r_hats, monkeypatch):
    left = iter(r_hats)
    monkeypatch.setattr(_smc_runs, "highest_r_hat", lambda runs: next(left))
    sampled(lambda z, times: -0.5 * z[:, :1] ** 2, 2, is_exact=False)
    assert not [*left]


def test_runs_of_abc_that_disagree_go_on_and_are_kept_apart():
    rng, sizes = np.random.default_rng(1), []

    def simulate(points):
        """The runs take turns, and meet two different simulators."""
        sizes.append(len(points))
        patterns = points + len(sizes) % 2 + rng.normal(0, 0.2, points.shape)
        return patterns, np.ones(len(points), bool)

    runs, _ = _abc.sample(simulate, np.zeros(1), 1, 4000, rng, lambda _: None)
    assert sum(sizes) == 6000 and not _diagnostics.agree(runs)


@pytest.mark.parametrize(
    ("apart", "converged", "said"), [(0.2, True, ""), (1.1, True, "rough"), (2, False, "failed")]
)
def test_runs_of_abc_that_overlap_are_rough_and_those_further_apart_have_failed(
    apart, converged, said, monkeypatch, recwarn
):
    runs = 0.1 * (
        np.random.default_rng(1).normal(size=(2, 400, 3)) + np.reshape([0, apart], (2, 1, 1))
    )
    monkeypatch.setattr(_abc, "sample", lambda *_: (runs, []))
    flu = ss.io.dataset("boarding_school_influenza")
    found = fit(ss.scenarios.load("epidemic"), flu, method="abc", seed=1)
    about_runs = " ".join(text for text in found.warnings if "independent runs" in text)
    assert found.converged == converged and said in about_runs and bool(said) == bool(about_runs)


def test_starts_that_reach_two_equal_optima_have_failed():
    model = VOLES.replace(observations={"vole": Observation("lognormal", sigma=0.2)})
    priors = {"cycle.period": "uniform(0.7, 3.5)", "cycle.swing": None}  # 0.75 looks like 3
    with pytest.warns(UserWarning, match=r"different values.*cycle.period"):
        found = fit(model, counts(3)[:12], priors=priors, method="gradient", seed=1)
    assert not found.converged


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_failed_fit_says_so_wherever_it_is_shown(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(_diagnostics, "MOST_R_HAT", 0.5)
    monkeypatch.setattr(_smc_runs, "_EXACT", _smc_runs._EXACT[:1])
    monkeypatch.chdir(tmp_path)
    (flu := ss.io.dataset("boarding_school_influenza")).to_csv("flu.csv", index=False)
    words = "fit epidemic flu.csv --out flu.nc --report flu.html --draws 400 --seed 1"
    monkeypatch.setattr("sys.argv", ["supersim", *words.split()])
    with pytest.raises(SystemExit) as end:
        main()
    assert end.value.code == 1 and capsys.readouterr().out.startswith("FAILED to converge")
    assert "The fit of epidemic has failed" in (tmp_path / "flu.html").read_text(encoding="utf-8")
    found = Fit.load("flu.nc")
    assert not found.converged and "independent runs disagree" in repr(found)
    with pytest.warns(UserWarning, match="This fit failed to converge"):
        validate(found, flu, replicates=20, seed=1)
