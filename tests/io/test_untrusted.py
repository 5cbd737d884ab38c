"""A scenario from someone else reads only its own folder, and cannot hang its reader."""

import json
import os
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray as xr
from raster_files import geotiff
from rasterio import Affine

import supersim as ss
from supersim.io.models._references import checksum

SAMPLES = Path(__file__).parents[1] / "formats/version-1"
HEAD = 'step = "1 day"\nstart = 2020-01-01\n'
SERIES = HEAD + (
    'state.u = { type = "field", per = "world" }\n'
    'processes = [{ type = "fields.Forcing", field = "u", data = { column = "easting", %s } }]\n'
)
ESRI = "ncols 2\nnrows 1\nxllcorner 5e5\nyllcorner 4e6\ncellsize 30\n1 2\n"


@pytest.fixture
def theirs(tmp_path):
    (tmp_path / "nests.csv").write_text("date,easting\n2020-01-01,512345\n2020-01-02,598765\n")
    (folder := tmp_path / "theirs").mkdir()
    return folder


def load(folder, text, **options):
    (folder / "s.toml").write_text(text)
    return ss.scenarios.load(folder / "s.toml", **options)


def refusal(folder, text):
    with pytest.raises(ss.ModelError, match="--trust") as error:
        load(folder, text)
    return str(error.value)


def maps():
    time = np.arange("2020-01-01", "2020-01-04", dtype="M8[D]").astype("M8[ns]")
    coords = {"time": time, "y": [4e6, 4e6 + 30], "x": [5e5, 5e5 + 30]}
    return xr.DataArray(np.arange(12.0).reshape(3, 2, 2), coords, name="heat")


@pytest.mark.parametrize(
    "name", ["../nests.csv", "FULL", "~/nests.csv", "link.csv", "up/nests.csv"]
)
def test_a_file_outside_the_folder_is_read_only_with_trust(theirs, name, monkeypatch):
    monkeypatch.setenv("HOME", str(theirs.parent))
    (theirs / "link.csv").symlink_to("../nests.csv")
    (theirs / "up").symlink_to("..")
    name = name.replace("FULL", str(theirs.parent / "nests.csv"))
    assert name in refusal(theirs, SERIES % f"file = '{name}'")
    assert "512345" in json.dumps(load(theirs, SERIES % f"file = '{name}'", trust=True).to_dict())


def test_a_wrong_checksum_tells_nothing_of_the_file(theirs):
    text = SERIES % f"file = '../nests.csv', sha256 = '{'0' * 64}'"
    while_there = refusal(theirs, text)
    (theirs.parent / "nests.csv").unlink()
    assert refusal(theirs, text) == while_there
    for endless in (os.devnull, "/"):
        refusal(theirs, text.replace("../nests.csv", endless))


def test_a_reference_that_was_saved_opens_until_its_file_changes(theirs):
    maps().to_netcdf(data := theirs.parent / "heat.nc")
    lazy = ss.io.read_raster(data)
    model = ss.Model(
        grid=ss.io.grid_from(lazy), step="1 day", start="2020-01-01",
        state=[ss.Field("heat")], processes=[ss.fields.Forcing("heat", lazy)],
    )  # fmt: skip
    ss.scenarios.save(model, path := theirs / "s.toml")
    assert "../heat.nc" in path.read_text()
    assert ss.scenarios.load(path).to_dict() == model.to_dict()
    ss.io.write_result(maps()[:2], data, overwrite=True)
    assert checksum(data)[:8] not in refusal(theirs, path.read_text())


def test_weights_are_confined_however_they_are_named(theirs):
    text = (SAMPLES / "brains/scenario.toml").read_text()
    given = '{file = "scenario.data/0d377a35d7133ad4.safetensors"}'
    outside = SAMPLES / "brains/gru.safetensors"
    for form in (f"'{outside}'", f"{{file = '{outside}'}}"):
        assert outside.name in refusal(theirs, text.replace(given, form))


@pytest.mark.parametrize("name", ["result.nc", "fit.nc"])
def test_the_model_inside_a_result_or_a_fit_is_confined(theirs, name):
    with h5py.File(shutil.copy(SAMPLES / name, theirs), "r+") as file:
        model = json.loads(file.attrs["model"])
        data = {"file": "../nests.csv", "column": "easting"}
        model["state"]["u"] = {"type": "field", "per": "world"}
        model["processes"].append({"type": "fields.Forcing", "field": "u", "data": data})
        file.attrs["model"] = json.dumps(model)
    for read in (
        ss.scenarios.load,
        ss.inference.Fit.load if "fit" in name else ss.experiments.repeat,
    ):
        with pytest.raises(ss.ModelError, match=r"nests\.csv.*--trust"):
            read(theirs / name)


