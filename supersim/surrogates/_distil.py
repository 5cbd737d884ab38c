"""One call that trains a student of some processes, swaps it in, and holds it to its teacher."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from supersim import brains
from supersim.brains._distil import distil as distil_brain
from supersim.core._errors import ModelError, suggest, whole_number
from supersim.core._model import Model
from supersim.core._process import Process
from supersim.core._state import Field
from supersim.core._units import seconds
from supersim.engine._progress import Shown
from supersim.engine._rates import Rates
from supersim.inference._fidelity import Fidelity, fidelity
from supersim.inference._fit import chosen_seed
from supersim.surrogates import _fit_term, _teach_fields, _teach_world
from supersim.surrogates._collect import collect
from supersim.surrogates._emulate import Emulate
from supersim.surrogates._roles import chosen_processes, names_of, written
from supersim.surrogates._train import train
from supersim.verbs._random import name_key

_STUDENTS = ("brain", "diffusion", "leap", "one-step", "term")
_PAIRS = 16


def distil(
    model: Model,
    processes: str | Iterable[str] = "all",
    *,
    student: str | None = None,
    report: Mapping[str, Any] | None = None,
    seed: int | None = None,
    checkpoint: str | Path | None = None,
    progress: Shown = None,
    **options: Any,
) -> tuple[Model, Fidelity]:
    """The model with a student in place of some processes, and the fidelity report of the two.

    Args:
        processes: Some names, "all", or "environment" for those that change only fields.
        student: By default, the first of these that suits. "one-step" is for `Emulate`, "brain" for
            `Think`, "term" for rate laws without a grid, "leap" for fields that change without
            chance, and "diffusion" for any.
        report: Arguments for `ss.inference.fidelity`, such as {"duration": "20 year"}.
        **options: `episodes`, and those of the student. docs/surrogates.md lists them.
    """
    chosen, seed = chosen_processes(model, processes), chosen_seed(seed)
    if not isinstance(report, Mapping | None):
        raise ModelError(f"report is a dict, such as {{'duration': '20 year'}}, not {report!r}.")
    report = {"replicates": _PAIRS, "seed": seed, "progress": progress, **(report or {})}
    _check_keywords(fidelity, report, "The fidelity report")
    if (duration := report.get("duration") or model.duration) is None:
        raise ModelError("The report needs a length of run. Give report={'duration': '20 year'}.")
    seconds(duration, "duration")
    whole_number(report["replicates"], "The report's replicates", 2)
    student = student or _usual_student(model, chosen)
    teach = _course(model, chosen, student)
    _check_keywords(teach, options, f"A {student} student")
    taught = teach(seed=seed, checkpoint=checkpoint, progress=progress, **options)
    try:
        return taught, fidelity(model, taught, **report)
    except ModelError as error:
        kept = ModelError(f"{error} The student is trained: it is this error's `model`.")
        vars(kept)["model"] = taught
        raise kept from None


def _usual_student(model: Model, chosen: Sequence[Process]) -> str:
    if len(chosen) == 1 and isinstance(chosen[0], Emulate | brains.Think):
        return "one-step" if isinstance(chosen[0], Emulate) else "brain"
    if model.grid is None:
        return "term" if all(isinstance(p, Rates) for p in chosen) else "diffusion"
    is_of_fields = all(isinstance(model.state.get(n), Field) for n in written(model, chosen))
    is_random = any(p._is_random(model.state, model.grid) for p in chosen)
    is_equation = all(isinstance(p, Rates) or p._is_transport for p in chosen)
    return "leap" if is_of_fields and is_equation and not is_random else "diffusion"


def _course(model: Model, chosen: Sequence[Process], student: str) -> Callable[..., Model]:
    if student not in _STUDENTS:
        raise ModelError(f"There is no student {student!r}. {suggest(student, _STUDENTS)}")
    teachers = {"diffusion": _diffusion, "leap": _teach_fields.taught, "term": _fit_term.taught}
    if student in teachers:
        teach: Any = teachers[student]
        return partial(teach, model, [p.name for p in chosen])
    first, *others = chosen
    if student == "one-step" and isinstance(first, Emulate) and not others:
        return partial(_teach_world.taught, model, first)
    if student == "brain" and isinstance(first, brains.Think) and not others:
        return partial(distil_brain, model, first.subject)
    wanted = "Think" if student == "brain" else "Emulate"
    raise ModelError(f"A {student} student learns from one {wanted}, not from {names_of(chosen)}.")


def _diffusion(
    model: Model,
    names: Sequence[str],
    *,
    seed: int,
    progress: Shown,
    checkpoint: str | Path | None,
    replicates: int = 32,
    duration: str | None = None,
    every: str | None = None,
    vary: Mapping[str, Sequence[Any]] | None = None,
    ledger: bool | str | Iterable[str] = True,
    episodes: int = 60,
    width: int = 32,
) -> Model:
    data = collect(
        model, replace=names, replicates=replicates, duration=duration, every=every, vary=vary,
        seed=name_key(f"rollouts {seed}") // 2, progress=progress,
    )  # fmt: skip
    world = train(
        data, ledger=ledger, episodes=episodes, width=width, seed=seed, checkpoint=checkpoint,
        progress=progress,
    )  # fmt: skip
    return world.stand_in(model)


def _check_keywords(function: Callable[..., Any], given: Mapping[str, Any], what: str) -> None:
    """Before any time is spent on training."""
    known = inspect.signature(function).parameters
    if not any(p.kind is p.VAR_KEYWORD for p in known.values()):
        for key in sorted(given.keys() - known.keys()):
            raise ModelError(f"{what} has no option {key!r}. {suggest(key, known)}")
