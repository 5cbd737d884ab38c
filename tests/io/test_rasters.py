import gzip
from pathlib import Path

import numpy as np
import pyproj
import pytest
import rasterio
import xarray as xr
from hypothesis import given, strategies as st
from pytest import approx
from raster_files import climate, geotiff

import supersim as ss

SHARED = Path(__file__).parents[3] / "shared" / "data"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="needs the real files")
HEADER = "ncols 3\nnrows 2\nxllcorner 340620\nyllcorner 3917730\ncellsize 30\nNODATA_value -1\n"
ROWS = "1 2 -1\n4.5 5 6\n"
SOUTH_FIRST = [[4.5, 5, 6], [1, 2, np.nan]]


@needs_shared
@pytest.mark.parametrize(
    ("name", "shape", "gaps", "mean"),
    [
        ("hugo_site.asc", (55, 76), 2028, 1689.5702),
        ("luxembourg_elev.tif", (90, 95), 3942, 348.3366),
    ],
)
def test_real_maps_give_their_right_answers(name, shape, gaps, mean):
    layer = ss.io.read_raster(SHARED / name)
    assert (layer.shape, layer.isnull().sum(), layer.mean()) == (
        shape,
        gaps,
        approx(mean, abs=1e-4),
    )


@needs_shared
def test_a_real_climate_file_gives_its_right_answer():
    layer = ss.io.read_raster(SHARED / "tasmax_360day.nc")
    assert (layer.shape, layer.isnull().sum()) == ((360, 36, 36), 720)
    assert layer[0].sel(y=layer.y.max(), x=layer.x.min()) == approx(278.8236, abs=1e-4)
    assert layer.time.dt.calendar == "360_day" and "variable='tasmax'" in layer.attrs["guesses"]


def test_an_animal_in_the_south_west_reads_the_last_row_and_first_column(tmp_path):
    (tmp_path / "a.asc").write_text(HEADER + ROWS)
    layer = ss.io.read_raster(tmp_path / "a.asc")
    assert (layer.x[0], layer.y[0]) == (340635, 3917745)

    @ss.rule("vole")
    def note(me, p, world):
        me.seen = world.height_here[me]

    state = [
        ss.Field("height_here", initial=layer),
        ss.Species("vole", traits={"seen": ss.Trait()}),
    ]
    live = ss.Simulation(
        ss.Model(grid=ss.io.grid_from(layer), step="1 day", state=state, processes=[note])
    )
    live.release("vole", 1, x=340635, y=3917745)
    live.step()
    assert live.individuals("vole").seen == 4.5


@pytest.mark.parametrize(
    "text",
    [
        (HEADER + ROWS).upper().replace("\n", "\r\n"),
        "\ufeff" + HEADER + "\n" + ROWS.replace(" ", "\t") + "\n\n",
        HEADER + ROWS.replace(".", ",").replace("\n", " "),
        HEADER.replace("xllcorner 340620", "xllcenter 340635") + ROWS,
        HEADER.replace("cellsize 30", "dx 30\ndy 30") + ROWS,
        HEADER.replace("NODATA_value -1\n", "") + ROWS.replace("-1", "-9999"),
        HEADER.replace("-1", "-3.40282e+38") + ROWS.replace("-1", "-3.4028234663852886e+38"),
    ],
)
@pytest.mark.parametrize("name", ["a.txt", "a.asc.gz"])
def test_an_ascii_grid_is_the_same_however_it_was_saved(tmp_path, text, name):
    pack = gzip.compress if name.endswith(".gz") else bytes
    (tmp_path / name).write_bytes(pack(text.encode()))
    layer = ss.io.read_raster(tmp_path / name)
    np.testing.assert_array_equal(layer, SOUTH_FIRST)
    assert (layer.x[0], layer.y[0]) == (340635, 3917745)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "1 2 3\n4 five 6", "line 8.*'five'"),
        (HEADER + "1 2 3\n4 5", "5 values.*2 rows of 3"),
        (HEADER + ROWS + "7", "7 values"),
        (HEADER.replace("cellsize 30\n", "") + ROWS, "positive cellsize"),
        (HEADER.replace("ncols 3\nnrows 2", "ncols 99999\nnrows 99999") + ROWS, "GeoTIFF"),
        (HEADER + "1,250 2 3\n4 5 6", "line 7.*'1,250'.*decimal="),
        (HEADER, "no values"),
        ("year,n\n2001,4", "not a GeoTIFF"),
    ],
)
def test_a_bad_ascii_grid_is_refused(tmp_path, text, message):
    (tmp_path / "a.asc").write_text(text)
    with pytest.raises(ss.ModelError, match=message):
        ss.io.read_raster(tmp_path / "a.asc")


