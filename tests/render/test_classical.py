"""The classical renderer, against the geometry of what it is shown."""

import math

import numpy as np
import pytest
import xarray as xr

import supersim as ss
from supersim.render import Camera, Scenery


def meadow(*state, boundary="reflecting", mask=None, processes=()):
    grid = ss.Grid((16, 16), cell="10 m", boundary=boundary, origin=(1000, 2000), mask=mask)
    state = [ss.Species("deer"), ss.Species("wolf"), *state]
    return ss.Simulation(
        ss.Model(grid=grid, step="1 day", state=state, processes=processes), seed=1
    )


def shot(live, view="top", at=None, **options):
    return Camera(live, view, **{"size": 128} | options).frame(at=at).values[0].astype(int)


def is_deer(frame):
    return (frame[..., 0] < 90) & (frame[..., 2] > frame[..., 1] + 20)


def is_wolf(frame):
    return frame[..., 0] > frame[..., 1] + 70


def middle(mask):
    return [axis.mean() + 0.5 for axis in np.nonzero(mask)]


def test_from_above_each_animal_is_where_it_stands_with_north_up():
    live = meadow()
    live.release("deer", 1, x=1030, y=2130)
    live.release("wolf", 1, x=1120, y=2050)
    frame = shot(live)
    assert middle(is_deer(frame)) == pytest.approx([24, 24], abs=1)
    assert middle(is_wolf(frame)) == pytest.approx([88, 96], abs=1)


@pytest.mark.parametrize("bearing", [-35, 0, 20, 100])
def test_through_an_eye_an_animal_is_at_its_bearing(bearing):
    live, way = meadow(), math.radians(30 + bearing)
    live.release("wolf", 1, x=1080 + 30 * math.cos(way), y=2080 + 30 * math.sin(way))
    wolf = is_wolf(shot(live, "first-person", (1080, 2080, 30)))
    if abs(bearing) > 45:
        assert not wolf.any()
    else:
        assert middle(wolf)[1] == pytest.approx(64 * (1 - math.tan(math.radians(bearing))), abs=2)


def test_a_hill_hides_what_is_behind_it():
    ridge = np.zeros((16, 16))
    ridge[:, 8] = 30
    live = meadow(ss.Field("elevation", unit="m", initial=ridge))
    live.release("wolf", 1, x=1115, y=2080)
    assert not is_wolf(shot(live, "first-person", (1055, 2080, 0))).any()
    level = Scenery(terrain=None, vegetation=None)
    assert is_wolf(shot(live, "first-person", (1055, 2080, 0), scenery=level)).any()
    light = shot(live).sum(2)[100]
    assert light[62] > light[20] > light[74]  # the sun is in the north-west


def test_a_torus_is_seen_across_its_edge():
    for boundary, is_seen in (("periodic", True), ("reflecting", False)):
        live = meadow(boundary=boundary)
        live.release("wolf", 1, x=1010, y=2080)
        assert is_wolf(shot(live, "first-person", (1150, 2080, 0))).any() == is_seen
        assert is_wolf(shot(live, at=(1150, 2080), span="80 m")).any() == is_seen


def test_a_bush_covers_ground_in_proportion_to_its_cell():
    def cover(amount):
        frame = shot(meadow(ss.Field("grass", initial=amount, high=8)), size=512)
        return (frame[..., 0] < 0.6 * frame[..., 1]).mean()

    assert cover(0) == 0
    assert cover(6) / cover(3) == pytest.approx(2, rel=0.1)


def test_water_rock_snow_and_rain_show():
    lake, mask = np.zeros((16, 16)), np.ones((16, 16), bool)
    lake[:4], mask[-4:] = 1, False
    live = meadow(
        ss.Field("lake", initial=lake),
        ss.Field("rain", unit="mm/day", per="world"),
        ss.Field("temperature", unit="degC", per="world", initial=10, low=None),
        mask=mask,
    )
    dry = shot(live)
    (red, _, blue), rock = dry[120].mean(0), dry[8].mean(0)
    assert blue > red + 60 and np.ptp(rock) < 10
    live.set("rain", 10)
    assert shot(live).mean() < 0.9 * dry.mean()
    live.set("rain", 0), live.set("temperature", -10)
    assert shot(live)[64].mean() > 225 > dry[64].mean()


