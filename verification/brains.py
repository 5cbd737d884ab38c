"""Brains against known answers and baselines: python -m verification.brains [CHECK]...

The tests call the same functions at a smaller size. docs/brains.md has the figures. Every interval
is 95%, and every run has a seed below those of training.
"""

from __future__ import annotations

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
import xarray as xr
from scipy import stats

import supersim as ss
from supersim.brains import Around, Brain, Here, Place, Think, brain_of
from supersim.learned.brains._think import thinker
from supersim.learned.brains._training_env import RolloutBuffer, TrainingEnv, with_controllers
from supersim.learned.networks._diffusion_policy import DiffusionPolicy
from supersim.learned.training._track_steps import steps_of
from supersim.scenarios import _foraging
from supersim.scenarios.training import _recipes


def interval(values: Any) -> str:
    values = np.ravel(values)
    return f"{values.mean():.4g} ± {stats.sem(values) * stats.t.ppf(0.975, len(values) - 1):.2g}"


def with_brain(model: ss.Model, brain: Brain) -> ss.Model:
    think = thinker(model, None)
    return model.replace({think.name: Think(think.subject, brain)})


# Foraging.


def intake(model: ss.Model, seed: int, worlds: int = 400) -> np.ndarray:
    return ss.run(model, every="4 hour", replicates=worlds, seed=seed)["intake"][:, -1].values


def damaged(brain: Brain, share: float = 0.25) -> Brain:
    """With the first units of its hidden layer cut out."""
    network = brain.network
    with torch.no_grad():
        weights = network.network.head.weight
        weights[:, : round(share * weights.shape[1])] = 0
    return brain._with(network)


def onnx_agreement(model: ss.Model, seed: int, int8: bool, worlds: int = 8) -> tuple[float, float]:
    """The share of equal draws and the worst gap in a chance, over lives with separate memories."""
    import onnxruntime

    think, buffer = thinker(model, None), RolloutBuffer()
    env = TrainingEnv(with_controllers(model, {think: (think.brain, buffer)}), worlds, seed, None)
    list(env.rollouts(env.steps))
    rollout = buffer.take(env.batch.tables[think.subject])
    with tempfile.TemporaryDirectory() as folder:
        think.brain.export(path := Path(folder, "brain.onnx"), int8=int8)
        session = onnxruntime.InferenceSession(path)
    network, same, gaps, rng = think.brain.network, [], [], np.random.default_rng(seed)
    own, memory = rollout.memory[0], rollout.memory[0].numpy()
    for senses in rollout.senses:
        with torch.no_grad():
            scores, own = network(senses, own)
        theirs, memory = session.run(None, {"senses": senses.numpy(), "memory": memory})
        chances = torch.stack([scores, torch.from_numpy(theirs)]).softmax(-1).numpy()
        actions = (chances.cumsum(-1) < rng.random((len(senses), 1))).sum(-1)
        same.append(actions[0] == actions[1])
        gaps.append(abs(chances[0] - chances[1]).max())
    return float(np.mean(same)), float(max(gaps))


# The ideal free distribution.


@ss.rule("cells", name="patches", when="start", west=10.0, middle=30.0, east=60.0, shuffled=0.0)
def _supply(me: Any, p: Any, world: Any) -> None:
    stated = p.west if me.cell == 0 else p.middle if me.cell == 1 else p.east
    me.supply = 5 + 65 * ss.uniform(me) if p.shuffled else stated


@ss.rule("duck")
def _share(me: Any, p: Any, world: Any) -> None:
    me.gain += world.supply[me] / ss.count(me, world.duck)


@ss.rule("duck", when="birth")
def _face_east(me: Any, p: Any, world: Any) -> None:
    me.heading[0] = 1


