"""What goes into the graph of foraging, in torch, against the engine."""

import numpy as np
import pytest
import torch
from pytest import approx

import supersim as ss
from supersim.brains import Around, Brain, Here, Nearest, Own, Place, Rays, Think
from supersim.learned.export._agent_graph import agent_modules
from supersim.learned.export._agent_world import AgentWorld, eaten
from supersim.learned.export._senses import TensorSenses
from supersim.learned.students.environment._student import EnvironmentStudent
from supersim.learned.students.environment._torus import Torus, tensors_of
from supersim.learned.students.environment._training import collect_examples, train_environment
from supersim.scenarios._shipped import shipped

STUDENT = shipped("foraging-environment", EnvironmentStudent)


def foraging(**options):
    return ss.scenarios.load("foraging", **{"brain": "student"} | options)


def played(agents, seed, steps, asked=lambda step: -1):
    """Each state, from the first."""
    random, states = torch.Generator().manual_seed(seed), [agents.start(seed)]
    draws = {"uniform": torch.rand, "normal": torch.randn}
    for step in range(steps):
        noise = {n: draws[kind](s, generator=random) for n, (kind, s) in agents.noise.items()}
        found = agents(states[-1] | noise | {"control": torch.tensor([asked(step), 0.0, 0.0])})
        states.append(states[-1] | {name.removeprefix("next_"): v for name, v in found.items()})
    return states


def test_senses_are_the_engines():
    senses = [
        Here("warmth"),
        Here("fox"),
        Around("warmth", ["7 m", "130 m"], 5, unless="asleep"),
        Around("hare", "11 m", 3),
        Nearest("hare", "14 m", 3, unless="asleep"),
        Nearest("fox", "70 m", 4),
        Nearest("lynx", "30 m"),
        Own("fever"),
        Place(),
    ]
    random, found = np.random.default_rng(1), []
    think = Think("hare", brain := Brain(senses, speed="1 m/day", network="memoryless"))

    def controller(runner):
        runner.sense()
        found.extend([runner.seen[:60].copy(), tensors_of(runner.batch, 0)])

    think._controller = controller
    traits = {"asleep": ss.Trait(kind=bool), "fever": ss.Trait("degC", initial=38)}
    model = ss.Model(
        grid=ss.Grid((9, 12), cell=("8 m", "10 m"), boundary="periodic"),
        step="1 day",
        state=[
            ss.Field("warmth", unit="degC", initial=random.uniform(1, 9, (9, 12))),
            ss.Species("hare", traits=traits),
            ss.Species("fox", initial=3),
            ss.Species("lynx"),
        ],
        processes=[think],
    )
    simulation = ss.Simulation(model, seed=1)
    simulation.release("hare", 60, asleep=random.random(60) < 0.3)
    simulation.step()
    seen, world = found
    assert TensorSenses(model, "hare", brain._all_senses)(world).numpy() == approx(seen, abs=1e-4)
    unseen = [name for name, column in zip(brain.inputs, seen.T, strict=True) if not column.any()]
    assert {name.partition(":")[0] for name in unseen} == {
        *("fox 4", "lynx 1", "own step_ahead", "own step_left"),
    }


def test_a_cell_that_runs_out_is_shared_as_in_the_engine():
    def keep(me, p, got):
        me.got = got.food

    @ss.rule("hare", then=keep)
    def eat(me, p, world):
        ss.eat(me, world.food, me.asked)

    random = np.random.default_rng(2)
    model = ss.Model(
        grid=ss.Grid((4, 5), boundary="periodic"),
        step="1 day",
        state=[
            ss.Field("food", initial=random.uniform(-0.5, 2, (4, 5)).clip(0)),
            ss.Species("hare", traits={"asked": ss.Trait(), "got": ss.Trait()}),
        ],
        processes=[eat],
    )
    simulation = ss.Simulation(model, seed=1)
    simulation.release("hare", 50, asked=random.uniform(-0.2, 1, 50).clip(0))
    before = tensors_of(simulation._batches[0], 0)
    simulation.step()
    after = tensors_of(simulation._batches[0], 0)
    left, got = eaten(
        Torus(model.grid), before["food"], before["hare.position"], before["hare.asked"], 0
    )
    assert left.numpy() == approx(after["food"].numpy(), abs=1e-6)
    assert got.numpy() == approx(after["hare.got"].numpy(), abs=1e-6)
    assert 10 < (got < before["hare.asked"]).sum() < 40


