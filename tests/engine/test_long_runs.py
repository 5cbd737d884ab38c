"""Streaming, checkpoints, kills and full disks."""

import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import supersim as ss
from supersim import organisms
from supersim.cli import main
from supersim.engine.loop._program import Program

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals and fork")
RECORD = ["grass", "deer.tracks", "deer.pedigree", "grass.budget", "deer.density"]
OPTIONS = {"replicates": 3, "seed": 5, "sweep": {"deer.initial": [20, 40]}, "record": RECORD}


def herd(start="2001-01-01"):
    return ss.Model(
        grid=ss.Grid((5, 7), cell="100 m", crs="EPSG:32611", origin=(340_620, 3_917_730)),
        step="1 week",
        start=start,
        state=[ss.Field("grass", unit="kg/ha", initial=300), ss.Species("deer", initial=30)],
        processes=[
            ss.fields.Regrowth("grass", rate="2 /year", capacity="400 kg/ha"),
            organisms.Parentage("deer"),
            organisms.Walk("deer", diffusivity="0.1 km^2/year"),
            ss.hybrid.Graze("deer", "grass", appetite="1 kg/day"),
            organisms.BirthDeath("deer", birth="2 /year", death="2 /year"),
        ],
    )


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch, set_thresholds, tmp_path):
    """Several chunks of worlds, blocks of records and parts of a sort."""
    monkeypatch.chdir(tmp_path)
    set_thresholds(chunk_bytes=15_000, stored_block_values=2_000, csv_rows=500, row_file_block=700)


def one_step(program, batch, tick, most, *others, take=Program._take):
    """In place of as many as the driver can take at once."""
    take(program, batch, tick, 1, *others)


def stopped(monkeypatch, after, call):
    """Send Ctrl-C to a run once it has taken some steps."""
    count = iter(range(1, 10**6))

    def counted(*arguments):
        one_step(*arguments)
        if next(count) == after:
            signal.raise_signal(signal.SIGINT)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt) as stop:
        patch.setattr(Program, "_take", counted)
        call()
    assert "Run the same again" in stop.value.__notes__[0]


