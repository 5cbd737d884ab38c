"""Brains on 3-D grids: senses against brute force, moves against arithmetic, and learning."""

import numpy as np
import pytest
import torch
from pytest import approx

import supersim as ss
from supersim.brains import Around, Brain, Here, Nearest, Own, Picture, Place, Rays, Think
from supersim.learned.brains._decision import next_decisions
from supersim.learned.brains._imitate import _Demonstration
from supersim.learned.brains._think import thinker
from supersim.learned.brains._training_env import TrainingEnv
from supersim.viz.plots._decision import readings, surroundings
from supersim.viz.plots._style import Palette

SHAPE, SIDES = (10, 4, 5), np.array([10, 10, 2])
SIZE = SIDES * SHAPE[::-1]
NOISE = np.random.default_rng(0).uniform(1, 3, SHAPE)
#: It peaks in the layer from 12 m to 14 m above the bed.
FOOD = np.exp(-(((np.arange(10) - 6) / 2) ** 2) / 2)[:, None, None] * np.ones(SHAPE)
SPEEDS = {"speed": "6 m/min", "vertical_speed": "1 m/min"}
PLAN = {"replicates": 4, "duration": "30 min", "seed": 1}


@ss.rule("fish")
def eat(me, p, world):
    me.intake += world.food[me]


@ss.rule("fish")
def seek(me, p, world):
    ss.move(me, 0, 0, 1 if me.z < 12 else -1 if me.z > 14 else 0)


def pond(*processes, food=FOOD, fish=60, shape=SHAPE, **options):
    cell = ("2 m", "10 m", "10 m")[-len(shape) :]
    return ss.Model(
        grid=ss.Grid(shape, cell=cell, **options),
        step="1 min",
        state=[
            ss.Field("food", initial=food),
            ss.Species("fish", initial=fish, traits={"intake": ss.Trait()}),
            ss.Species("pike", initial=15),
        ],
        processes=processes,
    )


def places_in(table):
    return np.stack([table[axis] for axis in "xyz"], 1)


def sensed(sense, crowd=0, **options):
    """In the second of two worlds: the senses, places and level headings of fish; pike's places."""
    brain, fish = Brain([sense], vertical_speed="1 m/min", width=2), 60 + crowd
    model = pond(Think("fish", brain), food=NOISE, fish=fish, **options)
    batch = TrainingEnv(model, 2, 1, "2 min").batch
    table, runner = batch.tables["fish"], thinker(model, None).prelude(batch)
    for axis in "xyz":  # so many in one bin are searched as a tree
        table[axis][fish : fish + crowd] = 5 + table[axis][fish : fish + crowd] / 100
    headings = np.random.default_rng(1).normal(size=(2 * fish, 3))
    table["heading"][:] = headings / np.linalg.norm(headings, axis=1, keepdims=True)
    runner.sense()
    facing = np.exp(1j * np.angle(headings[fish:, :2] @ [1, 1j]))
    pike = places_in(batch.tables["pike"])[15:]
    return runner.seen[fish : 2 * fish, :-1], places_in(table)[fish:], facing, pike