def test_the_books_close_even_with_networks_that_talk_nonsense():
    torch.manual_seed(3)
    student = EnvironmentStudent.untrained(foraging())
    for surrogate in student.surrogates.values():
        surrogate.scale.fill_(0.01)
        if surrogate.role.field:
            surrogate.which[-1].bias.data[1] = 1e3  # always some change
            surrogate.amount[-1].bias.data += 0.5
    first, *_, last = states = played(AgentWorld(foraging(), student), 1, 20)
    grown, fed = last["budget/food.regrow"].item(), last["budget/forager.feed"].item()
    assert abs(grown) > 0.1 and fed < -0.01
    assert (last["food"] - first["food"]).sum().item() == approx(grown + fed, rel=1e-5)
    assert last["forager.intake"].sum().item() == approx(-fed, rel=1e-5)
    assert min(s[name].min() for s in states for name in ("food", "forager.intake")) >= 0
    assert {name: v.shape for name, v in last.items()} == {n: v.shape for n, v in first.items()}


def test_whole_worlds_are_like_the_engines_and_so_are_their_budgets():
    model, seeds = foraging(size=64), range(4)
    record = "food.budget"
    runs = [ss.run(model, "2 hour", seed=seed, record=record).isel(replicate=0) for seed in seeds]
    pages = [played(AgentWorld(model, STUDENT), seed, 120) for seed in seeds]

    def mean(name):
        return np.mean([page[-1][name].sum() for page in pages])

    budget = sum(run["food.budget"][-1] for run in runs) / len(runs) / 1000
    for event, amount in budget.to_series().items():
        if event in STUDENT.surrogates:
            assert mean(f"budget/{event}") == approx(amount, rel=0.03)
    assert mean("forager.intake") * 10 == approx(np.mean([r["intake"][-1] for r in runs]), rel=0.03)
    assert mean("food") * 1000 == approx(np.mean([r["food.total"][-1] for r in runs]), rel=0.05)
    assert all((page[-1]["food"][page[0]["patch"] == 0] == 0).all() for page in pages)


def test_foxes_wound_careless_foragers_as_often_as_in_the_engine(assert_mean):
    model = with_brain(Here("food")).with_params({"fox.initial": 6})
    runs = ss.run(model, "40 min", replicates=200, seed=9, record="forager.wound.mean")
    agents = AgentWorld(model, STUDENT)
    pages = [[s["forager.wound"].mean() for s in played(agents, seed, 40)] for seed in range(12)]
    assert_mean(np.mean(pages, 1) / 60, runs["forager.wound.mean"].mean().item())
    assert np.mean(pages) > 60


def test_each_shipped_surrogate_does_what_its_process_does_in_new_worlds():
    torch.manual_seed(1)
    examples = collect_examples(STUDENT, [foraging(), foraging(brain="random")], 2, 100, 77)
    for name, surrogate in STUDENT.surrogates.items():
        wrong, error = surrogate.errors(examples[name])
        assert wrong < 0.02 and error < 0.02, name
    foxes = examples["fox.prowl"]
    turns = foxes["turn"][foxes["choice"] == 0]
    sd = STUDENT.surrogates["fox.prowl"].roaming[1].item()
    assert sd == approx(turns.std().item(), rel=4 / (2 * len(turns)) ** 0.5)


def test_teaching_follows_the_teachers_rates_and_the_weights_come_back(tmp_path):
    model = foraging().with_params({"food.regrow.renewal": "9 /hour"})
    train_environment([model], worlds=2, steps=30, episodes=3, seed=1).save(
        path := tmp_path / "a.safetensors"
    )
    student = EnvironmentStudent.load(path)
    data = collect_examples(student, [model], 1, 30, 5)["food.regrow"]
    errors = [s.surrogates["food.regrow"].errors(data)[1] for s in (student, STUDENT)]
    assert errors[0] < 0.2 < 0.6 < errors[1]


def test_examples_follow_each_animal_in_a_world_whose_rows_a_run_would_sort(set_thresholds):
    def examples():
        torch.manual_seed(1)
        return collect_examples(STUDENT, [foraging()], 1, 34, 5)

    usual = examples()
    set_thresholds(rows_to_sort=1)
    torch.testing.assert_close(examples(), usual, rtol=0, atol=0)


def meadow(boundary):
    @ss.rule("cells", name="grass.grow")
    def grow(me, p, world):
        me.grass += 0.1 * (1 - me.grass)

    def keep(me, p, got):
        me.fat += got.grass

    @ss.rule("hare", then=keep)
    def bite(me, p, world):
        ss.eat(me, world.grass, 0.2 * me.biting)

    brain = Brain([Here("grass")], speed="1 m/day", acts="biting", network="memoryless")
    return ss.Model(
        grid=ss.Grid((6, 6), boundary=boundary),
        step="1 day",
        state=[
            ss.Field("grass", initial=0.5),
            ss.Species("hare", initial=20, traits={"fat": ss.Trait()}),
            ss.Species("stone", initial=2),
        ],
        processes=[grow, Think("hare", brain), bite],
    )


