"""Words act on the dashboard's world, and its script repeats them."""

import numpy as np
import pytest

import supersim as ss
from supersim.viz._dashboard.world._commands import Commands
from supersim.viz._dashboard.world._script import script
from supersim.viz._dashboard.world._world import LiveWorld


def watched(model):
    return LiveWorld(model, 1, "1 GB")


def stepped(world, steps):
    reports = []
    for _ in range(steps):
        world.step()
        reports += world.reports
    return reports


def assert_repeated(world, folder, monkeypatch):
    monkeypatch.chdir(folder)
    exec(script(world, None), found := {})
    for name, seen in world.result().items():
        np.testing.assert_array_equal(found["result"][name].values, seen.values)


@pytest.fixture
def pasture():
    return watched(ss.scenarios.load("wolf-sheep", size=30))


@pytest.fixture
def climate():
    weather = ss.fields.Weather(
        "rain",
        "air",
        wet_after_dry=1,
        wet_after_wet=1,
        wet_day_rain=3,
        mean_temperature=9,
        wetness=2,
    )
    return watched(
        ss.Model(step="1 month", state=[ss.Field("rain", unit="mm/day")], processes=[weather])
    )


def test_animals_come_and_go_where_it_was_said(pasture, tmp_path, monkeypatch):
    live = pasture.main.simulation
    stepped(pasture, 2)
    before = live.individuals("wolf").id.values
    assert (
        Commands(pasture).run("release 20 wolves in the north")
        == "Released 20 wolves in the north."
    )
    wolves = live.individuals("wolf")
    new = wolves.y.values[~np.isin(wolves.id, before)]
    assert len(new) == 20 and new.min() >= 20

    x = live.individuals("sheep").x.values
    Commands(pasture).run("kill all the lambs in the western half, and burn the grass in the south")
    np.testing.assert_array_equal(np.sort(live.individuals("sheep").x), np.sort(x[x >= 15]))
    grass = live.look("grass")["grass"].values[0]
    assert grass[:10].sum() == 0 < grass[10:].sum()

    assert "will happen in 3 days" in Commands(pasture).run("remove the wolves in 3 days")
    assert stepped(pasture, 2) == [] and live.look()["wolf.total"] > 0
    assert "Removed" in stepped(pasture, 1)[0] and live.look()["wolf.total"] == 0
    stepped(pasture, 2)
    assert_repeated(pasture, tmp_path, monkeypatch)


@pytest.mark.parametrize(
    ("words", "why"),
    [
        ("no rain for two years", "has no rain"),
        ("release 3 bears", "has no bears. It has sheep, wolf"),
        ("release 3 dragons", "names no event.*3 dragons"),
        ("kill 3 dragons", "Say what"),
        ("cull 5 sheep every year", "cannot recur"),
        ("a plague among the sheep", "cannot be added"),
        ("release 2 wolves in 2030", "no dates"),
        ("do not release wolves", "names no event"),
    ],
)
def test_what_cannot_be_done_says_why_and_changes_nothing(pasture, words, why):
    with pytest.raises(ss.ModelError, match=why):
        Commands(pasture).run(words)
    assert pasture.journal == []


def test_a_cull_that_is_smaller_than_a_record_says_so():
    world = watched(ss.Model(step="1 day", state=[ss.Species("vole", initial=900, per_record=100)]))
    with pytest.raises(ss.ModelError, match="groups of up to 100"):
        Commands(world).run("cull 5 voles")
    assert Commands(world).run("cull 80 voles") == "Removed 100 of the 900 voles."


def test_no_rain_ends_after_two_years(climate, tmp_path, monkeypatch):
    stepped(climate, 3)
    assert "for 2 years" in Commands(climate).run("no rain for two years")
    assert stepped(climate, 30) == ["“no rain” has ended."]
    is_wet = climate.result()["rain.total"].values[0, 1:] > 0
    assert is_wet.tolist() == [True] * 3 + [False] * 24 + [True] * 6
    assert climate.main.simulation.model.parameters["weather.wetness"].value == 2
    assert_repeated(climate, tmp_path, monkeypatch)


def test_spells_overlap_and_a_slider_wins(climate):
    def wetness():
        return climate.main.simulation.model.parameters["weather.wetness"].value

    Commands(climate).run("a drought for 6 months")
    Commands(climate).run("no rain for 2 months")
    seen = [wetness()] + [(stepped(climate, steps), wetness())[1] for steps in (2, 4)]
    assert seen == pytest.approx([0, 0.3, 2])
    Commands(climate).run("no rain for 2 months")
    climate.intervene("set", "weather.wetness", 0.7)
    stepped(climate, 3)
    assert wetness() == 0.7


def test_a_world_with_only_dry_years_can_have_no_rain():
    processes = [
        ss.management.Drought("wetness", chance=0, severity=1),
        ss.fields.Regrowth("grass", rate=1, capacity=1, pace="wetness"),
    ]
    world = watched(ss.Model(step="1 week", state=[ss.Field("grass")], processes=processes))
    Commands(world).run("no rain for 2 weeks")
    stepped(world, 3)
    assert (world.result()["grass.total"].values[0] > 0).tolist() == [False, False, False, True]
    assert world.main.simulation.model.parameters["grass.pace"].value == "wetness"


def test_any_model_goes_by_its_own_names():
    state = [
        ss.Species("Bunnies", initial=10),
        ss.Species("mud_snail"),
        ss.Field("lynx", initial=8),
    ]
    decay = ss.fields.Decay("lynx", loss=1)
    world = watched(ss.Model(step="1 day", state=state, processes=[decay]))
    said = Commands(world).run(
        "cull 4 rabbits; add a dozen mud snails; remove 25% of the bobcats now!"
    )
    now = world.main.simulation.look()
    assert [now[f"{item.name}.total"].item() for item in state] == [6, 12, 6], said
    with pytest.raises(ss.ModelError, match="no map"):
        Commands(world).run("release 2 bunnies in the north")
