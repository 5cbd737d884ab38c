"""Each way of getting a brain, against a baseline or a known answer."""

import sys

import numpy as np
import pandas as pd
import pytest
import torch
from pettingzoo.test import parallel_api_test, parallel_seed_test
from pytest import approx
from scipy import stats

import supersim as ss
from supersim.brains import Around, Brain, Here, Nearest, Own, Think, brain_of
from supersim.learned.brains._ppo import advantages
from supersim.learned.brains._trajectories import Trajectories
from supersim.scenarios._foraging import greedy, untrained
from verification import brains as checks


def weights(brain):
    return [values.tolist() for values in brain.network.parameters()]


def distil(model, **options):
    return ss.surrogates.distil(model, report=False, **options)[0]


@pytest.fixture(scope="module")
def learner():
    rule = ss.scenarios.load("foraging", brain="rule")
    return rule.replace({"forager.greedy": Think("forager", untrained("gru", width=24))})


def test_the_shipped_teacher_beats_its_baselines_and_the_student_keeps_up():
    names = ("random", "rule", "teacher", "student")
    random, rule, teacher, student = (
        checks.intake(ss.scenarios.load("foraging", brain=b), 1, 48) for b in names
    )
    assert teacher.mean() > 2 * random.mean() and student.mean() > 0.95 * teacher.mean()
    assert stats.ttest_rel(teacher, rule).statistic > 4


def test_advantages_end_at_death_and_carry_on_past_a_time_limit():
    is_real = torch.tensor([[1, 1], [1, 1], [0, 1]]).bool()
    is_last = torch.tensor([[0, 0], [1, 0], [0, 0]]).bool()
    rewards, values = (
        torch.tensor([[1.0, 1], [-5, 2], [0, 0]]),
        torch.tensor([[3.0, 3], [4, 4], [9, 10]]),
    )
    gains, counts = advantages(
        Trajectories(None, None, None, None, rewards, is_real, is_last), values, 0.5, 0.95
    )
    assert counts.tolist() == [[True, True], [True, True], [False, False]]
    assert gains[:2].ravel().tolist() == approx([0.475 * -9, 0.475 * 3, -9, 3])


def test_a_rule_is_imitated_and_then_distilled(learner):
    rule = checks.intake(ss.scenarios.load("foraging", brain="rule"), 1, 16).mean()
    taught = ss.brains.imitate(learner, greedy, episodes=3, replicates=8, seed=1)
    small = distil(taught, episodes=3, replicates=8, seed=1)
    assert checks.intake(learner, 1, 16).mean() < 0.2 * rule
    assert min(checks.intake(model, 1, 16).mean() for model in (taught, small)) > 0.85 * rule
    assert "imitation then distillation" in repr(brain_of(small)) and "untrained" in repr(
        brain_of(learner)
    )


@pytest.mark.parametrize("method", ["reinforce", "imitate", "distil"])
def test_training_that_is_stopped_resumes_to_the_same_bits(learner, method, tmp_path):
    model = ss.scenarios.load("foraging") if method == "distil" else learner
    given = {"reinforce": ["intake"], "imitate": [greedy], "distil": []}[method]
    learn = getattr(ss.brains, method, distil)

    def train(**options):
        plan = {"episodes": 3, "replicates": 2, "duration": "30 min", "seed": 1} | options
        return weights(brain_of(learn(model, *given, **plan)))

    def stop(share):
        if share > 0.7:
            raise KeyboardInterrupt

    path, shares = tmp_path / "c.safetensors", []
    with pytest.raises(KeyboardInterrupt):
        train(checkpoint=path, progress=stop)
    assert train(checkpoint=path, progress=shares.append, seed=None) == train() != train(seed=2)
    assert shares == [1]
    with pytest.raises(ss.ModelError, match="from other training"):
        train(checkpoint=path, episodes=4)


def eat(me, p, got):
    me.kills += got.hare


@ss.rule("lynx", then=eat)
def pounce(me, p, world):
    row = ss.nearest(me, world.hare, 2.0)
    if row >= 0:
        ss.catch(me, world.hare, 1.0, row)


@ss.rule("hare")
def live(me, p, world):
    me.days += 1
    ss.give_birth(me, 0.1 * (len(world.hare) < 30))


def chase():
    def mover(me, other, speed):
        return Think(
            me, Brain([Nearest(other, "15 m")], speed=speed, network="memoryless", width=16)
        )

    return ss.Model(
        grid=ss.Grid((6, 6), cell="10 m", boundary="periodic"),
        step="1 day",
        duration="48 day",
        state=[
            ss.Species("hare", initial=30, traits={"days": ss.Trait()}),
            ss.Species("lynx", initial=6, traits={"kills": ss.Trait()}),
        ],
        processes=[
            mover("hare", "lynx", "2 m/day"),
            mover("lynx", "hare", "3 m/day"),
            pounce,
            live,
        ],
    )


