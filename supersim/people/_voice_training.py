"""Train a student on a language model's choices, and score it on people whom it never saw."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from supersim.core._errors import ModelError, whole_number
from supersim.core.model._model import Model
from supersim.engine.loop._progress import Shown
from supersim.io.models._references import described
from supersim.learned.training._trainer import Trainer, gradient_step
from supersim.people._portrait import DECISIONS
from supersim.people._voice import Exchange, Voice
from supersim.people._voice_menus import ALL_KINDS
from supersim.people._voice_student import VoiceStudent

# All chosen. The penalty is a normal prior on the weights, so it matters less as answers grow.
_HELD_OUT, _FEWEST_ANSWERS, _RATE, _PENALTY = 4, 20, 0.02, 1.0


def taught(
    model: Model,
    voice: Voice,
    *,
    seed: int,
    checkpoint: str | Path | None,
    progress: Shown,
    width: int = 16,
    replicates: int = 1,
    duration: str | None = None,
    episodes: int = 300,
) -> Model:
    """It learns from the run of this very seed, whose answers may be in the cache already."""
    teacher, width = voice._teacher.name, whole_number(width, "width", 1, 2048)
    trainer = Trainer(
        "distil a voice", model.name, [described(model), width], episodes, seed, checkpoint,
        progress, duration=duration or model.duration, replicates=replicates,
    )  # fmt: skip
    shown = None if callable(progress) else progress  # a function follows the training alone
    exchanges = voice._exchanges(model, duration, replicates, seed, shown)
    return model.replace({voice.name: voice._with(_student(exchanges, teacher, trainer, width))})


def _student(
    exchanges: Sequence[Exchange], teacher: str, trainer: Trainer, width: int
) -> VoiceStudent:
    """One person's choices are alike, so a quarter of the people are held out whole."""
    lessons = [e for e in exchanges if e.place is not None]
    people = sorted({e.id for e in lessons})
    if len(lessons) < _FEWEST_ANSWERS or len(people) < _HELD_OUT:
        raise ModelError(
            f"{teacher} gave {len(lessons)} usable answers of {len(exchanges)}, for {len(people)} "
            f"people. A student needs at least {_FEWEST_ANSWERS}, for {_HELD_OUT} people. Give a "
            "longer duration or more replicates, or see `transcript` for what went wrong."
        )
    is_held_out = np.isin([e.id for e in lessons], people[::_HELD_OUT])
    inputs, is_open = np.stack([e.inputs for e in lessons]), np.stack([e.is_open for e in lessons])
    places, decisions = (
        np.array([e.place for e in lessons]),
        np.array([e.decision for e in lessons]),
    )
    seen = inputs[~is_held_out], is_open[~is_held_out]
    chosen = torch.from_numpy(places[~is_held_out])
    with trainer.session():
        student = VoiceStudent._untrained(width, trainer.seed_of("weights"))
        network = student._network
        optimiser = torch.optim.Adam(network.parameters())
        for _ in trainer.loop(network, [optimiser], _RATE):
            loss = torch.nn.functional.cross_entropy(student._scores(*seen), chosen)
            size = sum(weights.square().sum() for weights in network.parameters())
            gradient_step(optimiser, loss + _PENALTY * size / len(chosen), None)
            trainer.log("loss", loss.item())
        scores = student._scores(inputs, is_open).detach().numpy()

    hits = _hits(scores, inputs, is_open, places, ~is_held_out)
    groups = {"all": is_held_out} | {d: is_held_out & (decisions == d) for d in DECISIONS}
    agreement: dict[str, Any] = {
        name: {"choices": int(group.sum())}
        | {guesser: round(float(own[group].mean()), 3) for guesser, own in hits.items()}
        for name, group in groups.items()
        if group.any()
    }
    return student._with(
        teacher=teacher,
        course=trainer.summary(),
        asked=len(exchanges),
        taught={d: int(np.sum(~is_held_out & (decisions == d))) for d in DECISIONS},
        agreement=agreement,
    )


def _hits(
    scores: np.ndarray,
    inputs: np.ndarray,
    is_open: np.ndarray,
    places: np.ndarray,
    seen: np.ndarray,
) -> dict[str, np.ndarray]:
    """For the student and each baseline, the chance that it names each of the teacher's choices."""
    kinds, lag = inputs[..., : len(ALL_KINDS)].argmax(-1), inputs[..., len(ALL_KINDS)]
    lines = np.arange(len(places))
    times_chosen = np.bincount(kinds[lines, places][seen], minlength=len(ALL_KINDS))

    def hit(liking: np.ndarray) -> np.ndarray:
        liking = np.where(is_open, liking, -np.inf)
        is_best = liking == liking.max(1, keepdims=True)
        return is_best[lines, places] / is_best.sum(1)

    return {
        "student": hit(scores),
        "commonest kind": hit(times_chosen[kinds] - lag / 10),
        "default mind": hit(-lag),
        "chance": hit(np.zeros(is_open.shape)),
    }