@given(
    shape=st.tuples(st.integers(1, 5), st.integers(1, 5)),
    sides=st.tuples(st.sampled_from([0.5, 30, 1000]), st.sampled_from([0.5, 30, 1000])),
    corner=st.tuples(st.integers(200_000, 700_000), st.integers(0, 6_000_000)),
    is_south_up=st.booleans(),
)
def test_crs_and_transform_survive_a_round_trip_in_either_direction_of_y(
    tmp_path_factory, shape, sides, corner, is_south_up
):
    folder, (dx, dy), (west, south) = tmp_path_factory.mktemp("map"), sides, corner
    rows = np.arange(shape[0] * shape[1], dtype="int16").reshape(shape)
    north_up = rasterio.Affine(dx, 0, west, 0, -dy, south + dy * shape[0])
    if is_south_up:
        geotiff(folder / "a.tif", rows[::-1], rasterio.Affine(dx, 0, west, 0, dy, south))
    else:
        geotiff(folder / "a.tif", rows, north_up)
    layer = ss.io.read_raster(folder / "a.tif")
    model = ss.Model(grid=ss.io.grid_from(layer), state=[ss.Field("a", initial=layer)])
    ss.io.write_result(ss.Simulation(model).look("a"), folder / "b.nc")
    ss.io.write_raster(ss.io.read_raster(folder / "b.nc"), folder / "c.tif")
    with rasterio.open(folder / "c.tif") as file:
        assert (file.crs.to_epsg(), file.transform) == (32611, north_up)
        np.testing.assert_array_equal(file.read(1), rows)


@given(cut=st.floats(0.02, 0.98), kind=st.sampled_from(["tif", "h5netcdf", "scipy"]))
def test_a_file_cut_short_is_refused_or_read_right(tmp_path_factory, cut, kind):
    path = tmp_path_factory.mktemp("cut") / "a"
    if kind == "tif":
        geotiff(path, np.ones((60, 60)), rasterio.Affine(30, 0, 0, 0, -30, 0))
    else:
        climate(path, lon=np.arange(100.0), engine=kind)
    whole = ss.io.read_raster(path).load()
    path.with_name("b").write_bytes(path.read_bytes()[: int(cut * path.stat().st_size)])
    try:
        xr.testing.assert_equal(ss.io.read_raster(path.with_name("b")).load(), whole)
    except ss.ModelError as error:
        assert "cut short" in str(error)


def test_bands_scales_and_undeclared_fills_of_a_geotiff(tmp_path):
    rows = np.array([[[10, -9999]], [[30, 40]]], "int16")
    path = geotiff(tmp_path / "a.tif", rows, rasterio.Affine(30, 0, 0, 0, -30, 30))
    with rasterio.open(path, "r+") as file:
        file.descriptions, file.scales, file.offsets = ("red", "green"), (0.1, 0.1), (1, 1)
    layer = ss.io.read_raster(path)
    np.testing.assert_allclose(layer.sel(band="red"), [[2, np.nan]])
    assert "nodata=[-9999.0]" in layer.attrs["guesses"]
    assert ss.io.read_raster(path, 1, nodata=[])[0, 1] == approx(-998.9)
    np.testing.assert_allclose(ss.io.read_raster(path, "green", nodata=30), [[np.nan, 5]])


@pytest.mark.parametrize("engine", ["h5netcdf", "scipy"])
def test_longitudes_to_360_are_wrapped_with_their_values(tmp_path, engine):
    layer = ss.io.read_raster(climate(tmp_path / "a.nc", lon=[0.0, 90, 180, 270], engine=engine))
    assert layer.x.values.tolist() == [-180, -90, 0, 90]
    assert layer[0].sel(y=46).values.tolist() == [2, 3, 0, 1]
    fiji = ss.io.read_raster(climate(tmp_path / "b.nc", lon=[179.0, 180, 181]))
    grid = ss.Grid((1, 1), cell="1 km", crs="EPSG:32601", origin=(343_000, 5_090_000))
    assert ss.io.resample(fiji, grid, "mean")[0].item() == approx(2)


