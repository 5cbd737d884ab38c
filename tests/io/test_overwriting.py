"""A writer replaces its own earlier output, and anything else only when told to."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from raster_files import geotiff
from rasterio import Affine

import supersim as ss

SAMPLES = Path(__file__).parents[1] / "formats/version-1"
COUNTS = "replicate,time,hares,failed\n0,0.0,30,FALSE\n"
MOVEBANK = (
    "event-id,visible,timestamp,location-long,location-lat,sensor-type,"
    "individual-taxon-canonical-name,tag-local-identifier,individual-local-identifier,study-name\n"
    "8213,true,2020-01-01 00:00:00.000,10.5,45.5,gps,Canis lupus,7,Ada,Wolves\n"
)


def moss():
    return ss.scenarios.load(SAMPLES / "scenario.toml")


def run(duration="2 day", **options):
    return ss.run(moss(), duration, threads=1, **options)


def recorded():
    return xr.load_dataset(SAMPLES / "result.nc")


def fit():
    return ss.inference.Fit.load(SAMPLES / "fit.nc")


def brain():
    return ss.brains.Brain.load(SAMPLES / "brains/memoryless.safetensors")


def contents(path):
    return {p: p.read_bytes() for p in (path, *path.rglob("*")) if p.is_file()}


def text(words):
    return lambda path: path.write_text(words)


def sample(name):
    if name.endswith(".zip"):
        return lambda path: shutil.unpack_archive(SAMPLES / name, path)
    return lambda path: shutil.copy(SAMPLES / name, path)


def climate(path):
    xr.Dataset({"rain": 1.0}, attrs={"format_version": 1}).to_netcdf(path, engine="h5netcdf")


def photo(path):
    from PIL import Image

    Image.new("RGB", (2, 2)).save(path)


def survey_map(path):
    geotiff(path, np.ones((2, 2)), Affine(30, 0, 5e5, 0, -30, 4e6))


def to_run(path, **options):
    run(out=path, **options)


def to_part(path, **options):
    ss.io.write_result(run()["moss.total"].mean("replicate"), path, **options)


def to_film(path, **options):
    ss.viz.animate(recorded(), "moss", path, size=160, **options)


WRITERS = [
    ("a.nc", to_run, climate),
    ("a.nc", to_run, sample("fit.nc")),
    ("a.zarr", to_run, sample("rollouts.zarr.zip")),
    ("a.csv", to_run, text(COUNTS)),
    ("a.nc", to_part, climate),
    ("a.csv", to_part, text("time,moss.total\n1990,4\n")),
    ("a.nc", lambda p, **o: fit().save(p, **o), sample("result.nc")),
    ("a.html", lambda p, **o: ss.viz.report(fit(), p, **o), text("<html>My page</html>")),
    ("a.toml", lambda p, **o: ss.scenarios.save(moss(), p, **o), text('step = "1 day"\n')),
    ("a.npz", lambda p, **o: ss.Simulation(moss()).save(p, **o), lambda p: np.savez(p, header=1)),
    ("a.safetensors", lambda p, **o: brain().save(p, **o), sample("brains/training.safetensors")),
    ("a.tif", lambda p, **o: ss.io.write_raster(recorded()["moss"][0, 0], p, **o), survey_map),
    ("a.csv", lambda p, **o: ss.io.write_tracks(recorded(), p, **o), text(MOVEBANK)),
    ("a.gif", to_film, photo),
    ("a.png", to_film, photo),
    ("a.mp4", to_film, text("a camera trap's video")),
    (
        "a.zarr",
        lambda p, **o: ss.surrogates.collect(
            moss(), out=p, processes="moss.decay", replicates=2, duration="2 day", **o
        ),
        sample("result.zarr.zip"),
    ),
]


@pytest.mark.parametrize(("name", "write", "other"), WRITERS, ids=[w[0] for w in WRITERS])
def test_only_an_earlier_output_of_the_same_kind_is_replaced(tmp_path, name, write, other):
    other(path := tmp_path / name)
    before = contents(tmp_path)
    with pytest.raises(ss.ModelError, match=f"{name}.*overwrite=True"):
        write(path)
    assert contents(tmp_path) == before
    write(path, overwrite=True)
    assert contents(tmp_path) != before
    write(path)
    assert {p.name for p in tmp_path.iterdir()} <= {name, "a.data"}


def test_outputs_of_the_first_release_are_known(tmp_path):
    for name, write in {
        "result.nc": to_run,
        "result.zarr.zip": to_run,
        "fit.nc": fit().save,
        "simulation.npz": ss.Simulation(moss()).save,
        "brains/gru.safetensors": brain().save,
    }.items():
        sample(name)(path := tmp_path / Path(name).name.removesuffix(".zip"))
        before = contents(path)
        write(path)
        assert contents(path) != before


@pytest.mark.parametrize("has_attributes", [True, False])
def test_a_table_is_the_users_once_it_is_edited_or_copied(tmp_path, monkeypatch, has_attributes):
    for name in ("getxattr", "setxattr") * (not has_attributes):
        monkeypatch.delattr(os, name, raising=False)
    run(out=(path := tmp_path / "a.csv"))
    run("3 day", out=path, sweep={"moss.loss": ["0.1 /day", "0.2 /day"]})
    (counts := tmp_path / "counts.csv").write_bytes(path.read_bytes())
    path.write_bytes(path.read_bytes().replace(b",3", b",4", 1))
    for theirs in (path, counts):
        for write in (to_run, to_part):
            with pytest.raises(ss.ModelError, match="not an earlier result"):
                write(theirs)


@pytest.mark.parametrize("how", ["from memory", "from a file", "in place", "from 0.1.0", "zarr"])
def test_what_xarray_made_from_a_result_is_the_users(tmp_path, how):
    path = tmp_path / ("a.zarr" if how == "zarr" else "a.nc")
    result = run(record=["moss"]) if how == "zarr" else run()
    if how in ("from a file", "in place"):
        run(out=path).close()
        result = xr.load_dataset(path)
    result = recorded() if how == "from 0.1.0" else result
    derived = result.assign(twice=2 * result["moss.total"])
    if how == "zarr":
        derived.to_zarr(path, zarr_format=2)
    elif how == "in place":
        derived[["twice"]].to_netcdf(path, mode="a", engine="h5netcdf")
    else:
        derived.to_netcdf(path, engine="h5netcdf")
    with pytest.raises(ss.ModelError, match="not an earlier result"):
        run(out=path)


def test_a_fit_is_the_users_once_they_have_added_to_it(tmp_path):
    model = ss.Model(state=[ss.Field("u", initial=5)], priors={"u.initial": "uniform(1, 9)"})
    found = ss.inference.fit(model, pd.DataFrame({"day": [0, 1, 2], "u": [4, 5, 6]}), seed=1)
    found.save(path := tmp_path / "a.nc")
    found.save(path)
    xr.Dataset({"mine": 1.0}).to_netcdf(path, mode="a", group="notes", engine="h5netcdf")
    with pytest.raises(ss.ModelError, match="not an earlier fit"):
        found.save(path)


def test_a_saved_scenario_is_the_users_once_it_is_edited(tmp_path):
    ss.scenarios.save(ss.scenarios.load("epidemic"), path := tmp_path / "a.toml")
    ss.scenarios.save(moss(), path)
    path.write_text(path.read_text() + "# checked in the field\n")
    with pytest.raises(ss.ModelError, match="left alone"):
        ss.scenarios.save(moss(), path)


def test_an_input_or_a_folder_is_kept_whatever_the_user_says(tmp_path):
    shutil.copy(SAMPLES / "result.nc", path := tmp_path / "a.nc")
    (tmp_path / "link.nc").symlink_to(path)
    (tmp_path / "b.zarr").mkdir()
    (tmp_path / "b.zarr/thesis.txt").touch()
    start = ss.io.read_raster(path, "moss")[0]
    forced = moss().replace(processes=[ss.fields.Forcing("moss", start)])
    for model, out in [(ss.scenarios.load(path), "link.nc"), (forced, "a.nc"), (moss(), "b.zarr")]:
        with pytest.raises(ss.ModelError, match="left alone"):
            ss.run(model, "1 day", out=tmp_path / out, overwrite=True)


def test_the_second_of_two_runs_to_one_path_is_refused(tmp_path):
    refusals = []

    def meanwhile(share):
        with ThreadPoolExecutor() as pool:
            refusals.append(pool.submit(to_run, tmp_path / "a.nc").exception())

    assert run(out=tmp_path / "a.nc", seed=5, progress=meanwhile).attrs["seed"] == 5
    assert refusals and all("Another run is writing" in str(error) for error in refusals)


def test_a_result_that_cannot_be_put_in_place_is_kept(tmp_path, monkeypatch):
    def in_use(source, target):
        raise PermissionError(13, "Access is denied")

    run(out=tmp_path / "a.nc", seed=1).close()
    monkeypatch.setattr(os, "replace", in_use)
    for seed, name in ((2, "a.new.nc"), (3, "a.new-2.nc")):
        with pytest.raises(OSError, match=f"Access is denied.*kept as .*{name}"):
            run(out=tmp_path / "a.nc", seed=seed)
        assert xr.load_dataset(tmp_path / name).attrs["seed"] == seed
    assert xr.load_dataset(tmp_path / "a.nc").attrs["seed"] == 1


def test_a_file_that_appears_during_a_run_is_kept_and_so_is_the_result(tmp_path):
    with pytest.raises(OSError, match=r"a\.new\.csv"):
        run(out=tmp_path / "a.csv", progress=lambda share: text(COUNTS)(tmp_path / "a.csv"))
    assert (tmp_path / "a.csv").read_text() == COUNTS
    assert "moss.total" in (tmp_path / "a.new.csv").read_text()
