from functools import partial

import pandas as pd
import pytest
import xarray as xr

import supersim as ss


@pytest.fixture(scope="module")
def result():
    model = ss.scenarios.load("wolf-sheep", size=10).replace(start="2001-02-27", calendar="noleap")
    return ss.run(
        model,
        "3 day",
        replicates=2,
        seed=1,
        sweep={"wolf.gain": [3, 13]},
        record=["grass", "wolf.tracks"],
    )


@pytest.mark.parametrize("name", ["a.nc", "a.zarr"])
def test_a_result_comes_back_whole_and_replaces_an_older_one(result, tmp_path, name):
    path = tmp_path / "new folder" / name
    ss.io.write_result(result.assign(stale=1), path)
    ss.io.write_result(result, path)
    xr.testing.assert_identical(xr.load_dataset(path), result)
    assert list(path.parent.iterdir()) == [path]


def test_a_csv_is_tidy(result, tmp_path):
    ss.io.write_result(result[["sheep.total", "failed"]], tmp_path / "a.csv")
    table = pd.read_csv(tmp_path / "a.csv")
    assert list(table) == ["wolf.gain", "replicate", "time", "sheep.total", "failed"]
    assert table["sheep.total"].tolist() == result["sheep.total"].values.ravel().tolist()


def test_a_vector_does_not_repeat_the_rows_of_a_csv(tmp_path):
    state = [ss.Field("wind", size=2, initial=3), ss.Species("deer", initial=4)]
    ss.run(ss.Model(step="1 day", state=state, processes=[]), "2 day", out=tmp_path / "a.csv")
    table = pd.read_csv(tmp_path / "a.csv")
    assert table["deer.total"].tolist() == [4] * 3 and table["wind.total.1"].tolist() == [3] * 3


def test_a_failed_write_leaves_the_old_file(result, tmp_path):
    ss.io.write_result(result, tmp_path / "a.nc")
    with pytest.raises(TypeError):
        ss.io.write_result(result.assign_attrs(unwritable=object()), tmp_path / "a.nc")
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "a.nc"), result)


def test_a_folder_that_is_no_result_is_left_alone(result, tmp_path):
    (tmp_path / "a.zarr").mkdir()
    (tmp_path / "a.zarr" / "thesis.txt").touch()
    with pytest.raises(ss.ModelError, match="left alone"):
        ss.io.write_result(result, tmp_path / "a.zarr")


@pytest.mark.parametrize(
    ("write", "name"),
    [
        (ss.io.write_result, "a.nc"),
        (lambda result, path: ss.io.write_raster(result["grass"][0, 0], path), "a.tif"),
        (partial(ss.io.write_tracks, crs=32633), "a.csv"),
        (lambda result, path: ss.scenarios.save(ss.scenarios.load("epidemic"), path), "a.toml"),
    ],
)
def test_every_writer_finds_the_home_folder_and_refuses_a_bad_place(
    result, write, name, tmp_path, monkeypatch
):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    monkeypatch.chdir(tmp_path)
    write(result, f"~/{name}")
    assert [path.name for path in tmp_path.iterdir()] == [name]
    with pytest.raises(ss.ModelError, match="not a folder"):
        write(result, tmp_path / name / name)
    with pytest.raises(ss.ModelError, match="must end in"):
        write(result, "a.doc")


def test_the_records_have_their_published_sizes():
    assert ss.io.dataset("mackenzie_lynx").lynx.agg(["size", "sum"]).tolist() == [114, 175_334]
    assert ss.io.dataset("hudson_bay_pelts").year.tolist() == list(range(1900, 1921))


@pytest.mark.parametrize("name", ["buffalo_ndvi", "buffalo_slope"])
def test_the_buffalo_s_maps_reach_1500_m_beyond_its_track(name):
    track = ss.io.read_tracks(ss.io.dataset("buffalo_track", as_path=True), crs="EPSG:3112")
    layer = ss.io.dataset(name)
    assert len(track) == 10_297 and layer.notnull().all()
    assert ss.io.grid_from(layer).crs == "EPSG:3112"
    for axis in "xy":
        margins = track[axis].min() - layer[axis].min(), layer[axis].max() - track[axis].max()
        assert all(abs(margin - 1500) < 60 for margin in margins)


def test_text_in_a_csv_stays_text(tmp_path):
    names = ["=1+1", "-2 dry", "@home", "a, b"]
    ss.io.write_result(
        xr.DataArray([-1, 2, 3, 4], {"variant": names}, name="+n"), tmp_path / "a.csv"
    )
    lines = (tmp_path / "a.csv").read_text().splitlines()
    assert lines == ["variant,'+n", "'=1+1,-1", "'-2 dry,2", "'@home,3", '"a, b",4']


@pytest.mark.parametrize("name", ["a.nc", "a.zarr"])
def test_plain_xarray_finds_the_units_and_the_crs(tmp_path, name):
    grid = ss.Grid((2, 3), cell="30 m", origin=(340_620, 3_917_730), crs="EPSG:32611")
    model = ss.Model(
        grid=grid, state=[ss.Field("moss", unit="kg/ha", initial=1)], start="2001-01-01"
    )
    ss.run(model, "1 day", record="moss", out=tmp_path / name)
    moss = xr.load_dataset(tmp_path / name)["moss"]
    assert (moss.units, moss.x.units, moss.x.standard_name) == (
        "kg/ha",
        "m",
        "projection_x_coordinate",
    )
    assert moss[moss.grid_mapping].longitude_of_central_meridian == -117
    assert moss.time[-1] == pd.Timestamp("2001-01-02")
