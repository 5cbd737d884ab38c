"""Small worlds that between them use everything that runs on a GPU."""

import warnings

import numpy as np
import pytest
import xarray as xr
from catalogue import DEATHS, SENSES, USES, world

import supersim as ss


@ss.rule("a", turns=2, where="x > 1 m and food < 50")
def everything_else(me, p, world):
    row = ss.nearest(me, world.a, 3.0)
    if row >= 0:
        ss.move_away(me, world.a[row], ss.distance(me, world.a[row]))
        ss.move_toward(me, world.a[row], 1.0)
    ss.climb(me, world.food)
    ss.catch(me, world.a, 1.0, row, number=0.1)
    ss.eat(me, world.food, ss.poisson(me, 2.0) + abs(ss.normal(me)))
    ss.deposit(me, world.food, 1.0)
    me.memory[0] = ss.count(me, world.a) + world.a.total + world.food.total
    me.memory[1] = ss.find(world.a, me.id) >= 0
    ss.give_birth(me, 1.5)
    me.memory[1] += ss.magnitude(me.map_x, "km") + world.dt / ss.unit("day")


ODDS = ((1.0, 2.0), (3.0, 0.0))


@ss.rule("a")
def gamble(me, p, world):
    me.memory[0] = ss.gamma(me, 0.5, 2) + ss.beta(me, 0.5, 3) + abs(ss.von_mises(me, 1.0, 2.0))
    me.memory[1] = ss.negative_binomial(me, 50, 0.1) + ss.binomial(me, 1000, 0.3)
    me.memory[1] += ss.choice(me, me.memory) + ss.choice(me, ODDS[ss.choice(me, (1, 0.5))])


@ss.rule("a", when="start")
def huddle(me, p, world):
    ss.move(me, -0.99 * me.x, -0.99 * me.y)


@ss.rule("a")
def jostle(me, p, world):
    me.memory[0] = ss.distance(me, world.a[ss.nearest(me, world.a)])
    for _ in ss.neighbours(me, world.a, 0.004):
        me.memory[1] += 1
    ss.catch(me, world.a, 0.01, number=0.1)


class Fade(ss.Process):
    reads = writes = ("food", "a.memory")

    def advance(self, worlds):
        worlds["food"] = worlds["food"] * worlds.uniform("cells")
        worlds["a.memory"][:, 0] = worlds["a.world"] + worlds.uniform("a")


def small(processes, animals=40, shape=(2, 3, 4), **changes):
    mask = np.arange(24).reshape(shape) > 0 if len(shape) == 3 else None
    return ss.Model(
        grid=ss.Grid(shape, boundary="absorbing", mask=mask),
        step="1 day",
        state=[
            ss.Species("a", initial=animals, traits={"memory": ss.Trait(size=2)}),
            ss.Field("food", initial=5),
        ],
        processes=processes,
        **changes,
    )


def brain(network):
    made = ss.brains.Brain(SENSES, speed="80 m/day", network=network, width=4, seed=1)
    return world([DEATHS, ss.brains.Think("deer", made)])


def diver():
    b = ss.brains
    senses = [b.Around("food", "1 m", 2, vertical="1 m"), b.Nearest("a", "2 m"), b.Place()]
    senses += [b.Here("food"), b.Rays("2 m", 2, pitch=-30, species="a", body="0.2 m")]
    made = b.Brain(senses, speed=0.2, vertical_speed=0.1, network="student", width=4, memory=2)
    return small([b.Think("a", made)])


@ss.rates(gain="1 /day", begin="0.3 day", low=8, high=8.1)
def spell(du, u, p):
    if p.begin < u.time < 2 * p.begin or p.low < u.food < p.high:
        du.food += p.gain * u.food


LAWS = [ss.fields.Logistic("food", rate="1 /day", capacity=9), ss.fields.Supply("food", supply=1)]
MOVES = [
    ss.fields.Advection("food", east="0.1 m/day"),
    ss.fields.Diffusion("food", diffusivity="0.2 m^2/day"),
]
CASES = {
    "contests and births": lambda: ss.scenarios.load("wolf-sheep", size=12),
    "every other verb": lambda: small([everything_else]),
    "distributions": lambda: small([gamble], 10),
    "a crowd": lambda: small([huddle, jostle], 150, (4, 4)),
    "grouped prey": lambda: world(next(use for use in USES if type(use[-1]).__name__ == "Hunt")),
    "adaptive and stiff laws": lambda: small([*LAWS, ss.fields.Decay("food", loss=1e12)]),
    "switches in a law": lambda: small([*LAWS, spell]),
    "a table of laws": lambda: small(
        [*LAWS, *(ss.fields.Decay("food", loss=1e10, name=f"loss{i}") for i in range(40))]
    ),
    "equal sub-steps and transport": lambda: small(
        [*LAWS, *MOVES], shape=(5, 4), solver=ss.Solver(substeps=2)
    ),
    "a delay": lambda: small([ss.fields.Delay("food", delay=1.5, past=1), *LAWS], 0, (2, 2)),
    "a process on tensors": lambda: small([Fade()]),
    "senses and a brain": lambda: brain("two-level"),
    "a brain in 3-D": diver,
}


def check_against_the_cpu(model, steps=3):
    """Last bits may differ, since a GPU fuses products with sums."""
    found = []
    for device in ("cpu", "cuda"):
        live = ss.Simulation(model, replicates=2, seed=3, device=device)
        live.step(steps - 1)
        maps = [name for name, item in model.state.items() if isinstance(item, ss.Field)]
        herds = [name for name in model.state if name not in maps]
        found.append([live.fork().run(model.step, record=maps), *map(live.individuals, herds)])
    for expected, ours in zip(*found, strict=True):
        xr.testing.assert_allclose(ours, expected, rtol=1e-6, atol=1e-9)


@ss.rule("a")
def overreach(me, p, world):
    me.memory[0] = world.a[len(world.a)].x


def check_errors_and_warnings():
    with pytest.raises(ss.ModelError, match=r"(?s)overreach failed.*no such row"):
        ss.run(small([overreach]), "1 day", device="cuda")
    cull = ss.management.Harvest("a", fraction=0.5, when="every 1 day")
    with pytest.warns(UserWarning, match=f"{cull.name} must run on the CPU"):
        check_against_the_cpu(small([cull]))
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        ran = [ss.run(small(LAWS), "2 day", replicates=3, seed=1, device=d) for d in ("cuda", None)]
    xr.testing.assert_allclose(*ran)
