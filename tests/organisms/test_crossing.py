"""Lines kill or turn back at each crossing, whatever the step and the cells."""

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely
from pytest import approx

import supersim as ss
from supersim import organisms as o

N = 4000
ROAD = shapely.LineString([(500, 0), (500, 300), (500, 1000)])


@ss.rule("a", east="400 m/day", north="0 m/day")
def stride(me, p, world):
    ss.move(me, p.east * world.dt, p.north * world.dt)


def model(processes, steps=1, cells=1, initial=0, boundary="reflecting", **species):
    return ss.Model(
        grid=ss.Grid((cells, cells), cell=1000 / cells, boundary=boundary),
        step=f"{24 / steps} hour",
        state=[ss.Species("a", initial=initial, **species), ss.Field("grass", initial=1)],
        processes=processes,
    )


def after(world, x=300, y=300, days=1, number=N):
    live = ss.Simulation(world, seed=1, threads=1)
    live.release("a", number, x=x, y=y)
    live.advance(f"{days} day")
    return live.individuals("a")


def share(chance, number=N):
    return approx(chance, abs=4 * np.sqrt(chance * (1 - chance) / number))


@pytest.mark.parametrize(("steps", "cells"), [(1, 1), (2, 10), (24, 3), (8, 200)])
@pytest.mark.parametrize("mover", [stride, o.Drift("a", east="400 m/day")])
def test_one_crossing_kills_with_its_chance(mover, steps, cells):
    """Through a vertex, on a face of a cell, and with a step that ends on the line."""
    road = o.Crossing("a", [ROAD, ROAD.reverse()], mortality=0.3)
    alive = after(model([mover, road], steps, cells))
    assert alive.x.size / N == share(0.7) and alive.x.values == approx(700, abs=1e-3)


@pytest.mark.parametrize("north", [0, 300])
def test_going_along_a_road_is_safe(north):
    line = shapely.LineString([(300 + 4 * k, 300 + north * k / 100) for k in range(0, 150, 7)])
    world = model([stride, o.Crossing("a", line, mortality=1)], steps=24, cells=7)
    assert after(world.with_params({"a.north": f"{north} m/day"}), number=9).x.size == 9


def test_a_path_is_crossed_as_often_as_shapely_finds():
    rng = np.random.default_rng(1)
    lines = shapely.linestrings(
        rng.uniform(-50, 1050, (300, 1, 2)) + rng.normal(0, 40, (300, 4, 2))
    )
    segments = [shapely.LineString(line.coords[k : k + 2]) for line in lines for k in range(3)]
    world = model([stride, o.Crossing("a", lines, mortality=0.1)], 3, 4, per_record=10**9)
    for y in rng.uniform(0, 700, 6):
        met = shapely.crosses(shapely.LineString([(300, y), (700, y + 250)]), segments).sum()
        alive = after(world.with_params({"a.north": "250 m/day"}), y=y, number=10**9)
        assert alive["count"].sum() / 1e9 == approx(0.9**met, rel=1e-3)


def test_those_turned_back_go_back_and_run_no_risk():
    x = after(model([stride, o.Crossing("a", ROAD, turn_back=0.4, mortality=0.5)]), x=400).x.values
    assert np.isclose(x, 200, atol=0.01).sum() / N == share(0.4)
    assert np.isclose(x, 800, atol=0.01).sum() / N == share(0.3)


@pytest.mark.parametrize("steps", [1, 24])
def test_a_current_carries_those_that_are_held_along_the_line(steps):
    current = o.Drift("a", east="400 m/day", north="100 m/day")
    found = after(model([current, o.Crossing("a", ROAD, turn_back=0.4)], steps, 5), y=230)
    assert np.isclose(found.x, 500, atol=0.01).mean() == share(0.4)
    assert found.y.values == approx(330, abs=0.01)
    funnel = o.Crossing("a", shapely.LineString([(300, 100), (450, 300), (300, 600)]), turn_back=1)
    found = after(model([current, funnel], steps, 5), y=230, days=3, number=2)
    assert (found.x.values, found.y.values) == (approx(450, abs=0.01), approx(300, abs=0.01))