@pytest.mark.parametrize(
    ("units", "calendar", "second"),
    [
        ("days", "standard", "2000-02-29"),
        ("days", "noleap", "2000-03-01"),
        ("days", "366_day", "2000-02-29"),
        ("days", "julian", "2000-02-29"),
        ("months", "standard", "2000-03-28"),
        ("years", "360_day", "2001-02-28"),
    ],
)
def test_any_calendar_is_decoded(tmp_path, units, calendar, second):
    time = [0, 1], {"units": f"{units} since 2000-02-28", "calendar": calendar}
    layer = ss.io.read_raster(climate(tmp_path / "a.nc", time=time))
    assert str(layer.time.values[1]).startswith(second)


def test_several_maps_need_a_choice_and_packed_ones_are_unpacked(tmp_path):
    about = {"units": "mm", "scale_factor": 0.5, "valid_range": np.array([0, 8], "int16")}
    rain = ("lon", "lat"), np.array([[2, 4], [6, 8], [9, 0]], "int16"), about
    path = climate(tmp_path / "a.nc", pr=rain)
    with pytest.raises(ss.ModelError, match="variable= one of: tas, pr"):
        ss.io.read_raster(path)
    np.testing.assert_array_equal(ss.io.read_raster(path, "PR"), [[2, 4, 0], [1, 3, np.nan]])


def test_projected_coordinates_in_kilometres_become_metres(tmp_path):
    axes = {axis: (axis, [500.5, 501.5], {"units": "km"}) for axis in "yx"}
    mapping = (), 0, pyproj.CRS(3035).to_cf()
    layer = ("y", "x"), np.eye(2), {"grid_mapping": "laea"}
    xr.Dataset({"a": layer, "laea": mapping}, axes).to_netcdf(tmp_path / "a.nc")
    layer = ss.io.read_raster(tmp_path / "a.nc")
    assert layer.x.values.tolist() == [500_500, 501_500] and layer.rio.crs.to_epsg() == 3035


def test_degrees_are_never_taken_for_metres(tmp_path):
    (tmp_path / "a.asc").write_text(
        "ncols 3\nnrows 2\nxllcorner 6\nyllcorner 50\ncellsize .01\n" + ROWS
    )
    with pytest.raises(ss.ModelError, match="could be degrees or metres"):
        ss.io.grid_from(tmp_path / "a.asc")
    assert ss.io.grid_from(ss.io.read_raster(tmp_path / "a.asc", crs="local")).cell == (0.01, 0.01)
    (tmp_path / "a.prj").write_text(pyproj.CRS(4326).to_wkt("WKT1_ESRI"))
    layer = ss.io.read_raster(tmp_path / "a.asc")
    grid = ss.io.grid_from(layer, cell="50 m")
    area = abs(pyproj.Geod(ellps="WGS84").polygon_area_perimeter(
        [6, 6.03, 6.03, 6], [50, 50, 50.02, 50.02])[0])  # fmt: skip
    assert grid.crs == "EPSG:32632" and grid.mask.sum() * 50**2 == approx(area, rel=0.02)
    with pytest.raises(ss.ModelError, match=r"metres.*resample"):
        ss.Model(grid=ss.Grid((2, 3)), state=[ss.Field("a", initial=layer)])
    with pytest.raises(ss.ModelError, match="is in degree"):
        ss.Grid((2, 3), crs="EPSG:4326")


@pytest.mark.parametrize(
    ("crs", "corner", "true"), [(3857, (1e6, 8.4e6), 50), (2263, (1e6, 2e5), 30.48)]
)
def test_stretched_metres_and_feet_are_projected_anew(tmp_path, crs, corner, true):
    transform = rasterio.Affine(100, 0, corner[0], 0, -100, corner[1])
    grid = ss.io.grid_from(geotiff(tmp_path / "a.tif", np.ones((40, 40)), transform, f"EPSG:{crs}"))
    cells = grid.size if grid.mask is None else grid.mask.sum()
    assert cells * grid.cell[0] ** 2 == approx((40 * true) ** 2, rel=0.05)


