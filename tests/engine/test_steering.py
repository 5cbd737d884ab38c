"""One animal's move, chosen by hand."""

import numpy as np
import pytest

import supersim as ss


def place(live, species, key):
    own = live.individuals(species).swap_dims(individual="id").sel(id=key)
    return float(own.x), float(own.y)


def walled(**grid):
    walk = ss.organisms.Walk("deer", diffusivity="1 km^2/year")
    grid = ss.Grid((4, 4), cell="10 m", **grid)
    live = ss.Simulation(
        ss.Model(grid=grid, step="1 day", state=[ss.Species("deer")], processes=[walk])
    )
    live.release("deer", 1, x=15, y=15)
    return live, int(live.individuals("deer")["id"][0])


@pytest.mark.parametrize("brain", ["rule", "student"])
def test_one_forager_is_steered_for_one_step_and_the_others_are_not(brain):
    live = ss.Simulation(ss.scenarios.load("foraging", brain=brain), seed=1)
    live.step(3)
    free, key = live.fork(), int(live.individuals("forager")["id"][0])
    x, y = place(live, "forager", key)
    live.steer("forager", key, east="3 m", north=-4)
    live.step(), free.step()
    steered, others = (one.individuals("forager") for one in (live, free))
    assert place(live, "forager", key) == pytest.approx(((x + 3) % 320, (y - 4) % 320))
    assert steered["heading"][0].values == pytest.approx([0.6, -0.8, 0])
    assert np.array_equal(steered.x[1:], others.x[1:])
    live.step()
    assert place(live, "forager", key) != pytest.approx(((x + 6) % 320, (y - 8) % 320))


def test_an_act_has_its_effect():
    live = ss.Simulation(ss.scenarios.load("foraging", brain="student"), seed=1)
    live.set("food", 5), live.set("patch", 1), live.remove("fox")
    eater, idler = live.individuals("forager")["id"].values[:2]
    live.steer("forager", eater, act="grazing"), live.steer("forager", idler)
    live.step()
    intake = live.individuals("forager")["intake"].values
    assert intake[0] > 1 and intake[1] == 0


def test_a_steered_move_obeys_masks_and_edges():
    mask = np.ones((4, 4), bool)
    mask[:, 2] = False
    for grid, end in (({"mask": mask}, 5), ({"boundary": "periodic"}, 35)):
        live, key = walled(**grid)
        live.steer("deer", key, east=20)
        live.step()
        assert place(live, "deer", key) == pytest.approx((end, 15))


def test_mistakes_are_named():
    live, key = walled()
    for options, words in (
        ({"id": 4}, "No deer has the id 4"),
        ({"id": key, "act": "grazing"}, "no act 'grazing'"),
        ({"id": key, "east": "3 kg"}, "steered move"),
        ({"id": key, "north": 1e9}, "longer than the world"),
    ):
        with pytest.raises(ss.ModelError, match=words):
            live.steer("deer", **options)
    still = live.fork(live.model.replace({"deer.walk": None}))
    with pytest.raises(ss.ModelError, match="moves deer"):
        still.steer("deer", key, east=1)


def test_the_move_that_it_never_made_neither_kills_it_nor_clears_its_other_traits():
    @ss.rule("deer")
    def bolt(me, p, world):
        me.is_marked = True
        ss.move(me, 100, 0)

    deer = ss.Species("deer", initial=2, traits={"is_marked": ss.Trait(kind=bool)})
    grid = ss.Grid((4, 4), cell="10 m", boundary="absorbing")
    live = ss.Simulation(ss.Model(grid=grid, step="1 day", state=[deer], processes=[bolt]), seed=1)
    key = int(live.individuals("deer")["id"][1])
    start = place(live, "deer", key)
    live.steer("deer", key, north=-40)
    live.step()
    assert live.individuals("deer")["is_marked"].values.tolist() == [True]
    assert place(live, "deer", key) == start