def ideal_free(seed: int, episodes: int = 30, worlds: int = 32) -> np.ndarray:
    """Each world's shares in patches of 10, 30 and 60, after training on random supplies."""
    senses = [Here("supply"), Here("duck"), Around("supply", "1 m", 2), Around("duck", "1 m", 2)]
    brain = Brain(senses, speed="1 m/day", directions=2, network="memoryless", seed=seed)
    model = ss.Model(
        grid=ss.Grid((1, 3), cell="1 m", boundary="periodic"),
        step="1 day",
        duration="48 day",
        state=[ss.Field("supply"), ss.Species("duck", initial=460, traits={"gain": ss.Trait()})],
        processes=[_supply, _face_east, Think("duck", brain), _share],
    )
    plan = {"episodes": episodes, "replicates": 32, "discount": 0.8, "seed": seed}
    model = ss.brains.reinforce(model.with_params({"patches.shuffled": 1}), "gain", **plan)
    model = model.with_params({"patches.shuffled": 0})
    ducks = ss.run(model, "100 day", replicates=worlds, seed=seed, record="duck.density")
    counts = ducks["duck.density"][:, 50:, 0].values
    return (counts / counts.sum(axis=-1, keepdims=True)).mean(axis=1)


# Evolution.


@ss.rule("forager", selection=1.0, turnover="1 /hour")
def _turn_over(me: Any, p: Any, world: Any) -> None:
    """Births hold the number near 60. Under selection, they go to those who have just eaten."""
    meal, me.eaten = me.intake - me.eaten, me.intake
    worth = p.selection * meal / max(world.meal[me], 1e-12) + 1 - p.selection
    ss.give_birth(me, p.turnover * world.dt * worth * (60 / len(world.forager)) ** 2)
    ss.die(me, p.turnover * world.dt)


@ss.rule("worlds", name="mean_meal")
def _mean_meal(me: Any, p: Any, world: Any) -> None:
    total = 0.0
    for row in range(len(world.forager)):
        total += world.forager[row].intake - world.forager[row].eaten
    me.meal = total / max(len(world.forager), 1)


def evolution(seed: int, hours: int = 60, worlds: int = 16) -> np.ndarray:
    """Intake in g/min in the first and the last five generations, as (selection, span, world)."""
    model = ss.scenarios.load("foraging", brain="rule", size=48)
    senses = [Here("food"), Around("food", "10 m", 4)]
    brain = Brain(
        senses, speed="10 m/min", directions=4, acts="grazing", network="student", width=4, memory=0
    )
    traits = {**model.state["forager"].traits, "eaten": ss.Trait("g")}
    parts = {
        "forager": [
            ss.Species("forager", initial=60, traits=traits),
            ss.Field("meal", unit="g", per="world"),
        ],
        "forager.greedy": Think("forager", brain, mutation=0.05),
        "forager.feed": [_foraging.feed, _mean_meal, _turn_over],
    }
    sweep = {"forager.selection": [1, 0]}
    result = ss.run(
        model.replace(parts), f"{hours} hour", replicates=worlds, seed=seed, sweep=sweep
    )
    meals = result["meal.total"].values
    return np.stack([meals[..., 1:301].mean(-1), meals[..., -300:].mean(-1)], 1)


# Tracks.


def as_tracks(places: np.ndarray, step: str = "1min") -> pd.DataFrame:
    """From complex places, as (animal, time)."""
    animal, k = np.indices(places.shape).reshape(2, -1)
    time = pd.Timestamp("2020-01-01") + k * pd.Timedelta(step)
    return pd.DataFrame(
        {"id": animal, "time": time, "x": places.real.ravel(), "y": places.imag.ravel()}
    )


def paths(live: ss.Simulation, species: str, steps: int) -> np.ndarray:
    found = []
    for _ in range(steps + 1):
        animals = live.individuals(species)
        found.append((animals.x + 1j * animals.y).values[animals.id.values.argsort()])
        live.step()
    return np.array(found).T


class Regression(DiffusionPolicy):
    """The same network and plans, but fitted by least squares."""

    def draw(self, seen: torch.Tensor, plan: torch.Tensor) -> torch.Tensor:
        return self.velocity(torch.zeros_like(plan), plan[:, :1] * 0, seen)

    def loss(self, seen: torch.Tensor, steps: torch.Tensor, generator: Any) -> torch.Tensor:
        plan, is_known = self.target(steps, generator)
        return ((self.draw(seen, plan) - plan) ** 2)[is_known].mean()


