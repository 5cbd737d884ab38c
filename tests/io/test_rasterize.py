"""Shapes on a grid, against Shapely's own geometry of each cell."""

import geopandas as gpd
import numpy as np
import pyproj
import pytest
import shapely
from pytest import approx

import supersim as ss
from supersim.io import rasterize

UTM = "EPSG:32633"
X, Y = 500_000, 6_000_000
GRID = ss.Grid((23, 17), cell=(30, 50), origin=(X, Y), crs=UTM)
PLAIN = ss.Grid((4, 5), cell=10)
_X, _Y = np.meshgrid(GRID.coords["x"], GRID.coords["y"])
CELLS, CENTRES = shapely.box(_X - 25, _Y - 15, _X + 25, _Y + 15), shapely.points(_X, _Y)


def places(seed, *shape):
    """On the grid and around it."""
    return np.random.default_rng(seed).uniform(-300, 1100, (*shape, 2)) + np.array([X, Y])


def rings(seed, number=12):
    discs = shapely.points(places(seed, number))
    return shapely.difference(*(shapely.buffer(discs, r, quad_segs=3) for r in (200, 70)))


@pytest.mark.parametrize("seed", range(3))
def test_cover_is_exact_with_overlaps_holes_parts_and_heights(seed):
    polygons = rings(seed)
    wanted = shapely.area(shapely.intersection(CELLS, shapely.union_all(polygons))) / 1500
    given = [shapely.MultiPolygon(list(polygons[:5])), *shapely.reverse(polygons[3:])]
    found = rasterize(gpd.GeoSeries(shapely.force_3d(given, 800), crs=UTM), GRID, "cover")
    assert found.values == approx(wanted, abs=1e-9)
    assert set(found.values[wanted == 0]) == {0} and found.max() == 1


@pytest.mark.parametrize("seed", range(3))
def test_length_is_exact(seed):
    lines = shapely.linestrings(places(seed, 10, 4))
    wanted = shapely.length(shapely.intersection(CELLS[..., None], lines)).sum(axis=-1)
    assert rasterize(lines, GRID, "length").values == approx(wanted, abs=1e-6)


@pytest.mark.parametrize("at", [0, 0.3, 0.5])
def test_a_line_along_an_edge_or_the_border_counts_once(at):
    grid = ss.Grid((5, 5), cell=0.1, origin=(7, 7))
    for ends in [(7 + at, 6), (7 + at, 9)], [(9, 7 + at), (6, 7 + at)]:
        found = rasterize(shapely.LineString(ends), grid, "length").values
        assert found[found > 0] == approx([0.1] * 5)


@pytest.mark.parametrize("seed", range(3))
def test_distance_is_true_to_every_kind_of_shape_on_the_grid_or_off_it(seed):
    starts = places(seed, 300)
    for shapes in (
        rings(seed, 4),
        shapely.points(starts[:20]),
        shapely.linestrings(np.stack([starts, starts + places(9, 300) % 40], axis=1)),
        [shapely.Point(X - 9000, Y).buffer(5000, 500), shapely.Point(X + 5000, Y)],
        [shapely.Point(X + 400, Y + 300).buffer(2000, 500).boundary],
    ):
        wanted = shapely.distance(CENTRES[..., None], shapes).min(axis=-1)
        assert rasterize(shapes, GRID, "distance").values == approx(wanted, abs=1e-6)


def test_a_long_side_in_degrees_follows_its_parallel():
    grid = ss.Grid((20, 20), cell="1 km", origin=(490_000, 6_085_000), crs=UTM)
    world = gpd.GeoSeries([shapely.box(-180, 55, 180, 90), shapely.box(100, -9, 110, 9)], crs=4326)
    border = pyproj.Transformer.from_crs(4326, UTM, always_xy=True).transform(15, 55)[1]
    found = rasterize(world, grid, "cover").sum("y")[10]
    assert float(found) == approx((6_105_000 - border) / 1000, abs=0.01)


