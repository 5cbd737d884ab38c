import numpy as np
import pytest
from pytest import approx

import supersim as ss
from supersim import organisms as o

COVER = 1 + 3 * (np.indices((20, 20))[1] % 2)


@ss.rule("a")
def flee(me, p, world):
    ss.move(me, world.dx, 0)


@ss.rule("a", when="1 May")
def migrate(me, p, world):
    ss.move(me, world.dx, 0)


def model(*processes):
    traits = {"stage": ss.Trait(kind=int), "mass": ss.Trait("kg")}
    state = [ss.Field("cover", initial=COVER), ss.Species("a", traits=traits)]
    return ss.Model(grid=ss.Grid((20, 20)), step="1 week", state=state, processes=processes)


def walk(**limits):
    return o.Walk("a", diffusivity=1, **limits)


@pytest.mark.parametrize("choice", [o.SelectHabitat, o.IdealFree])
@pytest.mark.parametrize(
    ("limits", "other"),
    [
        ({}, walk()),
        ({}, flee),
        ({}, walk(when="every 1 week")),
        ({"where": "stage > 0"}, walk(where="mass < 2 kg")),
        ({"where": "mass >= 2 kg"}, walk(where="mass <= 2 kg")),
        ({"when": "1 Nov to 1 Mar"}, walk(when="1 Feb to 1 Jun")),
    ],
)
def test_a_mover_that_would_undo_the_choice_is_refused(choice, limits, other):
    with pytest.raises(ss.ModelError, match=f"Remove {other.name}"):
        model(choice("a", "cover", looks=1, **limits), other)
    model(choice("a", "cover", looks=1, mixed=True, **limits), other)


@pytest.mark.parametrize(
    ("limits", "other"),
    [
        ({}, o.Disperse("a", dispersal_distance=3)),
        ({}, migrate),
        ({"where": "stage > 0"}, walk(where="stage < 1")),
        ({"where": "stage"}, walk(where="not stage")),
        ({"where": "mass >= 2 kg"}, walk(where="mass < 2 kg")),
        ({"when": "1 Nov to 1 Mar"}, walk(when="2 Mar to 31 Oct")),
    ],
)
def test_movers_that_never_meet_are_allowed(limits, other):
    model(o.SelectHabitat("a", "cover", looks=1, **limits), other)


def test_a_stored_model_with_both_opens_and_is_refused_when_it_is_run():
    stored = model(o.SelectHabitat("a", "cover", looks=1, mixed=True), walk()).to_dict()
    del stored["processes"][0]["mixed"]
    opened = ss.Model.from_dict(stored)
    with pytest.raises(ss.ModelError, match="mixed=True"):
        ss.run(opened, "1 week")
    with pytest.raises(ss.ModelError, match="mixed=True"):
        ss.Simulation(opened).step()


def test_selection_within_a_home_range(assert_mean):
    simulation = ss.Simulation(
        model(o.SelectHabitat("a", "cover", looks=20, home_radius=2)), seed=1
    )
    simulation.release("a", 5000, x=10.5, y=10.5)
    simulation.step(2)
    end = simulation.individuals("a")
    assert_mean(end.x.astype(int) % 2, 0.8)
    assert end.y.std() == approx(2, rel=0.04)
