"""`ss.Simulation`: live worlds that can be stepped, looked at, edited, forked and saved."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from supersim.core import ModelError, suggest, whole_number
from supersim.core.model import Field, Model, Species
from supersim.core.time import Tick
from supersim.core.units import convert, parse_unit
from supersim.engine.loop._ensemble import Ensemble, in_si, restated
from supersim.engine.loop._program import Program
from supersim.engine.loop._progress import ShowProgress
from supersim.engine.loop._timeline import Timeline, check_span
from supersim.engine.output._batch_arrays import arrays_of, fill, fill_branch
from supersim.engine.output._identity import branch_model, simulation_identity
from supersim.engine.output._recorder import snapshot
from supersim.engine.output._recording import Recording
from supersim.engine.output._run_state import RunState, SavedRun
from supersim.engine.output._simulation_file import read_simulation, write_simulation
from supersim.engine.output._stores import Chunk
from supersim.engine.output._tracks import individuals
from supersim.engine.rules._manual_control import ManualControl
from supersim.engine.state import _edits
from supersim.engine.state._batch import Batch
from supersim.engine.state._memory import MemoryLimit


class _Options(NamedTuple):
    threads: int | None
    device: str | None
    memory: str | None
    debug: bool

    def program(self, model: Model) -> Program:
        return Program(model, self.threads, self.device, self.debug)


class Simulation:
    """The worlds of `ss.run`, held open, to be stepped, looked at, edited, forked and saved.

    The arguments mean the same as there, and so do the results. All its worlds are in memory at
    once, and an edit applies to each of them.
    """

    def __init__(
        self,
        model: Model,
        *,
        replicates: int = 1,
        seed: int | None = None,
        sweep: Mapping[str, Iterable[Any]] | None = None,
        threads: int | None = None,
        device: str | None = None,
        memory: str | None = None,
        debug: bool = False,
    ) -> None:
        ensemble = Ensemble(model, replicates, seed, sweep, can_hand_over=True)
        self._open(ensemble, None, _Options(threads, device, memory, debug))
        self._each(self._program.begin)

    def _open(self, ensemble: Ensemble, chunk_size: int | None, options: _Options) -> None:
        self._ensemble, self._options = ensemble, options
        self._program = options.program(ensemble.model)
        self._limit = MemoryLimit(options.memory)
        self._limit.require(
            ensemble.size * ensemble.world_bytes,
            f"for {ensemble.size:,} worlds at once",
            "Use fewer worlds, or ss.run, which holds only a few at a time",
        )
        chunks = ensemble.chunks(chunk_size or ensemble.chunk_size(self._program.device))
        self._live = {w: self._program.new_batch(ensemble, w, self._limit) for w in chunks}
        self._batches = list(self._live.values())
        for batch in self._batches:  # what is bound to one refers to it, and would keep it alive
            weakref.finalize(self, batch.unbind)
        # The time asked for is kept apart from the steps taken, so that rounding never adds up.
        self._steps, self._asked, self._releases = 0, 0.0, 0
        self._is_whole = True

    @property
    def model(self) -> Model:
        """The model, with the parameters as they now stand."""
        return self._ensemble.model

    @property
    def seed(self) -> int:
        """The seed that was given, or else the one that was drawn."""
        return self._ensemble.seed

    @property
    def time(self) -> float:
        """Seconds since the start."""
        return self._asked if self.model._dt is None else self.model._steps.time(self._steps)

    def step(self, steps: int = 1) -> None:
        """Take a number of the model's steps."""
        if self.model._dt is None:
            raise ModelError("This model has no step. Use advance('1 year').")
        self._advance_to(self.model._steps.time(self._steps + whole_number(steps, "steps", 0)))

    def advance(self, duration: str) -> None:
        """Run on for a time such as "1 year", to the nearest step."""
        self._advance_to(self.model._steps.after(duration, "duration", self._asked))

    def run(
        self,
        duration: str,
        *,
        every: str | None = None,
        record: str | Iterable[str] | None = None,
        progress: ShowProgress = None,
    ) -> xr.Dataset:
        """As `advance`, but return a result, as `ss.run` does, that begins with the present."""
        self._check_whole()
        timeline = Timeline(self.model, duration, every, self._asked)
        with self._limit.part() as room:
            run = Recording(self._ensemble, self._program, timeline, record, room, live=self._live)
            self._is_whole = False
            result = run.run(progress)
        self._is_whole = True
        self._arrive(timeline.end)
        return result

    def look(self, record: str | Iterable[str] | None = None) -> xr.Dataset:
        """The present, as one time of a result. `record` is as in `ss.run`."""
        with self._limit.part() as room:
            return snapshot(self._ensemble, self._live, record, self.time, room)

    def individuals(self, species: str) -> xr.Dataset:
        """Every record of a species, along the dimension `individual`, in map coordinates."""
        return individuals(self._ensemble, self._live, self._declared(species, Species))

    def set(self, name: str, value: Any, *, near: Any = None, radius: Any = 0) -> None:
        """Change a parameter, or a field to a number or a map, in every world.

        With `near=(x, y)`, a field changes only in that cell, and in those within `radius`.
        Both are in metres unless they state a unit, and `near` is in map coordinates.
        """
        for batch in self._batches:
            batch.reset_solver()
        if isinstance(self.model.state.get(name), Field) or near is not None:
            field = self._declared(name, Field)
            _edits.set_field(self._batches, field, value, self._patch(near, radius))
            return
        if name.removesuffix(".initial") in self.model.state.keys() - {name}:
            raise ModelError(
                f"{name} acts only at the start. Use `release`, `remove`, or `set` on the field."
            )
        if name in self._ensemble.sweep:
            raise ModelError(f"{name} is swept, so it cannot be set to one value.")
        before = self.model.parameters.get(name)
        self._ensemble.model = self._ensemble.checked(self.model.with_params({name: value}))
        assert before is not None
        if isinstance(before.value, str) or isinstance(self.model.parameters[name].value, str):
            self._program = self._options.program(self.model)
        for batch in self._batches:
            batch.model = self.model
            batch.set_values(batch.values | {name: in_si(self.model, name, batch.size)})

    def release(self, species: str, number: int, /, **given: Any) -> None:
        """Add animals to every world, at random places or at the map coordinates x, y and z.

        Other keywords set traits. Each takes one value, or one for each new record.
        """
        occasion = f"release {self._releases}"
        _edits.add(self._batches, self._declared(species, Species), number, occasion, given)
        self._releases += 1
        self._each(lambda batch: self._program.births.run_for_new(batch, self._now, [species]))

    def remove(self, species: str, ids: Any = None, *, near: Any = None, radius: Any = 0) -> None:
        """Remove all of a species, or those with these ids, or within `radius` of `near=(x, y)`."""
        kind = self._declared(species, Species)
        _edits.remove(self._batches, kind, ids, self._patch(near, radius))

    def steer(
        self, species: str, id: int, *, east: Any = 0, north: Any = 0, act: str | None = None
    ) -> None:
        """Choose one animal's move in the next step, in metres, or its act, such as "grazing".

        The move obeys edges, masks and fences, and takes the place of its rule's or its brain's.
        A rule that also eats, hunts or dies still does so where it would have gone. A fork or a
        saved copy is not steered.
        """
        kind, key = self._declared(species, Species), whole_number(id, "id", 1)
        if not any(key in batch.tables[species]["id"] for batch in self._batches):
            raise ModelError(f"No {species} has the id {key}. See `individuals`.")
        dx, dy = (convert(length, parse_unit("m"), "A steered move") for length in (east, north))
        grid = self._batches[0].grid
        if max(abs(dx), abs(dy)) > max(np.multiply(grid.shape, grid.cell)):
            raise ModelError("A steered move cannot be longer than the world.")
        for batch in self._batches:
            batch.manual_controls[species, key] = ManualControl(batch, kind, key, (dx, dy), act)

    def trigger(self, process: str) -> None:
        """Have an event, such as a harvest or a release, also happen now."""
        if process not in (known := event_names(self.model)):
            raise ModelError(f"The model has no event {process!r}. {suggest(process, known)}")
        self._releases += 1
        now = self._now._replace(dt=self.model._steps.tick(self._steps).dt)
        self._each(lambda batch: self._program.trigger(batch, now, process, self._releases))

    def fork(self, model: Model | None = None) -> Simulation:
        """An independent copy. It draws the same random numbers, so the two are paired.

        Given a model, the copy goes on under that one's processes and parameters. It must have the
        same grid and clock. State that it adds starts from its initial values, and the processes
        that it adds with when="start" act now.
        """
        state, arrays = self._run_state({}), map(arrays_of, self._batches)
        if model is None:
            return self._restored(self.model, state, arrays, self._options)
        model = branch_model(self.model, model)
        branch = self._restored(model, state, arrays, self._options, fill_branch)
        before = {process.name: process.where for process in self.model.processes}
        standing = (p for p in model.processes if getattr(p, "_is_standing", False))
        done = before.keys() - {p.name for p in standing if p.where != before.get(p.name)}
        branch._each(lambda batch: branch._program.set_up(batch, self._now, done))
        return branch

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write a .npz file from which `load` goes on. The model itself is not included.

        Args:
            overwrite: Whether to replace a file that is not a saved simulation.
        """
        state = self._run_state(simulation_identity(self.model, self.model.parameters))
        write_simulation(path, state, self._batches, overwrite)

    @classmethod
    def load(
        cls,
        path: str | Path,
        model: Model,
        *,
        threads: int | None = None,
        device: str | None = None,
        memory: str | None = None,
        debug: bool = False,
    ) -> Simulation:
        """Go on from a saved simulation of `model`, with the parameters that it had.

        The options are as in `ss.run`, and change no result on a CPU.
        """
        if not isinstance(model, Model):
            raise ModelError(f"load takes a path and then an ss.Model, but got {model!r}.")
        if not (path := Path(path).expanduser()).is_file():
            raise ModelError(f"There is no file {path}. Write one with Simulation.save.")
        options = _Options(threads, device, memory, debug)
        return cls._restored(*read_simulation(path, model), options)

    def __repr__(self) -> str:
        return (
            f"<Simulation of {self.model.name!r}: {self._ensemble.size} worlds, step {self._steps}>"
        )

    @property
    def _now(self) -> Tick:
        return Tick(self._steps, self.time, 0.0)

    def _run_state(self, identity: dict[str, str]) -> RunState:
        self._check_whole()
        details = {
            "parameters": {name: p.value for name, p in self.model.parameters.items()},
            "replicates": self._ensemble.replicates,
            "sweep": self._ensemble.swept_lists,
            "time": self._asked,
            "releases": self._releases,
        }
        chunks = [Chunk(worlds, self._steps) for worlds in self._live]
        return RunState(self.seed, {"": SavedRun(identity, chunks, details)})

    @classmethod
    def _restored(
        cls,
        model: Model,
        state: RunState,
        arrays: Iterable[Any],
        options: _Options,
        fill: Callable[[Batch, Any], None] = fill,
    ) -> Simulation:
        live, details = cls.__new__(cls), state.runs[""].details
        chunk, sweep = state.runs[""].chunks[0], restated(model, details["sweep"])
        ensemble = Ensemble(model, details["replicates"], state.seed, sweep)
        live._open(ensemble, len(chunk.worlds), options)
        live._steps, live._asked, live._releases = chunk.steps, details["time"], details["releases"]
        for batch, saved in zip(live._batches, arrays, strict=True):
            fill(batch, saved)
            batch.steps_taken, batch.time = live._steps, live.time
        return live

    def _advance_to(self, time: float) -> None:
        steps = self.model._steps
        check_span(self.model, steps.time(steps.number(time)) if steps.dt else time)
        self._each(lambda batch: self._program.advance(batch, time))
        self._arrive(time)

    def _arrive(self, time: float) -> None:
        steps, self._asked = self.model._steps, time
        self._steps = steps.number(time) if steps.dt else self._steps + 1
        for batch in self._batches:  # a run's last record may fall a rounding short of its end
            batch.time = self.time

    def _each(self, work: Callable[[Batch], None]) -> None:
        self._check_whole()
        self._is_whole = False
        reasons = self._program.each_batch(work, self._batches)
        self._is_whole = True
        self._ensemble.warn_of_failures(reasons)

    def _patch(self, near: Any, radius: Any) -> _edits.Patch | None:
        return None if near is None else _edits.Patch(self.model.grid, near, radius)

    def _check_whole(self) -> None:
        if not self._is_whole:
            raise ModelError(
                "This simulation was stopped within a step, so it can be looked at but cannot go "
                "on. Start again, or go back to a fork or a saved copy."
            )

    def _declared(self, name: str, kind: type[Any]) -> Any:
        known = [n for n, item in self.model.state.items() if isinstance(item, kind)]
        if name not in known:
            raise ModelError(
                f"The model has no {kind.__name__.lower()} {name!r}. {suggest(name, known)}"
            )
        return self.model.state[name]


def event_names(model: Model) -> list[str]:
    """The processes that act at moments. Of those that set a world up, only pulses count."""
    return [
        p.name
        for p in model.processes
        if model._schedules[p.name].is_pulse
        and p.when != "birth"
        and (p.when != "start" or p.acts_as == "pulse")
    ]


def simulation_of(ensemble: Ensemble, threads: int | None, memory: str | None) -> Simulation:
    """Live worlds that, unlike a user's, may each have their own draw of the parameters."""
    live = Simulation.__new__(Simulation)
    live._open(ensemble, None, _Options(threads, None, memory, False))
    live._each(live._program.begin)
    return live
