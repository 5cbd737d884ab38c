"""Each sense against brute force, in NumPy."""

import numpy as np
import pytest
from pytest import approx

import supersim as ss
from supersim.brains import Around, Brain, Here, Nearest, Own, Place, Rays, Think
from supersim.learned.brains._think import thinker
from supersim.learned.brains._training_env import TrainingEnv

HILLS = np.random.default_rng(0).uniform(0, 3, (8, 10))


def sensed(sense, boundary="periodic", mask=None):
    """What the deer of the second of two worlds sense; their places and headings; the wolves'."""
    traits = {"mass": ss.Trait("g", initial=7), "asleep": ss.Trait(kind=bool)}
    model = ss.Model(
        grid=ss.Grid((8, 10), cell="10 m", boundary=boundary, mask=mask),
        step="1 min",
        state=[
            ss.Field("hills", unit="m", initial=HILLS),
            ss.Field("air", unit="degC", initial=-4, low=None, per="world"),
            ss.Species("deer", initial=60, traits=traits),
            ss.Species("wolf", initial=15),
        ],
        processes=[Think("deer", Brain([Own("mass"), sense], acts="eating", width=2))],
    )
    batch, think = TrainingEnv(model, 2, 1, "2 min").batch, thinker(model, None)
    runner, deer, wolves = think.prelude(batch), batch.tables["deer"], batch.tables["wolf"]
    deer["asleep"][::2] = True
    runner.sense()
    assert runner.seen[:120, 0] == approx(0.007) and not runner.seen[:120, -1].any()
    places, others = ((t["x"] + 1j * t["y"])[t.starts[1] :] for t in (deer, wolves))
    return runner.seen[60:120, 1:-1], places, deer["heading"][60:, :2] @ [1, 1j], others


def cells(places):
    return (places.imag // 10 % 8).astype(int), (places.real // 10 % 10).astype(int)


def is_off(places):
    return (abs(places.real - 50) > 50) | (abs(places.imag - 40) > 40)


def shortest(gaps):
    return (gaps.real + 50) % 100 - 50 + 1j * ((gaps.imag + 40) % 80 - 40)


@pytest.mark.parametrize("boundary", ["periodic", "reflecting"])
def test_around_reads_a_field_in_the_animals_own_frame(boundary):
    seen, places, facing, _ = sensed(Around("hills", ["12 m", "0.03 km"], 4), boundary)
    points = places[:, None] + facing[:, None] * np.outer([12, 30], [1, 1j, -1, -1j]).ravel()
    assert seen == approx(HILLS[cells(points)] * ~(is_off(points) & (boundary != "periodic")))
    assert abs(facing) == approx(1) and abs(facing.mean()) < 0.4


def test_head_counts_are_sensed_here_and_around():
    seen, places, facing, wolves = sensed(Around("wolf", "10 m", 1))
    counts = np.zeros((8, 10))
    np.add.at(counts, cells(wolves), 1)
    assert seen.any() and seen[:, 0].tolist() == counts[cells(places + 10 * facing)].tolist()
    assert sensed(Here("wolf"))[0][:, 0].tolist() == counts[cells(places)].tolist()


def test_here_and_place():
    seen, places, facing, _ = sensed(Place())
    assert seen == approx(np.c_[places.real, places.imag, facing.real, facing.imag])
    assert sensed(Here("hills"))[0][:, 0] == approx(HILLS[cells(places)])
    assert sensed(Here("air"))[0] == approx(-4)


@pytest.mark.parametrize("species", ["wolf", "deer"])
def test_nearest_gives_the_closest_few_in_order_but_never_oneself(species):
    seen, places, facing, wolves = sensed(Nearest(species, "15 m", 3))
    ways = shortest((wolves if species == "wolf" else places) - places[:, None]) / facing[:, None]
    ways[ways == 0] = 1000
    ways = np.take_along_axis(ways, abs(ways).argsort(1), 1)[:, :3]
    right = np.stack([1 - abs(ways) / 15, ways.real / abs(ways), ways.imag / abs(ways)], -1)
    right *= (abs(ways) < 15)[..., None]
    assert seen == approx(right.reshape(60, 9), abs=1e-6) and 0 < (seen == 0).mean() < 1


def test_rays_end_at_the_first_of_hill_mask_edge_and_animal():
    mask = np.ones((8, 10), bool)
    mask[3:5, 4] = False
    rays = Rays(
        "30 m", 3, spread=90, terrain="hills", eye="1.5 m", species=["wolf", "deer"], body="2 m"
    )
    seen, places, facing, wolves = sensed(rays, "reflecting", mask)
    ways = facing[:, None] * np.exp(1j * np.radians([-30, 0, 30]))
    along = np.linspace(0, 30, 6001)
    points = places[:, None, None] + ways[..., None] * along
    hidden = HILLS[cells(points)] > HILLS[cells(places)][:, None, None] + 1.5
    blocks = [hidden | is_off(points) | ~mask[cells(points)]]
    for others in (wolves, places):
        blocks.append(np.zeros_like(hidden))
        for other in others:
            is_ahead = ((other - places[:, None]) / ways).real > 0
            blocks[-1] |= (abs(points - other) < 2) & is_ahead[..., None]
    ends = np.array([np.where(b.any(-1), along[b.argmax(-1)], 30) for b in blocks])
    assert seen[:, :3] == approx(1 - ends.min(0) / 30, abs=3e-4)
    for kind in (1, 2):
        assert (seen[:, 3 * kind : 3 * kind + 3] == (ends.argmin(0) == kind)).mean() > 0.99
    assert set(ends.argmin(0).ravel()) == {0, 1, 2}


def test_a_sense_gives_nothing_while_its_trait_holds():
    open_, shut = (sensed(Around("hills", "9 m", unless=t))[0] for t in (None, "asleep"))
    assert not shut[::2].any() and np.array_equal(shut[1::2], open_[1::2]) and open_.all()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Around("hils", "9 m"), r"Around.*'hils'.*hills"),
        (lambda: Around("air", "9 m"), "Sense it with Here"),
        (lambda: Around("hills", "9 kg"), "distance.*Around.*length"),
        (lambda: Nearest("hills", "9 m"), "no species 'hills'"),
        (lambda: Nearest("wolf", "-1 m"), "more than 0 m"),
        (lambda: Own("heading"), "'heading'.*one number"),
        (lambda: Here("hills", unless="mass"), "mass.*yes-or-no"),
        (lambda: Rays("9 m", terrain="air"), "height"),
        (lambda: "hills", "'hills' is not a sense"),
    ],
)
def test_a_wrong_sense_is_refused_by_name(make, message):
    with pytest.raises(ss.ModelError, match=message):
        sensed(make())