def obstacle(network: Any, seed: int, episodes: int = 15, animals: int = 1000) -> pd.Series:
    """Shares of what learners do, after examples that pass either side of a rock of radius 5 m."""
    rng, rock, t = np.random.default_rng(seed), 40 + 30j, np.arange(25)
    side, start = rng.choice([-1, 1], (400, 1)), rng.normal(0, 0.5, (400, 1))
    bend = side * rng.uniform(8, 10, (400, 1)) * np.sin(np.pi * np.clip((t - 1) / 18, 0, 1)) ** 2
    examples = 20 + 2 * t + 1j * (30 + start + bend) + rng.normal(0, 0.03, (400, 25, 2)) @ [1, 1j]
    model = ss.Model(
        grid=ss.Grid((6, 10), cell="10 m"),
        step="1 min",
        state=[ss.Species("deer")],
        processes=[Think("deer", Brain([Place()], speed="2 m/min", network=network, seed=seed))],
    )
    live = ss.Simulation(
        ss.brains.imitate(model, as_tracks(examples), episodes=episodes, seed=seed), seed=seed
    )
    live.release("deer", animals, x=22, y=rng.normal(30, 0.5, animals), heading=[1, 0, 0])
    walked = paths(live, "deer", 20) - rock
    between = walked[:, :-1, None] + np.diff(walked)[..., None] * np.linspace(0, 1, 9)
    hit, passed = (abs(between) < 5).any(axis=(1, 2)), walked[:, -1].real > 5
    is_left = np.take_along_axis(walked, abs(walked.real).argmin(1)[:, None], 1)[:, 0].imag > 0
    clear = passed & ~hit
    return pd.Series(
        {"left": (clear & is_left).mean(), "right": (clear & ~is_left).mean(), "hit": hit.mean()}
    )


def two_state_walk(
    seed: int, animals: int = 10, steps: int = 300
) -> tuple[pd.DataFrame, np.ndarray]:
    """With gamma steps and von Mises turns, which are not the laws that are fitted."""
    rng = np.random.default_rng(seed)
    states = (
        rng.integers(2, size=(animals, 1)) + (rng.random((animals, steps)) < 0.1).cumsum(1)
    ) % 2
    lengths = rng.gamma(2, np.where(states, 30, 10))
    turns = rng.vonmises(0, np.where(states, 2, 0.2))
    places = np.cumsum(np.c_[np.zeros(animals), lengths * np.exp(1j * turns.cumsum(1))], axis=1)
    return as_tracks(places), np.c_[states, np.full(animals, -1)].ravel()


#: The log odds of leaving state 0 and state 1: the intercept, a metre of height, cos and sin.
SWITCHING = np.array([[-2.5, 0.01, 0.8, 0.0], [-1.0, -0.008, 0.0, -0.6]])