def test_an_outline_across_the_180th_meridian_stays_in_one_piece():
    island = gpd.GeoSeries([shapely.box(800_000, 8_100_000, 840_000, 8_130_000)], crs=32760)
    halves = gpd.GeoSeries(
        [shapely.box(179.8, -17, 180, -16.9), shapely.box(-180, -17, -179.8, -16.9)]
    )
    for shapes, km2 in (island.to_crs(4326), 1200), (halves.set_crs(4326), 472):
        grid = ss.io.grid_from(shapes, cell="1 km")
        assert max(grid.shape) < 50
        assert float(rasterize(shapes, grid, "cover").sum()) == approx(km2, rel=0.005)


def test_attributes_are_averaged_shared_out_or_taken_as_classes():
    boxes = [shapely.box(0, 0, 17.5, 20), shapely.box(17.5, 0, 60, 10), shapely.box(0, 10, 10, 20)]
    about = {"deer": [35, 85, None], "kind": ["wood", "heath", "pond"]}
    patches = gpd.GeoDataFrame(about, geometry=boxes)
    mean = rasterize(patches, PLAIN, "mean", column="deer").values
    assert mean[0] == approx([35, 47.5, 85, 85, 85]) and np.isnan(mean[1, 2:]).all()
    total = rasterize(patches, PLAIN, "sum", column="deer").values
    assert total[0] == approx([10, 12.5, 20, 20, 20]) and total.sum() == approx(100)
    mode = rasterize(patches, PLAIN, "mode", column="kind", fill=0)
    assert mode.attrs["classes"] == ["heath", "pond", "wood"]
    assert mode.values[:3].tolist() == [[3, 3, 1, 1, 1], [2, 3, 0, 0, 0], [0] * 5]
    nests = gpd.GeoDataFrame({"eggs": [2, 5, 1]}, geometry=shapely.points([1, 2, 50], [1, 2, 40]))
    assert rasterize(nests, PLAIN, "count").values[[0, -1], [0, -1]].tolist() == [2, 1]
    assert rasterize(nests, PLAIN, "sum", column="eggs").values[0, 0] == 7
    roads = patches.set_geometry(
        shapely.linestrings([[(0, 1), (10, 1)], [(0, 2), (2.5, 2)]] * 2)[:3]
    )
    assert rasterize(roads, PLAIN, "mean", column="deer").values[0, 0] == approx(45)


def test_a_map_serves_a_grid_of_three_dimensions():
    grid = ss.Grid((2, 4, 5), cell=10)
    far = rasterize(shapely.Point(5, 5), grid, "distance")
    model = ss.Model(grid=grid, state=[ss.Field("far", unit="km", initial=far)])
    assert model.state["far"].initial.values[:, 0, 3].tolist() == [30, 30]


@pytest.mark.parametrize(
    ("shapes", "grid", "how", "message"),
    [
        (shapely.box(0, 0, 9, 9), GRID, "cover", "do not reach the grid"),
        (shapely.Point(15, 54), GRID, "distance", "do not reach the grid"),
        (gpd.GeoSeries([shapely.Point(-100, 40)], crs=4326), GRID, "count", "another part"),
        (gpd.GeoSeries([shapely.Point(X, Y)]), GRID, "count", "no CRS.*set_crs"),
        (gpd.GeoSeries([shapely.Point(1, 1)], crs=4326), PLAIN, "count", "grid has no CRS"),
        (shapely.LineString([(0, 0), (9, 9)]), PLAIN, "cover", "lines, which have no cover"),
        (shapely.Point(1, np.inf), PLAIN, "count", "no number"),
        (shapely.Point(1, 1), PLAIN, "mean", "column="),
        (shapely.Point(1, 1), PLAIN, "distanse", "Did you mean 'distance'"),
        (np.ones((4, 5)), PLAIN, "cover", "Expected a vector file"),
    ],
)
def test_what_cannot_be_placed_is_refused(shapes, grid, how, message):
    with pytest.raises(ss.ModelError, match=message):
        rasterize(shapes, grid, how)