@pytest.mark.parametrize("cell", ["25 m", "70 m", "430 m"])
@pytest.mark.parametrize("crs", ["EPSG:32611", "EPSG:5070"])
def test_amounts_are_conserved_and_classes_stay_classes(tmp_path, cell, crs):
    rows = np.random.default_rng(1).choice([10.0, 20, 70, np.nan], (41, 33), p=[0.7, 0.1, 0.1, 0.1])
    path = geotiff(tmp_path / "a.tif", rows, rasterio.Affine(100, 0, 340_000, 0, -100, 3_900_000))
    grid = ss.io.grid_from(path, cell=cell, crs=crs, mask=False)
    assert ss.io.resample(path, grid, "sum").sum() == approx(np.nansum(rows), rel=1e-9)
    classes = ss.io.resample(path, grid, "mode").to_series().dropna()
    assert set(classes) <= {10, 20, 70} and (classes == 10).mean() > (
        0.9 if cell == "430 m" else 0.7
    )
    assert ss.io.resample(path, grid, "mean").mean() == approx(np.nanmean(rows), rel=0.08)


def test_a_map_of_another_place_is_refused(tmp_path):
    path = geotiff(tmp_path / "a.tif", np.ones((2, 2)), rasterio.Affine(30, 0, 3e5, 0, -30, 4e6))
    with pytest.raises(ss.ModelError, match="does not reach the grid"):
        ss.io.resample(path, ss.Grid((2, 2), crs="EPSG:32611"), "mean")


def test_no_data_never_enters_a_rate_and_differing_masks_are_named(tmp_path):
    (tmp_path / "soil.asc").write_text(HEADER + ROWS)
    (tmp_path / "cover.asc").write_text(HEADER + "1 -1 -1\n-1 5 6\n")
    soil, cover = (ss.io.read_raster(tmp_path / name) for name in ("soil.asc", "cover.asc"))

    def model(layer):
        return ss.Model(
            grid=ss.io.grid_from(soil),
            step="1 day",
            state=[ss.Field("room", initial=layer), ss.Field("moss", initial=0.1)],
            processes=[
                ss.fields.Logistic("moss", rate="1 /day", capacity="room"),
                ss.fields.Diffusion("moss", diffusivity="1e-4 m^2/day"),
            ],
        )

    end = ss.run(model(soil), "40 day", record="moss")["moss"][0, -1]
    np.testing.assert_allclose(end, SOUTH_FIRST, rtol=1e-4)
    with pytest.raises(ss.ModelError, match=r"'cover'.* in 2 cells .* x=340635, y=3917745"):
        model(cover)


@pytest.mark.parametrize("how", ["mean", "mode", "linear"])
@pytest.mark.parametrize("lon", [np.arange(360.0), np.r_[170.0:180, -180:-170]])
def test_a_grid_may_lie_across_the_180th_meridian(tmp_path, how, lon):
    values = np.where(abs(lon % 360 - 180) < 20, 30.0, 0) * np.ones((30, 1))
    xr.DataArray(values, {"lat": np.arange(-30.0, 0), "lon": lon}, name="a").to_netcdf(
        tmp_path / "a.nc"
    )
    grid = ss.Grid((8, 8), cell="50 km", origin=(620_000, 8_100_000), crs="EPSG:32760")
    np.testing.assert_allclose(ss.io.resample(tmp_path / "a.nc", grid, how), 30)


def test_a_mean_is_by_area_also_at_the_edge(tmp_path):
    rows = np.tile(np.r_[np.zeros(9), 100], (10, 1))
    path = geotiff(tmp_path / "a.tif", rows, rasterio.Affine(100, 0, 3e5, 0, -100, 4e6))
    assert ss.io.resample(path, ss.io.grid_from(path, cell="600 m"), "mean")[0, 1] == approx(25)


def test_the_amounts_of_a_continent_are_conserved(tmp_path):
    rows = np.random.default_rng(1).random((60, 80))
    path = geotiff(tmp_path / "a.tif", rows, rasterio.Affine(0.5, 0, -10, 0, -0.5, 66), "EPSG:4326")
    grid = ss.io.grid_from(path, cell="10 km", mask=False)
    assert ss.io.resample(path, grid, "sum").sum() == approx(rows.sum(), rel=1e-6)


