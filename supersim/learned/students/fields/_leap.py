"""`Leap`: the process by which a student takes one long step in place of its teacher's many."""

import warnings
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np

from supersim import Grid, Model, ModelError, Parameter, Process, Solver
from supersim.core.model import FENCE, Declaration, Reader, State, StudentProcess, bounds
from supersim.core.units import parse_unit
from supersim.engine.loop import known_wrong
from supersim.engine.stages import KernelProcess
from supersim.engine.state import Batch
from supersim.learned.students.fields._conserve import regions_of, restored
from supersim.learned.students.fields._student import FieldStudent, inputs_of
from supersim.learned.students.fields._teacher import FieldTeacher

Outside = Literal["warn", "teacher"] | None
_NO_TEACHER = (
    "To hand steps back, Leap needs its teacher. "
    "Give the processes that you wrote as teacher=[...]."
)


class Leap(StudentProcess, KernelProcess):
    """Advance some fields by one long step of a trained student, in place of their equations.

    The student gives sources in cells and fluxes through faces. Every sum of fields that its
    teacher conserved is conserved to rounding, no field leaves its bounds, and nothing crosses a
    masked cell. It acts once in each of its own steps, and its parameters are its teacher's.

    Args:
        student: A `FieldStudent` from `distil`, or its file.
        outside: What it does where a world's fields, parameters or edges lie outside its training,
            or where the report of `distil` found it wrong. By default the teacher takes that step
            of that world, with a warning. "teacher" does so silently, and "warn" only warns.
        teacher: Those of the teacher's processes that you wrote. Without them it refuses
            parameters that it never met, and those at which it is known to be wrong.

    Attributes:
        student: Its weights and card.
    """

    acts_as, _uses_torch = "rate", True

    def __init__(
        self,
        student: FieldStudent | str | Path,
        *,
        outside: Outside = None,
        teacher: Iterable[Process] = (),
        name: str | None = None,
    ) -> None:
        student = FieldStudent._argument(student, "Leap", "student", "The student of a Leap")
        check_outside(outside)
        own = list(teacher) if isinstance(teacher, Iterable) else [teacher]
        if not all(isinstance(process, Process) for process in own):
            raise ModelError(f"teacher is a list of your own processes, but got {teacher!r:.60}.")
        self.student, self._outside, card = student, outside, student._about
        self._arguments = (student,), {k: v for k, v in (("outside", outside), ("name", name)) if v}
        self._teachers: list[Process] = []
        if outside != "warn":
            try:
                described = {"processes": card["teacher"]["processes"]}
                self._teachers = Reader(own).arguments(described)["processes"]
            except ModelError as error:
                if outside == "teacher":
                    reason = str(error).partition(" Pass it")[0]
                    raise ModelError(f"{_NO_TEACHER} {reason}") from None
        # A description can only name the user's process. Unless it was asked for, it is left out.
        if outside == "teacher" and any(process in own for process in self._teachers):
            self._origin = {"weights": student._digest}
        declared = ("unit", "doc", "value", "low", "high", "above", "whole", "source")
        self.extra_parameters = {
            full: Parameter(name=full, **{key: about[key] for key in declared if key in about})
            for full, about in card["parameters"].items()
        }
        super().__init__(next(iter(card["writes"])), name=name, when=f"every {card['step']}")

    def declare_use(self, state: State, grid: Grid | None) -> Declaration:
        card = self.student._about
        for name, about in (card["writes"] | card["reads"]).items():
            field = self._scalar(state, name)
            if name in card["writes"]:
                self._mapped(state, grid, name)
                refuse_a_fence(state, name)
            if not parse_unit(field.unit).fits(parse_unit(about["unit"])):
                raise ModelError(
                    f"{self.name}: the student learned {name} in {about['unit']}, but here it is "
                    f"in {field.unit}."
                )
        assert grid
        if len(grid.cell) != len(card["cell"]) or not np.allclose(grid.cell, card["cell"], atol=0):
            sides = [" x ".join(f"{s:g}" for s in cell) for cell in (card["cell"], grid.cell)]
            raise ModelError(
                f"{self.name}: the student learned on cells of {sides[0]} m, but these are "
                f"{sides[1]} m. The grid may have any number of cells, but of that size."
            )
        writes = list(card["writes"])
        return self._declaration(state, grid, [*writes, *card["reads"]], writes, net=writes)

    def _trained_ranges(self, model: Model) -> dict[str, list[float]]:
        card = self.student._about
        given = {
            name: [model._unit(name).to_si(end) for end in ends]
            for name, ends in card.get("training", {}).get("vary", {}).items()
            if name in model.parameters
        }
        return {n: p["cells"] for n, p in card["parameters"].items() if "scale" in p} | given

    def _bind(self, batch: Batch) -> Callable[[], None]:
        return _BoundLeap(self, batch)