@pytest.mark.parametrize(
    "mover",
    [
        o.Walk("a", diffusivity="2 ha/day"),
        o.HomeRange("a", home_radius="200 m", home_time="1 day"),
        o.CorrelatedWalk("a", stride="150 m", stride_time="1 hour", straightness=0.5),
        o.SelectHabitat("a", "grass", looks="30 /day"),
    ],
    ids=lambda mover: mover.name,
)
def test_no_mover_leaves_a_pen_and_none_gathers_in_it(mover):
    pen = shapely.Point(300, 300).buffer(200)
    fence = o.Crossing("a", pen, turn_back=1, stride="40 m")
    found = after(model([mover, fence], cells=50 if "select" in mover.name else 2), days=8)
    assert shapely.contains_xy(pen.buffer(0.01), found.x.values, found.y.values).sum() == N
    if mover.name in ("a.walk", "a.correlated_walk"):
        assert (np.hypot(found.x - 300, found.y - 300) < 200 / np.sqrt(2)).mean() == share(0.5)


@pytest.mark.parametrize(("steps", "cells"), [(1, 1), (10, 20), (2000, 1)])
def test_a_walk_meets_a_line_at_twice_its_diffusivity_over_its_stride(steps, cells):
    """A step of the last run is a twentieth of the time of a stride."""
    walk, number = o.Walk("a", diffusivity="1 km^2/day"), 300
    road = o.Crossing("a", ROAD, mortality=1e-4, stride="180 m")
    world = model([walk, road], steps, cells, initial=number * 10**9, per_record=10**9)
    left = ss.run(world, "1 day", every="1 day", seed=1, threads=1)["a.total"].values[0, -1]
    assert -np.log(left / number / 1e9) / 1e-4 == approx(2 * 1e6 / 1000 / 180, rel=0.15)


@pytest.mark.parametrize("steps", [1, 500])
def test_a_walk_leaks_through_a_line_as_the_diffusion_equation_has_it(steps):
    """The line adds stride * b / (1 - b) to the way. In a box, one mode soon remains."""
    from scipy.optimize import brentq

    fence = o.Crossing("a", ROAD, turn_back=0.95, stride="50 m")
    x = after(model([o.Walk("a", diffusivity="0.2 km^2/day"), fence], steps), x=250).x.values
    k = brentq(lambda k: k * np.tan(500 * k) - 2 / (50 * 19), 1e-6, 0.999 * np.pi / 1000)
    weight = np.cos(250 * k) * np.sin(500 * k) / k / (250 + np.sin(1000 * k) / (4 * k))
    assert (x > 500).mean() == share((1 - weight * np.exp(-2e5 * k * k)) / 2)


def test_kinds_have_their_own_parameters_in_a_sweep_and_in_a_file(tmp_path):
    lines = [shapely.LineString([(x, 0), (x, 1000)]) for x in (400, 500, 600)]
    roads = geopandas.GeoDataFrame({"traffic": ["very high", "low", "low"]}, geometry=lines)
    chances = {"very high": 0.5, "low": 0.1}
    world = model([stride, o.Crossing("a", roads, by="traffic", mortality=chances, name="road")])
    ss.scenarios.save(world, tmp_path / "a.toml")
    again = ss.scenarios.load(tmp_path / "a.toml", processes=[stride])
    live = ss.Simulation(again, sweep={"road.mortality_very_high": [0, 0.5]}, seed=1)
    live.release("a", N, x=300, y=300)
    live.step()
    assert (live.look()["a.total"].values.ravel() / N).tolist() == [share(0.81), share(0.405)]
    live.set("road.mortality_low", 1)
    live.set("a.east", "-400 m/day")
    live.step()
    assert not live.look()["a.total"].any()


@pytest.mark.parametrize("steps", [1, 24])
@pytest.mark.parametrize(("when", "left"), [("10 hour to 14 hour", 0), ("14 hour to 20 hour", 9)])
def test_a_line_stands_only_in_its_period(steps, when, left):
    processes = [o.Drift("a", east="400 m/day"), o.Crossing("a", ROAD, mortality=1, when=when)]
    assert after(model(processes, steps), number=9).x.size == left


def test_a_brownian_walk_needs_a_stride():
    with pytest.raises(ss.ModelError, match="needs stride="):
        model([o.Walk("a", diffusivity=1), o.Crossing("a", ROAD, mortality=0.1)])