@pytest.mark.parametrize(
    ("packed", "about", "wanted"),
    [
        ([1, -56], {"_Unsigned": "true", "valid_range": np.array([0, -6], "int8")}, [1, 200]),
        ([1, 2], {"add_offset": 250.0, "valid_range": np.array([150, 350], "int16")}, [251, 252]),
    ],
)
def test_an_odd_valid_range_does_not_blank_a_map(tmp_path, packed, about, wanted):
    layer = ("y", "x"), np.array([packed], "int8"), about
    xr.Dataset({"a": layer}, {"y": [500], "x": [0, 100]}).to_netcdf(
        tmp_path / "a.nc", engine="scipy"
    )
    assert ss.io.read_raster(tmp_path / "a.nc").values.tolist() == [wanted]


@pytest.mark.parametrize("false_easting", [400, 400_000])
def test_a_false_origin_is_in_the_unit_of_the_axes(tmp_path, false_easting):
    """CF's rule gives 400. Some files keep the metres, which cannot be mistaken."""
    mapping = pyproj.CRS(27700).to_cf() | {"false_easting": false_easting}
    mapping |= {"false_northing": -false_easting / 4}
    del mapping["crs_wkt"]
    axes = {"x": ("x", [400, 401], {"units": "km"}), "y": ("y", [-100, -99], {"units": "km"})}
    layer = ("y", "x"), np.eye(2), {"grid_mapping": "osgb"}
    xr.Dataset({"a": layer, "osgb": ((), 0, mapping)}, axes).to_netcdf(tmp_path / "a.nc")
    layer = ss.io.read_raster(tmp_path / "a.nc")
    place = pyproj.Proj(layer.spatial_ref.crs_wkt)(layer.x[0], layer.y[0], inverse=True)
    assert place == approx((-2, 49))


@pytest.mark.parametrize(
    ("lines", "code"),
    [
        (
            "Projection UTM|Zone 11|Datum NAD83|Spheroid GRS80|Units METERS|Zunits NO|Parameters",
            26911,
        ),
        ("Projection    UTM|Zone  -33|Datum WGS84|Units METERS|Xshift 0.0|Parameters", 32733),
        (
            "Projection ALBERS|Datum NAD83|Units METERS|Parameters|29 30 0.0 /* 1st parallel|"
            "45 30 0.0|-96 0 0.0 /* central meridian|23 0 0.0|0.0|0.0",
            5070,
        ),
    ],
)
def test_a_prj_of_keywords_gives_its_system(tmp_path, lines, code):
    (tmp_path / "a.asc").write_text(HEADER + ROWS)
    (tmp_path / "a.prj").write_bytes(lines.replace("|", "\r\n").encode())
    found = pyproj.Proj(ss.io.grid_from(tmp_path / "a.asc").crs)(340620, 3917730, inverse=True)
    assert found == approx(pyproj.Proj(code)(340620, 3917730, inverse=True))


@pytest.mark.parametrize(
    ("lon", "lat"),
    [
        (np.arange(-9, 180, 2), np.arange(36, 75, 2)),
        (np.arange(0, 360, 2), np.arange(90, -91, -2)),
        (np.arange(-179, 180, 2), np.arange(45, 70, 2)),
        (np.arange(20, 250, 2), np.arange(11, 80, 2)),
        (np.arange(0, 360, 1.8), np.arange(-27, 28, 1.8)),
    ],
)
def test_a_continent_or_the_globe_keeps_its_area_and_its_places(tmp_path, lon, lat):
    axes = {"lat": lat.astype("float32"), "lon": lon.astype("float32")}
    wave = np.cos(np.radians(lon)) + np.sin(np.radians(lat))[:, None]
    xr.DataArray(wave, axes, name="a").to_netcdf(path := tmp_path / "a.nc")
    grid, side = ss.io.grid_from(path, cell="300 km"), lon[1] - lon[0]
    inside = np.ones(grid.shape, bool) if grid.mask is None else grid.mask
    ends = np.radians(np.clip([lat.min() - side / 2, lat.max() + side / 2], -90, 90))
    area = 6371**2 * np.radians(side * len(lon)) * np.ptp(np.sin(ends))
    assert inside.sum() * 300**2 == approx(area, rel=0.03)
    x, y = (c[inside] for c in np.meshgrid(grid.coords["x"], grid.coords["y"]))
    east, north = np.radians(pyproj.Proj(grid.crs)(x, y, inverse=True))
    for how in ("mean", "mode", "linear"):
        found = ss.io.resample(path, grid, how).values[inside]
        assert found == approx(np.cos(east) + np.sin(north), abs=0.25)


