"""A one- or two-step student of a world model, which learns in the worlds that it makes itself."""

from __future__ import annotations

import warnings
from pathlib import Path

import torch
from torch import Tensor

from supersim import Model, Simulation
from supersim.core import whole_number
from supersim.engine.loop import ShowProgress
from supersim.learned.networks._maps import RandomSource, pooled
from supersim.learned.training._trainer import Trainer
from supersim.learned.world_model._emulate import Emulate, WorldModel
from supersim.learned.world_model._layers import spans, stack
from supersim.learned.world_model._map_diffusion import MapDiffusion, SamplerInputs
from supersim.learned.world_model._network import WorldNetwork
from supersim.learned.world_model.fitting._interventions import intervene

# All chosen. In an episode, the student takes so many steps, of which the teacher redraws a few.
_RATE, _STRETCH, _EVERY, _WORLDS = 2e-4, 96, 6, 2
_GAINS, _SQUARE, _LOOKS = (1.0, 1.5, 2.0, 2.5), 8, 20


def one_step_student(
    model: Model,
    process: Emulate,
    *,
    steps: int | None = None,
    episodes: int = 20,
    seed: int | None = None,
    checkpoint: str | Path | None = None,
    progress: ShowProgress = None,
) -> Model:
    """Self-forcing: the student runs, and learns what its teacher would have drawn in its place."""
    world = process.world
    steps = 1 + world._network.is_smooth if steps is None else whole_number(steps, "steps", 1, 2)
    identity = world._digest, model.to_dict()
    trainer = Trainer(
        "self-forcing", model.name, identity, episodes, seed, checkpoint, progress, steps=steps
    )
    about, teacher = world._about | {"sampler_steps": steps}, world._network
    if "report" in about:  # it will be wrong wherever its teacher is
        about["teacher_report"] = about.pop("report")
    with trainer.session(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* is outside its training range")
        student, draws = WorldNetwork(teacher.shape), list[SamplerInputs]()
        student.load_state_dict(teacher.state_dict())
        training = _on_trial(_swapped(model, process, WorldModel._of(student, about)))
        recording = student.next.register_forward_pre_hook(lambda _, given: draws.extend(given))
        optimiser = torch.optim.Adam(student.next.parameters())
        for episode in trainer.loop(student, [optimiser], _RATE):
            own_seed, examples = trainer.seed_of(episode), []
            live = Simulation(training, replicates=_WORLDS, seed=own_seed, threads=1)
            for step in range(_STRETCH):
                for batch in live._batches:
                    intervene(live._program, batch, world._predictor.drawn, live._now)
                live.step()
                examples += draws * (step % _EVERY == episode % _EVERY)
                draws.clear()
            order = torch.randperm(len(examples)).tolist()
            losses = (_loss(student.next, teacher.next, examples[k], process._steps) for k in order)
            trainer.minimise("maps", optimiser, losses)
        recording.remove()
        trial = _swapped(model, process, WorldModel._of(student, about))
        gain = _calibrated(student, trial, model, world, trainer) if steps == 1 else 1.0
    earlier = world._about["courses"]
    about["courses"] = [*earlier, trainer.summary(gain=gain, curves=trainer.curves)]
    about = {key: value for key, value in about.items() if key not in ("command", "scores")}
    return _swapped(model, process, WorldModel._of(student, about))


def _loss(student: MapDiffusion, teacher: MapDiffusion, draw: SamplerInputs, steps: int) -> Tensor:
    """The student's, on what the teacher draws in its place with so many steps."""
    rng = RandomSource(torch.randint(2**62, (len(draw.base),)).tolist())
    with torch.no_grad():
        truth = teacher(draw._replace(steps=steps, rng=rng))
    maps = draw.base.float(), truth.float(), draw.space.inside[..., None].expand_as(truth)
    noises = [torch.full((len(truth),), sd) for sd in student.noise_levels(draw.steps)[1:]]
    return student.loss(draw.context, draw.extras, *maps, draw.space, noises)


@torch.no_grad()
def _calibrated(
    student: WorldNetwork, trial: Model, model: Model, world: WorldModel, trainer: Trainer
) -> float:
    """Strengthen the sweep of each species until long runs are as patchy as the teacher's.

    Real noise partly undoes itself: a birth leaves two hungry animals. One step cannot show that.
    """
    species = [layer for layer in world._predictor.drawn if layer.kind == "species"]
    if not (species and model.grid and min(model.grid.shape[-2:]) >= 2 * _SQUARE):
        return 1.0

    def patchiness(own: Model) -> Tensor:
        worlds, seed = 1 + trainer.episodes // 8, trainer.seed_of("calibration")
        live, found = Simulation(_on_trial(own), replicates=worlds, seed=seed, threads=1), []
        for _ in range(_LOOKS):
            live.step(_STRETCH // 8)
            found += [pooled(torch.from_numpy(stack(species, b)), _SQUARE) for b in live._batches]
        return torch.cat(found).var(1).mean(0).log1p()

    wanted, misses, sweep = patchiness(model), [], student.next.sweep
    learned, where = sweep.clone(), spans(world._predictor.drawn)

    def strengthen(gain: float) -> None:
        for at in (where[layer.name] for layer in species):
            sweep[at] = gain * learned[at]

    for gain in _GAINS:
        strengthen(gain)
        misses.append(float((patchiness(trial) - wanted).square().sum()))
    strengthen(best := _GAINS[misses.index(min(misses))])
    return best


def _on_trial(model: Model) -> Model:
    return model._with(_is_on_trial=True)


def _swapped(model: Model, process: Emulate, world: WorldModel) -> Model:
    options = {key: value for key, value in process._arguments[1].items() if key != "steps"}
    return model.replace({process.name: Emulate(world, **options)})