def test_predator_and_prey_learn_together_while_rows_come_and_go():
    naive = chase()
    rewards = {"hare": "days", "lynx": "kills"}
    wise = ss.brains.reinforce(
        naive, rewards, episodes=30, discount=0.9, learning_rate=0.01, seed=1
    )

    def kills(*learned):
        model = naive.replace({f"{s}.think": Think(s, brain_of(wise, s)) for s in learned})
        return ss.run(model, replicates=50, seed=1, record="lynx.kills.mean")["lynx.kills.mean"][
            :, -1
        ].mean()

    assert kills("lynx") > 2 * kills() and kills("lynx", "hare") < 0.85 * kills("lynx")


def test_learned_foragers_take_the_ideal_free_shares():
    assert checks.ideal_free(1, episodes=12, worlds=4).mean(axis=0) == approx(
        [0.1, 0.3, 0.6], abs=0.05
    )


def test_selection_improves_brains_and_drift_does_not():
    (first, last), (first_control, last_control) = checks.evolution(1, hours=30, worlds=6)
    assert stats.ttest_rel(last, first).statistic > 4 and last.mean() > 2 * last_control.mean()
    assert stats.ttest_rel(last_control, first_control).statistic < 4


def test_the_young_inherit_genes_with_mutation_and_no_memory():
    brain = Brain([], acts="a", network="gru", width=4)
    litter = ss.organisms.Litter("deer", litter=3, when="every 1 day")
    state = [ss.Species("deer", initial=50)]
    model = ss.Model(
        step="1 day", state=state, processes=[Think("deer", brain, mutation=0.1), litter]
    )
    world = ss.Simulation(model, seed=1)
    world.step(2)
    deer = world.individuals("deer").swap_dims(individual="id")
    young = deer.isel(id=~deer.memory.values.any(axis=1))
    changes = young.genes.values - deer.genes.sel(id=young.parent.values).values
    assert len(changes) > 100 and changes.std() == approx(0.1, rel=0.03)
    assert "evolution" in repr(brain_of(world)) and weights(brain_of(world)) != weights(brain)


def test_a_diffusion_policy_goes_both_ways_round_where_regression_hits():
    diffusion = checks.obstacle("diffusion", 1, episodes=8, animals=300)
    regression = checks.obstacle(checks.Regression, 1, episodes=3, animals=300)
    assert (
        min(diffusion.left, diffusion.right) > 0.3 and diffusion.hit < 0.15 < 0.5 < regression.hit
    )


def test_tracks_teach_a_brain_to_climb_a_map():
    y, x = np.indices((30, 30))
    grid = ss.Grid((30, 30), cell="10 m", origin=(500_000, 4_000_000), crs=32618)
    state = [
        ss.Field("hill", initial=50 - np.hypot(x - 15, y - 15)),
        ss.Species("deer", initial=300),
    ]
    brain = Brain([Around("hill", "20 m")], speed="10 m/min", network="memoryless", width=32)
    model = ss.Model(grid=grid, step="1 min", state=state, processes=[Think("deer", brain)])
    rng, top = np.random.default_rng(1), 500_155 + 4_000_155j
    places = [top + rng.uniform(-140, 140, (100, 2)) @ [1, 1j]]
    for _ in range(20):
        places.append(places[-1] + 10 * np.exp(1j * rng.normal(np.angle(top - places[-1]), 0.5)))
    tracks = checks.as_tracks(np.transpose(places))
    learned = ss.brains.imitate(model, tracks.sample(frac=1, random_state=1), seed=1)
    ends = [checks.paths(ss.Simulation(m, seed=1), "deer", 25)[:, -1] for m in (model, learned)]
    assert np.median(abs(ends[1] - top)) < 25 < 90 < np.median(abs(ends[0] - top))


def test_states_are_recovered_and_steer_an_animal(tmp_path):
    tracks, truth = checks.two_state_walk(1)
    found = ss.brains.find_states(tracks)
    assert (found.fixes.state == truth)[truth >= 0].mean() > 0.85 and found.gain > 0.1
    assert found.table.step.tolist() == approx([20, 60], rel=0.1)
    found.brain(steer="mood").save(tmp_path / "a.safetensors")
    model = ss.Model(
        grid=ss.Grid((1, 1), cell="1000 km"),
        step="1 min",
        state=[ss.Species("deer", initial=300, traits={"mood": ss.Trait(kind=int)})],
        processes=[Think("deer", Brain.load(tmp_path / "a.safetensors"))],
    )
    for mood, step in zip(
        (0, 1, -1), [*found.table.step, found.table.step @ found.table.share], strict=True
    ):
        world = ss.Simulation(model.with_params({"deer.mood.initial": mood}), seed=1)
        assert abs(np.diff(checks.paths(world, "deer", 40))).mean() == approx(step, rel=0.06)


