import gc
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

# Compiled kernels stay beside the tests, out of the user's own cache.
os.environ.setdefault("SUPERSIM_CACHE", str(Path(__file__).parents[1] / ".kernel_cache"))

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


#: The slowest files go first, so that no worker is left alone with one at the end.
SLOWEST = ["test_browser", "test_training", "test_contract", "test_commands"]


def pytest_collection_modifyitems(items):
    places = {stem: place for place, stem in enumerate(SLOWEST)}
    items.sort(key=lambda item: places.get(item.path.stem, len(SLOWEST)))


def pytest_collection_finish():
    """Spare the garbage collector the million objects of torch, Numba and Panel."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture
def assert_mean():
    """Check that a sample's mean lies within four standard errors of a value."""

    def check(sample, expected):
        sample = np.asarray(sample, float).ravel()
        error = sample.std(ddof=1) / np.sqrt(len(sample))
        assert abs(sample.mean() - expected) <= 4 * error, f"{sample.mean()} ± {error} ≠ {expected}"

    return check
