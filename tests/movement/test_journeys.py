"""An animal that now and then travels between two far sites."""

import numpy as np
import pytest
from pytest import approx

import supersim as ss
from supersim.learned.movement import _journeys
from verification.brains import as_tracks

SITES, RATE = (0j, 3000 + 0j), 1 / 100


def commuting(steps, seed):
    rng, places, site = np.random.default_rng(seed), [SITES[0]], 0
    for _ in range(steps):
        way, noise = SITES[site] - places[-1], 40 * complex(*rng.normal(size=2))
        if abs(way) > 400:
            places.append(places[-1] + way / abs(way) * rng.uniform(300, 600) + noise)
        else:
            places.append(places[-1] + way / 2 + noise)
            site ^= rng.random() < RATE
    return as_tracks(np.array([places]) + 500_000 + 4_000_000j, "1h")


def journeys_a_step(tracks):
    east = tracks.x - 500_000
    sites = (east > 1500)[(east < 500) | (east > 2500)]
    return sites.astype(int).groupby(tracks.id).diff().abs().sum() / len(tracks)


@pytest.fixture(scope="module")
def tracks():
    return commuting(2500, 1)


@pytest.fixture(scope="module")
def fit(tracks):
    return ss.movement.fit(tracks, method="learned", seed=1)


def test_copies_travel_between_the_sites_about_as_often_as_the_animal(fit, tracks):
    copies = ss.movement.simulate(fit, tracks, "500 hour", copies=30, seed=1)
    assert journeys_a_step(copies) == approx(journeys_a_step(tracks), rel=0.3)


def test_the_density_of_a_step_with_journeys_adds_up_to_one(fit, tracks):
    """With no density for the usual steps, what is left is that of setting out and travelling."""
    steps, unit = fit._steps_of(tracks), fit.card["mean_length"]
    (block,) = fit._blocks(steps, np.array([2000]), 1)
    logs, angles = np.meshgrid(np.linspace(-3, 5, 80), np.linspace(0, 2 * np.pi, 240, False))
    moves = np.exp(logs + 1j * angles).ravel()
    seen = fit._seen(block).of(np.zeros(len(moves), int))
    seen = seen._replace(move=seen.move.new_tensor(np.c_[moves.real, moves.imag]))
    journey, none = fit.card["journey"], np.full(len(moves), -60.0)
    found = np.exp(_journeys.with_journeys(journey, [seen], none, np.zeros(len(moves), bool)))
    assert journey[0] == approx(RATE, rel=0.4) and unit < 150
    total = (found * abs(moves) ** 2).sum() * (8 / 79) * (2 * np.pi / 240)
    assert total == approx(journey[0] * journey[1], rel=0.02)
