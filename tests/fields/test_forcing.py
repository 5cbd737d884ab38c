import numpy as np
import pandas as pd
import pyproj
import pytest
import xarray as xr
from pytest import approx
from raster_files import climate

import supersim as ss
from supersim.io.rasters._read import _Cleaned


def forced(data, unit, start, *, grid=None, stated=None, low=None, **keywords):
    return ss.Model(
        grid=grid,
        step="1 day",
        start=start,
        state=[ss.Field("a", unit=unit, low=low)],
        processes=[ss.fields.Forcing("a", data, unit=stated, **keywords)],
    )


def test_long_forcing_is_read_in_pieces_projected_and_converted(
    tmp_path, monkeypatch, set_thresholds
):
    set_thresholds(forcing_block_values=60, embedded_values=0)
    time = np.arange(400) + 0.5, {"units": "days since 2000-01-01"}
    layer = ss.io.read_raster(climate(tmp_path / "a.nc", time=time))
    x, y = pyproj.Transformer.from_crs(4326, 32632, always_xy=True).transform(12, 45)
    grid, sizes = ss.Grid((2, 2), cell="1 km", crs="EPSG:32632", origin=(x, y)), []
    read = _Cleaned._read
    monkeypatch.setattr(_Cleaned, "_read", lambda *a: sizes.append(read(*a).size) or read(*a))
    model = forced(layer, "degC", "2000-01-01", grid=grid)
    live = ss.Simulation(model)
    live.step(30)
    assert live.look("a.mean")["a.mean"].item() == approx(29 * 6 + 5 - 273.15)
    assert max(sizes) <= 60 and sum(sizes) < layer.size / 4


def test_a_gap_in_lazy_forcing_is_found_before_the_first_step(tmp_path):
    layer = ss.io.read_raster(climate(tmp_path / "a.nc"), nodata=11)
    grid = ss.io.grid_from(layer, cell="20 km")
    model = forced(layer, "K", "2000-02-28", grid=grid)
    assert not ss.run(model, "1 day").failed
    with pytest.raises(ss.ModelError, match=r"2000-02-29.*mask"):
        ss.run(model, "2 day")


@pytest.mark.parametrize(
    ("stated", "unit", "value"),
    [
        ("0.1 mm", "mm/day", 0.25),
        ("kg m-2 s-1", "mm/day", 5 * 86_400),
        ("kg m**-2", "mm/day", 2.5),
        ("mm/3hr", "mm/day", 40),
        ("kg m-2", "mm", 5),
        ("gC m-2 d-1", "g/m^2/day", 5),
        ("degrees F", "degC", -15),
        ("0.1 degC", "K", 273.65),
        ("W m-2", "MJ/m^2/day", 0.432),
    ],
)
def test_the_units_of_forcing_are_converted(stated, unit, value):
    series = pd.Series(5.0, pd.date_range("2001-01-01", periods=3, freq="2D"))
    result = ss.run(forced(series, unit, "2001-01-01", stated=stated), "2 day")
    assert result["a.total"][0, -1] == approx(value)


def test_data_of_another_calendar_keep_their_place_in_the_year():
    time = xr.date_range("2001-01-01", periods=720, calendar="360_day", use_cftime=True)
    data = xr.DataArray(np.arange(720.0) % 360, {"time": time})
    days = ss.run(forced(data, "1", "2001-01-01"), "730 day")["a.total"][0, 1:]
    np.testing.assert_allclose(days, (np.arange(730) % 365 + 0.5) * 360 / 365 - 0.5, atol=0.51)


def test_rows_that_a_regular_series_lacks_are_a_gap():
    rain = pd.Series(np.arange(30.0), pd.date_range("2001-01-01", periods=30))
    rain = rain.drop(rain.index[10:20])
    assert not ss.run(forced(rain, "1", "2001-01-01"), "10 day").failed
    with pytest.raises(ss.ModelError, match=r"nothing between 2001-01-10.* hold=True"):
        ss.run(forced(rain, "1", "2001-01-01"), "11 day")
    assert ss.run(forced(rain, "1", "2001-01-01", hold=True), "15 day")["a.total"][0, -1] == 9