class _BoundLeap:
    """A `Leap`, bound to one batch."""

    def __init__(self, leap: Leap, batch: Batch) -> None:
        import torch

        from supersim.learned.students.fields._faces import Faces

        self._leap, self._batch, self._card = leap, batch, leap.student._about
        grid, writes = batch.grid, self._card["writes"]
        self._inside = grid._inside.ravel()
        torch.set_num_threads(1)
        with torch.inference_mode():
            faces = Faces(self._inside.reshape(grid.shape), grid.boundary)
            self._change = leap.student._network.on(faces)
        self._scales = np.array([[about["scale"]] for about in inputs_of(self._card).values()])
        limits = [bounds(leap._scalar(batch.model.state, name)) for name in writes]
        self._low, self._high = np.array(limits).T[..., None]
        self._sums = np.array([[row.get(n, 0) for n in writes] for row in self._card["conserves"]])
        self._warned: set[str] = set()

    def __call__(self) -> None:
        batch, is_left = self._batch, self._batch.failed == 0
        card, teachers = self._card, self._leap._teachers
        faults = [
            (f"is outside its training: {cause}.", worlds, name in card["parameters"])
            for (name, cause), worlds in self._outside_training().items()
        ]
        if report := card.get("report"):
            worlds = known_wrong(report, batch.values, "wrong", *["doubtful"] * bool(teachers))
            text = f"is near a setting where its fidelity report found fault. {report['finding']}"
            faults.append((text, worlds, True))
        for text, worlds, is_wrong in faults:
            if (worlds & (batch.failed == 0)).any():
                self._warn_or_refuse(text, is_wrong)
            if teachers:
                is_left &= ~worlds
        self._run_teacher(np.flatnonzero(~is_left & (batch.failed == 0)))
        inputs = [self._read(name) for name in inputs_of(self._card)]
        # One at a time, since the rounding of a product of matrices depends on their sizes.
        for world in np.flatnonzero(is_left):
            new = self._step(np.stack(np.broadcast_arrays(*(maps[world] for maps in inputs))))
            for name, values in zip(self._card["writes"], new, strict=True):
                batch.fields[name][world] = values

    def _warn_or_refuse(self, fault: str, is_wrong: bool) -> None:
        """With `is_wrong`, the results are known to be wrong, and are not only untested."""
        leap, text = self._leap, f"{self._leap.name} {fault}"
        if is_wrong and not (leap._teachers or leap._outside or self._batch.model._is_on_trial):
            raise ModelError(f"{text} {_NO_TEACHER} Or give it outside='warn'.")
        if leap._outside != "teacher" and fault not in self._warned:
            self._warned.add(fault)
            outcome = "Its teacher takes those steps" if leap._teachers else "It may be wrong there"
            warnings.warn(f"{text} {outcome}. Distil it for these conditions.", stacklevel=1)

    def _read(self, name: str) -> np.ndarray:
        fields = self._batch.fields
        return fields[name] if name in fields else self._leap._value(self._batch, name)

    def _step(self, maps: np.ndarray) -> np.ndarray:
        import torch

        torch.set_num_threads(1)  # see `one_torch_thread`; each thread has its own setting
        scaled = torch.tensor(maps / self._scales, dtype=torch.float32)[:, None]
        with torch.inference_mode():
            change = self._change(scaled)[:, 0].numpy()
        old = maps[: len(change)]
        new = (old + change * self._scales[: len(change)]).clip(self._low, self._high)
        if len(self._sums) and np.isfinite(new).all():
            for cells in regions_of(self._batch.grid):
                parts = new[:, cells], old[:, cells]
                new[:, cells] = restored(*parts, self._sums, self._low, self._high)
        return new

    def _outside_training(self) -> dict[tuple[str, str], np.ndarray]:
        """For each way to lie outside the training, by name and in words, the worlds that do."""
        batch, card, found = self._batch, self._card, {}
        all_worlds = np.ones(batch.size, bool)
        for edge in sorted(edges_of(batch.grid) - set(card["edges"])):
            found["", f"it never met {edge}"] = all_worlds
        for name, about in (card["writes"] | card["reads"] | card["parameters"]).items():
            given, values = batch.values.get(name), self._read(name)
            is_mapped = values.shape[1] > 1
            if name in card["parameters"] and "cells" not in about:
                if not (isinstance(given, str) and given == about["value"]):
                    found[name, f"{name} always read the field {about['value']}"] = all_worlds
                continue
            if name in card["parameters"] and is_mapped:
                found[name, f"{name} never differed from cell to cell"] = all_worlds
            values = values.compress(self._inside, axis=1) if is_mapped else values
            measures = {"cells": (name, values.min(axis=1), values.max(axis=1))}
            if "mean" in about and is_mapped:
                means = values.mean(axis=1)
                measures["mean"] = f"the mean of {name}", means, means
            for key, (what, least, most) in measures.items():
                (low, high), unit = about[key], parse_unit(about["unit"])
                slack = 1e-9 * max(abs(low), abs(high))
                if (is_out := (least < low - slack) | (most > high + slack)).any():
                    ends = dict.fromkeys(float(f"{unit.from_si(end):.4g}") for end in (low, high))
                    shown = " to ".join(map(unit.show, ends))
                    found[name, f"it knows {what} only at {shown}"] = is_out
        return found

    def _run_teacher(self, worlds: np.ndarray) -> None:
        if not len(worlds):
            return
        batch = self._batch
        with self._teacher.copy_of(batch, worlds) as copy:
            self._teacher.advance(copy, batch.clock[1])
            for name in self._card["writes"]:
                batch.fields[name][worlds] = copy.fields[name]
            for world, reason in copy.reasons.items():
                batch.fail(worlds[[world]], reason)

    @cached_property
    def _teacher(self) -> FieldTeacher:
        card, about = self._card, self._card["teacher"]
        fields, solver = card["writes"] | card["reads"], Solver(**about["solver"])
        return FieldTeacher(self._batch.model, self._leap._teachers, fields, about["step"], solver)


def edges_of(grid: Grid) -> set[str]:
    """The kinds of edge that a student must have met, to be trusted with them."""
    edges = zip(grid.dims, grid.boundary, strict=True)
    found = {f"{edge} edges along {dim}" for dim, edge in edges if edge != "periodic"}
    return found | ({"masked cells"} if grid.mask is not None and not grid.mask.all() else set())


def check_outside(outside: object) -> None:
    if outside not in (None, "warn", "teacher"):
        raise ModelError(f"outside is 'warn' or 'teacher', but got {outside!r:.60}.")


def refuse_a_fence(state: State, name: str) -> None:
    if name + FENCE in state:
        raise ModelError(
            f"A student of {name} would not obey {name}{FENCE}. Mask the barrier's cells in the "
            "grid instead, or keep the equations."
        )
