import ast
import sys
from pathlib import Path

import numpy as np
import pytest

import supersim as ss
from supersim.inference._cycles import lag, peak_over_trough, period

# Mean and sd of 1,000 worlds of benchmarks/wolf_sheep.c, after 10, 25, 50 and 100 steps.
C_COUNTS = {
    "sheep": [(3885, 103), (1299, 96), (1297, 149), (1293, 173)],
    "wolf": [(1463, 63), (5003, 151), (1644, 188), (2510, 257)],
    "grass": [(3364, 92), (5149, 143), (7089, 277), (6666, 290)],
}


def test_wolf_sheep_counts_are_those_of_the_c_program():
    result = ss.run(ss.scenarios.load("wolf-sheep"), replicates=200, seed=1)
    for name, table in C_COUNTS.items():
        mean, sd = np.transpose(table)
        ours = result[f"{name}.total"].sel(time=[10, 25, 50, 100]).mean("replicate").values
        assert (abs(ours - mean) < 4 * sd * np.sqrt(1 / 200 + 1 / 1000)).all(), name


@pytest.mark.parametrize("hares", ["individuals", "field"])
def test_boreal_cycles_with_lynx_and_not_without(hares):
    model = ss.scenarios.load("boreal", hares=hares)
    result = ss.run(model, "60 year", every="1 year", replicates=4, seed=7)
    hare, lynx = (result[f"{name}.total"].values[:, 10:] for name in ("hare", "lynx"))
    assert 8.5 < np.median([period(counts) for counts in hare]) < 11.5
    assert 1 < np.median([lag(*pair) for pair in zip(hare, lynx, strict=True)]) < 3
    assert np.median([peak_over_trough(counts) for counts in hare]) > 4
    alone = ss.run(model.with_params({"lynx.initial": 0}), "40 year", every="1 year", seed=7)
    assert peak_over_trough(alone["hare.total"].values[0, 10:]) < 2.5


def test_both_forms_of_boreal_share_their_parameters():
    one, other = (ss.scenarios.load("boreal", hares=h).parameters for h in ("individuals", "field"))
    tuned = {name: p.value for name, p in one.items() if not name.endswith(".initial")}
    assert tuned == {name: p.value for name, p in other.items() if not name.endswith(".initial")}


SCENARIO_FILES = {
    file.stem: file
    for file in sorted(Path(ss.scenarios.__file__).parent.glob("*.py"))
    if file.stem not in {"__init__", "_catalogue", "_recipes", "_rebuild", "_scores", "_renderers"}
}


@pytest.mark.parametrize("name", SCENARIO_FILES)
def test_a_scenario_uses_the_public_api_alone(name):
    """It may build on another file of the scenarios, which is held to the same rule."""
    siblings = {f"supersim.scenarios.{stem}" for stem in SCENARIO_FILES}
    public = {f"supersim.{part}" for part in ss.__all__}
    for node in ast.walk(ast.parse(SCENARIO_FILES[name].read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            whole_file = node.module in {*siblings, *sys.stdlib_module_names}
            assert (
                whole_file or {f"{node.module}.{a.name}" for a in node.names} <= public | siblings
            )
        if isinstance(node, ast.Import):
            assert not any("._" in alias.name for alias in node.names)
        if isinstance(node, ast.Attribute):
            assert not node.attr.startswith("_")


def test_the_lake_keeps_its_phosphorus_and_its_fish_follow_their_food():
    model = ss.scenarios.load("lake")
    world = ss.run(
        model, "40 day", every="10 day", seed=1, record=["zooplankton", "algae", "fish.density"]
    ).isel(replicate=0)
    total = sum(world[f"{name}.total"].values for name in ("nutrient", "algae", "zooplankton"))
    assert np.ptp(total) < 1e-9 * total[0]
    end = world.isel(time=-1)
    assert end.algae.isel(z=-1).mean() > 2 * end.algae.isel(z=0).mean()
    assert end.zooplankton.weighted(end["fish.density"].fillna(0)).mean() > end.zooplankton.mean()


def test_the_lakes_learned_fish_eat_more_than_by_the_rule():
    def ration(fish):
        name = "fish.zooplankton_ration.mean"
        model = ss.scenarios.load("lake", fish=fish)
        return ss.run(model, "20 day", seed=1, record=name)[name].mean()

    assert ration("learned") > ration("rule") + 0.01


def test_drylands_break_into_patches_only_when_rain_is_scarce():
    model = ss.scenarios.load("drylands", size=32)
    plant = ss.run(
        model, "30 year", every="30 year", seed=1, sweep={"plant.rain": [1.5, 6]}, record="plant"
    ).plant
    dry, wet = (plant.std(["y", "x"]) / plant.mean(["y", "x"])).values[:, 0, -1]
    assert dry > 0.5 and wet < 0.01


def test_more_dry_years_make_a_smaller_herd():
    sweep = {"drought.chance": [0, 0.3]}
    herd = ss.run(
        ss.scenarios.load("drought"), "25 year", every="1 year", replicates=12, seed=1, sweep=sweep
    )["antelope.total"]
    assert ss.experiments.paired_difference(herd.mean("time"), 0, along="drought.chance").high < 0
    assert (herd[0] > 50).all()


def test_each_plan_of_reintroduction_releases_its_animals_and_can_succeed():
    plans = {plan: ss.scenarios.load("reintroduction", plan=plan) for plan in ("once", "yearly")}
    result = ss.run(plans, every="30 year", replicates=20, seed=1, record="lynx.budget").isel(
        time=[0, -1]
    )
    later = (
        result["lynx.budget"].sel({"lynx.process": ["release_2", "release_3"]}).sum("lynx.process")
    )
    assert (result["lynx.total"][..., 0] + later[..., 1]).mean("replicate").values.tolist() == [
        10,
        12,
    ]
    assert (result["lynx.total"][..., 1].max("replicate") > 50).all()


@pytest.mark.filterwarnings("ignore:.*agreed with the counts")
def test_the_blowflies_have_the_likelihood_that_pomp_gives_them_on_any_threads():
    """One filter of 10,000 has an sd of 0.7, and pomp's figure an error of 0.17."""
    model, table = ss.scenarios.load("blowflies"), ss.io.dataset("blowflies")
    assert (ss.run(model, "14 day", every="2 day")["adults.total"][0] == table.adults[:8]).all()
    filters = [ss.inference.Filter(model, replicates=10_000, seed=1, threads=n) for n in (1, 3)]
    for running in filters:
        running.assimilate(table[table.day > 14])
    assert filters[0].log_likelihood == pytest.approx(-1465.65, abs=3 * 0.72)
    assert filters[0].history.identical(filters[1].history)
