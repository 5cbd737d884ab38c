"""One call that trains a student of some processes, swaps it in, and holds it to its teacher."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, Literal, overload

import numpy as np

from supersim import Field, Model, ModelError, Process
from supersim.compiler.verbs import name_key
from supersim.core import chosen_seed, suggest, whole_number
from supersim.core.files import reserved
from supersim.core.model import check_model, check_outside, students_in
from supersim.core.units import seconds
from supersim.engine.loop import TEACHERS, ShowProgress
from supersim.engine.ode import Rates
from supersim.inference.comparison import Fidelity, fidelity
from supersim.learned.brains import Think, distil_brain
from supersim.learned.students.fields import distil_leap
from supersim.learned.students.terms import distil_term
from supersim.learned.training import Trained, file_kind, read_checkpoint
from supersim.learned.world_model import Emulate, chosen_processes, names_of, written
from supersim.learned.world_model.fitting import collect, one_step_student, train
from supersim.people import Voice, distil_voice

_PAIRS = 16
#: The students that each learn from one process of a class.
_TEACHER_CLASS = {"one-step": Emulate, "brain": Think, "voice": Voice}
#: The `kind` on the card of each student's weights.
_HOLDS = {
    "brain": "brain",
    "diffusion": "world model",
    "leap": "student of fields",
    "one-step": "world model",
    "term": "neural term",
    "voice": "student of a voice",
}


@overload
def distil(
    model: Model, processes: str | Iterable[str] = ..., *, report: Literal[False], **options: Any
) -> tuple[Model, None]: ...
@overload
def distil(
    model: Model, processes: str | Iterable[str] = ..., **options: Any
) -> tuple[Model, Fidelity]: ...
def distil(
    model: Model,
    processes: str | Iterable[str] = "all",
    *,
    student: str | None = None,
    report: Mapping[str, Any] | bool = True,
    out: str | Path | None = None,
    overwrite: bool = False,
    seed: int | None = None,
    checkpoint: str | Path | None = None,
    progress: ShowProgress = None,
    **options: Any,
) -> tuple[Model, Fidelity | None]:
    """The model with a student in place of some processes, and the fidelity report of the two.

    The report covers the student's trained range, and is kept on its card. Where it failed the
    student, the teacher runs in its place, with a warning. If that is not at hand, as after loading
    a brain's file, the run is refused.

    Args:
        processes: Some names, "all", or "environment" for those that change only fields.
        student: By default, the first of these that suits. "one-step" is for an `Emulate`, "brain"
            for a `Think`, "voice" for a `Voice`, "term" for rate laws without a grid, "leap" for
            fields that change without chance, and "diffusion" for any. One of the first three
            finds its process by itself, if the model has only one.
        report: Arguments for `ss.inference.fidelity`, such as {"duration": "20 year"}. It has 16
            pairs of worlds unless told otherwise. With False, None is returned in its place.
        out: A .safetensors file for the student's weights, written before and after the report.
        overwrite: Whether `out` may replace a file that does not hold weights of the same kind.
        checkpoint: A .safetensors file, written after each episode. The same call resumes from it.
        seed, progress: As in `ss.run`.
        **options: `episodes`; `outside="warn"`, to run the student even where it failed; and those
            of the student. "one-step" has `steps`. "brain" has `replicates` and `duration` of
            `reinforce`, and `network` and its sizes. "voice" has `replicates`, `duration` and
            `width`. "leap" has `step`, `vary` and `outside`. "diffusion" has `replicates`,
            `duration`, `every` and `vary` of `collect`, and `ledger` and `width` of `train`.
    """
    chosen, student = _teachers(model, processes, student)
    student = student or _usual_student(model, chosen)
    method = _method(model, chosen, student)
    outside = None if student == "leap" else options.pop("outside", None)
    check_outside(outside)
    _check_keywords(method, options, f"A {student} student")
    seed = chosen_seed(_resumed_seed(checkpoint) if seed is None else seed)
    usual = {"replicates": _PAIRS, "duration": model.duration or options.get("duration")}
    usual |= {"seed": seed, "progress": progress}
    if student == "voice":  # which learns from the run of `seed`, and gives no faulty answers
        usual |= {"seed": name_key(f"report {seed}") // 2}
    arguments = _checked_report(report, usual)
    with ExitStack() as held:
        if out is not None:
            files = (checkpoint, *(weights._file for weights in _weights_in(model)))
            read = [Path(file).expanduser() for file in files if file]
            held.enter_context(reserved(out, file_kind(_HOLDS[student]), overwrite, read))
        swapped = method(seed=seed, checkpoint=checkpoint, progress=progress, **options)
        weights = next(new for new in _weights_in(swapped) if new not in _weights_in(model))
        if outside:
            holder = _holder(swapped, weights)
            given, keywords = holder._arguments
            remade = type(holder)(*given, **keywords | {"outside": outside})
            swapped = swapped.replace({holder.name: remade})._with_own(swapped._changed)
        if out is not None:
            weights.save(out)
    if arguments is None:
        return swapped, None
    if options.get("vary"):  # which may hold parameters of other processes too
        arguments.setdefault("vary", options["vary"])
    try:
        found = fidelity(model, swapped, **arguments)
    except ModelError as error:
        kept = ModelError(f"{error} The student is trained: it is this error's `model`.")
        vars(kept)["model"] = swapped
        raise kept from None
    weights._add_report(_summary(found, model))
    if student not in ("leap", "voice"):  # one has its teacher, and the other's is a language model
        TEACHERS[_holder(swapped, weights)] = model, [p for p in model.processes if p in chosen]
    if out is not None:
        weights.save(out)
    return swapped, found


def _teachers(model: Model, names: str | Iterable[str], student: Any) -> tuple[list[Process], Any]:
    """The chosen processes, and the student if it is one that finds its own."""
    check_model(model)
    for name, kind in _TEACHER_CLASS.items() if isinstance(names, str) and names == "all" else ():
        found = [p.name for p in model.processes if isinstance(p, kind)]
        if found and (student is None or student == name):
            return chosen_processes(model, found, (Think, Voice)), name
    return chosen_processes(model, names, (Think, Voice)), student


def _usual_student(model: Model, chosen: Sequence[Process]) -> str:
    for student, kind in _TEACHER_CLASS.items():
        if len(chosen) == 1 and isinstance(chosen[0], kind):
            return student
    if model.grid is None:
        return "term" if all(isinstance(p, Rates) for p in chosen) else "diffusion"
    is_of_fields = all(isinstance(model.state.get(n), Field) for n in written(model, chosen))
    is_random = any(model._declarations[p.name].is_random for p in chosen)
    is_equation = all(
        isinstance(p, Rates) or model._declarations[p.name].coupling == "transport" for p in chosen
    )
    return "leap" if is_of_fields and is_equation and not is_random else "diffusion"


def _method(model: Model, chosen: Sequence[Process], student: str) -> Callable[..., Model]:
    if not isinstance(student, str) or student not in STUDENTS:
        raise ModelError(f"There is no student {student!r}. {suggest(student, STUDENTS)}")
    if not (kind := _TEACHER_CLASS.get(student)):
        return partial(STUDENTS[student], model, chosen)
    if len(chosen) > 1 or not isinstance(chosen[0], kind):
        raise ModelError(
            f"A {student} student learns from one {kind.__name__}, not from {names_of(chosen)}."
        )
    return partial(STUDENTS[student], model, chosen[0])


def _resumed_seed(checkpoint: Any) -> Any:
    """Training data come from the seed, so it is needed before a `Trainer` is made."""
    if not (isinstance(checkpoint, str | Path) and Path(checkpoint).expanduser().is_file()):
        return None
    return read_checkpoint(checkpoint)[1]["seed"]


def _checked_report(report: Any, usual: Mapping[str, Any]) -> dict[str, Any] | None:
    """The arguments of `fidelity`, checked before any time is spent on training."""
    if report is False:
        return None
    if not (report is True or isinstance(report, Mapping)):
        raise ModelError(
            f"report is False, or a dict such as {{'duration': '20 year'}}, not {report!r:.60}."
        )
    arguments = {**usual, **({} if report is True else report)}
    _check_keywords(fidelity, arguments, "The fidelity report")
    if arguments["duration"] is None:
        raise ModelError("The report needs a length of run. Give report={'duration': '20 year'}.")
    seconds(arguments["duration"], "duration")
    whole_number(arguments["replicates"], "The report's replicates", 2)
    return arguments


def _weights_in(model: Model) -> list[Trained]:
    given = (a for p in model.processes for a in (*p._arguments[0], *p._arguments[1].values()))
    return [argument for argument in given if isinstance(argument, Trained)]


def _holder(model: Model, weights: Trained) -> Process:
    return next(process for process in students_in(model) if process._student is weights)


def _distil_diffusion(
    model: Model,
    processes: Sequence[Process],
    *,
    seed: int,
    progress: ShowProgress,
    checkpoint: str | Path | None,
    replicates: int = 32,
    duration: str | None = None,
    every: str | None = None,
    vary: Mapping[str, Sequence[Any]] | None = None,
    ledger: bool | str | Iterable[str] = True,
    episodes: int = 60,
    width: int = 32,
) -> Model:
    names = [p.name for p in processes]
    data = collect(
        model, processes=names, replicates=replicates, duration=duration, every=every, vary=vary,
        seed=name_key(f"rollouts {seed}") // 2, progress=progress,
    )  # fmt: skip
    world = train(
        data, ledger=ledger, episodes=episodes, width=width, seed=seed, checkpoint=checkpoint,
        progress=progress,
    )  # fmt: skip
    return world.stand_in(model)


def _check_keywords(function: Callable[..., Any], given: Mapping[str, Any], what: str) -> None:
    known = inspect.signature(function).parameters
    if not any(p.kind is p.VAR_KEYWORD for p in known.values()):
        for key in sorted(given.keys() - known.keys()):
            raise ModelError(f"{what} has no option {key!r}. {suggest(key, known)}")


STUDENTS: dict[str, Callable[..., Model]] = {
    "brain": distil_brain,
    "diffusion": _distil_diffusion,
    "leap": distil_leap,
    "one-step": one_step_student,
    "term": distil_term,
    "voice": distil_voice,
}


def _summary(report: Fidelity, model: Model) -> dict[str, Any]:
    """The verdict, and settings in SI at which the student is `wrong`, `doubtful` or `right`.

    A doubtful one was not failed, but a level or a risk of extinction seemed beyond its margin.
    """
    names, tested = list(report.setting), [report, *[report.worst] * bool(report.worst)]
    found: dict[str, list[Any]] = {"wrong": [], "doubtful": [], "right": []}
    for own in filter(None, tested):
        found[_standing(own)].append([own.setting[name] for name in names])
    if report.searched is not None:
        points = report.searched[names].to_numpy()
        is_suspect = report.searched["suspect"].to_numpy()
        standing = next((kind for kind in ("wrong", "doubtful") if found[kind]), "right")
        found[standing] += points[is_suspect].tolist()
        # The search says nothing of a fault that it cannot see, such as one of response.
        widths = np.ptp(points, axis=0)
        nearest = [(abs(points - p) / widths).sum(1).argmin() for p in found["wrong"]]
        if is_suspect[nearest].all():
            found["right"] += points[~is_suspect].tolist()
    units = [model._unit(name) for name in names]
    settings = {
        kind: [[float(unit.to_si(x)) for unit, x in zip(units, p, strict=True)] for p in own]
        for kind, own in found.items()
    }
    return {"verdict": report.verdict, "finding": report._verdict, "parameters": names} | settings


def _standing(report: Fidelity) -> str:
    if report._own_verdict == "failed":
        return "wrong"
    rows = report.table[report.table.index.str.startswith(("abundance", "extinction"))]
    return "doubtful" if (rows["difference"].abs() > rows["margin"]).any() else "right"
