"""Shapes serve wherever a map does, and a model that has some is saved whole."""

import json
import pickle
import re

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from pytest import approx

import supersim as ss
from supersim.io.models._references import checksum
from supersim.management import Change, Fence, Harvest, Release

UTM = "EPSG:32633"
X, Y = 500_000, 6_000_000
GRID = ss.Grid((10, 10), cell="100 m", origin=(X, Y), crs=UTM)
PARK = shapely.box(X + 200, Y + 100, X + 630, Y + 500)  # 4 by 4 cells, and a sliver of 4 more
GATES = shapely.points([X + 10, X + 820], [Y + 20, Y + 930])

SCENARIO = """
step = "1 day"
duration = "3 day"

[grid]
file = "land.gpkg"
layer = "estate"
cell = "100 m"

[state.park]
type = "field"
initial = { file = "park.shp" }

[state.to_road]
type = "field"
unit = "km"
initial = { file = "land.gpkg", layer = "roads", select.traffic = "high", rasterize = "distance" }

[state.deer]
type = "species"

[[processes]]
type = "management.Release"
subject = "deer"
amount = 40
when = "start"
at = { type = "shapes", wkt = "MULTIPOINT (500250 6000150, 500050 6000050)" }

[[processes]]
type = "management.Harvest"
subject = "deer"
fraction = 1
when = "every 1 day"
where = "park.shp"
"""


def degrees(*shapes):
    return gpd.GeoSeries(np.ravel(shapes), crs=UTM).to_crs(4326)


def world(*processes, deer=0, grid=GRID):
    state = [ss.Species("deer", initial=deer), ss.Field("grass")]
    return ss.Model(grid=grid, step="1 day", state=state, processes=processes)


def places(model, duration="1 day"):
    live = ss.Simulation(model, seed=1, threads=1)
    live.advance(duration)
    deer = live.individuals("deer")
    return np.asarray(deer.x) - X, np.asarray(deer.y) - Y


@pytest.fixture
def scenario(tmp_path):
    (folder := tmp_path / "study").mkdir()
    corners = [(X, Y), (X + 1000, Y), (X + 1000, Y + 500), (X + 500, Y + 500), (X + 500, Y + 1000)]
    degrees(shapely.Polygon([*corners, (X, Y + 1000)])).to_file(
        folder / "land.gpkg", layer="estate"
    )
    roads = shapely.linestrings([[(x, Y), (x, Y + 1000)] for x in (X - 450, X + 50)])
    roads = gpd.GeoDataFrame({"traffic": ["high", "low"]}, geometry=roads, crs=UTM)
    roads.to_file(folder / "land.gpkg", layer="roads")
    degrees(shapely.segmentize(PARK, 5)).to_file(folder / "park.shp")
    (folder / "a.toml").write_text(SCENARIO)
    return folder / "a.toml"


def test_an_outline_in_degrees_gives_a_masked_grid_in_its_utm_zone():
    disc = shapely.Point(X, Y).buffer(3000)
    for outline in degrees(disc), degrees(disc.boundary):
        grid = ss.io.grid_from(outline, cell="100 m")
        assert (grid.crs, grid.shape, grid.origin) == (UTM, (60, 60), (X - 3000, Y - 3000))
        assert grid.mask.sum() == approx(disc.area / 100**2, rel=0.005)
    assert ss.io.grid_from(degrees(GATES), cell="100 m").mask is None
    assert ss.Grid((10, 10), cell=100, origin=(X, Y), mask=PARK).mask.sum() == 16
    with pytest.raises(ss.ModelError, match="cell="):
        ss.io.grid_from(outline)
    with pytest.raises(ss.ModelError, match="no CRS"):
        ss.io.grid_from(shapely.box(15, 54, 16, 55), cell="100 m")


def test_a_process_acts_within_its_shapes():
    cull = Harvest("deer", fraction=1, when="start", where=degrees(PARK))
    before, after = (places(world(*p, deer=500)) for p in ([], [cull]))
    is_spared = (abs(before[0] - 400) > 200) | (abs(before[1] - 300) > 200)
    assert after[0].tolist() == before[0][is_spared].tolist()

    @ss.rule("deer", where=PARK)
    def perish(me, p, world):
        ss.die(me)

    assert places(world(perish, deer=500))[0].tolist() == after[0].tolist()
    sown = world(Change("grass", to=1, when="start", where=PARK))
    assert ss.run(sown, "1 day", threads=1)["grass.total"].values.max() == 16


def test_a_fence_of_closed_lines_holds_the_animals_that_are_released_in_it():
    release = Release("deer", amount=200, when="start", at=PARK)
    walk = ss.organisms.Walk("deer", diffusivity="1 ha/day")
    x, y = places(world(Fence("deer", where=degrees(PARK.boundary)), release, walk), "5 day")
    assert [x.min(), x.max(), y.min(), y.max()] == approx([200, 600, 100, 500], abs=15)
    with pytest.raises(ss.ModelError, match=r"outline.*Crossing"):
        Fence("deer", where=shapely.LineString(GATES))


def test_a_fork_moves_a_fence_to_other_shapes():
    live = ss.Simulation(world(Fence("deer", where=PARK)), seed=1, threads=1)
    moved = live.fork(world(Fence("deer", where=shapely.box(X, Y, X + 200, Y + 100))))
    assert [w.look("deer_fence")["deer_fence"].sum() for w in (live, moved)] == [16, 2]