def files(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def script(code, *arguments):
    """With the model and options above."""
    head = f"import runpy; globals().update(runpy.run_path({__file__!r}, run_name='__main__'))\n"
    command = [sys.executable, "-c", head + textwrap.dedent(code), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=500)
    assert done.returncode == 0, done.stderr[-2000:]
    return done.stdout


@pytest.mark.parametrize("name", ["a.nc", "a.zarr"])
@pytest.mark.parametrize("calendar", ["standard", "360_day", None])
def test_a_streamed_result_is_that_of_a_run_in_memory(name, calendar):
    model = herd().replace(calendar=calendar) if calendar else herd(None)
    models = {"herd": model, "still": model.replace({"deer.walk": None})}
    for what in (model, models):
        streamed = ss.run(what, "40 week", **OPTIONS, out=name)
        xr.testing.assert_identical(streamed, ss.run(what, "40 week", **OPTIONS))
        streamed.close()
    assert os.listdir() == [name]


def test_a_streamed_csv_is_whole():
    options = OPTIONS | {"record": "grass"}
    ss.run(herd(), "20 week", **options, out="a.csv")
    table, result = (
        pd.read_csv("a.csv"),
        ss.run(herd(), "20 week", **options),
    )
    assert np.allclose(table["grass"], result["grass"].values.ravel(), rtol=1e-15, atol=0)
    assert table.time.unique().tolist() == result.time.dt.strftime("%F").values.tolist()


def test_a_run_stopped_again_and_again_is_the_uninterrupted_run(monkeypatch):
    def call(**more):
        return ss.run(herd(), "30 week", every="4 week", **OPTIONS | more)

    for after in (1, 3, 28, 7):
        stopped(monkeypatch, after, lambda: call(checkpoint="saved", threads=1))
    xr.testing.assert_identical(call(checkpoint="saved", seed=None, threads=2), call())


def test_failed_worlds_and_a_model_without_steps_resume(monkeypatch):
    @ss.rates(rate="1 /year")
    def burst(du, u, p):
        du.mass += p.rate * u.mass**2

    model = ss.Model(state=[ss.Field("mass", initial=1)], processes=[burst])
    options = {"every": "0.25 year", "seed": 1, "sweep": {"mass.initial": [0.1, 2]}}
    stopped(monkeypatch, 5, lambda: ss.run(model, "3 year", **options, checkpoint="saved"))
    with pytest.warns(RuntimeWarning, match="1 of 2 worlds failed") as warned:
        resumed = ss.run(model, "3 year", **options, checkpoint="saved")
        xr.testing.assert_identical(resumed, ss.run(model, "3 year", **options))
    assert len({str(warning.message) for warning in warned}) == 1


def test_a_hundred_steps_equal_forty_and_sixty_more_in_a_new_process():
    ss.run(herd(), "40 week", **OPTIONS, checkpoint="saved")
    printed = script("""
        taken = set()
        Program._take = lambda *given: taken.add(given[2].number) or one_step(*given)
        ss.run(herd(), "100 week", **OPTIONS, checkpoint="saved", out="a.nc")
        print(len(taken))
    """)
    assert int(printed) == 60
    xr.testing.assert_identical(xr.load_dataset("a.nc"), ss.run(herd(), "100 week", **OPTIONS))


@posix_only
def test_twenty_kills_change_no_bit():
    """Each life is a fork that kills itself: between steps, or amid one kind of write."""
    Path("a.nc").write_text("earlier")
    printed = script("""
        import itertools, json
        from supersim.engine.output._stores import DiskStore
        from supersim.io.results._hdf5_file import DeferredErrorFile

        def die(*_):
            os.kill(os.getpid(), signal.SIGKILL)

        def on_call(owner, name, number, before):
            real, calls = getattr(owner, name), itertools.count(1)
            def call(*given, **keywords):
                if next(calls) == number:
                    die(before(real, *given))
                return real(*given, **keywords)
            setattr(owner, name, call)

        def steps():
            chunks = json.loads(Path("saved/checkpoint.json").read_text())["runs"][""]["chunks"]
            return sum(chunk["steps"] for chunk in chunks)

        KILLS = [
            (Program, "_take", 5, lambda *_: None),
            (DiskStore, "_write", 40, lambda real, store, path, place, data:
                real(store, path, place, data[:len(data) // 2] + b"torn")),
            (np, "savez", 5, lambda real, file: (file.write(b"PK torn"), file.flush())),
            (Path, "write_text", 5, lambda real, path, text: real(path, text[:len(text) // 2])),
            (Path, "unlink", 4, lambda *_: None),
        ]
        ss.run(herd(), "2 week", **OPTIONS, out="warm.nc").close()
        for kill in [*(KILLS * 4)[:19], (DeferredErrorFile, "write", 30, lambda *_: None), None]:
            if not (child := os.fork()):
                kill and on_call(*kill)
                ss.run(herd(), "120 week", **OPTIONS, out="a.nc", checkpoint="saved",
                       checkpoint_every="1 ns", threads=1, overwrite=True)
                os._exit(0)
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            print(status, steps(), Path("a.nc").read_bytes() == b"earlier")
    """)
    statuses, steps, is_spared = zip(*map(str.split, printed.splitlines()), strict=True)
    assert statuses == ("-9",) * 20 + ("0",) and is_spared == ("True",) * 20 + ("False",)
    assert (np.diff([0, *map(int, steps[:20])]) > 0).all()
    xr.testing.assert_identical(xr.load_dataset("a.nc"), ss.run(herd(), "120 week", **OPTIONS))
    assert sorted(os.listdir()) == ["a.nc", "saved", "warm.nc"]


@posix_only
def test_sigterm_saves_and_the_same_command_resumes(monkeypatch):
    line = "run birth-death --replicates 4 --duration 5year --out a.nc --checkpoint saved".split()
    code = """
        def counted(*given):
            one_step(*given)
            if given[2].number == 20:
                os.kill(os.getpid(), signal.SIGTERM)
        Program._take, sys.stderr = counted, sys.stdout
        try:
            main()
        except SystemExit as end:
            print(end.code)
    """
    assert script(code, *line).endswith("Run the same again to go on.\n143\n")
    assert not Path("a.nc").exists()
    monkeypatch.setattr(sys, "argv", ["supersim", *line])
    with pytest.raises(SystemExit, match="0"):
        main()
    result = xr.load_dataset("a.nc")
    xr.testing.assert_identical(ss.experiments.repeat(result), result)


@posix_only
def test_a_full_disk_is_named_and_destroys_nothing():
    """A limit on the size of files fails writes as a full disk does."""
    ss.run(herd(), "10 week", **OPTIONS, checkpoint="saved", out="a.nc").close()
    result = ss.run(herd(), "60 week", **OPTIONS)
    ss.io.write_result(result, "b.zarr")
    before = files("b.zarr"), Path("a.nc").read_bytes()
    printed = script("""
        import resource
        result = ss.run(herd(), "60 week", **OPTIONS)
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
        for call in (
            lambda: ss.run(herd(), "60 week", **OPTIONS, checkpoint="saved", out="a.nc"),
            lambda: ss.run(herd(), "60 week", **OPTIONS, out="a.nc"),
            lambda: ss.io.write_result(result, "a.nc"),
            lambda: ss.io.write_result(result, "b.zarr"),
            lambda: ss.io.write_result(result["grass"], "c.csv"),
            lambda: ss.io.write_raster(result["grass"][0, 0], "d.tif"),
        ):
            try:
                call()
            except OSError as error:
                print(error)
    """)
    assert printed.count("the disk is full") == 6
    assert (files("b.zarr"), Path("a.nc").read_bytes()) == before
    assert sorted(os.listdir()) == ["a.nc", "b.zarr", "saved"]
    xr.testing.assert_identical(ss.run(herd(), "60 week", **OPTIONS, checkpoint="saved"), result)


@posix_only
def test_hdf5_reads_back_what_it_wrote_on_a_full_disk_and_lazy_data_stop():
    """It would otherwise read memory that was never set, and now and then crash."""
    printed = script("""
        import resource, dask.array
        from supersim.io.results._hdf5_file import DeferredErrorFile
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
        data, back, blocks = os.urandom(30_000), bytearray(b"x" * 30_005), []
        with pytest.raises(OSError, match="too large"), DeferredErrorFile(Path("a")) as file:
            file.write(data[:25_000]), file.write(data[25_000:])
            print(file.seek(0, os.SEEK_END), file.seek(0), file.readinto(back))
        print(back == data + bytes(5))
        noise = dask.array.random.random((100, 200_000), chunks=(1, -1))
        noise = noise.map_blocks(lambda b: blocks.append(1) or b, meta=np.zeros((0, 0)))
        with pytest.raises(OSError, match="the disk is full"):
            ss.io.write_result(xr.DataArray(noise), "a.nc")
        print(len(blocks) < 20)
    """)
    assert printed.split() == ["30000", "0", "30005", "True", "True"]


def test_a_run_too_large_for_the_disk_is_refused_at_once():
    with pytest.raises(ss.ModelError, match="TB of disk"):
        model = herd().replace(grid=ss.Grid((500, 500)))
        ss.run(model, "1000 year", replicates=10_000, record="grass", out="a.nc")
    assert os.listdir() == []


@pytest.mark.parametrize("pattern", ["checkpoint.json", "*/0.bin", "*/*.0.bin", "*/state-*"])
@pytest.mark.parametrize("harm", ["cut", "change", "remove"])
def test_a_damaged_checkpoint_is_named_and_left_alone(monkeypatch, pattern, harm):
    def call():
        ss.run(herd(), "30 week", **OPTIONS, checkpoint="saved", out="a.nc", threads=1)

    stopped(monkeypatch, 9, call)
    data = (path := next(Path("saved").glob(pattern))).read_bytes()
    if harm == "remove":
        path.unlink()
    else:
        path.write_bytes(
            data[: len(data) // 2] if harm == "cut" else data[:200] + b"77" + data[202:]
        )
    before = files("saved")
    with pytest.raises(ss.ModelError, match=f"is damaged: {path} is"):
        call()
    assert files("saved") == before and not Path("a.nc").exists()


def with_rule(limit):
    @ss.rule("deer")
    def perish(me, p, world):
        if ss.uniform(me) < limit:
            ss.die(me)

    return herd().replace({"deer.walk": perish})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": herd()}, "its processes"),
        ({"model": with_rule(0.2)}, "the code of deer.perish"),
        (
            {"model": with_rule(0.1).with_params({"deer.death": 3})},
            r'deer.death \("2.0 /year" then',
        ),
        ({"model": with_rule(0.1).replace(grid=ss.Grid((5, 7)))}, "its grid"),
        ({"model": {"a": with_rule(0.1)}}, "its variants"),
        ({"seed": 6}, r"seed \(5.*6"),
        ({"replicates": 2}, "its replicates"),
        ({"record": "grass"}, "what it records"),
        ({"every": "2 week"}, "the times"),
        ({"duration": "2 week"}, "the times"),
    ],
)
def test_the_checkpoint_of_another_run_is_named_and_left_alone(change, message):
    options = OPTIONS | {"model": with_rule(0.1), "duration": "4 week", "checkpoint": "saved"}
    ss.run(**options)
    before = files("saved")
    with pytest.raises(ss.ModelError, match=f"another model or run.*{message}"):
        ss.run(**options | change)
    assert files("saved") == before


def test_two_runs_never_share_a_checkpoint(monkeypatch):
    monkeypatch.setattr(Program, "_take", lambda *_: ss.run(herd(), "1 week", checkpoint="saved"))
    with pytest.raises(ss.ModelError, match="Another run is using"):
        ss.run(herd(), "1 week", checkpoint="saved")


@posix_only
def test_streaming_ten_times_the_steps_costs_little_more_memory():
    """The longer result holds 120 MB of maps, and millions of fixes."""
    ss.run(ss.scenarios.load("wolf-sheep"), "1 day")  # so that the script does not compile
    printed = script("""
        import re, resource
        model, status = ss.scenarios.load("wolf-sheep"), Path("/proc/self/status")
        for duration in ("150 day", "1500 day"):
            ss.run(model, duration, seed=1, record=["grass", "sheep.tracks"], out="a.nc").close()
            if status.exists():  # on Linux, ru_maxrss starts from the peak of the parent
                print(re.search(r"VmHWM:\\s*(\\d+)", status.read_text())[1])
            else:
                print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    """)
    short, long = map(int, printed.split())
    assert long < 1.2 * short
