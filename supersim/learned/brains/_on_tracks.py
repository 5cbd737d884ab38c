"""A brain that draws its steps learns to step as tracked animals did."""

from __future__ import annotations

import hashlib
from pathlib import Path
from typing import Any

import numpy as np
import torch

from supersim import Model, ModelError
from supersim.engine.state import release
from supersim.learned.brains._brain import STEP
from supersim.learned.brains._senses import Here
from supersim.learned.brains._think import Think
from supersim.learned.brains._time_of_day import TimeOfDay, daily_cycle
from supersim.learned.brains._trainer import BrainTrainer
from supersim.learned.brains._training_env import RolloutBuffer, TrainingEnv
from supersim.learned.networks._diffusion_policy import DiffusionPolicy, in_frame
from supersim.learned.networks._policies import Scaled
from supersim.learned.training import read_checkpoint
from supersim.learned.training._track_steps import TrackSteps, steps_of

_UPDATES, _TRACK_RATE, _PLANS = 200, 0.003, 256  # the last, in a minibatch


def train_on_tracks(model: Model, think: Think, tracks: Any, *options: Any) -> Model:
    """An animal is put at each fix, to find what it would have sensed there."""
    if (checkpoint := options[2]) and (path := Path(checkpoint).expanduser()).is_file():
        names = {name.removeprefix("weights/") for name in read_checkpoint(path)[0]}
        think = think._with(think.brain._in_version(names))
        model = model.replace({think.name: think})
    brain, species, grid = think.brain, think._over, model.grid
    assert grid is not None
    if not hasattr(brain._policy.network, "loss"):
        raise ModelError(f"A {brain._kind} brain cannot learn from tracks. See find_states.")
    steps = steps_of(tracks, model._dt, grid.crs)
    digest = hashlib.sha256(steps.places.tobytes() + steps.nth.tobytes()).hexdigest()[:16]
    trainer = BrainTrainer("imitation", model, *options, steps=len(steps.nth), tracks=digest)
    with trainer.session():
        seen, own = _senses_at_fixes(model, think, steps, trainer.seed_of("map"))
        buffer = trainer.buffers[species] = RolloutBuffer()
        buffer.low, buffer.high = seen.min(axis=0), seen.max(axis=0)
        learner = trainer.copy_to_train(think, senses := torch.from_numpy(seen))
        loss = _PlanLoss(learner._policy, steps, senses, own, trainer.seed_of("lengths"))
        optimiser = torch.optim.Adam(learner._policy.parameters())
        for _ in trainer.loop(learner._policy, [optimiser], _TRACK_RATE):
            trainer.minimise(species, optimiser, (loss(trainer.generator) for _ in range(_UPDATES)))
        loss.calibrate()
    return trainer.trained_model(model, {think: learner}, "loss")


def _senses_at_fixes(
    model: Model, think: Think, steps: TrackSteps, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each step: the senses on the initial map, and the move as `_PlanLoss` takes it."""
    brain, species, n = think.brain, think._over, len(steps.nth)
    batch = TrainingEnv(model, 1, seed, f"{2 * steps.seconds!r} s").batch
    grid, table = batch.grid, batch.tables[species]
    given, needs_map = (
        {},
        any(sense._needs_grid or isinstance(sense, Here) for sense in brain.senses),
    )
    for axis, values, k in (("x", steps.places.real, 0), ("y", steps.places.imag, 1)):
        side, values = grid.shape[~k] * grid.cell[~k], values - grid.origin[k]
        is_off = (values < 0) | (values >= side)
        if is_off.any() and grid.boundary[~k] != "periodic" and needs_map:
            raise ModelError(
                f"{is_off.sum():,} fixes lie off the grid, whose {axis} runs from "
                f"{grid.origin[k]:g} to {grid.origin[k] + side:g}. "
                "Give the grid the tracks' CRS and extent."
            )
        given[axis] = np.minimum(values % side, side * (1 - 1e-15))
    table.starts[:] = 0
    release(batch, species, np.array([n * table.species.per_record]), "fixes", given)
    facing = steps.facing
    chance = np.exp(2j * np.pi * np.random.default_rng(seed).random(n))  # as a new animal faces
    facing = np.where(np.isnan(facing), chance[np.arange(n) - steps.nth], facing)
    if not (reach := think._by_row(batch, "speed") * steps.seconds).all():
        raise ModelError(f"To learn from tracks, the speed of {species} must be more than 0.")
    moves = steps.moves / reach / facing
    done = np.stack([moves.real, moves.imag], 1)
    table["heading"][:, 0], table["heading"][:, 1] = facing.real, facing.imag
    table[STEP[0]][:], table[STEP[1]][:] = np.roll(done, 1, axis=0).T * (steps.nth > 0)
    runner = think.prelude(batch)
    runner.sense()
    seen, column = runner.seen[:n].copy(), 0
    for sense in brain.senses:
        if isinstance(sense, TimeOfDay):  # the world's clock is at its start, and not at each fix
            own = seen[:, column : column + 2]
            own[:] = daily_cycle(steps.times) * own.any(axis=1, keepdims=True)
        column += len(sense.inputs)
    return seen, moves


class _PlanLoss:
    """The loss of a diffusion policy, on the steps that follow each fix."""

    def __init__(
        self, policy: Scaled, steps: TrackSteps, senses: torch.Tensor, own: np.ndarray, seed: int
    ) -> None:
        """`own` are the moves in the animal's frame, as shares of its reach."""
        network: Any = policy.network
        self._network = network
        self._generator = torch.Generator().manual_seed(seed)
        seen = policy.scaled(senses)
        now, later = np.arange(len(own)), np.arange(network.horizon)
        codes = self._steps = torch.view_as_real(torch.from_numpy(own)).float()
        if isinstance(self._network, DiffusionPolicy):
            is_first = torch.from_numpy(steps.nth == 0)
            seen, codes = self._network.coded(seen, codes, is_first, self._generator)
        self._seen = torch.cat([seen[now - (steps.nth > 0)], seen], 1)
        ahead = np.minimum(now[:, None] + later, len(own) - 1)
        turns = np.angle(own + 0.0)
        headings = turns.cumsum() - turns  # each step is turned into the frame of its plan's first
        back = torch.from_numpy(np.exp(1j * (headings[:, None] - headings[ahead])))
        self._plans = codes[ahead]
        self._plans[..., :2] = in_frame(self._plans[..., :2], torch.view_as_real(back).float())
        self._plans[steps.nth[ahead] != steps.nth[:, None] + later] = torch.nan

    def __call__(self, generator: torch.Generator) -> torch.Tensor:
        some = torch.randint(len(self._seen), (_PLANS,), generator=generator)
        return self._network.loss(self._seen[some], self._plans[some], generator)

    def calibrate(self) -> None:
        if isinstance(self._network, DiffusionPolicy):
            self._network.calibrate(self._seen, self._steps, self._generator)
