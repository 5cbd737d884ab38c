import gc
import os
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

from supersim.cli import main
from supersim.engine.backends._backend import Backend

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


@pytest.fixture(autouse=True, scope="session")
def spoilt_work_space():
    """Fresh memory is mostly zero, which would hide a kernel that reads what it has not written."""
    empty = Backend.empty

    def spoilt(*arguments):
        array = empty(*arguments)
        array.view(np.uint8)[...] = 0x7B
        return array

    Backend.empty = spoilt


#: Private sizes and waits. A test changes one so that a small case takes the path of a large one.
THRESHOLDS = {
    "scheduler_seconds": "supersim.engine.backends._dask._TIMEOUT",
    "rows_to_split": "supersim.engine.backends._threads._ROWS_TO_SPLIT",
    "chunk_bytes": "supersim.engine.backends._devices.CHUNK_BYTES",
    "inlined_laws": "supersim.engine.ode._rates_stage._MOST_LAWS",
    "grace_seconds": "supersim.engine.output._checkpoint._GRACE",
    "record_buffer": "supersim.engine.output._record_observer._BUFFER_WORDS",
    "row_file_block": "supersim.engine.output._row_files.RowFile.block",
    "stored_block_values": "supersim.engine.output._stores._BLOCK_VALUES",
    "cells_to_prefetch": "supersim.engine.rules._requests._CELLS_TO_PREFETCH",
    "rows_to_sort": "supersim.engine.state._indexes._ROWS_TO_SORT",
    "memory_block": "supersim.engine.state._memory.BLOCK",
    "forcing_block_values": "supersim.fields.weather._record._BLOCK_VALUES",
    "cells_to_fuse": "supersim.fields.transport._stencil._FUSED_FROM",
    "embedded_values": "supersim.io.models._references._MOST_EMBEDDED",
    "csv_rows": "supersim.io.results._store._CSV_ROWS",
    "track_rows": "supersim.io.results._fixes._ROWS",
    "updates_on_tracks": "supersim.learned.brains._on_tracks._UPDATES",
}


@pytest.fixture
def set_thresholds(monkeypatch):
    """Change some of `THRESHOLDS` until the test ends."""

    def change(**values):
        for name, value in values.items():
            monkeypatch.setattr(THRESHOLDS[name], value)

    return change


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    """Run a command line in an empty folder, and return its status and all that it printed."""
    monkeypatch.chdir(tmp_path)

    def call(line):
        monkeypatch.setattr(sys, "argv", ["supersim", *shlex.split(line)])
        with pytest.raises(SystemExit) as end:
            main()
        return end.value.code, "".join(capsys.readouterr())

    return call


@pytest.fixture
def saved_bytes(tmp_path_factory):
    """The file that a trained network saves: its weights and its card."""

    def read(network):
        network.save(path := tmp_path_factory.mktemp("saved") / "network.safetensors")
        return path.read_bytes()

    return read


@pytest.fixture
def assert_mean():
    """Check that a sample's mean lies within four standard errors of a value."""

    def check(sample, expected):
        sample = np.asarray(sample, float).ravel()
        error = sample.std(ddof=1) / np.sqrt(len(sample))
        assert abs(sample.mean() - expected) <= 4 * error, f"{sample.mean()} ± {error} ≠ {expected}"

    return check
