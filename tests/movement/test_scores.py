"""The log score is that of a proper density, which simulated steps follow."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import supersim as ss
from verification.movement_coverage import FOREST, TRUTH, at, selecting, walk


def places_of(tracks):
    return tracks.x.values + 1j * tracks.y.values


def true_score(tracks, log_weight=None):
    """Of all steps but the first. The mean weight is found from random steps."""
    places, rng = places_of(tracks), np.random.default_rng(1)
    moves, lengths = np.diff(places), stats.gamma(TRUTH["shape"], scale=1 / TRUTH["rate"])
    found = lengths.logpdf(abs(moves[1:])) - np.log(abs(moves[1:]))
    found += stats.vonmises.logpdf(np.angle(moves[1:] / moves[:-1]), TRUTH["kappa"])
    if log_weight:
        size = 1000, len(found)
        angles = np.angle(moves[:-1]) + rng.vonmises(0, TRUTH["kappa"], size)
        others = places[1:-1] + lengths.rvs(size, rng) * np.exp(1j * angles)
        found += log_weight(places[2:], 0) - np.log(np.exp(log_weight(others, 0)).mean(axis=0))
    return -found.mean()


def test_gamma_and_von_mises_steps_get_their_true_score():
    found, fresh = ss.movement.fit(walk(steps=1500), seed=1), walk(steps=400, seed=2)
    assert found.log_score(fresh, fresh.time[1]) == approx(true_score(fresh), abs=0.01)


def test_a_fit_comes_near_the_true_score_and_does_not_beat_it(selection, learned):
    fresh = walk(selecting(), steps=800, seed=2)
    best = true_score(fresh, selecting())
    assert true_score(fresh) > best + 0.05
    assert selection.log_score(fresh, fresh.time[1]) == approx(best, abs=0.015)
    assert best - 0.015 < learned.log_score(fresh, fresh.time[1]) < best + 0.15


@pytest.mark.parametrize("kind", ["remembering", "learned"])
def test_a_step_is_judged_by_the_earlier_fixes_of_its_animal_alone(kind, tracks, request):
    score, time = request.getfixturevalue(kind).log_score, tracks.time
    first, second = score(tracks[:61], time[40]), score(tracks[:81], time[60])
    assert score(tracks[:81], time[40]) == approx((first + second) / 2, abs=1e-5)
    beside = pd.concat([tracks[:35].assign(id=-1, x=tracks.x + 30), tracks[:61]])
    assert score(beside, time[40]) == approx(first, abs=1e-5)
    assert score(tracks[35:61], time[40]) != approx(first, abs=1e-4)


@pytest.mark.parametrize("kind", ["selection", "remembering", "learned"])
def test_simulated_steps_follow_the_likelihood(kind, tracks, request):
    """Over draws from a density p, the mean of q / p is 1 for any density q with thinner tails.

    Here q is even over a part of a ring, so p must be right in size as well as in shape.
    """
    found, past = request.getfixturevalue(kind), tracks[:13]
    copies = ss.movement.simulate(found, past, "2 hour", copies=20_000, seed=1)
    ends, (before, here) = places_of(copies)[1::2], places_of(past)[-3:-1]
    ring = (abs(ends - here) > 30) & (abs(ends - here) < 200)
    radii, angles = np.meshgrid(np.arange(32.5, 200, 5), np.linspace(0, 2 * np.pi, 200, False))
    lattice = here + radii * np.exp(1j * angles)
    for part in (
        lambda z: at(FOREST, z),
        lambda z: ~at(FOREST, z) & (((z - here) / (here - before)).real < 0),
    ):
        area = (part(lattice) * radii).sum() * 5 * 2 * np.pi / 200
        inside = ends[ring & part(ends)]
        inverses = [
            np.exp(found.log_score(ending_at(past, end), past.time[11])) for end in inside[:60]
        ]
        error = stats.sem(inverses) / np.mean(inverses)
        assert np.mean(inverses) * len(inside) / len(ends) == approx(area, rel=3 * error + 0.03)


def ending_at(tracks, end):
    return tracks.assign(x=np.r_[tracks.x[:-1], end.real], y=np.r_[tracks.y[:-1], end.imag])
