"""Each file is made from known hourly rain, by ECMWF's table of accumulations."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from pytest import approx

import supersim as ss

OLD = {"history": "2022-03-01 10:00:00 GMT by grib_to_netcdf-2.24.0: grib_to_netcdf -o a.nc"}
DAILY = "earthkit.transforms.aggregate.temporal.daily_reduce(tp_stream-oper, how={})"
HOURS = pd.date_range("2021-01-29 01:00", "2021-02-05", freq="h")
_DRAWS = np.random.default_rng(1).random((2, len(HOURS)))
#: In metres, in the hour that ends at each time.
RAIN = pd.Series(1e-3 * _DRAWS[0] * (_DRAWS[1] < 0.4), HOURS)
SUN = pd.Series(2e6 * np.sin((HOURS.hour - 6) / 12 * np.pi).values.clip(0), HOURS)
EVAPORATION = 2e-5 - 2e-10 * SUN


def day_of(series):
    return (series.index - pd.Timedelta("1s")).floor("D")


def running(series):
    return series.groupby(day_of(series)).cumsum()


def daily(series):
    return series.groupby(day_of(series)).sum()


def era5(path, series, cell=0.25, step="accum", file=None, name="tp", counts="hours", **attrs):
    """In the new layout of the Climate Data Store, or with no `step` in the old one."""
    time = "valid_time" if step else "time"
    attrs = {"units": "m"} | attrs | ({"GRIB_stepType": step} if step else {})
    values = series.values[:, None, None] * np.ones((3, 3))
    path = path / f"{len(list(path.iterdir()))}.nc"
    xr.Dataset(
        {name: ((time, "latitude", "longitude"), values, attrs)},
        {time: series.index, "latitude": 52 - cell * np.r_[:3], "longitude": cell * np.r_[:3]},
        (OLD if not step else {}) if file is None else file,
    ).to_netcdf(path, encoding={time: {"units": f"{counts} since 1970-01-01"}} if counts else {})
    return path


def followed(layer, start="2021-01-29", days=7, unit="m/day", low=None, step="1 day", **keywords):
    model = ss.Model(
        grid=ss.io.grid_from(layer, cell="15 km") if layer.ndim > 2 else None,
        step=step,
        start=start,
        state=[ss.Field("a", unit=unit, low=low)],
        processes=[ss.fields.Forcing("a", layer, **keywords)],
    )
    record = "a.mean" if model.grid else "a.total"
    return ss.run(model, f"{days} day", record=record, threads=1)[record].values[0, 1:]


@pytest.mark.parametrize("step", ["accum", None])
@pytest.mark.parametrize("cell", [0.1, 0.25])
@pytest.mark.parametrize(
    ("series", "name", "units"),
    [(RAIN, "sf", "m of water equivalent"), (SUN, "ssrd", "J m**-2"), (EVAPORATION, "e", "m")],
)
def test_hourly_amounts_and_running_totals_give_the_same_days(
    tmp_path, series, name, units, cell, step
):
    for stored in (series, running(series)):
        layer = ss.io.read_raster(era5(tmp_path, stored, cell, step, name=name, units=units))
        unit = "J/m^2/day" if name == "ssrd" else "m/day"
        assert followed(layer[:, 0, 0], unit=unit) == approx(daily(series).values)


@pytest.mark.parametrize("hours", [range(0, 24, 3), [0, 6, 12, 18], [0, 23], [0]])
@pytest.mark.parametrize("series", [RAIN, EVAPORATION])
def test_some_hours_of_running_totals_still_give_each_day(tmp_path, set_thresholds, hours, series):
    set_thresholds(forcing_block_values=50)
    layer = ss.io.read_raster(era5(tmp_path, running(series)[HOURS.hour.isin(hours)], 0.1))
    assert followed(layer) == approx(daily(series).values)


def test_running_totals_give_each_hour_also_if_converted_stored_or_differenced(tmp_path):
    totals = running(RAIN) - 2e-8 * (HOURS.hour % 2) * (running(RAIN) > 0)  # as GRIB packs them
    layer = ss.io.read_raster(era5(tmp_path, totals, 0.1))[:, 0, 0]
    by_hand = layer - layer.shift(time=1).where(layer.time.dt.hour != 1).fillna(0)
    in_mm = (1000 * layer).assign_attrs(units="mm")
    for data, low in ((layer, 0), (in_mm, 0), (by_hand.assign_attrs(units="m"), None)):
        found = followed(data, unit="m/hour", step="1 hour", low=low)
        assert found == approx(RAIN.values, abs=1e-7)
    forcing = ss.fields.Forcing("a", layer)
    state = [ss.Field("a", unit="m/day")]
    model = ss.Model(step="1 day", start="2021-01-29", state=state, processes=[forcing])
    ss.scenarios.save(model, tmp_path / "a.toml")
    for again in (ss.Model.from_dict(model.to_dict()), ss.scenarios.load(tmp_path / "a.toml")):
        assert ss.run(again, "7 day")["a.total"][0, 1:].values == approx(daily(RAIN).values)


@pytest.mark.parametrize("step", ["accum", None])
@pytest.mark.parametrize("series", [RAIN, pd.Series(np.where(HOURS.hour, 0, 1e-3), HOURS)])
def test_hours_taken_every_six_stand_for_six(tmp_path, step, series):
    some = series[5::6]
    layer = ss.io.read_raster(era5(tmp_path, some, step=step))
    assert followed(layer) == approx(6 * daily(some).values)
    assert followed((1000 * layer).assign_attrs(units="mm")) == approx(6 * daily(some).values)


def test_the_ensemble_covers_three_hours(tmp_path):
    sums = RAIN.rolling(3).sum()[2::3]
    for every in (1, 2):
        some = sums[every - 1 :: every]
        layer = ss.io.read_raster(era5(tmp_path, some, 0.5, GRIB_totalNumber=10))
        assert followed(layer) == approx(every * daily(some).values)


@pytest.mark.parametrize("cell", [0.1, 0.25])
def test_daily_sums_land_on_their_own_day(tmp_path, cell):
    path = era5(tmp_path, daily(RAIN), cell, file={"history": DAILY.format("sum")})
    assert followed(ss.io.read_raster(path)) == approx(daily(RAIN).values)


def test_daily_means_are_per_hour(tmp_path):
    path = era5(tmp_path, daily(RAIN) / 24, file={"history": DAILY.format("mean")})
    assert followed(ss.io.read_raster(path)) == approx(daily(RAIN).values)


@pytest.mark.parametrize(
    ("step", "cell", "hour"),
    [(None, 0.25, 0), (None, 0.1, 0), ("avgad", 0.25, 6), ("avgas", 0.1, 0)],
)
def test_monthly_means_are_per_day(tmp_path, step, cell, hour):
    times = pd.date_range("2021-01-01", periods=2, freq="MS") + pd.Timedelta(hours=hour)
    layer = ss.io.read_raster(era5(tmp_path, pd.Series([1e-3, 3e-3], times), cell, step))
    assert followed(layer, "2021-01-01", 59) == approx([1e-3] * 31 + [3e-3] * 28)


@pytest.mark.parametrize("step", ["avgas", None])
@pytest.mark.parametrize(("cell", "last"), [(0.25, 0), (0.1, 0), (0.1, 24)])
def test_monthly_means_by_hour_serve_on_every_day(tmp_path, step, cell, last):
    cycle, months = 1e-4 * (2 + np.sin(np.arange(24))), []
    for month in (1, 2):
        times = pd.Timestamp(2021, month, 1) + pd.to_timedelta([*range(1, 24), last], "h")
        months.append(pd.Series(month * (cycle.cumsum() if cell == 0.1 else cycle), times))
    layer = ss.io.read_raster(era5(tmp_path, pd.concat(months).sort_index(), cell, step))
    found = followed(layer[:, 0, 0], "2021-01-01", 59, "m/hour", step="1 hour")
    assert found == approx(np.r_[np.tile(cycle, 31), np.tile(2 * cycle, 28)])


def test_temperature_by_hour_of_day_serves_on_every_day(tmp_path):
    times = pd.to_datetime(["2021-01-01 00", "2021-01-01 12", "2021-02-01 00", "2021-02-01 12"])
    path = era5(tmp_path, pd.Series([270, 280, 280, 290], times), step=None, name="t2m", units="K")
    assert followed(ss.io.read_raster(path), "2021-01-01", 59, "K") == approx(
        [275] * 31 + [285] * 28
    )


@pytest.mark.parametrize(
    ("freq", "about", "unit", "wanted"),
    [
        ("D", {}, "m/day", [2, 3]),
        ("D", {"cell": 0.1, "counts": "days"}, "m/day", [2, 3]),
        ("6h", {"cell": 1}, "m/hour", [6 * (6 + 7 + 8 + 9), 6 * (10 + 11 + 12 + 13)]),
        ("MS", {"step": None, "file": {}}, "m/day", [1, 1]),
        ("MS", {}, "m/month", [1 / 31] * 2),
        (
            "MS",
            {"step": None, "file": {}, "name": "rr", "cell_methods": "time: mean"},
            "m/day",
            [1, 1],
        ),
    ],
)
def test_an_amount_over_an_unstated_period_asks_for_its_unit(tmp_path, freq, about, unit, wanted):
    series = pd.Series(np.arange(1.0, 15), pd.date_range("2021-01-01", periods=14, freq=freq))
    layer = ss.io.read_raster(path := era5(tmp_path, series, **about))
    with pytest.raises(ss.ModelError, match=r"does not say what period.*unit='m/day'"):
        followed(layer, "2021-01-02", 2)
    assert followed(ss.io.read_raster(path, unit=unit), "2021-01-02", 2) == approx(wanted)
    model = ss.Model(
        step="1 day",
        start="2021-01-02",
        state=[ss.Field("a", unit="m/day")],
        processes=[ss.fields.Forcing("a", layer[:, 0, 0], unit=unit)],
    )
    assert ss.run(model, "2 day")["a.total"][0, 1:].values == approx(wanted)


@pytest.mark.parametrize(
    ("days", "attrs", "wanted"),
    [
        (
            [0, 31],
            {"units": "mm", "cell_methods": "time: sum within days time: mean over days"},
            62,
        ),
        ([0, 31], {"units": "mm", "cell_methods": "time: sum within days time: sum over days"}, 2),
        (
            [0, 31],
            {"units": "mm", "cell_methods": "time: sum within years time: mean over years"},
            2,
        ),
        ([0, 1], {"units": "mm", "cell_methods": "time: mean"}, 62),
        ([0, 10, 20, 31], {"units": "mm/dekad"}, 6.2),
    ],
)
def test_other_products_say_what_their_amounts_cover(tmp_path, days, attrs, wanted):
    series = pd.Series(62.0, pd.Timestamp("2021-01-01") + pd.to_timedelta(days, "D"))
    layer = ss.io.read_raster(era5(tmp_path, series, 0.5, None, {}, "pr", **attrs))
    assert followed(layer, "2021-01-01", 1, "mm/day") == approx([wanted])


@pytest.mark.parametrize("engine", ["h5netcdf", "scipy"])
def test_final_and_preliminary_data_are_one_series(tmp_path, engine):
    with xr.open_dataset(era5(tmp_path, running(RAIN), 0.1, None)) as file:
        is_final = file.time < HOURS[100]
        both = xr.concat(
            [file.where(is_final), file.where(~is_final)], pd.Index([1, 5], name="expver")
        )
        both.transpose("time", ...).to_netcdf(tmp_path / "b.nc", engine=engine)
    layer = ss.io.read_raster(tmp_path / "b.nc")
    assert layer.dims == ("time", "y", "x") and followed(layer) == approx(daily(RAIN).values)


def test_months_may_be_numbered_by_their_dates(tmp_path):
    series = pd.Series([1e-3, 3e-3], pd.Index([20210101, 20210201]))
    with xr.open_dataset(era5(tmp_path, series, step="avgad", counts=None)) as file:
        file.rename(valid_time="date").to_netcdf(tmp_path / "b.nc")
    assert followed(ss.io.read_raster(tmp_path / "b.nc")) == approx([1e-3] * 3 + [3e-3] * 4)


def test_a_stored_model_with_an_unstated_period_opens_but_does_not_run(tmp_path):
    layer = ss.io.read_raster(era5(tmp_path, daily(RAIN)), unit="m/day")
    model = ss.Model(
        grid=ss.io.grid_from(layer),
        step="1 day",
        start="2021-01-29",
        state=[ss.Field("a", unit="m/day")],
        processes=[ss.fields.Forcing("a", layer)],
    )
    ss.scenarios.save(model, path := tmp_path / "a.toml")
    path.write_text(path.read_text().replace(', unit = "m/day"}', "}"))
    stored = ss.scenarios.load(path)
    with pytest.raises(ss.ModelError, match="does not say what period"):
        ss.run(stored, "1 day")


MONTHS = pd.date_range("2021-01-01", periods=3, freq="MS")


@pytest.mark.parametrize("name", ["tp", "rr"])
@pytest.mark.parametrize(
    ("history", "wanted"),
    [
        ("cdo monmean b c\ncdo daysum a b", 62),
        ("cdo daysum a b\ncdo monmean b c", 62),
        ("cdo -monsum -daysum a c", 2),
        ("cdo yearmean b c\ncdo monsum a b", None),
        ("cdo daysum a b", None),
    ],
)
def test_the_longest_step_of_a_history_says_what_months_hold(tmp_path, name, history, wanted):
    path = era5(tmp_path, pd.Series(62.0, MONTHS), 0.25, None, {"history": history}, name)
    layer = ss.io.read_raster(path)[:, 0, 0]
    if wanted:
        assert followed(layer, days=1) == approx([wanted])
    else:
        with pytest.raises(ss.ModelError, match="does not say what period"):
            followed(layer, days=1)


@pytest.mark.parametrize("name", ["TP", "var228", "total_precipitation"])
def test_monthly_rain_under_another_of_its_names_asks_for_its_unit(tmp_path, name):
    path = era5(tmp_path, pd.Series(2e-3, MONTHS), step=None, file={}, name=name)
    with pytest.raises(ss.ModelError, match="does not say what period"):
        followed(ss.io.read_raster(path))


def test_monthly_means_that_were_made_into_totals_are_not_taken_as_per_day(tmp_path):
    layer = ss.io.read_raster(era5(tmp_path, pd.Series(2e-3, MONTHS), step=None))[:, 0, 0]
    totals = (1000 * layer * layer.time.dt.days_in_month).assign_attrs(units="mm")
    with pytest.raises(ss.ModelError, match=r"unit='mm/day'.*'mm/month'"):
        followed(totals)
    assert followed(totals.assign_attrs(units="mm/month")) == approx([2e-3] * 7)


def test_daily_sunshine_of_another_product_covers_its_day(tmp_path):
    about = {"name": "qq", "units": "J m-2", "long_name": "daily sum of global radiation"}
    layer = ss.io.read_raster(era5(tmp_path, daily(SUN), step=None, file={}, **about))
    assert followed(layer[:, 0, 0], unit="J/m^2/day") == approx(daily(SUN).values)
