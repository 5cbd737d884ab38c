"""What a student of fields learns from: rollouts of its teacher, and the sums that they keep."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from supersim import Field, Model, ModelError
from supersim.core.model import bounds
from supersim.core.units import YEAR, parse_unit
from supersim.engine.loop import Ensemble, Program, Progress, ShowProgress, check_span
from supersim.engine.state import Batch, MemoryLimit, clear_masked
from supersim.learned.students.fields._conserve import regions_of
from supersim.learned.students.fields._teacher import FieldTeacher

#: Leaps in a rollout, and the chance that a world is disturbed before one. Both chosen.
ROLLOUT_LEAPS, _DISTURBED = 4, 0.25
_ROUNDING = 1e-10  # a sum that changes by less than this share of itself is conserved


@dataclass(frozen=True)
class TrainingData:
    """In SI. The fields that change come first among the inputs, and parameters last."""

    #: Of shape (rollouts, ROLLOUT_LEAPS + 1, inputs, cells).
    maps: np.ndarray
    #: Rows of weights on the fields that change.
    conserved: np.ndarray
    stays_empty: list[bool]


@dataclass(frozen=True)
class TrainingConfig:
    """Which fields the teacher changes and reads, and which of its parameters differ by world."""

    model: Model
    teacher: FieldTeacher
    writes: Sequence[str]
    reads: Sequence[str]
    varied: Sequence[str]
    leap: float
    #: Whether the teacher is all that acts in the model, once it has started.
    is_alone: bool

    def collect(
        self,
        worlds: int,
        leaps: int,
        draws: Mapping[str, np.ndarray],
        seed: int,
        shown: ShowProgress,
    ) -> TrainingData:
        """Each rollout begins from a state that the whole model has reached."""
        ensemble = Ensemble(self.model, 1 if draws else worlds, seed, None, dict(draws) or None)
        batch, rng = ensemble.batch(range(worlds), MemoryLimit(None)), np.random.default_rng(seed)
        program, found = Program(self.model), []
        dt, rollouts = self.model._dt or self.leap, math.ceil(leaps / ROLLOUT_LEAPS)
        steps = ROLLOUT_LEAPS * round(self.leap / dt)
        check_span(self.model, self.model._steps.time((rollouts - 1) * steps))
        program.begin(batch)
        empty = list(self.writes)
        with Progress(f"Watching the teacher in {self.model.name}", rollouts, shown) as bar:
            for k in range(rollouts):
                if k:
                    self._disturb(batch, rng)
                if k in (0, rollouts - 1):
                    self._refuse_time_dependence(batch)
                empty = [name for name in empty if self._stays_empty(batch, name)]
                found.append(self._rollout(batch))
                if not self.is_alone and k < rollouts - 1:
                    program.advance(batch, self.model._steps.time((k + 1) * steps))
                bar.add(1)
        maps = np.concatenate(found)
        if 2 * len(maps) < worlds * rollouts:
            raise ModelError(
                f"Most of the teacher's worlds failed: {next(iter(batch.reasons.values()))}. "
                "Make the model run, also with its fields disturbed, before you distil it."
            )
        return TrainingData(maps, self._conserved(maps), [name in empty for name in self.writes])

    def _rollout(self, batch: Batch) -> np.ndarray:
        with self.teacher.copy_of(batch, np.arange(batch.size)) as copy:
            frames = [self._inputs(copy)]
            for _ in range(ROLLOUT_LEAPS):
                self.teacher.advance(copy, self.leap)
                frames.append(self._inputs(copy))
            for name in self.writes if self.is_alone else ():
                batch.fields[name][:] = copy.fields[name]
            for world, reason in copy.reasons.items():
                batch.fail(np.array([world]), reason)
            return np.stack(frames, 1)[copy.failed == 0]

    def _inputs(self, batch: Batch) -> np.ndarray:
        fields = [batch.fields[name] for name in (*self.writes, *self.reads)]
        values = [batch.values[name][:, None] for name in self.varied]
        return np.stack(np.broadcast_arrays(*fields, *values), 1)

    def _disturb(self, batch: Batch, rng: np.random.Generator) -> None:
        """Scale one field of a world, all over or in a patch, so that recovery is learned too."""
        for world in np.flatnonzero((rng.random(batch.size) < _DISTURBED) & (batch.failed == 0)):
            name = self.writes[int(rng.integers(len(self.writes)))]
            field = self.model.state[name]
            assert isinstance(field, Field)
            values = batch.fields[name][world].reshape(batch.grid.shape)
            zero = parse_unit(field.unit).offset  # in SI, so not 0 for degC
            if rng.random() < 0.6:
                factor = rng.uniform(0.3, 1.3)
            else:
                ends = (np.sort(rng.choice(n + 1, 2, replace=False)) for n in values.shape)
                values, factor = values[tuple(slice(*e) for e in ends)], rng.choice([0, 0.3, 1.3])
            values[...] = (zero + factor * (values - zero)).clip(*bounds(field))
            clear_masked(batch, name)

    def _after_a_leap(self, batch: Batch, time: float = 0.0, emptied: str = "") -> np.ndarray:
        with self.teacher.copy_of(batch, np.flatnonzero(batch.failed == 0)[:4]) as copy:
            if emptied:
                copy.fields[emptied][:] = 0
            if copy.size:
                self.teacher.advance(copy, self.leap, time)
            return self._inputs(copy)

    def _stays_empty(self, batch: Batch, name: str) -> bool:
        field = self.model.state[name]
        assert isinstance(field, Field)
        if bounds(field)[0] != 0:
            return False
        return not self._after_a_leap(batch, emptied=name)[:, self.writes.index(name)].any()

    def _refuse_time_dependence(self, batch: Batch) -> None:
        later = math.pi * max(self.leap, YEAR)  # no whole number of any likely period
        one, other = self._after_a_leap(batch), self._after_a_leap(batch, later)
        if (abs(one - other) > 1e-6 * abs(one).max(axis=2, keepdims=True)).any():
            raise ModelError(
                "These processes depend on the time, which a student is not told. Let another "
                "process put what varies in a field, and let them read that."
            )

    def _conserved(self, maps: np.ndarray) -> np.ndarray:
        """The weighted sums of fields that no leap changed, in any part of any world."""
        assert self.model.grid
        fields = maps[:, :, : len(self.writes)]
        totals = np.stack([fields[..., cells].mean(-1) for cells in regions_of(self.model.grid)])
        size = np.sqrt((fields**2).mean(axis=(0, 1, 3)))
        size[size == 0] = 1
        changes = (np.diff(totals, axis=2) / size).reshape(-1, len(size))
        padded = np.vstack([changes, np.zeros((len(size),) * 2)])
        _, variation, directions = np.linalg.svd(padded, full_matrices=False)
        directions = directions[variation < _ROUNDING * math.sqrt(len(changes))]
        if not len(directions):
            return directions
        # Each sum gets a field that is its alone, with a weight of 1, so that it can be read.
        own = np.sort(linalg.qr(directions, pivoting=True)[2][: len(directions)])
        rows = np.linalg.solve(directions[:, own], directions)
        return np.where(abs(rows) > 1e-8, rows, 0) * size[own, None] / size