def cells(points):
    return tuple(np.moveaxis((points // SIDES % SHAPE[::-1]).astype(int), -1, 0)[::-1])


def is_off(points):
    return ((points < 0) | (points > SIZE)).any(-1)


def vectors(level, up):
    return np.stack(np.broadcast_arrays(level.real, level.imag, up), -1)


@pytest.mark.parametrize("boundary", ["periodic", "reflecting"])
def test_around_reads_its_own_layer_and_those_above_and_below(boundary):
    sense = Around("food", "12 m", 2, vertical=["3 m", "7 m"])
    seen, places, facing, _ = sensed(sense, boundary=boundary)
    ways = vectors(facing[:, None] * [12, -12, 0, 0, 0, 0], [0, 0, 3, -3, 7, -7])
    points = places[:, None] + ways
    assert seen == approx(NOISE[cells(points)] * ~(is_off(points) & (boundary != "periodic")))
    assert sense.inputs[2:4] == ("food at 3 m, above", "food at 3 m, below")


def test_here_and_place_know_the_depth():
    seen, places, facing, pike = sensed(Place())
    assert seen == approx(np.c_[places[:, :2], facing.real, facing.imag, places[:, 2]])
    assert sensed(Place(vertical=False))[0] == approx(seen[:, :4])
    assert sensed(Here("food"))[0][:, 0] == approx(NOISE[cells(places)])
    counts = np.zeros(SHAPE)
    np.add.at(counts, cells(pike), 1)
    assert sensed(Here("pike"))[0][:, 0].tolist() == counts[cells(places)].tolist()


@pytest.mark.parametrize(("vertical", "crowd"), [(None, 0), (False, 0), (None, 300)])
def test_nearest_searches_a_sphere_and_tells_the_height(vertical, crowd):
    sense = Nearest("fish", "9 m", 3, vertical=vertical)
    seen, places, facing, _ = sensed(sense, crowd, boundary="periodic")
    gaps = (places - places[:, None] + SIZE / 2) % SIZE - SIZE / 2
    ways = vectors(gaps[..., :2] @ [1, 1j] / facing[:, None], gaps[..., 2])
    ways = np.take_along_axis(ways, np.linalg.norm(ways, axis=2).argsort(1)[:, 1:4, None], 1)
    lengths = np.linalg.norm(ways, axis=2, keepdims=True)
    right = np.concatenate([1 - lengths / 9, ways / lengths], 2) * (lengths < 9)
    assert seen == approx(
        right[..., : 3 if vertical is False else 4].reshape(len(seen), -1), abs=1e-5
    )
    assert 0 < (seen == 0).mean() < 1


@pytest.mark.parametrize("pitch", [0, 30, -90])
def test_rays_end_at_the_surface_the_bed_or_a_ball(pitch):
    water = np.ones(SHAPE, bool)
    water[:4, :, 2] = False
    rays = Rays("20 m", 3, pitch=pitch, species="pike", body="3 m")
    seen, places, facing, pike = sensed(rays, mask=water)
    level = facing[:, None] * np.exp(1j * np.radians([0, 120, 240])) * np.cos(np.radians(pitch))
    ways, along = vectors(level, np.sin(np.radians(pitch))), np.linspace(0, 20, 2001)
    points = places[:, None, None] + ways[:, :, None] * along[:, None]
    blocks = [is_off(points) | ~water[cells(points)], np.zeros(points.shape[:-1], bool)]
    for other in pike:
        is_ahead = ((other - places[:, None]) * ways).sum(-1) > 0
        blocks[1] |= (np.linalg.norm(points - other, axis=-1) < 3) & is_ahead[..., None]
    ends = np.array([np.where(b.any(-1), along[b.argmax(-1)], 20) for b in blocks])
    assert seen[:, :3] == approx(1 - ends.min(0) / 20, abs=6e-4)
    assert seen[:, 3:].any() and (seen[:, 3:] == ends.argmin(0)).mean() > 0.99


def always(action, **moves):
    names = Brain([], **moves, width=1).actions

    def network(inputs, actions):
        layer = torch.nn.Linear(inputs, actions)
        layer.weight.data[:], layer.bias.data[:] = 0, 100 * torch.eye(actions)[names.index(action)]
        return layer

    return Think("fish", Brain([], **moves, network=network))


def one_step(model):
    """The moves of the fish, and their headings before and after. They begin headed steeply."""
    env = TrainingEnv(model, 1, 1, "2 min")
    table = env.batch.tables["fish"]
    table["heading"][:] = 0.6, 0, 0.8
    before = places_in(table)[table["id"].argsort()]
    env.advance(1)
    gaps = places_in(table)[table["id"].argsort()] - before
    return (gaps + SIZE / 2) % SIZE - SIZE / 2, table["heading"]


@pytest.mark.parametrize(
    ("action", "moves", "move", "heading"),
    [
        ("go 90° left and down", SPEEDS, (0, 6, -1), (0, 1, 0)),
        ("go ahead, at 1 and up, at 0.5", SPEEDS | {"paces": [0.5, 1]}, (6, 0, 0.5), (1, 0, 0)),
        ("go up", SPEEDS, (0, 0, 1), (0.6, 0, 0.8)),
        ("stay", SPEEDS, (0, 0, 0), (0.6, 0, 0.8)),
        ("go down", {"vertical_speed": "2 m/min"}, (0, 0, -2), (0.6, 0, 0.8)),
        ("go behind", {"speed": "6 m/min"}, (-6, 0, 0), (-1, 0, 0)),
    ],
)
def test_an_action_moves_as_its_name_says(action, moves, move, heading):
    moved, headings = one_step(pond(always(action, **moves), boundary="periodic"))
    assert moved == approx(np.tile(move, (60, 1)), abs=1e-9)
    assert headings == approx(np.tile(heading, (60, 1)), abs=1e-9)


def test_each_action_is_the_nearest_to_its_own_step():
    brain = Brain([], **SPEEDS, paces=[0.4, 1], directions=3, acts="hiding", width=1)
    nearest = brain._nearest_actions(brain._steps @ [1, 1j], brain._rises)
    assert nearest.tolist() == [*range(35), 34] and brain.actions[34:] == ("stay", "hiding")


def first_and_last(model, steps):
    env = TrainingEnv(model, 1, 7, f"{steps} min")
    table = env.batch.tables["fish"]
    first = places_in(table)[table["id"].argsort()]
    env.advance(steps)
    return first, places_in(table)[table["id"].argsort()]


def test_a_brain_that_draws_its_steps_keeps_its_depth():
    class Circle(torch.nn.Module):
        memory, draws = 0, 1

        def forward(self, senses, memory, uniforms):
            return torch.cat([uniforms.cos(), uniforms.sin()], 1), memory

    brain = Brain([Around("food", vertical="2 m")], speed="6 m/min", network=Circle())
    before, after = first_and_last(pond(Think("fish", brain)), 3)
    assert (before != after).sum(0).tolist() == [60, 60, 0]


@pytest.mark.parametrize("barrier", ["mask", "fence"])
def test_no_fish_passes_a_barrier_between_layers(barrier):
    water = np.ones(SHAPE, bool)
    water[4] = barrier != "mask"
    nets = [ss.management.Fence("fish", where="z < 8 m")] * (barrier == "fence")
    think = Think("fish", Brain([], **SPEEDS, width=2), vertical_speed="7 m/min")
    before, after = first_and_last(pond(*nets, think, mask=water), 30)
    assert ((before[:, 2] > 8) == (after[:, 2] > 8)).all() and water[cells(after)].all()
    assert abs(after - before)[:, 2].mean() > 1


def learner():
    senses = [Here("food"), Around("food", vertical="2 m")]
    brain = Brain(senses, **SPEEDS, directions=2, network="memoryless", width=16)
    return pond(Think("fish", brain), eat)


def food_found(model):
    """After 20 minutes. Fish at random depths have 0.48, with a standard error of 0.02."""
    return FOOD[cells(first_and_last(model.with_params({"fish.initial": 300}), 20)[1])].mean()


@pytest.fixture(scope="module")
def taught():
    return ss.brains.imitate(learner(), seek, episodes=12, **PLAN)


def test_a_fish_learns_its_depth_from_a_rule(taught):
    assert food_found(learner()) < 0.6 and food_found(taught) > 0.95


def test_a_fish_learns_its_depth_by_reward():
    trained = ss.brains.reinforce(learner(), "intake", episodes=25, discount=0.8, **PLAN)
    assert food_found(trained) > 0.85


@ss.rule("fish")
def turn_over(me, p, world):
    """Births hold the number near 100, and go to those who are in the food."""
    ss.give_birth(me, 0.2 * world.food[me] * (100 / len(world.fish)) ** 2)
    ss.die(me, 0.1)


@ss.rule("fish", when="birth")
def scatter(me, p, world):
    """Or the young would inherit their depth, and need only stay there."""
    ss.move(me, 0, 0, 40 * ss.uniform(me))


def test_fish_evolve_to_find_their_depth():
    senses = [Around("food", vertical="2 m")]
    brain = Brain(senses, vertical_speed="1 m/min", network="student", width=4, memory=0)
    live = ss.Simulation(pond(Think("fish", brain, mutation=0.2), turn_over, scatter), seed=1)
    live.step(800)
    naive, evolved = (pond(Think("fish", b)) for b in (brain, ss.brains.brain_of(live)))
    assert food_found(naive) < 0.6 and food_found(evolved) > 0.7


def test_a_brain_can_watch_a_rule_that_allows_no_other_mover():
    select = ss.organisms.SelectHabitat("fish", "food", looks="3 /min", selection=4)
    assert food_found(ss.brains.imitate(learner(), select, episodes=12, **PLAN)) > 0.75


def test_a_rule_is_seen_to_move_though_it_shares_sub_steps_with_grazing():
    lake = ss.scenarios.load("lake", fish="learned")
    think = thinker(lake, None)
    watch = _Demonstration(
        think, ss.organisms.SelectHabitat("fish", "zooplankton", looks="10 /day")
    )
    TrainingEnv(watch.in_model(lake, think.brain), 1, 1, "1 day").advance(1)
    stays = watch.buffer._records[0]["actions"] == think.brain.actions.index("stay")
    assert stays.mean() < 0.4  # unseen, all would seem to stay


def test_a_student_keeps_its_teachers_depth(taught):
    student, _ = ss.surrogates.distil(taught, "fish.think", report=False, episodes=6, **PLAN)
    assert food_found(student) > 0.9


def test_watching_leaves_a_rule_that_heads_up_and_down_as_it_was():
    walk = ss.organisms.Flock("fish", speed="2 m/min", sight="8 m", alignment=0, wander="0.1 /min")
    think = Think("fish", Brain([], **SPEEDS, width=2))
    watched = _Demonstration(think, walk).in_model(pond(think, boundary="periodic"), think.brain)
    ends = []
    for one in (watched, pond(walk, boundary="periodic")):
        env = TrainingEnv(one, 1, 1, "5 min")
        table = env.batch.tables["fish"]
        table["heading"][:] = 0.6, 0, 0.8
        env.advance(4)
        ends.append(places_in(table)[table["id"].argsort()])
    assert ends[0] == approx(ends[1])


def test_saved_weights_keep_the_vertical_senses_and_the_speed_of_training(tmp_path):
    senses = [Place(), Nearest("pike", "9 m"), Rays("9 m", 1, pitch=-90), Own("intake")]
    model = pond(Think("fish", Brain(senses, **SPEEDS, width=2)), eat)
    faster = model.with_params({"fish.vertical_speed": "3 m/min"})
    brain = ss.brains.brain_of(ss.brains.reinforce(faster, "intake", episodes=1, **PLAN))
    brain.save(path := tmp_path / "fish.safetensors")
    opened = Brain.load(path)
    assert (opened.inputs, opened.actions) == (brain.inputs, brain.actions)
    assert {"z", "pike 1: up"} < set(opened.inputs) and opened.card["vertical_speed"] == "3 m/min"
    with pytest.raises(ss.ModelError, match="made for other senses"):
        Brain(senses, speed="6 m/min", width=2).with_weights(path)


def test_a_level_brain_writes_nothing_of_depth_on_its_card():
    senses = [Place(), Nearest("pike", "9 m"), Rays("9 m"), Around("food", "9 m")]
    card = str(Brain(senses, speed="6 m/min", width=2).card)
    assert "vertical" not in card and "pitch" not in card


def test_an_agent_of_pettingzoo_can_dive():
    pytest.importorskip("pettingzoo")
    brain = Brain([Place()], **SPEEDS, width=2)
    env = ss.brains.environment(pond(Think("fish", brain), eat), "intake", duration="5 min")
    before, _ = env.reset(seed=1)
    after, *_ = env.step(dict.fromkeys(env.agents, brain.actions.index("go down")))
    for agent in env.agents:
        assert after[agent][4] == approx(abs(before[agent][4] - 1), abs=1e-5)


def test_the_dashboard_draws_the_level_senses_and_lists_the_vertical_ones():
    senses = [Around("food", "9 m", vertical="2 m"), Around("food", vertical="4 m")]
    senses += [Nearest("pike", "30 m", 2), Rays("9 m", pitch=-45)]
    model = pond(Think("fish", Brain(senses, **SPEEDS, width=2)))
    live = ss.Simulation(model, seed=1)
    decisions = next_decisions(live, "fish", live.individuals("fish").id.values[0], 2)
    assert len(surroundings(model, Palette({}), decisions).Points.I) == 8
    listed = set(readings(model, "fish", decisions[0]).index)
    assert {"food at 2 m, above", "food at 4 m, below", "pike 2: up", "own step_up"} < listed


def test_a_page_is_refused_but_the_brain_alone_is_exported(taught, tmp_path):
    pytest.importorskip("onnxruntime")
    with pytest.raises(ss.ModelError, match="its grid is 3-D"):
        ss.viz.export(taught, tmp_path / "page")
    ss.brains.brain_of(taught).export(tmp_path / "fish.onnx")


def level(*senses):
    return Think("fish", Brain(senses, speed="6 m/min", width=2))


def flat(think):
    return pond(think, food=1, shape=(4, 5))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: flat(always("stay", **SPEEDS)), "has a vertical_speed, so it needs a 3-D grid"),
        (lambda: flat(level(Around("food", vertical="2 m"))), r"Around\(.*the grid is 2-D"),
        (lambda: flat(level(Place(vertical=True))), r"Place\(.*the grid is 2-D"),
        (lambda: flat(level(Rays("9 m", pitch=10))), r"Rays\(.*the grid is 2-D"),
        (lambda: pond(level(Picture())), r"Picture\(\), but pictures are drawn of 2-D"),
        (lambda: pond(level(Rays("9 m", terrain="food"))), "mask the cells under the ground"),
        (lambda: Rays("9 m", pitch=100), "-90 to 90 degrees"),
        (lambda: Nearest("pike", "9 m", vertical="2 m"), "True or False for Nearest"),
        (lambda: Around("food"), "at least one distance"),
        (lambda: Brain([], vertical_speed="0 m/s"), "vertical_speed must be more than 0"),
        (lambda: Brain([], **SPEEDS, acts="step_up"), "cannot name an act"),
        (lambda: Brain([], **SPEEDS, network="diffusion"), "keeps its depth"),
        (lambda: Think("fish", level().brain, vertical_speed="1 m/s"), "cannot go up or down"),
        (lambda: ss.brains.imitate(pond(level()), "tracks.csv"), "in x and y only"),
    ],
)
def test_what_makes_no_sense_is_refused_by_name(make, message):
    with pytest.raises(ss.ModelError, match=message):
        make()
