"""A real scheduler and two worker processes, against local runs."""

import importlib.util
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
import xarray as xr

import supersim as ss

distributed = pytest.importorskip("distributed")

PLAN = {"replicates": 20, "seed": 4, "sweep": {"wolf.gain": [9, 13, 17]}, "every": "2 day"}


@pytest.fixture(scope="module")
def client():
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def flock(set_thresholds):
    """Its 60 worlds make 20 chunks."""
    set_thresholds(chunk_bytes=66_000)
    return ss.scenarios.load("wolf-sheep", size=22)


def same(one, other):
    xr.testing.assert_identical(one.load(), other.load())


def stop_at(share):
    def watch(done):
        if done >= share:
            raise KeyboardInterrupt

    return watch


@pytest.mark.parametrize("out", [None, "a.zarr", "a.nc"])
def test_a_cluster_gives_the_bits_of_a_local_run(client, flock, tmp_path, out):
    plan = PLAN | {"record": ["grass", "wolf.tracks", "sheep.budget"]}
    there = ss.run(flock, "6 day", scheduler=client, out=out and tmp_path / out, **plan)
    same(there, ss.run(flock, "6 day", out=out and tmp_path / f"local-{out}", **plan))
    assert not list(tmp_path.glob("*.parts"))


def test_a_worker_killed_midway_changes_nothing(client, flock, tmp_path):
    workers, killed = client.run(os.getpid), []

    def kill_one(done):
        if done > 0.2 and not killed:
            busy = [worker for worker, tasks in client.processing().items() if tasks]
            killed.append(workers[busy[0]])
            os.kill(killed[0], signal.SIGKILL)

    out = tmp_path / "a.zarr"
    there = ss.run(flock, "200 day", scheduler=client, out=out, progress=kill_one, **PLAN)
    same(there, ss.run(flock, "200 day", out=tmp_path / "local.zarr", **PLAN))
    client.wait_for_workers(2)
    assert killed[0] not in client.run(os.getpid).values()


