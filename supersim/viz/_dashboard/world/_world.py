"""The world that a visitor watches, and the journal of what was done to it."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xarray as xr

from supersim import MemoryLimitError, Model, ModelError, Simulation, Species
from supersim.core.model import Output
from supersim.core.units import parse_unit, time_unit
from supersim.engine.loop import with_a_step
from supersim.engine.output import chosen_outputs, time_coord
from supersim.engine.state import Batch, measure

MOST_STEPS = 1_000_000
#: Changes the world, and says what it did.
Action = Callable[[], str]


@dataclass(frozen=True)
class Intervention:
    """A call of one of `Simulation`'s methods, after a number of steps."""

    step: int
    method: str
    arguments: tuple[Any, ...] = ()
    keywords: dict[str, Any] = field(default_factory=dict)


def plain_outputs(model: Model) -> dict[str, Output]:
    """What every run records that is one number at a time."""
    return {
        name: output
        for name, output in chosen_outputs(model, None).items()
        if not output.dims and output.statistic not in ("tracks", "pedigree", "events")
    }


def numeric_parameters(model: Model) -> list[str]:
    return [name for name, p in model.parameters.items() if not isinstance(p.value, str)]


def animal_name(species: str, key: int) -> str:
    return f"{species} {key % 16**6:06x}"


class Branch:
    """One simulation of one world, with its totals after every step."""

    def __init__(self, simulation: Simulation) -> None:
        self.simulation = simulation
        self.outputs = plain_outputs(simulation.model)
        self._rows = np.empty((64, len(self.outputs)))
        self.note()

    @property
    def batch(self) -> Batch:
        return self.simulation._batches[0]

    @property
    def history(self) -> np.ndarray:
        return self._rows[: self.simulation._steps + 1]

    def note(self) -> None:
        """An intervention replaces the totals of its own time."""
        if (step := self.simulation._steps) == len(self._rows):
            self._rows = np.concatenate([self._rows, np.empty_like(self._rows)])
        totals = [measure(self.batch, output)[0] for output in self.outputs.values()]
        self._rows[step] = np.nan if self.batch.reasons else totals

    def fork(self) -> Branch:
        twin = copy.copy(self)
        twin.simulation, twin._rows = self.simulation.fork(), self._rows.copy()
        return twin


class LiveWorld:
    """Interventions act on the branch "with". A fork, "without", goes on untouched."""

    def __init__(self, model: Model, seed: int, memory: str) -> None:
        #: As it was given, and the step that it was given for watching if it had none.
        self.given, model = model, with_a_step(model)
        self.added_step = None if self.given.step else model.step
        self.model, self.seed = model, seed
        self.branches = {"with": Branch(Simulation(model, seed=seed, memory=memory))}
        self.journal: list[Intervention] = []
        #: Each action with the step after which it is due.
        self.scheduled: list[tuple[int, Action]] = []
        #: The spells of weather that hold, oldest first, and the values that they displaced.
        self.spells: list[dict[str, float]] = []
        self.usual: dict[str, Any] = {}
        #: What the actions that fell due in the last step did.
        self.reports: list[str] = []

    @property
    def main(self) -> Branch:
        return self.branches["with"]

    @property
    def steps(self) -> int:
        return self.main.simulation._steps

    @property
    def failure(self) -> str | None:
        """What to tell the visitor, if either branch has failed."""
        why = next((why for b in self.branches.values() for why in b.batch.reasons.values()), None)
        return why and f"This world failed: {why}. Change a parameter, and press Reset."

    def step(self) -> list[str]:
        """Returns the species that died out in it."""
        if self.steps >= MOST_STEPS:
            raise ModelError(f"A watched world may take {MOST_STEPS:,} steps. Press Reset.")
        for branch in self.branches.values():
            branch.simulation.step()
            branch.note()
        self.reports = [] if self.failure else self._run_due()
        before, after = self.main.history[-2:]
        return [
            output.source
            for output, then, now in zip(self.main.outputs.values(), before, after, strict=True)
            if then > 0 == now
            and not output.trait
            and isinstance(self.model.state[output.source], Species)
        ]

    def _run_due(self) -> list[str]:
        due, reports = [action for step, action in self.scheduled if step <= self.steps], []
        self.scheduled = [(step, action) for step, action in self.scheduled if step > self.steps]
        for action in due:
            try:
                reports.append(action())
            except (ModelError, MemoryLimitError) as error:
                reports.append(str(error))
        return reports

    def intervene(self, method: str, *arguments: Any, **keywords: Any) -> None:
        getattr(self.main.simulation, method)(*arguments, **keywords)
        self.main.note()
        self.journal.append(Intervention(self.steps, method, arguments, keywords))

    def toggle_fork(self) -> bool:
        """Returns whether there is now a fork. One that has ended left no mark on the world."""
        if self.branches.pop("without", None):
            self.journal = [entry for entry in self.journal if entry.method != "fork"]
            return False
        self.branches["without"] = self.main.fork()
        self.journal.append(Intervention(self.steps, "fork"))
        return True

    def times(self, steps: np.ndarray) -> xr.DataArray:
        model = self.model
        unit = time_unit(model.duration or model.step) if model.start is None else parse_unit("s")
        _, values, attrs = time_coord(model, model._steps.time(steps), unit)
        return xr.DataArray(values, dims="time", attrs=attrs)

    def result(self) -> xr.Dataset:
        """The totals so far, as a result. With a fork, its branches are variants."""
        present, parts = self.main.simulation.look(), []
        for branch in self.branches.values():
            columns = zip(branch.outputs, branch.history.T, strict=True)
            totals = {
                n: (("replicate", "time"), c[None].copy(), present[n].attrs) for n, c in columns
            }
            coords = {"replicate": present.replicate, "time": self.times(np.arange(self.steps + 1))}
            parts.append(xr.Dataset(totals, coords, present.attrs))
        if len(parts) == 1:
            return parts[0]
        return xr.concat(parts, xr.DataArray(list(self.branches), dims="variant"))
