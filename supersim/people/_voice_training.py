"""Train a student on a language model's choices, and score it on people whom it never saw."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from supersim import Model, ModelError
from supersim.core import whole_number
from supersim.engine.loop import ShowProgress
from supersim.engine.stages import one_torch_thread
from supersim.io.models import described
from supersim.learned.language import fit_choices
from supersim.learned.training import Trainer
from supersim.people._choices import DECISIONS
from supersim.people._voice import Exchange, Voice
from supersim.people._voice_menus import ALL_KINDS
from supersim.people._voice_student import VoiceStudent

_HELD_OUT, _FEWEST_ANSWERS = 4, 20  # both chosen


def distil_voice(
    model: Model,
    voice: Voice,
    *,
    seed: int,
    checkpoint: str | Path | None,
    progress: ShowProgress,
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
    answered = [e for e in exchanges if e.place is not None]
    people = sorted({e.id for e in answered})
    if len(answered) < _FEWEST_ANSWERS or len(people) < _HELD_OUT:
        raise ModelError(
            f"{teacher} gave {len(answered)} usable answers of {len(exchanges)}, for {len(people)} "
            f"people. A student needs at least {_FEWEST_ANSWERS}, for {_HELD_OUT} people. Give a "
            "longer duration or more replicates, or see `transcript` for what went wrong."
        )
    is_held_out = np.isin([e.id for e in answered], people[::_HELD_OUT])
    inputs = np.stack([e.inputs for e in answered])
    is_open = np.stack([e.is_open for e in answered])
    places = np.array([e.place for e in answered])
    decisions = np.array([e.decision for e in answered])
    student, seen = VoiceStudent._untrained(width, trainer.seed_of("weights")), ~is_held_out
    fit_choices(trainer, student._network, inputs[seen], is_open[seen], places[seen])
    with one_torch_thread():
        scores = student._scores(inputs, is_open)

    accuracy = _accuracy(scores, inputs, is_open, places, seen)
    groups = {"all": is_held_out} | {d: is_held_out & (decisions == d) for d in DECISIONS}
    agreement: dict[str, Any] = {
        name: {"choices": int(group.sum())}
        | {method: round(float(own[group].mean()), 3) for method, own in accuracy.items()}
        for name, group in groups.items()
        if group.any()
    }
    return student._with(
        teacher=teacher,
        course=trainer.summary(),
        asked=len(exchanges),
        taught={d: int(np.sum(seen & (decisions == d))) for d in DECISIONS},
        agreement=agreement,
    )


def _accuracy(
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

    def hit(score: np.ndarray) -> np.ndarray:
        score = np.where(is_open, score, -np.inf)
        is_best = score == score.max(1, keepdims=True)
        return is_best[lines, places] / is_best.sum(1)

    return {
        "student": hit(scores),
        "commonest kind": hit(times_chosen[kinds] - lag / 10),
        "default mind": hit(-lag),
        "chance": hit(np.zeros(is_open.shape)),
    }