@pytest.mark.parametrize("view", ["top", "first-person"])
def test_a_world_looks_the_same_in_any_company_and_on_any_threads(view):
    model = ss.scenarios.load("wolf-sheep", size=12)
    alone, several = (ss.Simulation(model, replicates=n, seed=2, threads=n) for n in (1, 3))
    (one,), many = (Camera(live, view, size=160).frame().values for live in (alone, several))
    assert np.array_equal(one, many[0]) and not np.array_equal(one, many[1])


def test_filming_does_not_change_a_world():
    watched, alone = (ss.Simulation(ss.scenarios.load("wolf-sheep", size=12), seed=2) for _ in "ab")
    assert len(list(Camera(watched, "first-person", size=32).frames(13, per_step=3))) == 13
    alone.step(4)
    xr.testing.assert_identical(watched.look("grass"), alone.look("grass"))


def test_between_two_steps_an_animal_is_between_its_places():
    @ss.rule("wolf")
    def trot(me, p, world):
        ss.move(me, 40, 0)

    live = meadow(boundary="periodic", processes=[trot])
    live.release("wolf", 1, x=1135, y=2080)
    frames = Camera(live, size=128).frames(5, per_step=4)
    columns = [middle(is_wolf(frame.values[0].astype(int)))[1] for frame in frames]
    assert columns == pytest.approx([108, 116, 124, 4, 12], abs=1)


def test_when_a_viewer_dies_the_nearest_takes_over():
    live = meadow()
    live.release("deer", 3, x=[1020, 1150, 1040], y=2080)
    ids = dict(zip(*(live.individuals("deer")[key].values for key in ("x", "id")), strict=True))
    camera = Camera(live, "first-person", follow=("deer", ids[1020]), size=32)
    live.remove("deer", [ids[1020]])
    camera.frame()
    assert camera.following == [("deer", ids[1040])]
    live.remove("deer")
    assert camera.frame().shape == (1, 32, 32, 3)


@pytest.mark.parametrize("name", ["lotka-volterra", "birth-death", "invasion", "lake", "flocking"])
def test_models_of_every_shape_are_drawn(name):
    live = ss.Simulation(ss.scenarios.load(name), seed=1)
    for view in ("top", "first-person"):
        assert Camera(live, view, size=64).frame().values.std() > 5


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"view": "side"}, "no view 'side'"),
        ({"follow": "dear"}, "Did you mean 'deer'"),
        ({"follow": ("deer", 5)}, "deer.*id 5"),
        ({"size": 10**6}, "size"),
        ({"span": "3 kg"}, "span"),
        ({"view": "first-person", "span": "20 m"}, "from above"),
        ({"scenery": Scenery(terrain="grass")}, "in a unit like m"),
        ({"scenery": Scenery(lush=0)}, "more than 0"),
        ({"renderer": "diffusion"}, "ss.scenarios.renderer"),
    ],
)
def test_mistakes_are_named(options, words):
    with pytest.raises(ss.ModelError, match=words):
        Camera(meadow(ss.Field("grass")), **options)


def test_a_brain_senses_the_picture_that_a_camera_takes(tmp_path):
    from supersim.learned.brains._decision import next_decisions

    scenery = Scenery(lush=10)
    brain = ss.brains.Brain(
        [ss.brains.Picture(8, scenery=scenery)], speed="10 m/min", network="student"
    )
    brain.save(tmp_path / "a.safetensors")
    think = ss.brains.Think("forager", ss.brains.Brain.load(tmp_path / "a.safetensors"))
    model = ss.scenarios.load("foraging", brain="random")
    still = dict.fromkeys(["food.regrow", "fox.prowl"])  # they would act before it looks
    live = ss.Simulation(model.replace(still | {"forager.wander": think}), seed=1)
    live.step(2)
    for key in live.individuals("forager")["id"].values[:3]:
        camera = Camera(live, "first-person", follow=("forager", key), size=16, scenery=scenery)
        frame = camera.frame().values[0]
        sensed = next_decisions(live, "forager", key, 1)[0].senses[:192].reshape(8, 8, 3)
        assert sensed == pytest.approx(frame.reshape(8, 2, 8, 2, 3).mean((1, 3)) / 255, abs=0.004)