def test_points_take_a_release_in_turn():
    x, y = places(world(Release("deer", amount=5, when="start", at=degrees(GATES))))
    assert x == approx([10, 820, 10, 820, 10]) and y == approx([20, 930, 20, 930, 20])
    live = ss.Simulation(world(Release("grass", amount=6, when="start", at=GATES)), threads=1)
    assert live.look("grass")["grass"].values.squeeze()[[0, 9], [0, 8]].tolist() == [3, 3]
    with pytest.raises(ss.ModelError, match="off the map"):
        world(Release("deer", amount=5, when="start", at=shapely.Point(X - 1, Y)))


def test_a_field_with_a_unit_must_say_what_it_measures():
    with pytest.raises(ss.ModelError, match=r"rasterize\(shapes, grid, 'distance'\)"):
        ss.Model(grid=GRID, state=[ss.Field("far", unit="m", initial=PARK)])
    with pytest.raises(ss.ModelError, match="half of every cell"):
        world(Fence("deer", where=GATES[0].buffer(5)))
    with pytest.raises(ss.ModelError, match="Release with at=shapes"):
        world(deer=GATES)
    with pytest.raises(ss.ModelError, match="no place on a map"):
        world(Harvest("deer", fraction=1, when="start", where=PARK), grid=None)


def test_a_scenario_with_shapes_saves_reopens_and_repeats_without_its_files(scenario, tmp_path):
    model = ss.scenarios.load(scenario)
    for file in scenario.parent.iterdir():
        file.unlink()
    options = {"seed": 1, "threads": 1, "record": ["park", "to_road", "deer.total"]}
    result = ss.run(model, out=tmp_path / "a.nc", **options)
    last = result.isel(replicate=0, time=-1)
    assert model.grid.mask.sum() == 75 and last["deer.total"] == 20
    assert float(last["park"].sum()) == approx(17.2)
    assert last["to_road"].values[0, :2] == approx([0.5, 0.6])
    assert ss.experiments.repeat(tmp_path / "a.nc").equals(result)
    ss.scenarios.save(model, tmp_path / "b.toml")
    plain = json.loads(json.dumps(model.to_dict()))
    for same in (
        ss.scenarios.load(tmp_path / "b.toml"),
        ss.Model.from_dict(plain),
        pickle.loads(pickle.dumps(model)),
    ):
        assert ss.run(same, **options).equals(result) and str(same) == str(model)


def test_a_scenario_reads_no_shapes_outside_its_folder(scenario, tmp_path):
    degrees(PARK).to_file(outside := tmp_path / "park.shp")
    for old in 'where = "park.shp"', 'initial = { file = "park.shp" }':
        for value in '"../park.shp"', '{ file = "../park.shp" }':
            scenario.write_text(SCENARIO.replace(old, f"{old.split()[0]} = {value}"))
            with pytest.raises(ss.ModelError, match="leads outside"):
                ss.scenarios.load(scenario)
    known = f'{{ file = "../park.shp", sha256 = "{checksum(outside)}" }}'
    scenario.write_text(SCENARIO.replace('where = "park.shp"', f"where = {known}"))
    ss.scenarios.load(scenario)
    outside.with_suffix(".cpg").write_text("1252")
    with pytest.raises(ss.ModelError, match="no longer the file"):
        ss.scenarios.load(scenario)
    scenario.write_text(SCENARIO)
    scenario.with_name("park.dbf").unlink()
    scenario.with_name("park.dbf").symlink_to(outside.with_suffix(".dbf"))
    with pytest.raises(ss.ModelError, match=r"park\.dbf is a link"):
        ss.scenarios.load(scenario)


def test_sites_are_placed_by_their_shapes(tmp_path):
    counts = np.arange(100.0).reshape(10, 10)
    model = ss.Model(grid=GRID, step="1 day", state=[ss.Field("grass", initial=counts)])
    plots = gpd.GeoDataFrame({"id": [2, 1], "code": ["S", "N"]}, geometry=degrees(GATES))
    plots.to_file(path := tmp_path / "plots.gpkg")
    found = ss.inference.survey(model, [1], sites=path, time_unit="day", seed=1)
    assert found["grass"].droplevel("time").to_dict() == {2: 0, 1: 98}
    bare = ss.inference.survey(model, [1], sites=GATES, time_unit="day", seed=1)
    assert bare["grass"].tolist() == [0, 98]
    table = pd.DataFrame({"day": 1, "site": ["N", "S"], "grass": [98, 0]})
    beside = plots.rename(columns={"code": "site"})[["site", "geometry"]].merge(table)
    for data in ss.inference.Data(table, sites=path), ss.inference.Data(beside):
        wanted = np.array([[X + 820, Y + 930], [X + 10, Y + 20]])
        assert data._places(["N", "S"], GRID) == approx(wanted, abs=1e-3)
    with pytest.raises(ss.ModelError, match="'1' at several places"):
        ss.inference.survey(model, [1], sites=plots.assign(id=1), time_unit="day")


def test_inspect_describes_every_layer(scenario, command):
    _, text = command(f"inspect '{scenario.with_name('land.gpkg')}'")
    assert re.search(r"estate.*1 Polygon.*WGS 84.*0\.7506 km².*roads.*2 km on.*high", text, re.S)