@pytest.mark.parametrize("how", ["link", "storage", "virtual"])
def test_a_netcdf_file_cannot_lead_to_another(theirs, how):
    maps().to_netcdf(private := theirs.parent / "private.nc", engine="h5netcdf")
    with h5py.File(shutil.copy(private, theirs / "map.nc"), "r+") as file:
        if how == "link":
            file["more"] = h5py.ExternalLink(str(private), "heat")
        elif how == "storage":
            file.create_dataset("more", (8,), "u1", external=[(str(private), 0, 8)])
        else:
            layout = h5py.VirtualLayout((3, 2, 2), float)
            layout[...] = h5py.VirtualSource(private, "heat", (3, 2, 2))
            file.create_virtual_dataset("more", layout)
    assert "private.nc" in refusal(theirs, HEAD + "grid.file = 'map.nc'")


def test_a_store_or_a_sidecar_cannot_lead_outside(theirs):
    maps().to_zarr(store := theirs / "map.zarr", zarr_format=2)
    (theirs / "map.asc").write_text(ESRI)
    geotiff(theirs / "dem.tif", np.ones((2, 2)), Affine(30, 0, 5e5, 0, -30, 4e6))
    for name in ("map.zarr", "map.asc", "dem.tif"):
        assert load(theirs, HEAD + f"grid.file = '{name}'\nstate.u.type = 'field'").grid
    shutil.move(store / "heat", theirs.parent)
    (store / "heat").symlink_to(theirs.parent / "heat")
    (theirs / "map.prj").symlink_to("../nests.csv")
    (theirs / "dem.tif.msk").write_text('<VRTDataset rasterXSize="2" rasterYSize="2"/>')
    for name in ("map.zarr", "map.asc", "dem.tif"):
        assert "512345" not in refusal(theirs, HEAD + f"grid.file = '{name}'")
    refusal(theirs, HEAD + f"grid = {{ file = 'map.zarr', sha256 = '{checksum(store)}' }}")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("parameters." + ".".join("a" * 30_000) + " = 1", "line 3.*30 parts"),
        ("[" + " . ".join(['"a"'] * 30_000) + "]", "key of over 30 parts"),
        ("doc = " + "[" * 5000 + "]" * 5000, "nested"),
        ("parameters.a = " + "{a = " * 100 + "1" + "}" * 100, "nested"),
        ("grid.shape = [2, " + "9" * 400 + "]", "line 3, has a number"),
        ("grid.shape = [2, " + "9" * 150 + "]", "grid.shape.2: a number"),
        ("duration = '" + "9" * 400 + " day'", "duration: a number"),
        ("parameters.'" + "a." * 30_000 + "' = 1", "over 1000 characters"),
        ("solver.rtol = 1e400", "too large"),
    ],
    ids=range(9),
)
def test_an_absurd_file_is_refused(theirs, text, message):
    with pytest.raises(ss.ModelError, match=message):
        load(theirs, HEAD + text)


def test_text_and_comments_may_hold_anything(theirs):
    odd = "." * 99 + "9" * 400
    for doc in (f'"\\"{odd}"', f"'{odd}'", f'"""\n"{odd}""""', f"'''it's\n{odd}'''"):
        assert odd in load(theirs, f"{HEAD}# it's {odd}\ndoc = {doc}\nstate.u.type = 'field'").doc


@pytest.mark.parametrize(
    "crs",
    [
        '"+init=%s:1"',
        '"+proj=utm +zone=11 +nadgrids=@null,%s"',
        '{ init = "%s:1" }',
        '"+init=../a%s:1"',
    ],
)
def test_a_reference_system_names_no_file_by_its_path(theirs, crs):
    (own := theirs.parent / "systems").write_text("<1> +proj=utm +zone=11 +datum=WGS84 <>")
    text = HEAD + 'state.u = { type = "field" }\ngrid = { shape = [2, 2], crs = %s }\n'
    assert "systems" in refusal(theirs, text % (crs % own.as_posix()))
    assert load(theirs, text % '"WGS 84 / UTM zone 11N"').grid.crs
