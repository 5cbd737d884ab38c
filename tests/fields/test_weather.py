import numpy as np
import pandas as pd
import pytest
import xarray as xr
from pytest import approx

import supersim as ss
from supersim import fields

CLIMATE = {
    "wet_after_dry": 0.3,
    "wet_after_wet": 0.6,
    "wet_day_rain": 7,
    "mean_temperature": 10,
    "temperature_spread": 2,
}


def fitted(record, rain, air, **keywords):
    """The arguments of a fitted generator, as a scenario file would hold them."""
    weather = ss.fields.Weather.fit(record, rain, air, **keywords)
    state = [ss.Field(rain, unit="mm/day"), ss.Field(air, unit="degC", low=None)]
    model = ss.Model(step="1 day", start="2001-01-01", state=state, processes=[weather])
    return model.to_dict()["processes"][0]


def station(step="1 day", **values):
    weather = fields.Weather("rain", "air", **CLIMATE | values)
    return ss.Model(
        step=step, start="1901-01-01", state=[ss.Field("rain", unit="mm/day")], processes=[weather]
    )


@pytest.mark.parametrize(("step", "coarse", "fine"), [("1 week", 1, 7), ("6 hour", 4, 1)])
def test_the_same_days_are_drawn_at_any_step(step, coarse, fine):
    daily, other = (ss.run(station(s, year_rain=0.3), "392 day", seed=1) for s in ("1 day", step))
    for name in ("rain.total", "air.total"):
        assert other[name].values[0, 1:].reshape(-1, coarse).mean(1) == approx(
            daily[name].values[0, 1:].reshape(-1, fine).mean(1)
        )


def test_a_fit_recovers_the_climate_that_made_a_long_record():
    truth = {
        "evenness": 0.8,
        "persistence": 0.6,
        "year_rain": 0.2,
        "year_warmth": 1,
        "year_memory": 0.5,
        "warming": 0.03,
    }
    run = ss.run(station(wet_day_warmth=-1, **truth), "120 year", seed=1).isel(replicate=0)
    record = pd.DataFrame(
        {name: run[f"{name}.total"].values[1:] for name in ("rain", "air")}, run.time.values[:-1]
    )
    record.iloc[::50] = np.nan
    fitted = ss.Model(
        step="1 day",
        state=[ss.Field("rain", unit="mm/day")],
        processes=[fields.Weather.fit(record, "rain", "air")],
    )
    margins = {
        "evenness": 0.06,
        "persistence": 0.05,
        "year_rain": 0.06,
        "year_warmth": 0.3,
        "year_memory": 0.3,
        "warming": 0.018,
    }
    for name, value in truth.items():
        assert fitted.parameters[f"weather.{name}"].value == approx(value, abs=margins[name]), name
    tables = fitted.to_dict()["processes"][0]
    assert [
        np.mean(tables[k])
        for k in ("wet_after_dry", "wet_after_wet", "temperature_spread", "wet_day_warmth")
    ] == approx([0.3, 0.6, 2, -1], rel=0.08)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (
            lambda r: r.assign(precipitation=r.precipitation.mask(r.index == 9, -9999)),
            "-9999 on 2012-01-10",
        ),
        (lambda r: r.assign(temp_max=r.temp_max + 273), "Give it in °C"),
        (lambda r: r[:400], "two years of each"),
        (lambda r: pd.concat([r, r[:1]]), "2012-01-01 twice"),
        (lambda r: r.assign(date="03/04/2020"), "YYYY-MM-DD"),
        (lambda r: r.drop(columns="temp_max"), "no column 'temp_max'"),
    ],
)
def test_a_bad_record_is_refused(spoil, message):
    with pytest.raises(ss.ModelError, match=message):
        fields.Weather.fit(spoil(ss.io.dataset("seattle_weather")), "precipitation", "temp_max")


def test_weather_is_correlated_over_its_extent(assert_mean):
    model = station(extent="8 km").replace(grid=ss.Grid((1, 64), cell="1 km", boundary="periodic"))
    air = (
        ss.run(model, "1 day", replicates=1000, seed=1, record="air").air.values[:, 1, 0] - 10
    ) / 2
    for km in (0, 4, 8, 24):
        assert_mean((air * np.roll(air, km, axis=1)).mean(axis=1), np.exp(-((km / 8) ** 2)))


@pytest.mark.parametrize("wind", [{"east": 10}, {"east": -10}, {"north": -10}])
def test_a_range_wrings_out_the_air_and_leaves_a_warm_dry_lee(wind):
    ((axis, speed),) = wind.items()
    height = np.interp(np.arange(400), [100, 200, 300], [0, 2000, 0])

    def along(values):
        return values.ravel()[:: np.sign(speed)]

    shape = (1, 400) if axis == "east" else (400, 1)
    air = fields.Atmosphere(
        "rain", "heat", elevation="h", inflow_temperature=10, ground=10, relaxation=1e9, **wind
    )
    model = ss.Model(
        grid=ss.Grid(shape, cell=100),
        step="1 day",
        state=[ss.Field("h", unit="m", initial=along(height).reshape(shape))],
        processes=[air],
    )
    end = ss.run(model, "9 day", record=["rain", "heat", "air_moisture"]).isel(time=-1, replicate=0)
    rain, heat, water = (along(end[name].values) for name in ("rain", "heat", "air_moisture"))
    assert water[-1] == approx(25 * np.exp(-2000 / 2500 - 4000 / (9 * 86_400)), rel=0.005)
    assert rain.sum() * 100 == approx((25 - water[-1]) * 10 * 86_400)
    assert rain[150] > 100 * rain[250]
    assert (heat[200], heat[-1]) == approx(np.array([-3, 10]) + 0.25 * (25 - water[-1]), abs=0.02)


