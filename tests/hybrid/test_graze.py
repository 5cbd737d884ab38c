import numpy as np
import pytest
from pytest import approx
from scipy.special import lambertw

import supersim as ss


@pytest.mark.parametrize("grazers", [10, 60, 300])
def test_intake_saturates_and_a_cell_that_runs_out_is_shared(grazers):
    # dV/dt = -2 n V / (40 + V), in kg, is solved by Lambert's function.
    eaten = 120 - 40 * lambertw(3 * np.exp(3 - grazers / 20)).real
    ration = eaten / (2 * grazers)
    model = ss.Model(
        grid=ss.Grid((1, 1), cell="200 m"),
        step="1 day",
        state=[ss.Field("hay", unit="kg/ha", initial=30), ss.Species("cow", initial=grazers)],
        processes=[ss.hybrid.Graze("cow", "hay", appetite="2 kg/day", half_saturation="1 g/m^2")],
    )
    end = ss.run(model, "1 day", record="cow.hay_ration.mean").isel(time=-1, replicate=0)
    assert (120 - end["hay.total"].item(), end["cow.hay_ration.mean"].item()) == approx(
        (eaten, ration), rel=0.02
    )


def test_plants_lost_equal_food_eaten_also_when_a_cell_runs_out():
    def swallow(me, p, got):
        me.eaten += got.plant

    @ss.rule("grazer", then=swallow, bite="3 kg")
    def feed(me, p, world):
        ss.eat(me, world.plant, p.bite * ss.uniform(me))

    model = ss.Model(
        grid=ss.Grid((3, 4), cell=("100 m", "50 m")),
        step="1 day",
        state=[
            ss.Field("plant", unit="kg/ha", initial=1000),
            ss.Species("grazer", initial=205, per_record=10, traits={"eaten": ss.Trait("g")}),
        ],
        processes=[feed],
    )
    world = ss.run(model, "12 day", seed=1, record=["grazer.eaten.total", "plant"]).squeeze()
    assert world["plant.total"][0] == approx(6000)
    both = world["plant.total"] + world["grazer.eaten.total"] / 1000
    assert both.values == approx(6000, rel=1e-12)
    assert world["plant"][-1].min() == 0 < world["plant"][-1].max()