@pytest.mark.parametrize("sea", [np.nan, 0])
def test_a_sum_keeps_a_town_on_the_shore_but_takes_nothing_from_beyond_a_reserve(tmp_path, sea):
    def read(rows):
        corner = rasterio.Affine(100, 0, 4e5, 0, -100, 4e6)
        return ss.io.read_raster(geotiff(tmp_path / "a.tif", rows, corner))

    people = np.tile(np.r_[[2.0] * 20, [20] * 4, [np.nan] * 26], (40, 1))
    grid = ss.io.grid_from(read(people), cell="1 km")
    sums = ss.io.resample(read(np.nan_to_num(people, nan=sea)), grid, "sum").values
    assert sums[grid.mask].reshape(4, 2) == approx(np.tile([200, 1000], (4, 1)))
    assert np.nansum(sums) == approx(np.nansum(people))
    assert ss.io.resample(read(np.ones((40, 50))), grid, "sum").values == approx(100)
    nests = np.full((40, 50), np.nan)
    nests[5, 5::10] = 1
    assert np.nansum(ss.io.resample(read(nests), grid, "sum").values[grid.mask]) == approx(2)


def test_a_depth_of_one_level_is_a_map_and_several_are_named(tmp_path):
    axes = {"depth": [0.0, 5], "y": [500, 600], "x": [0, 100]}
    xr.DataArray(np.arange(8.0).reshape(2, 2, 2), axes, name="a").to_netcdf(tmp_path / "a.nc")
    layer = ss.io.read_raster(tmp_path / "a.nc")
    grid = ss.io.grid_from(layer)
    model = ss.Model(grid=grid, state=[ss.Field("a", initial=layer[1:])])
    assert ss.Simulation(model).look("a.mean")["a.mean"] == 5.5
    with pytest.raises(ss.ModelError, match=r"2 values of 'depth'.*isel\(depth=0\)"):
        ss.Model(grid=grid, state=[ss.Field("a", initial=layer)])


@pytest.mark.parametrize(
    ("unit", "written"),
    [
        ("kg/ha/a", "kg/ha/year"),
        ("mm/ka", "mm/kiloyear"),
        ("gal/day", "gallon/day"),
        ("kcal/m^2", "4184 kg s^-2"),
        ("mph", "0.44704 m s^-1"),
        ("deg", "degree"),
        ("t/ha", "t/ha"),
    ],
)
def test_a_unit_is_written_as_udunits_reads_it_and_reads_back(tmp_path, unit, written):
    grid = ss.Grid((2, 2), cell="100 m")
    model = ss.Model(grid=grid, state=[ss.Field("a", unit=unit, initial=3)])
    result = ss.Simulation(model).look("a")
    ss.io.write_result(result, tmp_path / "a.nc")
    ss.io.write_raster(result["a"].assign_attrs(units=unit), tmp_path / "a.tif")
    for name in ("a.nc", "a.tif"):
        layer = ss.io.read_raster(tmp_path / name)
        assert layer.attrs["units"] == written
        again = ss.Model(grid=grid, state=[ss.Field("a", unit=unit, initial=layer)])
        assert ss.Simulation(again).look("a")["a"].values == approx(3)


def test_a_sum_keeps_the_rows_that_are_centred_on_the_poles():
    import rioxarray  # noqa: F401  (adds `.rio`)

    coords = {"y": np.arange(-90, 91, 5.0), "x": np.arange(0, 360, 5.0)}
    amounts = xr.DataArray(np.random.default_rng(0).random((37, 72)), coords, ("y", "x"))
    amounts = amounts.rio.write_crs("EPSG:4326")
    summed = ss.io.resample(amounts, ss.io.grid_from(amounts, cell="300 km"), "sum")
    assert summed.sum().item() == approx(amounts.sum().item(), rel=1e-6)