def test_summer_time_and_noise_below_zero_do_not_stop_a_run():
    hours = pd.date_range("2020-10-24", periods=72, freq="h", tz="Europe/Berlin")
    rain = pd.Series(np.where(hours.hour == 5, -1e-20, 24.0), hours)
    result = ss.run(forced(rain, "1", "2020-10-24", low=0), "2 day")
    np.testing.assert_allclose(result["a.total"][0, 1:], 23)


@pytest.mark.parametrize(
    ("days", "attrs", "bounds", "wanted"),
    [
        ([0, 31, 59], {"units": "mm/month"}, None, 2 / 28),
        ([30, 58, 89], {"units": "mm"}, None, 2 / 28),
        ([15, 45, 74], {"units": "mm"}, None, 2 / 28),
        ([0, 31, 59], {"units": "m", "GRIB_stepType": "avgad"}, None, 2000),
        ([39, 40, 41], {"units": "mm", "GRIB_stepType": "accum"}, None, 3),
        ([45, 410, 775], {"units": "mm"}, [[40, 50], [405, 415], [770, 780]], 0.1),
    ],
)
def test_a_value_covers_the_period_that_its_file_means(tmp_path, days, attrs, bounds, wanted):
    """The values are 1, 2 and 3, and the run is of 10 February."""
    time = "time", days, {"units": "days since 2001-01-01", "bounds": "ends"}
    variables = {
        "pr": (("time", "y", "x"), np.arange(1.0, 4)[:, None, None] * np.ones((2, 2)), attrs)
    }
    variables |= {"ends": (("time", "two"), bounds)} if bounds else {}
    xr.Dataset(variables, {"time": time, "y": [500, 600], "x": [0, 100]}).to_netcdf(
        tmp_path / "a.nc"
    )
    rain = ss.io.read_raster(tmp_path / "a.nc")[:, 0, 0]
    earlier = rain.assign_coords(time=rain.time - np.timedelta64(3, "D"))
    for data, start in ((rain, "2001-02-10"), (earlier, "2001-02-07"))[
        : 1 + ("period_end" in rain.coords)
    ]:
        assert ss.run(forced(data, "mm/day", start), "1 day")["a.total"][0, -1] == approx(wanted)
    assert bounds or "stamps=" in rain.attrs["guesses"]


@pytest.mark.parametrize("is_cut", [False, True])
@pytest.mark.parametrize("mark", ["argument", "flags", "resampled", "name"])
def test_classes_are_never_averaged(mark, is_cut):
    grid, days = ss.Grid((2, 2), cell="100 m"), pd.date_range("2001-01-01", periods=21)
    classes = np.repeat([41.0, 82, 11], [9, 10, 2])[:, None, None] * np.ones((2, 2))
    maps = xr.DataArray(classes, {"time": days, "y": [50, 150], "x": [50, 150]})
    maps = ss.io.resample(maps, grid, "mode") if mark == "resampled" else maps
    maps.name = "LC_Type1" if mark == "name" else None
    maps.attrs |= {"flag_values": [11, 41, 82]} if mark == "flags" else {}
    forcing = ss.fields.Forcing(
        "cover", maps, **({"resample": "mode"} if mark == "argument" else {})
    )
    growth = ss.management.Harvest("moss", fraction=0.5, where="cover > 50", when="10 Jan")
    model = ss.Model(
        grid=grid,
        step="1 week",
        start="2001-01-01",
        state=[ss.Field("cover"), ss.Field("moss", initial=0.1)],
        processes=[forcing, *[growth] * is_cut],
    )
    for one in (model, ss.Model.from_dict(model.to_dict())):
        seen = ss.run(one, "3 week", record="cover")["cover"][0, :, 0, 0]
        assert seen.values.tolist() == [41, 41, 82, 82]


@pytest.mark.parametrize(
    ("name", "unit", "values"),
    [("land_cover", "%", [40, 60]), ("land_use", "", [0.4, 0.6]), ("visitors", "", [40, 60])],
)
def test_amounts_are_not_taken_for_classes(name, unit, values):
    days = pd.date_range("2001-01-01", periods=2)
    data = xr.DataArray(values, {"time": days}, name=name, attrs={"units": unit} if unit else {})
    model = ss.Model(
        step="2 day",
        start="2001-01-01",
        state=[ss.Field("a", unit=unit or "1")],
        processes=[ss.fields.Forcing("a", data)],
    )
    assert ss.run(model, "2 day")["a.total"][0, -1] == approx(np.mean(values))
