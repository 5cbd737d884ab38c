import numpy as np
import pytest
import torch
import xarray as xr
from pytest import approx

import supersim as ss

MEADOW = ss.scenarios.load("wolf-sheep", size=20)


def test_a_fork_is_paired_with_its_source_and_independent_of_it():
    source = ss.Simulation(MEADOW, replicates=2, seed=1, sweep={"sheep.gain": [4, 5]})
    source.step(5)
    twin, treated = source.fork(), source.fork()
    treated.remove("wolf")
    treated.set("sheep.breed", 0)
    for simulation in (treated, twin, source):
        simulation.step(5)
    xr.testing.assert_identical(twin.look("grass"), source.look("grass"))
    assert (treated.look()["wolf.total"] == 0).all() and (source.look()["wolf.total"] > 0).all()
    assert source.model.parameters["sheep.breed"].value == 0.4


def test_a_parameter_can_become_a_field_and_a_number_again():
    @ss.rule("cells", gain=1)
    def fill(me, p, world):
        me.water += p.gain

    state = [ss.Field("water"), ss.Field("rain", initial=[[10, 20]])]
    simulation = ss.Simulation(
        ss.Model(grid=ss.Grid((1, 2)), step="1 day", state=state, processes=[fill])
    )
    for gain in (2, "rain", 100):
        simulation.set("fill.gain", gain)
        simulation.step()
    assert simulation.look("water").water.values.ravel().tolist() == [112, 122]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda s: s.release("wolves", 1), "Did you mean 'wolf'"),
        (lambda s: s.release("wolf", 1, x=25, y=1), "off the map"),
        (lambda s: s.release("wolf", 1, x=1), "Give all of x, y"),
        (lambda s: s.release("wolf", 2, energy=[1, 2, 3]), "each of 2 records"),
        (lambda s: s.release("wolf", 1, energy="3 kg"), "plain number"),
        (lambda s: s.release("wolf", 1, enegry=3), "Did you mean 'energy'"),
        (lambda s: s.remove("wolf", [12]), "wolf.*id 12"),
        (lambda s: s.set("grass", 2), "1 or less"),
        (lambda s: s.set("grass", np.ones((3, 3))), r"needs \(20, 20\)"),
        (lambda s: s.set("wolf.initial", 2), "acts only at the start"),
        (lambda s: s.look("wolf.budget"), "Record it with `run`"),
        (lambda s: s.set("wolf.gian", 2), "Did you mean 'wolf.gain'"),
    ],
)
def test_a_wrong_edit_is_refused_and_changes_nothing(edit, message):
    simulation = ss.Simulation(MEADOW, seed=1)
    before = simulation.look("grass")
    with pytest.raises(ss.ModelError, match=message):
        edit(simulation)
    xr.testing.assert_identical(simulation.look("grass"), before)


def test_a_damaged_file_or_another_model_is_refused(tmp_path):
    path = tmp_path / "saved.npz"
    ss.Simulation(MEADOW, seed=1).save(path)
    with pytest.raises(ss.ModelError, match="differs in its grid"):
        ss.Simulation.load(path, ss.scenarios.load("wolf-sheep", size=21))
    with pytest.raises(ss.ModelError, match=r"path.*ss\.Model"):
        ss.Simulation.load(MEADOW, path)
    with pytest.raises(ss.ModelError, match="There is no file"):
        ss.Simulation.load(tmp_path / "other.npz", MEADOW)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(ss.ModelError, match="damaged"):
        ss.Simulation.load(path, MEADOW)


def test_a_simulation_stopped_within_a_step_does_not_go_on():
    model = ss.scenarios.load("birth-death").with_params({"animal.birth": 20})
    simulation = ss.Simulation(model, seed=1, memory="5 MB")
    with pytest.raises(ss.MemoryLimitError):
        simulation.advance("10 year")
    with pytest.raises(ss.ModelError, match="stopped within a step"):
        simulation.step()