def test_a_rerun_computes_only_what_is_missing_or_damaged(client, flock, tmp_path):
    out, plan = tmp_path / "a.nc", PLAN | {"seed": None}
    with pytest.raises(KeyboardInterrupt) as stopped:
        ss.run(flock, "200 day", scheduler=client, out=out, progress=stop_at(0.4), **plan)
    assert "a.nc.parts" in stopped.value.__notes__[0] and not out.exists()
    while any(client.run(lambda dask_worker: dask_worker.state.executing_count).values()):
        time.sleep(0.05)
    store = tmp_path / "a.nc.parts/worlds-0.zarr"
    done = sorted(int(note.stem) for note in store.glob("done/*.json"))
    size = json.loads((store / ".zattrs").read_text())["runs"][""]["cut"][1]
    assert 2 < len(done) < 60 / size
    (store / f"wolf.total/{done[0] // size}.0").unlink()

    with pytest.raises(ss.ModelError, match=r"another model or run.*sheep\.gain"):
        ss.run(flock.with_params({"sheep.gain": 4}), "200 day", scheduler=client, out=out, **plan)
    tasks = []
    with pytest.warns(UserWarning, match=r"60 worlds.*before"):
        there = ss.run(flock, "200 day", scheduler=client, out=out, progress=tasks.append, **plan)
    assert len(tasks) == -(-60 // size) - len(done) + 1
    plan["seed"] = int(there.attrs["seed"])
    same(there, ss.run(flock, "200 day", out=tmp_path / "local.nc", **plan))


@pytest.mark.filterwarnings("ignore:.*were done before")
def test_a_checkpoint_is_kept_and_is_not_mixed_with_a_local_one(client, flock, tmp_path):
    variants, tasks = {"a": flock, "b": flock.with_params({"sheep.gain": 4})}, []
    ss.run(variants, "2 day", scheduler=client, checkpoint=tmp_path, **PLAN)
    again = ss.run(
        variants, "2 day", scheduler=client, checkpoint=tmp_path, progress=tasks.append, **PLAN
    )
    same(again, ss.run(variants, "2 day", **PLAN))
    assert not tasks
    with pytest.raises(ss.ModelError, match="with a scheduler"):
        ss.run(variants, "2 day", checkpoint=tmp_path, **PLAN)


class Grow(ss.Process):
    reads = writes = ("n",)

    def __init__(self, amount):
        self.amount = amount
        super().__init__()

    def advance(self, worlds):
        worlds["n"] += self.amount


def growing(amount):
    return ss.Model(step="1 day", state=[ss.Field("n")], processes=[Grow(amount)])


def test_a_store_is_refused_once_a_process_of_ones_own_holds_another_number(client, tmp_path):
    ss.run(growing(1.0), "2 day", scheduler=client, checkpoint=tmp_path)
    with pytest.raises(ss.ModelError, match="code of grow"):
        ss.run(growing(5.0), "2 day", scheduler=client, checkpoint=tmp_path)


def test_a_task_that_outlives_its_run_cannot_write_to_the_next(client, tmp_path, monkeypatch):
    from supersim.engine.backends._dask import Cluster

    jobs, each = [], Cluster.each
    monkeypatch.setattr(
        Cluster, "each", lambda c, job, items: jobs.append(job) or each(c, job, items)
    )
    ss.run(growing(1.0), "2 day", scheduler=client, checkpoint=tmp_path / "a")
    shutil.rmtree(tmp_path / "a")
    ss.run(growing(5.0), "2 day", scheduler=client, checkpoint=tmp_path / "a")
    with pytest.raises(ss.ModelError, match="was replaced"):
        jobs[0](range(1))


NOTEBOOK = """
import supersim as ss

COST = 0.25

def tire(me):
    me.energy -= COST * ss.uniform(me)

@ss.rule("sheep")
def limp(me, p, world):
    tire(me)
"""


@pytest.mark.parametrize("home", ["a notebook", "a module"])
def test_a_users_own_rule_reaches_the_workers(client, flock, tmp_path, monkeypatch, home):
    scope = {"__name__": "__main__"}
    if home == "a module":
        (tmp_path / "my_rules.py").write_text(NOTEBOOK)
        spec = importlib.util.spec_from_file_location("my_rules", tmp_path / "my_rules.py")
        monkeypatch.setitem(sys.modules, "my_rules", importlib.util.module_from_spec(spec))
        scope = vars(sys.modules["my_rules"])
    exec(NOTEBOOK, scope)
    model = flock.replace({"wolf.hunt": [flock.processes[-2], scope["limp"]]})
    same(ss.run(model, "4 day", scheduler=client, **PLAN), ss.run(model, "4 day", **PLAN))


def test_failures_errors_and_warnings_come_back(client, tmp_path):
    @ss.rates(rate="1 /day")
    def explode(du, u, p):
        du.n += p.rate * u.n * u.n

    class Grumble(ss.Process):
        def advance(self, worlds):
            import warnings

            warnings.warn("It is cold here.", stacklevel=1)
            if worlds.time > 3 * 86400:
                raise ss.ModelError("It is too late.")

    state = [ss.Field("n", initial=1)]
    model = ss.Model(step="1 day", state=state, processes=[explode, Grumble()])
    with pytest.warns() as caught:
        result = ss.run(model, "2 day", sweep={"explode.rate": [0.1, 5]}, scheduler=client)
    assert result.failed.values.ravel().tolist() == [False, True]
    said = " ".join(str(warning.message) for warning in caught)
    assert "1 of 2 worlds failed" in said and "It is cold here." in said
    with pytest.raises(ss.ModelError, match="It is too late"):
        ss.run(model, "9 day", scheduler=client, out=tmp_path / "a.nc")
    assert not list(tmp_path.iterdir())

    locked = Grumble()
    locked.lock = threading.Lock()
    with pytest.raises(ss.ModelError, match="cannot be sent"):
        ss.run(ss.Model(step="1 day", state=state, processes=[locked]), "2 day", scheduler=client)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("method", ["smc", "abc"])
def test_a_fit_on_a_cluster_is_the_local_fit(client, method):
    """With chance in the model, so that smc takes particle filters."""
    model = ss.scenarios.load("birth-death").replace(
        observations={"animal": ss.inference.Observation("poisson")},
        priors={"animal.birth": "uniform(0, 1)"},
    )
    model = model.with_params({"animal.initial": 5})
    counts = xr.Dataset({"animal": ("time", [5, 6, 8, 7])}, {"time": [0, 1, 2, 3]}).to_dataframe()
    plan = {"method": method, "draws": 20, "particles": 20, "simulations": 2000, "seed": 1}
    fits = [
        ss.inference.fit(model, counts.reset_index(names="year"), scheduler=where, **plan)
        for where in (client, None)
    ]
    xr.testing.assert_equal(*(fit.posterior for fit in fits))
    assert np.ptp(fits[0].posterior["animal.birth"].values) > 0


@pytest.mark.parametrize("name", [None, "a.zarr"])
def test_training_data_from_a_cluster_are_the_local_data(client, flock, tmp_path, name):
    plan = {"replicates": 8, "duration": "4 day", "seed": 1}
    there = ss.surrogates.collect(flock, out=name and tmp_path / name, scheduler=client, **plan)
    xr.testing.assert_equal(there.load(), ss.surrogates.collect(flock, **plan))


def test_the_command_line_takes_an_address(client, tmp_path):
    command = [sys.executable, "-m", "supersim", "run", "birth-death", "--seed", "1", "--out"]
    subprocess.run(
        [*command, tmp_path / "a.nc", "--scheduler", client.scheduler.address], check=True
    )
    expected = ss.run(ss.scenarios.load("birth-death"), seed=1)
    with xr.open_dataset(tmp_path / "a.nc") as there:
        np.testing.assert_array_equal(there["animal.total"], expected["animal.total"])


def test_a_scheduler_that_is_not_there_is_a_clear_error(flock, set_thresholds):
    set_thresholds(scheduler_seconds=0.3)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(ss.ModelError, match="No Dask scheduler answers"):
            ss.run(flock, scheduler=f"tcp://127.0.0.1:{deaf.getsockname()[1]}")
    with pytest.raises(ss.ModelError, match="scheduler is an address"):
        ss.run(flock, scheduler=8786)