def guided_walk(
    seed: int, animals: int = 20, steps: int = 200
) -> tuple[pd.DataFrame, xr.DataArray]:
    """Hourly Weibull steps among ridges, in two states that switch by `SWITCHING`."""
    rng, centres = np.random.default_rng(seed), np.arange(50.0, 60_000, 100)
    ridges = 100 + 100 * np.sin(centres / 300)
    places = [rng.uniform(25_000, 35_000, (animals, 2)) @ [1, 1j]]
    state, heading = rng.integers(2, size=animals), rng.uniform(0, 2 * np.pi, animals)
    for hour in 2 * np.pi / 24 * np.arange(steps):
        height, (base, slope, cos, sin) = (
            ridges[(places[-1].real // 100).astype(int)],
            SWITCHING[state].T,
        )
        odds = base + slope * height + cos * np.cos(hour) + sin * np.sin(hour)
        state = state ^ (rng.logistic(size=animals) < odds)
        heading = heading + rng.standard_cauchy(animals) * np.where(state, 0.5, 2)
        length = rng.weibull(1.5, animals) * np.where(state, 200, 40)
        places.append(places[-1] + length * np.exp(1j * heading))
    coords, values = {"y": centres, "x": centres}, np.tile(ridges, (len(centres), 1))
    height = xr.DataArray(values, coords, ("y", "x"), attrs={"units": "m"})
    return as_tracks(np.transpose(places), "1h"), height


def switching_errors(seed: int) -> np.ndarray:
    """How far each coefficient that is found lies from the truth, in standard errors."""
    tracks, height = guided_walk(seed)
    found = ss.brains.find_states(tracks, covariates={"hill": height}, time_of_day=True)
    return ((found.coefficients.estimate - SWITCHING.ravel()) / found.coefficients.se).values


def walker(seconds: float, process: ss.Process) -> ss.Model:
    """200 animals, far from any edge."""
    grid, state = ss.Grid((1, 1), cell="100000 km"), [ss.Species("animal", initial=200)]
    return ss.Model(grid=grid, step=f"{seconds} s", state=state, processes=[process])


def step_lengths(fixes: pd.DataFrame, is_held: pd.Series, seed: int, guess: float) -> pd.Series:
    """Kolmogorov-Smirnov distances from the held-out steps, after a fit to the rest.

    The brain's speed is `guess` times the mean. The walk has its maximum-likelihood stride.
    """
    known = steps_of(fixes[~is_held], None)
    lengths, seconds = abs(known.moves), known.seconds
    speed = f"{guess * lengths.mean() / seconds} m/s"
    brain = Brain([], speed=speed, network="diffusion", seed=seed)
    learner = walker(seconds, Think("animal", brain))
    stride = {"stride": f"{lengths.mean()} m", "stride_time": f"{seconds} s", "straightness": 0}
    models = {
        "diffusion": ss.brains.imitate(learner, fixes[~is_held], seed=seed),
        "correlated walk": walker(seconds, ss.organisms.CorrelatedWalk("animal", **stride)),
    }
    found = {
        name: abs(np.diff(paths(ss.Simulation(model, seed=seed), "animal", 400))).ravel()
        for name, model in models.items()
    } | {"the fitted steps": lengths}
    held = abs(steps_of(fixes[is_held], seconds).moves)
    distances = {name: stats.ks_2samp(held, own).statistic for name, own in found.items()}
    return pd.Series(
        distances | {"mean step, of the fitted": found["diffusion"].mean() / lengths.mean()}
    )


def features(moves: np.ndarray, nth: np.ndarray) -> dict[str, np.ndarray]:
    """Step lengths, turns, and the displacement over eight steps."""
    sums, rows = np.r_[0, moves.cumsum()], np.flatnonzero(nth >= 7)
    turns = abs(np.angle(moves * np.roll(moves, 1).conj()))[nth > 0]
    return {"step": abs(moves), "turn": turns, "displacement": abs(sums[rows + 1] - sums[rows - 7])}


def real_track(path: Path, seed: int, episodes: int = 5) -> pd.DataFrame:
    """Kolmogorov-Smirnov distances from every third day of a track, which nothing was fitted to."""
    fixes = ss.io.read_tracks(path)
    is_held = (fixes.time - fixes.time.min()).dt.days % 3 == seed % 3
    known, held = steps_of(fixes[~is_held], None), steps_of(fixes[is_held], None)
    lengths = abs(known.moves)
    brain = Brain([], speed=f"{lengths.mean() / known.seconds} m/s", network="diffusion", seed=seed)
    model = walker(known.seconds, Think("animal", brain))
    walkers = {
        "diffusion": ss.brains.imitate(model, fixes[~is_held], episodes=episodes, seed=seed),
        "correlated walk": with_brain(model, ss.brains.find_states(fixes[~is_held], 1).brain()),
        "two states": with_brain(model, ss.brains.find_states(fixes[~is_held], 2).brain()),
    }
    found = {"the other days": features(known.moves, known.nth)}
    for name, fitted in walkers.items():
        moves = np.diff(paths(ss.Simulation(fitted, seed=seed), "animal", 96))
        found[name] = features(moves.ravel(), np.tile(np.arange(96), len(moves)))
    right = features(held.moves, held.nth)
    return pd.DataFrame(
        {
            n: {k: stats.ks_2samp(right[k], own[k]).statistic for k in own}
            for n, own in found.items()
        }
    ).T


# The full checks.


def _intake(seed: int, _: Any) -> None:
    found = {
        b: intake(ss.scenarios.load("foraging", brain=b), seed)
        for b in ("random", "rule", "teacher", "student")
    }
    for name, values in found.items():
        print(f"{name}: {interval(values)} g")
    for one, other in (("teacher", "random"), ("teacher", "rule"), ("student", "teacher")):
        print(f"{one} / {other}: {interval(found[one] / found[other])}")


def _networks(seed: int, arguments: Any) -> None:
    for network, width in (("two-level", 64), ("gru", 64), ("memoryless", 148)):
        if arguments.network in (None, network):
            for k in range(1, 4):
                model = _recipes.reinforced(
                    _foraging.untrained(network, width=width, seed=k), k, episodes=40
                )
                print(f"{brain_of(model)}, seed {k}: {interval(intake(model, seed))} g", flush=True)


def _student(seed: int, _: Any) -> None:
    teacher, student = (ss.scenarios.load("foraging", brain=b) for b in ("teacher", "student"))
    for candidate in (student, with_brain(student, damaged(brain_of(student)))):
        print(ss.inference.fidelity(teacher, candidate, replicates=100, seed=seed), end="\n\n")
    for model in (teacher, student):
        for int8 in (False, True):
            same, gap = onnx_agreement(model, seed, int8)
            print(f"{brain_of(model)}, int8={int8}: {same:.5f} agree; chances within {gap:.2g}")


def _ideal_free(seed: int, _: Any) -> None:
    for k in range(3):
        print(*map(interval, ideal_free(seed + k).T), sep=", ", flush=True)


def _evolution(seed: int, _: Any) -> None:
    for name, (first, last) in zip(("selection", "control"), evolution(seed), strict=True):
        print(
            f"{name}: {interval(first)} to {interval(last)} g/min; change {interval(last - first)}"
        )


def _obstacle(seed: int, _: Any) -> None:
    for name, network in (("diffusion", "diffusion"), ("regression", Regression)):
        print(name, pd.DataFrame([obstacle(network, seed + k) for k in range(3)]), sep="\n")


def _states(seed: int, _: Any) -> None:
    found = [
        (ss.brains.find_states(tracks), truth)
        for tracks, truth in map(two_state_walk, range(seed, seed + 10))
    ]
    shares = [(f.fixes.state == truth)[truth >= 0].mean() for f, truth in found]
    print(f"recovered: {interval(shares)}")
    print(f"gain: {interval([f.gain for f, _ in found])}")


def _switching(seed: int, _: Any) -> None:
    errors = np.array([switching_errors(seed + k) for k in range(50)])
    print(f"90% intervals that hold the truth: {interval((abs(errors) < 1.645).mean(axis=1))}")
    print(f"mean error of each, in standard errors: {errors.mean(axis=0).round(2)}")


def _lengths(seed: int, arguments: Any) -> None:
    if arguments.track is None:
        print("Give a file of real fixes with --track.")
        return
    fixes, guesses = ss.io.read_tracks(arguments.track), (0.01, 1, 100)
    splits = {
        "the last fifth of each track": fixes.groupby("id").time.rank(pct=True) > 0.8,
        "every fifth week": (fixes.time - fixes.time.min()).dt.days // 7 % 5 == 4,
    }
    for name, is_held in splits.items():
        found = {g: step_lengths(fixes, is_held, seed + k, g) for k, g in enumerate(guesses)}
        print(name, pd.DataFrame(found).rename_axis(columns="guess of speed").round(3), sep="\n")


def _track(seed: int, arguments: Any) -> None:
    if arguments.track is None:
        print("Give a file of real fixes with --track.")
        return
    folds = pd.concat([real_track(arguments.track, seed + k) for k in range(3)])
    print(
        folds.groupby(level=0, sort=False).agg(
            lambda d: f"{d.mean():.2f} ({d.min():.2f}-{d.max():.2f})"
        )
    )


def _fear(seed: int, _: Any) -> None:
    models = [ss.scenarios.load("boreal", hares=hares) for hares in ("individuals", "learned")]
    plan = {"duration": "50 year", "spin_up": "10 year", "replicates": 24, "seed": seed}
    print(ss.inference.fidelity(*models, ["hare", "lynx"], **plan))


CHECKS = {
    check.__name__[1:].replace("_", "-"): check
    for check in (
        _intake,
        _networks,
        _student,
        _ideal_free,
        _evolution,
        _obstacle,
        _states,
        _switching,
        _lengths,
        _track,
        _fear,
    )
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", help=", ".join(CHECKS))
    parser.add_argument("--seed", type=int, default=2026)
    parser.add_argument("--network", help="for `networks`: train only this one")
    parser.add_argument("--track", type=Path, help="for `lengths` and `track`: a file of fixes")
    given = parser.parse_args()
    for name in given.checks or CHECKS:
        print(f"\n== {name}", flush=True)
        began = time.perf_counter()
        CHECKS[name](given.seed, given)
        print(f"({time.perf_counter() - began:.0f} s)", flush=True)
