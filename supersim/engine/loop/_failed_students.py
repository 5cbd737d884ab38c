"""Where a student's fidelity report failed it, its teacher runs instead, or the run is refused."""

import warnings
from collections.abc import Mapping
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from supersim.core import ModelError
from supersim.core.model import Model, Process, StudentProcess, students_in
from supersim.core.units import parse_unit

#: Chosen. A world counts as wrong unless it is this many times nearer to a setting that is right.
_CAUTION = 4.0
#: For each process that `distil` made here: the model that taught it, and the processes that did.
TEACHERS: WeakKeyDictionary[Process, tuple[Model, list[Process]]] = WeakKeyDictionary()


def runnable(model: Model, varied: Mapping[str, Any], *, can_hand_over: bool = False) -> Model:
    """The model, with its teacher in place of any student that is wrong in one of the worlds.

    Args:
        varied: For some parameters, their values in the worlds, in the declared units.
    """
    for process in () if model._is_on_trial else students_in(model):
        if process._student is None or not (finding := _finding(process, model, varied)):
            continue
        text = f"{process.name} is known to be wrong here. Its fidelity report says: {finding}"
        remedy = "To run it all the same, give outside='warn' to it or to distil."
        if process._outside == "warn":
            warnings.warn(text, stacklevel=1)
        elif can_hand_over and process in TEACHERS and TEACHERS[process][0]._dt == model._dt:
            warnings.warn(f"{text} Its teacher runs in its place. {remedy}", stacklevel=1)
            return runnable(_handed_over(model, process), varied, can_hand_over=True)
        else:
            raise ModelError(f"{text} Use its teacher, or train it for longer. {remedy}")
    return model


def known_wrong(report: Mapping[str, Any], values: Mapping[str, Any], *kinds: str) -> np.ndarray:
    """For each world or for all, whether its values in SI lie near a setting of these kinds."""
    bad = [point for kind in kinds for point in report[kind]]
    good = [p for kind in ("doubtful", "right") if kind not in kinds for p in report[kind]]
    own: list[Any] = [values.get(name) for name in report["parameters"]]
    known = [k for k, given in enumerate(own) if isinstance(given, np.ndarray)]
    if not (bad and good and known):
        return np.array([bool(bad)])
    points = np.array(bad + good)[:, known]
    widths = np.where(np.ptp(points, axis=0) > 0, np.ptp(points, axis=0), 1)
    here = np.transpose(np.broadcast_arrays(*(own[k] for k in known))) / widths
    to_bad, to_good = np.full((2, len(here)), np.inf)
    for k, point in enumerate(points / widths):
        nearest = to_bad if k < len(bad) else to_good
        np.minimum(nearest, np.linalg.norm(here - point, axis=1), out=nearest)
    return to_bad <= _CAUTION * to_good + 1e-12


def _finding(process: StudentProcess, model: Model, varied: Mapping[str, Any]) -> str | None:
    history = process._student._history
    for report in (history[key] for key in ("report", "teacher_report") if key in history):
        values = {
            name: parse_unit(own.unit).to_si(np.atleast_1d(varied.get(name, own.value)))
            for name in report["parameters"]
            if (own := model.parameters.get(name))
            and (name in varied or not isinstance(own.value, str))
        }
        if known_wrong(report, values, "wrong").any():
            return str(report["finding"])
    return None


def _handed_over(model: Model, student: Process) -> Model:
    """Each teacher returns to its old place, and keeps any values that were since changed."""
    original, teachers = TEACHERS[student]
    order = [p.name for p in original.processes]
    processes = [teachers[-1] if p is student else p for p in model.processes]
    for teacher in reversed(teachers[:-1]):
        later = order[order.index(teacher.name) + 1 :]
        processes.insert(next(k for k, p in enumerate(processes) if p.name in later), teacher)
    new = model.replace(processes=processes)
    changed = {**original._changed, **model._changed}
    return new._with_own({name: changed[name] for name in changed if name in new.parameters})
