import tracemalloc

import numpy as np
import pytest
from catalogue import MASK, USES, world
from pytest import approx

import supersim as ss
from supersim.engine.stages._kernel_stage import KernelProcess
from supersim.engine.state import _memory
from supersim.engine.state._memory import MemoryLimit

WITH_NUMPY = {
    type(use[-1]).__name__: use
    for use in USES
    if isinstance(use[-1], KernelProcess)
    and type(use[-1]).__module__.split(".")[1] in ("fields", "organisms", "hybrid")
}


def traced_peak(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.fixture
def most(monkeypatch):
    """In a list, the most that has been charged to a limit."""
    most, charge = [0], MemoryLimit.charge

    def noting(budget, size, what):
        charge(budget, size, what)
        most[0] = max(most[0], budget._used)

    monkeypatch.setattr(MemoryLimit, "charge", noting)
    return most


@pytest.mark.parametrize("name", WITH_NUMPY)
def test_a_process_takes_little_more_memory_than_it_is_charged(name, most):
    use = WITH_NUMPY[name]
    ss.run(world(use), "2 day", threads=1)  # compiling is not counted
    if use[-1].subject == "deer":
        large = world(use).with_params({"deer.initial": 300_000})
    else:
        large = world(use, np.tile(MASK, (100, 100)))
    large = large.replace({"roughen": None})
    most[0] = 0
    assert traced_peak(lambda: ss.run(large, "2 day", threads=1, seed=1)) < 1.2 * most[0]


def test_a_table_that_grows_lets_go_of_the_old_work_space(most):
    model = ss.Model(
        grid=ss.Grid((4, 4)),
        step="1 day",
        discrete=True,
        state=[
            ss.Field("grass", unit="kg/ha", initial=300),
            ss.Species("deer", initial=20_000),
            ss.Species("wolf", initial=3),
        ],
        processes=[
            ss.organisms.BirthDeath("deer", birth="0.7 /day", death="0 /day"),
            ss.hybrid.Graze("deer", "grass", appetite="1 kg/day"),
            ss.organisms.Hunt("wolf", "deer", search="1e-6 m^2/day", handling="0.2 day"),
        ],
    )
    ss.run(model, "1 day", threads=1)
    peak = traced_peak(lambda: ss.run(model, "3 day", threads=1, seed=1))
    assert peak < 1.3 * most[0]


@pytest.mark.parametrize("name", ["Landscape", "Weather", "Dispersal", "Release", "Advection"])
def test_the_size_of_a_block_leaves_no_trace(name, set_thresholds):
    def outcome():
        live = ss.Simulation(world(WITH_NUMPY[name]), replicates=3, seed=1)
        live.step(4)
        return live.look(["a", "b", "rain", "air", "deer.tracks"])

    whole = outcome()
    set_thresholds(memory_block=1)
    for key, values in outcome().data_vars.items():
        if values.dtype.kind in "fi":
            assert values.values == approx(whole[key].values, rel=1e-12, nan_ok=True)


def test_a_release_that_cannot_fit_is_refused_before_it_takes_memory():
    model = ss.Model(grid=ss.Grid((4, 4)), step="1 day", state=[ss.Species("a", initial=3)])
    live = ss.Simulation(model, replicates=2, memory="50 MB")

    def too_many():
        with pytest.raises(ss.MemoryLimitError, match="Release fewer"):
            live.release("a", 20_000_000, x=1, y=2)

    assert traced_peak(too_many) < 1e6
    assert traced_peak(lambda: live.release("a", 100_000, x=1, y=2)) < 50e6
    assert live.look()["a.total"].values.tolist() == [100_003] * 2


def test_a_simulation_and_its_result_share_one_limit():
    model = ss.Model(grid=ss.Grid((500, 500)), step="1 day", state=[ss.Field("a")])
    live = ss.Simulation(model, replicates=4, threads=1, memory="30 MB")
    for _ in range(3):
        live.run("1 day", record="a")
    with pytest.raises(ss.MemoryLimitError, match="needs about"):
        live.run("2 day", record="a")


@pytest.mark.parametrize(
    ("line", "top", "file", "held", "endless"),
    [
        ("0::/job/step", "", "memory.max", "anon", "max"),
        ("4:memory:/job/step", "memory", "memory.limit_in_bytes", "total_rss", str(2**63 - 4096)),
    ],
)
def test_the_default_follows_the_tightest_cgroup_above_the_process(
    line, top, file, held, endless, tmp_path, monkeypatch
):
    job = tmp_path / top / "job"
    (job / "step").mkdir(parents=True)
    (job / "step" / file).write_text(endless + "\n")
    (job / file).write_text(f"{10**12 + 10**8}\n")
    (job / "memory.stat").write_text(f"file 999\n{held} {10**12}\n")
    (tmp_path / "own").write_text(f"3:cpu,cpuacct:/other\n{line}\n")
    monkeypatch.setattr(_memory, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(_memory, "_GROUPS", tmp_path)
    assert MemoryLimit(None).limit == 0.5e8


def test_the_default_on_a_dask_worker_follows_its_limit():
    distributed = pytest.importorskip("distributed")
    model = ss.Model(grid=ss.Grid((9000, 9000)), step="1 day", state=[ss.Field("a")])
    how = {"n_workers": 1, "memory_limit": "1 GB", "dashboard_address": None}
    with distributed.LocalCluster(**how) as cluster:
        with pytest.raises(ss.MemoryLimitError, match=r"may use [1-4]\d\d MB"):
            ss.run(model, "1 day", scheduler=cluster)
        for _ in range(2):
            ss.run(model.replace(grid=ss.Grid((4500, 4500))), "1 day", scheduler=cluster)


def test_an_absurd_size_is_told_in_a_few_digits():
    model = ss.Model(state=[ss.Field("u")], step="1 day")
    with pytest.raises(ss.MemoryLimitError, match=r"about \d\.\de\+\d\d TB"):
        ss.run(model, "1e15 day", replicates=10**6)


@pytest.mark.parametrize(("replicates", "kept"), [(1, 32), (3, 36)])
def test_tracks_take_little_more_than_their_varying_columns(replicates, kept):
    """Those are id, x, y and time, and perhaps the replicate."""
    deer = ss.Species("deer", initial=1500 // replicates)
    model = ss.Model(grid=ss.Grid((9, 9)), step="1 day", start="2001-01-01", state=[deer])
    fixes, found = 1500 * 500, []

    def run(bytes_a_fix):
        plan = {"replicates": replicates, "seed": 1, "threads": 1, "record": "deer.tracks"}
        found.append(ss.run(model, "499 day", memory=bytes_a_fix * fixes, **plan))

    with pytest.raises(ss.MemoryLimitError, match=r"record of deer\.tracks") as stop:
        run(kept + 10)
    assert 0.9 * fixes < stop.value.result.sizes["deer.fix"] < fixes
    assert traced_peak(lambda: run(kept + 14)) < 1.15 * (kept + 12) * fixes
    tracks = {str(name).split(".")[-1]: column.values for name, column in found[0].items()}
    assert (tracks["count"] == 1).all() and not tracks["parent"].any()
    assert (tracks["time"].reshape(-1, 500) == found[0].time.values).all()
    live = ss.Simulation(model, replicates=replicates, seed=1).individuals("deer")
    live = live.sortby(["replicate", "id"])
    for key in ("replicate", "id", "x", "y"):
        assert (live[key].values == tracks[key].reshape(-1, 500).T).all()


def test_the_tracks_of_variants_are_charged_for_being_joined(most):
    model = ss.Model(grid=ss.Grid((9, 9)), step="1 day", state=[ss.Species("deer", initial=500)])
    variants, plan = {"as it is": model, "the same": model}, {"threads": 1, "record": "deer.tracks"}
    ss.run(variants, "1 day", **plan)
    peak = traced_peak(lambda: ss.run(variants, "299 day", replicates=2, **plan))
    assert 0.7 * most[0] < peak < 1.2 * most[0]