def test_a_walk_without_states_gains_nothing_and_degrees_become_metres():
    rng = np.random.default_rng(1)
    tracks = checks.as_tracks((rng.normal(0, 50, (5, 400, 2)) @ [1, 1j]).cumsum(axis=1))
    assert abs(ss.brains.find_states(tracks).gain) < 0.01
    degrees = pd.DataFrame(tracks.assign(x=10 + tracks.x / 55_800, y=60 + tracks.y / 111_412))
    degrees.attrs["crs"] = "EPSG:4326"
    assert ss.brains.find_states(degrees, 1).table.step[0] == approx(
        50 * np.sqrt(np.pi / 2), rel=0.04
    )


def test_pettingzoo_accepts_a_world_with_births_and_deaths():
    def make():
        return ss.brains.environment(
            chase(), {"hare": "days", "lynx": "kills"}, death={"hare": 5}, births=3
        )

    parallel_api_test(make(), 100)
    parallel_seed_test(make)
    world, rewards = make(), []
    world.reset(seed=1)
    while world.agents:
        _, reward, dead, ended, _ = world.step(
            {a: world.action_space(a).sample() for a in world.agents}
        )
        rewards += [(reward[a], dead[a]) for a in reward if a.startswith("hare")]
    assert {(1, False), (-5, True)} <= set(rewards) <= {(0, False), (1, False), (-5, True)} and any(
        ended.values()
    )


def test_a_missing_extra_names_its_install_command(monkeypatch, tmp_path):
    model = ss.scenarios.load("foraging", brain="student")
    for module, extra, call in (
        ("pettingzoo", "pettingzoo", lambda: ss.brains.environment(model, "intake")),
        ("onnxscript", "export", lambda: brain_of(model).export(tmp_path / "a.onnx")),
    ):
        monkeypatch.setitem(sys.modules, module, None)
        with pytest.raises(ss.ModelError, match=rf"pip install 'supersim\[{extra}\]'"):
            call()


def test_an_agents_actions_and_rewards_are_the_worlds_own(learner):
    world, eaten = ss.brains.environment(learner, "intake", duration="20 min"), 0
    seen, _ = world.reset(seed=1)
    fed = {agent for agent in seen if seen[agent][0] > 0}
    with pytest.raises(ss.ModelError, match=r"forager_0.*0 to 9"):
        world.step({})
    while world.agents:
        rewards = world.step(dict.fromkeys(world.agents, 9))[1]
        assert {agent for agent in rewards if rewards[agent]} <= fed
        eaten += sum(rewards.values())
    assert eaten == approx(world._env.batch.tables["forager"]["intake"].sum() * 1000) and eaten > 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: ss.brains.reinforce(m, "intak"), "Did you mean 'intake'"),
        (lambda m: ss.brains.reinforce(m, {"fox": "heading"}), "'fox'.*brain"),
        (lambda m: ss.brains.reinforce(m, "intake", discount=2), "discount.*0 to 1"),
        (lambda m: ss.brains.reinforce(m, "intake", checkpoint="a.pt"), "is a .safetensors file"),
        (
            lambda m: ss.brains.reinforce(m.with_params({"forager.initial": 0}), "intake"),
            "No forager",
        ),
        (lambda m: ss.brains.reinforce(ss.scenarios.load("boreal"), "x"), "boreal has no brain"),
        (lambda m: ss.brains.reinforce(chase(), "days"), "Say which"),
        (lambda m: distil(m), "nothing to teach"),
        (lambda m: ss.brains.imitate(m, m.processes[0]), "not a rule over forager"),
        (
            lambda m: ss.brains.imitate(m, checks.two_state_walk(1)[0]),
            "Tracks do not tell of forager",
        ),
        (lambda m: Brain([Here("food")]), "nothing to choose"),
        (lambda m: Brain([Own("a")], speed=1, widht=3), "Did you mean 'width'"),
        (lambda m: Think("forager", untrained(), mutation=0.1), "smaller network"),
    ],
)
def test_a_mistake_is_named(learner, call, message):
    with pytest.raises(ss.ModelError, match=message):
        call(learner)
