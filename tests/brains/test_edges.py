"""Brains, their training and the fidelity report, on small models with awkward corners."""

import numpy as np
import pandas as pd
import pytest
import torch
from pytest import approx

import supersim as ss
from supersim.brains import Around, Brain, Here, Think, brain_of
from supersim.learned.brains._decision import next_decisions
from supersim.viz.plots._decision import surroundings
from supersim.viz.plots._style import Palette

PLAN = {"episodes": 1, "replicates": 2, "seed": 1}


def small(senses=(), **keywords):
    return Brain(senses, **{"speed": "30 m/hour", "acts": "eating"} | keywords)


def herd(brain, *others, field=None, mask=None, **keywords):
    traits = {"fat": ss.Trait(), "awake": ss.Trait(kind=bool, initial=True)}
    return ss.Model(
        grid=ss.Grid((10, 10), cell="100 m", boundary="periodic", mask=mask),
        step="1 hour",
        duration="8 hour",
        state=[field or ss.Field("food", initial=3), ss.Species("deer", initial=20, traits=traits)],
        processes=[*others, Think("deer", brain, **keywords)],
    )


def glutton(inputs, actions):
    layer = torch.nn.Linear(inputs, actions)
    layer.weight.data[:], layer.bias.data[:], layer.bias.data[-1] = 0, 0, 100
    return layer


def first_decisions(model):
    live = ss.Simulation(model, seed=1)
    return [
        next_decisions(live, "deer", key, 1)[0] for key in live.individuals("deer").id.values[:5]
    ]


def test_a_masked_cell_is_sensed_as_zero_in_celsius_too():
    mask, air = np.indices((10, 10))[1] < 5, ss.Field("air", unit="degC", initial=10, low=None)
    decisions = first_decisions(herd(small([Around("air", "400 m")]), field=air, mask=mask))
    assert np.unique([d.senses[:8].round(3) for d in decisions]).tolist() == [0, 10]


def test_frost_is_shaded_by_its_depth():
    air = ss.Field("air", unit="degC", initial=-1.0 - np.indices((10, 10))[1], low=None)
    model = herd(small([Around("air", "200 m")]), field=air)
    figure = surroundings(model, Palette({}), first_decisions(model)[:1])
    assert len(set(next(iter(figure))["shade"])) > 2


@ss.rule("deer")
def doze(me, p, world):
    me.awake = me.fat < 1
    me.fat += 1


@ss.rule("deer", where="not awake")
def suckle(me, p, world):
    me.eating = True


def test_an_act_ends_when_its_animal_stops_thinking_unless_a_rule_sets_it():
    for others, eating in (([doze], [1, 0, 0]), ([doze, suckle], [1, 1, 1])):
        live = ss.Simulation(herd(small(network=glutton), *others, where="awake"), seed=1)
        for share in eating:
            live.step()
            assert live.individuals("deer").eating.mean() == share


def test_weights_are_refused_for_a_planner_of_another_period(tmp_path):
    small(width=4, period=8).save(path := tmp_path / "a.safetensors")
    small(width=4, period=8).with_weights(path)
    with pytest.raises(ss.ModelError, match=r"a\.safetensors.*period.* 8.* 4"):
        small(width=4).with_weights(path)


@pytest.mark.parametrize(("frozen", "kept"), [(1, [True, False]), (2, [False, False])])
def test_a_frozen_layer_is_not_trained_unless_all_are(frozen, kept):
    network = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.Linear(4, 10))
    network[:frozen].requires_grad_(False)
    model = ss.brains.reinforce(herd(small(network=network), doze), "fat", **PLAN)
    layers = zip(network, brain_of(model).network.network.module, strict=True)
    assert [torch.equal(old.weight, new.weight) for old, new in layers] == kept


def walk():
    times = pd.to_timedelta(np.arange(30), unit="h")
    return pd.DataFrame({"id": 1, "time": times, "x": np.arange(30) * 30.0, "y": 500.0})