class Tax(ss.Process):
    """Take a share of every purse, and put it in a random cell's field."""

    reads, writes = ["person"], ["person.purse", "pile"]
    share = ss.Parameter("1", "share taken", value=0.5, low=0, high=1)

    def advance(self, worlds):
        taken = worlds["person.purse"] * worlds.parameter("share").flatten()[worlds["person.world"]]
        worlds["person.purse"] -= taken
        totals = torch.zeros(len(worlds), dtype=torch.float64).index_add(
            0, worlds["person.world"], taken
        )
        draws = worlds.uniform("cells")
        worlds["pile"] += totals[:, None, None] * (draws == draws.amax(dim=(1, 2), keepdim=True))


def town(process):
    state = [
        ss.Species("person", initial=4, traits={"purse": ss.Trait(initial=8)}),
        ss.Field("pile"),
    ]
    return ss.Model(grid=ss.Grid((3, 3)), step="1 day", state=state, processes=[process])


def test_a_process_on_tensors_changes_the_worlds_in_place():
    arguments = {
        "replicates": 8,
        "seed": 1,
        "sweep": {"person.share": [0.5, 0.25]},
        "record": "pile",
    }
    result = ss.run(town(Tax("person")), "2 day", **arguments)
    assert result["pile.total"][:, 0, -1].values == approx([24, 14])
    assert len(np.unique(result["pile"][0, :, 1].values.reshape(8, -1).argmax(axis=1))) > 1
    xr.testing.assert_identical(ss.run(town(Tax("person")), "2 day", **arguments), result)


@pytest.mark.parametrize(
    ("reads", "writes", "message"),
    [
        (["person"], ["pile"], "`reads` or `writes`"),
        (["person.purse"], ["pile"], "changed 'person.purse'"),
    ],
)
def test_a_process_is_held_to_what_it_declares(reads, writes, message):
    process = Tax("person")
    process.reads, process.writes = reads, writes
    with pytest.raises(ss.ModelError, match=message):
        ss.run(town(process), "1 day")


def test_a_process_on_tensors_may_not_use_torchs_generator():
    class Scatter(ss.Process):
        writes = ("pile",)

        def advance(self, worlds):
            worlds["pile"] += torch.rand_like(worlds["pile"])

    with pytest.raises(ss.ModelError, match=r"worlds\.uniform"):
        ss.run(town(Scatter()), "1 day")


def test_recording_a_live_simulation_gives_what_one_run_would():
    whole, simulation = (
        ss.run(MEADOW, "9 day", replicates=2, seed=1),
        ss.Simulation(MEADOW, replicates=2, seed=1),
    )
    del whole.attrs["run"]  # the arguments of ss.run
    simulation.step(3)
    xr.testing.assert_identical(simulation.run("4 day"), whole.sel(time=slice(3, 7)))
    simulation.step(2)
    xr.testing.assert_identical(simulation.look(), whole.isel(time=-1))


def test_a_patch_is_painted_and_cleared_across_a_periodic_edge():
    model = ss.Model(
        grid=ss.Grid((5, 5), cell="10 m", boundary="periodic", origin=(100, 200)),
        state=[ss.Field("moss"), ss.Species("vole")],
    )
    live = ss.Simulation(model, replicates=2)
    live.set("moss", 3, near=(105, 205), radius="10 m")
    painted = np.argwhere(live.look("moss")["moss"][1].values).tolist()
    assert painted == [[0, 0], [0, 1], [0, 4], [1, 0], [4, 0]]
    live.release("vole", 3, x=[101, 125, 149], y=205)
    live.remove("vole", near=(105, 205), radius=10)
    assert live.individuals("vole").x.values.tolist() == [125, 125]


def test_an_event_can_be_triggered_with_new_luck_each_time():
    model = ss.Model(
        step="1 day",
        state=[ss.Species("deer", initial=1000)],
        processes=[ss.management.Harvest("deer", fraction=0.5, when="1 Dec")],
    )
    live = ss.Simulation(model, replicates=50, seed=1)
    live.trigger("deer.harvest"), live.trigger("deer.harvest")
    assert live.look()["deer.total"].mean() == pytest.approx(250, abs=4 * (187.5 / 50) ** 0.5)
    with pytest.raises(ss.ModelError, match=r"Did you mean 'deer.harvest'"):
        live.trigger("deer.harvst")
