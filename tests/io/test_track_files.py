"""Tracks go out as GeoPackage and as CF trajectories, and come back."""

import sqlite3
from contextlib import closing

import geopandas
import h5py
import numpy as np
import pandas as pd
import pyogrio
import pytest
import xarray as xr

import supersim as ss
from supersim.io import read_tracks, write_tracks

CRS = "EPSG:32633"


def model(**settings):
    return ss.Model(
        grid=ss.Grid((4, 4), cell="1 km", origin=(5e5, 6e6), crs=CRS),
        step="1 day",
        state=[ss.Species("wolf", initial=2), ss.Species("elk", initial=1)],
        processes=[ss.organisms.Walk("wolf", diffusivity="1 km^2/year")],
        **settings,
    )


def run(model, record="wolf.tracks", **more):
    sweep = {"wolf.diffusivity": [1, 2]}
    return ss.run(model, "2 day", replicates=3, sweep=sweep, seed=1, record=record, **more)


@pytest.fixture(scope="module")
def result():
    return run(model(start="2020-04-25"))


@pytest.fixture
def collars():
    times = pd.to_datetime(["2020-01-02 00:00:00.25", "2020-01-01 00:00:00.00"] * 2, utc=True)
    fixes = {"id": ["Åsa", "Åsa", "007", "007"], "time": times.as_unit("us")}
    table = pd.DataFrame(fixes | {"x": [0.0, 1, 2, 3], "y": [0.0, 5, 6, 7], "fid": list("aabb")})
    table.attrs["crs"] = "EPSG:3035"
    return table


@pytest.mark.parametrize("crs", ["EPSG:3035", "EPSG:4326", None])
@pytest.mark.parametrize("name", ["a.gpkg", "a.nc"])
def test_read_tracks_come_back_as_they_were(collars, tmp_path, name, crs):
    collars.attrs["crs"] = crs
    write_tracks(collars, tmp_path / name)
    back = read_tracks(tmp_path / name)
    assert back.equals(collars.sort_values(["id", "time"], ignore_index=True)[list(back)])
    assert back.attrs["crs"] == crs


@pytest.mark.parametrize("write", [write_tracks, ss.io.write_result])
@pytest.mark.parametrize("name", ["a.gpkg", "a.nc"])
def test_each_world_keeps_its_own_animals(result, tmp_path, set_thresholds, name, write):
    set_thresholds(track_rows=7)
    write(result, tmp_path / name)
    back = read_tracks(tmp_path / name)
    assert (back.groupby("id").size().tolist(), back.attrs["crs"]) == ([3] * 12, CRS)
    assert sorted(back["x"]) == sorted(result["wolf.tracks.x"].values)
    assert back["time"][:3].tolist() == list(pd.date_range("2020-04-25", periods=3, tz="UTC"))


@pytest.mark.parametrize(
    "times",
    [
        {"time": ["2020-03-20T15:00:00Z", "2020-03-21T15:00:00Z"]},
        {"Date": ["20/03/2020", "21/03/2020"], "Time": ["15:00", "15:00"]},
        {"time": pd.date_range("2020-03-20 16:00", periods=2, tz="Europe/Oslo")},
    ],
)
def test_points_from_a_gis_have_their_times_read_as_in_a_table(tmp_path, times):
    places = geopandas.points_from_xy([500_000.1 / 3, 500_001], [6e6, 6e6], crs=CRS)
    points = geopandas.GeoDataFrame({"animal": ["007", "007"]} | times, geometry=places)
    points.to_file(tmp_path / "a.gpkg")
    back = read_tracks(tmp_path / "a.gpkg")
    assert back["time"].tolist() == list(pd.date_range("2020-03-20 15:00", periods=2, tz="UTC"))
    assert (back["id"][0], back["x"][0], back.attrs["crs"]) == ("007", 500_000.1 / 3, CRS)
    with pytest.raises(ss.ModelError, match="Export it as a GeoPackage"):
        read_tracks(tmp_path / "a.shp")


def test_inspect_sums_long_ids_without_overflow(result, tmp_path, command):
    write_tracks(result, tmp_path / "a.gpkg")
    total = result["wolf.tracks.id"].astype(float).sum().item()
    assert f"sum {total:.10g}" in " ".join(command("inspect a.gpkg")[1].split())