def test_a_page_takes_its_names_and_forms_from_the_model():
    model = meadow("periodic")
    student = train_environment([model], worlds=2, steps=20, episodes=1, seed=1)
    with pytest.warns(UserWarning, match="plain map"):
        agents, draw, _ = agent_modules(model, student, ss.scenarios.renderer, 1)
    shown = draw(played(agents, 1, 10)[-1] | {"phase": torch.ones(1)})
    counters = dict(zip(draw.counters, shown["counters"].tolist(), strict=True))
    assert list(draw.legend) == ["hare", "stone", "hare biting"] and len(shown["marks"]) == 22
    assert counters["grass"] == approx(18 + counters["grass grown"] - counters["grass eaten"])
    assert 20 * counters["mean fat"] == approx(counters["grass eaten"]) and counters["mean fat"] > 0
    with pytest.raises(ss.ModelError, match="periodic"):
        EnvironmentStudent.untrained(meadow("reflecting"))


def test_the_player_goes_waits_grazes_and_hands_back():
    agents = AgentWorld(foraging(), STUDENT)
    actions = shipped("foraging-student").actions
    orders = {0: actions.index("go 90° left"), 2: actions.index("grazing"), 5: len(actions)}
    states = played(agents, 1, 12, lambda step: orders.get(step, -1))
    places = torch.stack([state["forager.position"][0] for state in states])
    moves = agents.torus.shortest(places.diff(dim=0))
    east, north = states[0]["forager.heading"][0].tolist()
    assert moves[0].tolist() == approx([-10 * north, 10 * east], abs=1e-3)
    assert not moves[1:5].any() and moves[5:].any()
    assert [state["forager.grazing"][0] for state in states[1:6]] == [0, 0, 1, 1, 1]
    assert (states[2]["forager.position"] != states[1]["forager.position"]).any()


def test_a_world_too_small_for_a_fox_has_no_wounds():
    last = played(AgentWorld(foraging(size=12), STUDENT), 1, 30)[-1]
    assert "fox.position" not in last and not last["forager.wound"].any()
    assert last["forager.intake"].sum() > 0


def test_without_a_renderer_the_ground_is_a_map_with_north_at_the_top():
    with pytest.warns(UserWarning, match="plain map.*no trained renderer"):
        _, draw, state = agent_modules(
            foraging().replace(name="mine"), STUDENT, ss.scenarios.renderer, 1
        )
    state["food"] = state["last/food"] = torch.zeros(32, 32)
    state["food"][1, 30] = 0.01
    for name in ("forager.position", "last/forager.position", "fox.position", "last/fox.position"):
        state[name] = state[name].clone()
        state[name][0] = torch.tensor([305.0, 15.0])
    # Halfway through a step across the edge, it is 40 m south of the food and 20 m east.
    state["last/forager.position"][0] = torch.tensor([315.0, 295.0])
    state["forager.position"][0] = torch.tensor([15.0, 295.0])
    shown = draw(state | {"phase": torch.tensor([0.5])})
    green = (shown["picture"][..., 0] < 0.5).nonzero().float().mean(0)
    place = [0.5 - 20 / draw.ground.span, 0.5 - 40 / draw.ground.span]
    assert ((green.flip(0) + 0.5) / len(shown["picture"])).tolist() == approx(place, abs=0.01)
    assert shown["marks"][25, [0, 1, 4, 5]].tolist() == approx([*place, 1, 0])
    assert shown["marks"][0, [0, 1, 4, 5]].tolist() == approx([0.5, 0.5, 0, 1])


def with_brain(sense, **keywords):
    think = Think("forager", Brain([sense], speed="10 m/min", width=4), **keywords)
    return foraging().replace({"forager.think": think})


@ss.rule("fox", name="fox.prowl")
def idle(me, p, world):
    ss.move(me, 1, 0)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (lambda: foraging(brain="rule"), "neither a brain nor a world model"),
        (
            lambda: foraging().with_params({"fox.speed": 9}),
            "fox.speed as 6 m/min, and here it is 9",
        ),
        (lambda: foraging().replace({"fox.prowl": idle}), "learned with fox.prowl as"),
        (lambda: foraging().replace(step="2 min"), "the step in seconds as 60"),
        (lambda: foraging(size=256), "a page holds 1,000"),
        (lambda: foraging(size=4), "no animal with a brain"),
        (lambda: with_brain(Rays("9 m")), "senses Rays"),
        (lambda: with_brain(Here("food"), where="wound <= 0"), "for every animal in every step"),
    ],
)
def test_a_model_that_cannot_be_a_page_is_told_why_and_what_can(model, words, tmp_path):
    with pytest.raises(ss.ModelError, match=f"{words}.*A page can run foraging"):
        ss.viz.export(model(), tmp_path / "page")
    assert not list(tmp_path.iterdir())
