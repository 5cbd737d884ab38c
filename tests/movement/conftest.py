"""One track with known coefficients, and a fit of each kind. Each new set of terms is compiled."""

import pytest

import supersim as ss
from verification.movement_coverage import MAPS, selecting, walk


@pytest.fixture(scope="session")
def tracks():
    return walk(selecting(), steps=1500)


@pytest.fixture(scope="session")
def selection(tracks):
    return ss.movement.fit(tracks, MAPS, seed=1)


@pytest.fixture(scope="session")
def remembering(tracks):
    return ss.movement.fit(tracks[:300], MAPS, terms=["...", "memory"], seed=1)


@pytest.fixture(scope="session")
def learned(tracks):
    return ss.movement.fit(tracks, MAPS, method="learned", seed=1)


@pytest.fixture(params=["selection", "learned"])
def either(request):
    return request.getfixturevalue(request.param)