def test_a_run_writes_all_that_it_recorded_to_a_geopackage(result, tmp_path):
    run(model(), ["wolf.tracks", "elk.tracks"], out=(path := tmp_path / "a.gpkg"))
    wolves = pyogrio.read_dataframe(path, "wolf")
    assert wolves.crs == CRS and wolves["elapsed_day"].tolist() == [0, 1, 2] * 12
    assert (wolves.geometry.y == result["wolf.tracks.y"].values).all()
    for column, name in [
        ("animal_number", "id"),
        *((n, n) for n in ("replicate", "wolf.diffusivity")),
    ]:
        assert (wolves[column] == result[f"wolf.tracks.{name}"].values).all()
    assert pyogrio.read_dataframe(path, "other records")["wolf.total"].tolist() == [2] * 18
    assert read_tracks(path, species="elk")["id"].nunique() == 6
    with pytest.raises(ss.ModelError, match="species="):
        read_tracks(path)
    with pytest.raises(ss.ModelError, match=r"record 'SPECIES\.tracks'"):
        run(model(), None, out=path)


@pytest.mark.parametrize("name", ["a.gpkg", "a.nc"])
def test_a_calendar_without_leap_years_keeps_its_dates(tmp_path, name):
    write_tracks(run(model(start="2020-02-28", calendar="noleap")), tmp_path / name)
    assert read_tracks(tmp_path / name)["time"].dt.day[:3].tolist() == [28, 1, 2]


def test_trajectories_are_a_contiguous_ragged_array(result, tmp_path):
    write_tracks(result, tmp_path / "a.nc")
    data = xr.load_dataset(tmp_path / "a.nc", decode_cf=False)
    assert data.attrs["featureType"] == "trajectory"
    assert data["id"].attrs["cf_role"] == "trajectory_id" and len(set(data["id"].values)) == 12
    assert data["row_size"].sum() == data.sizes[data["row_size"].attrs["sample_dimension"]]
    about = data["replicate"].attrs
    assert {"time", "lon", "lat", "x", "y"} <= set(about["coordinates"].split())
    assert data[about["grid_mapping"]].attrs["grid_mapping_name"] == "transverse_mercator"
    assert " since " in data["time"].attrs["units"]
    assert data["lon"].values == pytest.approx(15.03, abs=0.04)


@pytest.mark.parametrize("layout", ["indexed", "multidimensional"])
def test_the_other_layouts_of_cf_are_read(tmp_path, layout):
    dims, shape = ("obs", -1) if layout == "indexed" else (("bird", "obs"), (2, 2))
    days = np.array([0, 1, 0, 1]).astype("M8[D]").astype("M8[s]")
    data = xr.Dataset(
        {
            "name": ("bird", np.array([b"a", b"b"]), {"cf_role": "trajectory_id"}),
            "t": (dims, days.reshape(shape), {"standard_name": "time"}),
            "e": (dims, np.reshape([1.0, 2, 3, np.nan], shape), {"units": "degrees_east"}),
            "n": (dims, np.ones(4).reshape(shape), {"units": "degrees_north"}),
        }
    )
    if layout == "indexed":
        data["which"] = "obs", [0, 0, 1, 1], {"instance_dimension": "bird"}
    data.to_netcdf(tmp_path / "a.nc", engine="h5netcdf")
    back = read_tracks(tmp_path / "a.nc")
    assert back[["id", "x"]].to_numpy().tolist() == [["a", 1], ["a", 2], ["b", 3]]


@pytest.mark.parametrize("name", ["a.gpkg", "a.nc"])
def test_only_an_unchanged_file_of_the_same_writer_is_replaced(result, tmp_path, name):
    write_tracks(result, path := tmp_path / name)
    write_tracks(result, path)
    with pytest.raises(ss.ModelError, match="would be lost"):
        run(model(), out=path)
    if name == "a.nc":
        with h5py.File(path, "a") as file:
            file.attrs["note"] = "mine"
    else:
        with closing(sqlite3.connect(path)) as file:
            file.execute("create table notes (note)")
    with pytest.raises(ss.ModelError, match="would be lost"):
        write_tracks(result, path)
    write_tracks(result, path, overwrite=True)
    assert [p.name for p in tmp_path.iterdir() if not p.name.startswith(".")] == [name]


def test_the_command_line_writes_trajectories_beside_its_result(tmp_path, command):
    ss.scenarios.save(model(), tmp_path / "a.toml")
    line = "run a.toml --duration 2day --record wolf.tracks --trajectories cf.nc --out"
    status, printed = command(f"{line} cf.nc")
    assert status == 2 and "of its own" in printed
    assert command(f"{line} a.nc")[0] == 0
    assert read_tracks(tmp_path / "cf.nc").equals(read_tracks(tmp_path / "a.nc"))