def forced(data, step, start="2001-01-01", **keywords):
    grid = ss.Grid((1, 2)) if data.ndim > 1 else None
    return ss.Model(
        grid=grid,
        step=step,
        start=start,
        state=[ss.Field("rain", unit="mm/day")],
        processes=[fields.Forcing("rain", data, **keywords)],
    )


MONTHS = xr.DataArray(
    np.arange(12.0),
    {"time": pd.date_range("2001", periods=12, freq="MS")},
    attrs={"units": "cm/day"},
)


@pytest.mark.parametrize("step", ["1 day", "5 day", "73 day"])
def test_forcing_gives_the_same_sum_at_any_step(step):
    rain = ss.run(forced(MONTHS, step), "365 day")["rain.total"].values[0, 1:]
    assert rain.mean() == approx(10 * np.average(MONTHS, weights=MONTHS.time.dt.days_in_month))


def test_running_past_the_data_is_refused_before_the_first_step_unless_they_repeat():
    with pytest.raises(ss.ModelError, match="needs days 0 to 366"):
        ss.run(forced(MONTHS, "1 day"), "366 day")
    simulation = ss.Simulation(forced(MONTHS, "1 day"))
    with pytest.raises(ss.ModelError, match="repeat=True"):
        simulation.advance("2 year")
    assert simulation.time == 0
    rain = ss.run(forced(MONTHS, "1 week", repeat=True), "300 year", every="15 Jul")["rain.total"]
    assert rain.values[0, 1:-1] == approx(60)


def test_maps_are_placed_by_their_coordinates():
    coords = {"time": ("time", [0, 12], {"units": "hour"}), "x": [1.5, 0.5]}
    maps = xr.DataArray([[[2, 4]], [[4, 10]]], coords, ("time", "y", "x"))
    assert ss.run(forced(maps, "1 day", None), "1 day", record="rain").rain.values[
        0, 1, 0
    ] == approx([7, 3])


@pytest.mark.parametrize("how", ["stated", "argument", "made", "converted", "renamed"])
def test_a_fit_uses_the_units_of_its_record(how):
    metric = ss.io.dataset("seattle_weather").set_index("date")
    metric = pd.DataFrame(
        {"rain": metric.precipitation.values, "air": metric.temp_max.values}, metric.index
    )
    record = metric.assign(rain=metric.rain / 25.4, air=metric.air * 1.8 + 32)
    units, keywords = {"rain": "inch", "air": "degF"}, {}
    if how == "argument":
        keywords = {"units": units}
    elif how == "stated":
        record.attrs = {"units": units}
    else:
        record = record.assign(PRCP=record.rain, TMAX=record.air)
        record = record.assign(**metric) if how == "converted" else record
        record.attrs = {"units": {"PRCP": "inch", "TMAX": "degF"}}
    if how == "renamed":
        with pytest.raises(ss.ModelError, match="'rain': 'inch'"):
            ss.fields.Weather.fit(record[["rain", "air"]], "rain", "air")
        return
    found, wanted = fitted(record, "rain", "air", **keywords), fitted(metric, "rain", "air")
    assert found["wet_day_rain"] == approx(wanted["wet_day_rain"], rel=1e-4)
    assert found["mean_temperature"] == approx(wanted["mean_temperature"])
    assert found["temperature_spread"] == approx(wanted["temperature_spread"])


@pytest.mark.parametrize("spelling", ["degC", "deg C", "°C"])
def test_a_fit_takes_a_row_of_units_from_a_file(tmp_path, spelling):
    air = np.resize([10.25, 10.75], 731)
    days = pd.DataFrame({"rain": 0.5, "air": air}, pd.date_range("2016-01-01", periods=731))
    text = f"date,rain,air\n,cm,{spelling}\n" + days.to_csv(header=False)
    (tmp_path / "a.csv").write_text(text, "utf-8")
    found = fitted(ss.io.read_table(tmp_path / "a.csv"), "rain", "air")
    assert found["wet_day_rain"] == approx([5] * 12)
    assert found["mean_temperature"] == approx([10.5] * 12, abs=0.1)


@pytest.mark.parametrize("rain", ["rain_in", "precip_inches"])
def test_a_fit_takes_inches_from_the_end_of_a_name(tmp_path, rain):
    columns = {rain: 0.5, "air_degF": np.resize([49, 51], 731)}
    days = pd.DataFrame(columns, pd.date_range("2016-01-01", periods=731, name="date"))
    days.to_csv(tmp_path / "a.csv")
    found = fitted(ss.io.read_table(tmp_path / "a.csv"), *columns)
    assert found["wet_day_rain"] == approx([12.7] * 12)
    assert found["mean_temperature"] == approx([10] * 12, abs=0.1)
