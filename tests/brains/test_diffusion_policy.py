"""The step lengths of a diffusion policy, against laws that are known."""

from pathlib import Path

import numpy as np
import pytest
import torch
from pytest import approx
from scipy import stats

import supersim as ss
from supersim.brains import Brain, Think, TimeOfDay
from supersim.learned.networks._diffusion_policy import DiffusionPolicy
from verification import brains as checks


def imitated(lengths, speed="1 m/hour", senses=(), episodes=1):
    """Free-running moves, after hourly tracks of these steps. Turns have a mean cosine of 0.7."""
    turns = np.random.default_rng(1).vonmises(0, 2, lengths.shape)
    places = np.insert(lengths * np.exp(1j * turns.cumsum(1)), 0, 0, axis=1).cumsum(1)
    brain = Brain(senses, speed=speed, network="diffusion", width=64)
    model, tracks = checks.walker(3600, Think("animal", brain)), checks.as_tracks(places, "1h")
    model = ss.brains.imitate(model, tracks, episodes=episodes, seed=1)
    return np.diff(checks.paths(ss.Simulation(model, seed=1), "animal", 96))


@pytest.mark.parametrize("speed", ["1 cm/hour", "100 km/hour"])
def test_gamma_steps_keep_their_mean_whatever_the_speed(speed):
    moves = imitated(np.random.default_rng(1).gamma(2, 50, (10, 500)), speed)
    assert abs(moves).mean() == approx(100, rel=0.04)  # 3 se, of the tracks and the run together
    assert stats.kstest(abs(moves).ravel(), stats.gamma(2, scale=50).cdf).statistic < 0.03
    assert np.cos(np.diff(np.angle(moves))).mean() > 0.4


def test_heavy_tails_rests_and_bouts_are_kept():
    rng = np.random.default_rng(1)
    is_active = (rng.random((10, 500)) < 0.1).cumsum(1) % 2
    lengths = rng.lognormal(4 * is_active, 1) * (is_active | (rng.random((10, 500)) < 0.7))
    found = abs(imitated(lengths, episodes=3))
    assert stats.ks_2samp(found.ravel(), lengths.ravel()).statistic < 0.04
    assert (found == 0).mean() == approx((lengths == 0).mean(), abs=0.03)
    ranks = [stats.spearmanr(x[:, 1:].ravel(), x[:, :-1].ravel())[0] for x in (found, lengths)]
    assert 0.6 * ranks[1] < ranks[0] < 1.1 * ranks[1]  # it is near 0 for independent steps


def test_a_daily_rhythm_is_learned_from_the_times_of_the_fixes():
    is_day = np.arange(480) % 24 >= 12
    lengths = np.random.default_rng(1).gamma(4, np.where(is_day, 25, 2.5), (10, 480))
    found = abs(imitated(lengths, senses=[TimeOfDay()], episodes=4))
    assert found[:, is_day[:96]].mean() > 5 * found[:, ~is_day[:96]].mean()


def test_the_sampler_keeps_the_spread_of_a_normal_in_few_passes():
    class Exact(DiffusionPolicy):
        def velocity(self, plan, level, seen):
            """The best prediction for data of sd 2."""
            cos, sin = (level * torch.pi / 2).cos(), (level * torch.pi / 2).sin()
            return plan * cos * sin * (1 - 4) / (4 * cos**2 + sin**2)

    assert Exact(2, 2, width=1).draw(None, torch.ones(1, 1)).item() == approx(2, rel=0.02)


def test_released_weights_fill_a_new_brain_and_can_be_trained_further(set_thresholds):
    path = Path(__file__).parents[1] / "formats/version-1/brains/diffusion.safetensors"
    old = Brain.load(path)
    filled = old._like("diffusion", 0, **old.card["sizes"]).with_weights(path)
    model = ss.Model(
        grid=ss.Grid((1, 1), cell="100 km", origin=(-50_000, -50_000)),
        step="1 min",
        state=[ss.Field("moss", unit="kg/ha", initial=4), ss.Species("deer", initial=5)],
        processes=[Think("deer", filled)],
    )
    runs = [ss.Simulation(m, seed=1) for m in (model, checks.with_brain(model, old))]
    assert np.array_equal(*(checks.paths(run, "deer", 10) for run in runs))
    set_thresholds(updates_on_tracks=1)
    further = ss.brains.imitate(model, checks.two_state_walk(1)[0], episodes=1, seed=1)
    assert ss.brains.brain_of(further).card["memory"] == old.card["memory"]
