"""What was asked for shows in a run. The worlds share their grass, and so their kernels."""

import numpy as np
import pytest

import supersim as ss


def run(text, years, discrete=False, **options):
    model = ss.words.imagine(text).model.replace(discrete=discrete)
    options = {"replicates": 8, "every": "1 month"} | options
    return ss.run(model, f"{years} year", seed=1, threads=1, **options)


def at(result, name, years):
    return result[name].sel(time=years, method="nearest")


def test_a_drought_lowers_the_rain_and_then_the_plants_and_the_deer():
    dry, usual = (run(f"a valley with 300 deer{more}", 4) for more in (", drought in year 1", ""))
    rain, grass, deer = (dry[n] / usual[n] for n in ("rain.total", "grass.total", "deer.total"))
    assert float(rain.sel(time=slice(0, 0.95)).mean()) == pytest.approx(1)
    assert float(rain.sel(time=slice(1.05, 1.95)).mean()) == pytest.approx(0.15)
    assert float(rain.sel(time=slice(2.05, 4)).mean()) == pytest.approx(1)
    first, lowest, last = (grass.sel(time=t, method="nearest").mean() for t in (1.08, 2, 4))
    assert first > 0.85 and lowest < 0.35 and last > 0.8
    assert deer.sel(time=2.5, method="nearest").mean() < 0.9


def test_a_release_adds_that_many_there_and_then_and_they_eat():
    result = run(
        "a valley with 300 deer; release 9 wolves in the north-east in year 1",
        4,
        discrete=True,  # so that they are seen before any has moved or died
        every="1 week",
        record=["wolf.density", "deer.budget"],
    )
    wolves = result["wolf.total"]
    first = int((wolves.sum("replicate") > 0).argmax("time"))
    assert float(result.time[first]) == pytest.approx(1, abs=0.02)
    assert (wolves.isel(time=first) == 9).all()
    found = result["wolf.density"].isel(time=first).values
    assert found[:, 8:, 8:].sum() == pytest.approx(found.sum())
    eaten = -result["deer.budget"].isel(time=-1).squeeze().to_pandas()["wolf_hunts_deer"]
    assert (eaten > 30).all()
    assert (at(result, "deer.total", 4) > 100).all()


def test_hunters_starve_once_their_prey_is_gone():
    fed, starved = (
        at(run(f"a valley with 300 deer and 12 wolves{more}", 3), "wolf.total", 3).mean()
        for more in ("", ". Remove all the deer after 1 month")
    )
    assert fed > 10 and starved < 3


def test_a_fire_and_a_cull_take_what_was_said_where_it_was_said():
    result = run(
        "a valley with 300 deer, a fire in the west in year 1, and half the deer shot in year 2",
        2.1,
        record="grass",
    )
    grass = at(result, "grass", 1.08).values
    assert grass[..., :4].mean() < 0.3 * grass[..., 4:].mean()
    left = at(result, "deer.total", 2.08) / at(result, "deer.total", 1.92)
    assert float(left.mean()) == pytest.approx(0.5, abs=0.06)


def test_a_million_mice_are_held_in_few_records():
    mice = ss.words.imagine("a million mice").model.state["mouse"]
    assert mice.initial == 10**6 and mice.initial / mice.per_record <= 5000


def test_the_renderer_knows_the_fields():
    model = ss.words.imagine("a river valley with willows and deer").model
    scenery = ss.render.Camera(ss.Simulation(model, seed=1)).scenery
    parts = [scenery.vegetation, scenery.terrain, scenery.water, scenery.rain, scenery.temperature]
    assert parts == ["willow", "elevation", "river", "rain", "temperature"]
    heights = np.asarray(model.state["elevation"].initial)
    assert heights[:, 5:7].mean() < heights[:, [0, -1]].mean() - 100
