"""Train each surrogate on what its process does in the engine, one stage at a time."""

from collections.abc import Sequence
from pathlib import Path

import torch

from supersim import Model, ModelError, Simulation
from supersim.engine.loop import ShowProgress
from supersim.io.models import described
from supersim.learned.students.environment._student import EnvironmentStudent
from supersim.learned.students.environment._torus import Tensors, Torus, tensors_of
from supersim.learned.training._trainer import Trainer, gradient_step

_UPDATES, _ROWS, _RATE = 100, 512, 0.01  # in an episode, in an update, and at first; all chosen


def train_environment(
    models: Sequence[Model],
    *,
    worlds: int,
    steps: int,
    episodes: int,
    seed: int,
    checkpoint: Path | None = None,
    progress: ShowProgress = None,
) -> EnvironmentStudent:
    """A student of the first model. The others differ in how animals decide, to show it more."""
    teachers = [described(model) for model in models]
    plan = episodes, seed, checkpoint, progress
    trainer = Trainer("imitation", models[0].name, teachers, *plan, worlds=worlds, steps=steps)
    with trainer.session():
        student = EnvironmentStudent.untrained(models[0])
        examples = collect_examples(student, models, worlds, steps, trainer.seed_of("worlds"))
        shares = {}
        for name, surrogate in student.surrogates.items():
            surrogate.prepare(examples[name])
            # A wound is rare, so each kind of outcome is drawn about equally often.
            labels = surrogate.labels(examples[name])
            shares[name] = 1 / (labels.bincount()[labels] + len(labels) / 100)
        networks = student._network.requires_grad_()
        optimiser = torch.optim.Adam(networks.parameters(), betas=(0.9, 0.99), fused=True)
        for _ in trainer.loop(networks, [optimiser], _RATE):
            for name, surrogate in student.surrogates.items():
                drawn = torch.multinomial(shares[name], _UPDATES * _ROWS, replacement=True)
                for rows in drawn.split(_ROWS):
                    loss = surrogate.loss({key: v[rows] for key, v in examples[name].items()})
                    gradient_step(optimiser, loss, None)
                trainer.log(name, loss.item())
    networks.requires_grad_(False)
    return student._with(course=trainer.summary(curves=trainer.curves))


def collect_examples(
    student: EnvironmentStudent, models: Sequence[Model], worlds: int, steps: int, seed: int
) -> dict[str, Tensors]:
    """Training data for each surrogate, from so many worlds of each model."""
    pieces: dict[str, list[Tensors]] = {name: [] for name in student.surrogates}
    for number, model in enumerate(models):
        assert model.grid and model._dt
        simulation = Simulation(model, replicates=worlds, seed=seed + number, threads=1)
        program, torus = simulation._program, Torus(model.grid)
        program.spatially_sorted.clear()  # an animal must keep its row from `before` to `after`
        for batch in simulation._batches:
            after = [tensors_of(batch, w, torch.float64) for w in range(batch.size)]
            for step in range(steps):
                for k, stage in enumerate(program.stages):
                    if stage.schedules[0].is_pulse:  # those of the start, as no other has a role
                        continue
                    program.advance(batch, model._steps.time(step), stage=k + 1)
                    before = after
                    after = [tensors_of(batch, w, torch.float64) for w in range(batch.size)]
                    if surrogate := student.surrogates.get(stage.name):
                        for old, new in zip(before, after, strict=True):
                            if any(new.get(n, v[:0]).shape != v.shape for n, v in old.items()):
                                raise ModelError(
                                    f"{stage.name} changes the number of animals, which a "
                                    "surrogate cannot."
                                )
                            pieces[stage.name].append(surrogate.examples(torus, old, new))
    return {
        name: {key: torch.cat([piece[key] for piece in found]) for key in found[0]}
        for name, found in pieces.items()
    }