def test_a_steered_animal_is_held_by_a_fence():
    live = ss.Simulation(model([stride, o.Crossing("a", ROAD, turn_back=1)]), seed=1)
    live.release("a", 1, x=450, y=300)
    live.steer("a", live.individuals("a").id.item(), east="80 m")
    live.step()
    assert live.individuals("a").x.item() == approx(470, abs=0.01)


@pytest.mark.parametrize(
    ("lines", "keywords", "message"),
    [
        (ROAD, {}, "needs mortality="),
        (ROAD, {"mortality": 1.5}, "1 or less"),
        (ROAD, {"mortality": {"high": 1}}, "by="),
        ({"high": ROAD, "low": ROAD}, {"mortality": {"high": 1}}, "a value for each"),
        ({"high": "roads.shp"}, {"mortality": 1}, "no paths"),
        ("roads.txt", {"mortality": 1}, "needs lines"),
        (shapely.Point(1, 1), {"mortality": 1}, "points"),
        (shapely.box(2e3, 0, 3e3, 9), {"mortality": 1}, "lies on the grid"),
    ],
)
def test_what_has_no_meaning_is_refused(lines, keywords, message):
    with pytest.raises(ss.ModelError, match=message):
        model([o.Walk("a", diffusivity=1), o.Crossing("a", lines, stride=9, **keywords)])


@pytest.mark.parametrize("per_record", [1, 50])
def test_kills_are_counted_by_their_cause_and_kind(per_record):
    """Each animal meets a busy road, a quiet one and a river in turn."""
    lines = [shapely.LineString([(x, 0), (x, 1000)]) for x in (400, 500, 600)]
    roads = dict(zip(("high", "low"), lines, strict=False))
    processes = [
        ss.management.Release("a", amount=N, at=(300, 300), when="start"),
        stride,
        o.Crossing("a", roads, mortality={"high": 0.5, "low": 0.2}, name="road"),
        o.Crossing("a", lines[2], mortality=0.25, name="river"),
    ]
    names = ["road.kills", "road.kills_high", "road.kills_low", "river.kills", "a.total"]
    world = model(processes, steps=3, per_record=per_record)
    keywords = {"sweep": {"river.mortality": [0, 0.25]}, "seed": 1, "threads": 1}
    found = ss.run(world, "1 day", record=names, **keywords)
    assert found["a.total"].equals(ss.run(world, "1 day", **keywords)["a.total"])
    road, high, low, river, left = (found[name].values.reshape(2, -1)[:, -1] / N for name in names)
    assert (high[1], low[1], river.tolist()) == (share(0.5), share(0.1), [0, share(0.1)])
    assert road == approx(high + low) and road + river + left == approx(1)


def test_the_kills_of_a_path_risk_leave_out_those_of_a_road():
    start = ss.management.Release("a", amount=N, at=(300, 300), when="start")
    risks = [o.PathRisk("a", path_risk="1 /km"), o.Crossing("a", ROAD, mortality=1, name="road")]
    names = ["a.risk_paths.kills", "road.kills"]
    found = ss.run(model([start, stride, *risks], steps=2), "1 day", record=names, seed=1)
    on_path, on_road = (found[name].values[0, -1] / N for name in names)
    assert (on_path, on_path + on_road) == (share(1 - np.exp(-0.2)), approx(1))


def test_a_column_of_roadkills_gives_the_chance_of_death():
    start = ss.management.Release("a", amount=400, at=(300, 300), when="start")
    lines = [shapely.LineString([(x, 0), (x, 1000)]) for x in (350, 450, 550, 650)]
    world = model([start, stride, o.Crossing("a", lines, mortality=0.5, name="road")], steps=4)
    counts = pd.DataFrame({"day": [0.25, 0.5, 0.75, 1], "roadkill": [80, 64, 51, 41]})
    world = world.replace(observations={"road.kills": "poisson"})
    priors = {"road.mortality": "uniform(0, 1)"}
    fit = ss.inference.fit(world, counts, priors=priors, simulations=2000, seed=1, threads=1)
    assert fit.table.loc["road.mortality", "mean"] == approx(0.2, abs=0.04)