def test_senses_may_come_from_a_generator():
    brain = small((Here(name) for name in "ab"), acts=None)
    assert brain.inputs == ("a here", "b here", "own step_ahead", "own step_left")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Think("deer", "lost.safetensors"), "there is no file lost.safetensors"),
        (lambda: small(acts="stay"), "'stay' cannot name an act"),
        (lambda: small(acts="step_ahead"), "'step_ahead' cannot name an act"),
        (lambda: herd(small(), Think("deer", small(), name="other")), "both decide for deer"),
        (lambda: ss.brains.environment(herd(small(), when="start"), "fat"), "when='start'"),
        (lambda: ss.brains.find_states(walk()[:1]), "two fixes"),
        (
            lambda: ss.brains.imitate(
                herd(small(acts=(), network="diffusion")).with_params({"deer.speed": 0}), walk()
            ),
            "speed.*more than 0",
        ),
        (
            lambda: ss.brains.reinforce(herd(small(network=torch.nn.ZeroPad1d((0, 7)))), "fat"),
            "has no weights",
        ),
    ],
)
def test_a_mistake_is_named(call, message):
    with pytest.raises(ss.ModelError, match=message):
        call()


@ss.rule("cells")
def grow(me, p, world):
    me.air += 0.01
    me.grass *= 1.1


def meadow(unit="g", initial=5.0):
    state = [
        ss.Field("air", unit="degC", initial=10),
        ss.Field("grass", unit=unit, initial=initial),
    ]
    return ss.Model(grid=ss.Grid((2, 2), cell="1 m"), step="1 day", state=state, processes=[grow])


def compared(candidate, outputs="grass", **keywords):
    plan = {"duration": "8 day", "replicates": 2, "seed": 1}
    return ss.inference.fidelity(meadow(), candidate, outputs, **plan, **keywords)


def test_fidelity_compares_amounts_and_not_their_numbers():
    same = compared(meadow("kg", 0.005))
    assert same.passed and not compared(meadow("kg", 5.0)).passed
    assert same.series["grass.total"][1].values == approx(same.series["grass.total"][0].values)
    with pytest.raises(ss.ModelError, match=r"grass\.total.* g .* mL"):
        compared(meadow("mL"))
    with pytest.raises(ss.ModelError, match="margins go by name"):
        compared(meadow(), margins=0.1)


def test_fidelity_halves_a_field_in_its_own_unit():
    assert "grass was halved" in compared(meadow()).notes[0]
    table = compared(meadow(), "air.mean", disturbance="air").table
    assert table.reference["response(air.mean)"] == approx(-0.5, abs=0.01)


def test_fidelity_does_not_run_past_its_duration():
    found = ss.inference.fidelity(meadow(), meadow(), "air.mean", duration="401 day", replicates=2)
    assert found.series.time[-1] == approx(399)


def test_an_act_ends_with_its_season_but_lasts_between_pulses():
    for when, lasts in (("1 Jan to 2 Jan", False), ("every 3 day", True)):
        live = ss.Simulation(herd(small(network=glutton), when=when), seed=1)
        eating = []
        for _ in range(5):
            live.advance("1 day")
            eating.append(bool(live.individuals("deer").eating.all()))
        assert any(eating) and eating[-1] == lasts


def test_a_brain_that_decides_at_moments_is_distilled_saved_and_reported_on(tmp_path, saved_bytes):
    teacher = ss.brains.reinforce(herd(small(width=4), when="every 2 hour"), "fat", **PLAN)
    out = tmp_path / "student.safetensors"
    model, report = ss.surrogates.distil(
        teacher, "deer.think", width=3, out=out, report={"replicates": 3}, **PLAN
    )
    assert model.processes[-1].when == "every 2 hour" and report.series.sizes["replicate"] == 3
    assert saved_bytes(Think("deer", str(out)).brain) == saved_bytes(brain_of(model))
    assert brain_of(model).card["sizes"]["width"] == 3


def test_a_brain_keeps_the_speed_at_which_it_was_trained():
    model = herd(small(width=4)).with_params({"deer.speed": 7})
    assert brain_of(ss.brains.reinforce(model, "fat", **PLAN)).card["speed"] == "7 m/hour"


def test_learned_hares_are_warier_when_lynx_are_many():
    model = ss.scenarios.load("boreal", hares="learned")
    run = ss.run(model, "8 year", every="4 week", seed=1, record="hare.wary.mean").isel(replicate=0)
    wary, lynx = run["hare.wary.mean"], run["lynx.total"]
    assert wary[lynx > lynx.median()].mean() > 2 * wary[lynx < lynx.median()].mean()
