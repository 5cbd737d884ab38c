"""The worlds of one side of a fidelity report, and their copies that are disturbed midway."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from supersim import Field, Model, ModelError, Simulation
from supersim.compiler.verbs import name_key
from supersim.core import suggest
from supersim.engine import simulation_of
from supersim.engine.loop import Ensemble, Progress
from supersim.engine.state import Batch, MemoryLimit, measure
from supersim.inference.comparison._associations import associations
from supersim.inference.comparison._cohort import Cohort
from supersim.inference.comparison._compared import Compared, changing, zero_of
from supersim.inference.comparison._snapshots import Snapshot, of_maps, of_traits

_SNAPSHOTS = 12  # times at which maps, traits and steps are summarised: chosen
_GOLDEN = 0.618034  # spaces those times unevenly, so that they do not all fall in one season
#: Worlds are run in groups of at most so many bytes at the start, and this share of the limit.
_GROUP_BYTES, _GROUP_SHARE = 250e6, 0.125
_WORK_MAPS = 6  # temporary arrays in the summary of a map


@dataclass(frozen=True)
class RunPlan:
    """How both models are run. Times are in nominal seconds."""

    compared: Compared
    lead: float
    #: The longer step of the two models, how many lie between records, and the number of those.
    step: float
    stride: int
    records: int
    threads: int | None
    memory: str | None

    @property
    def length(self) -> float:
        return self.step * self.stride * self.records

    @property
    def times(self) -> np.ndarray:
        return self.lead + np.linspace(0, self.length, self.records + 1)

    @property
    def snapshot_steps(self) -> list[int]:
        """In steps. The last is the end."""
        steps, k = self.stride * self.records, np.arange(1, _SNAPSHOTS)
        early = np.ceil((k - k * _GOLDEN % 1 / 2) * steps / _SNAPSHOTS).astype(int)
        return sorted({*early.tolist(), steps})


@dataclass
class Runs:
    #: Of shape (worlds, times) by name. `perturbed` covers the second half, if it was disturbed.
    series: dict[str, np.ndarray]
    perturbed: dict[str, np.ndarray]
    #: Of shape (worlds, snapshots, parts), by kind and name.
    summaries: dict[tuple[str, str], np.ndarray]
    seconds: float
    failed: np.ndarray

    def of(self, worlds: np.ndarray) -> Runs:
        parts: list[Any] = [self.series, self.perturbed, self.summaries]
        parts = [{key: values[worlds] for key, values in part.items()} for part in parts]
        return Runs(parts[0], parts[1], parts[2], self.seconds, self.failed[worlds])

    @classmethod
    def joined(cls, groups: list[Runs]) -> Runs:
        def each(parts: list[dict[Any, np.ndarray]]) -> dict[Any, np.ndarray]:
            return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}

        return cls(
            each([group.series for group in groups]),
            each([group.perturbed for group in groups]),
            each([group.summaries for group in groups]),
            sum(group.seconds for group in groups),
            np.concatenate([group.failed for group in groups]),
        )


def paired_runs(
    models: tuple[Model, Model],
    plan: RunPlan,
    worlds: int,
    seed: int,
    bar: Progress,
    disturb: Callable[[Simulation], Any] | None = None,
    draws: Mapping[str, np.ndarray] | None = None,
) -> tuple[Runs, Runs]:
    """Both in the reference's units. `draws` gives each world its values of some parameters."""
    factors = {n: _factor(*models, n) for n in (*plan.compared.series, *plan.compared.traits)}
    on_trial = [model._with(_is_on_trial=True) for model in models]
    room = min(_GROUP_BYTES, _GROUP_SHARE * (limit := MemoryLimit(plan.memory).limit))
    size = max(1, int(room / max(Ensemble(m, 1, seed, None).world_bytes for m in on_trial)))
    # The disturbed copies have a limit of their own.
    memory, sides = f"{limit / 2:.0f} byte", []
    for model in on_trial:
        groups = []
        for first in range(0, worlds, size):
            own = {n: values[first : first + size] for n, values in (draws or {}).items()}
            ensemble = Ensemble(
                model,
                1 if own else min(size, worlds - first),
                fresh_seed(seed, first) if first else seed,
                None,
                own or None,
            )
            live = simulation_of(ensemble, plan.threads, memory)
            groups.append(_followed(live, plan, disturb, bar))
        sides.append(Runs.joined(groups))
    for found in (sides[1].series, sides[1].perturbed):
        for name, values in found.items():
            values *= factors[name.partition("[")[0]]
    return sides[0], sides[1]


def fresh_seed(seed: int, occasion: object) -> int:
    return name_key(f"fidelity {seed} {occasion}") // 4


def _factor(reference: Model, candidate: Model, name: str) -> float:
    """What brings the candidate's series to the unit of the reference's."""
    one, other = (model._recordable[name].unit for model in (reference, candidate))
    if not one.fits(other) or one.offset != other.offset:
        raise ModelError(
            f"{name} is in {one.text} in the reference, but in {other.text} in the candidate. "
            "Give it one unit, or leave it out with outputs=."
        )
    return other.scale / one.scale


def chosen_disturbance(
    reference: Model, candidate: Model, given: Any
) -> tuple[Callable[[Simulation], Any], str]:
    if callable(given):
        return given, "your disturbance was made"
    shared = [n for n in reference.state if n in candidate.state]
    if not shared:
        raise ModelError("The models have no field or species in common, so nothing to compare.")
    amounts = [
        n
        for n in shared
        if getattr(reference.state[n], "low", 0) == 0
        and getattr(reference.state[n], "per", "cell") == "cell"
        and not zero_of(reference, n)
    ]
    name = given or next((n for n in amounts if n in changing(reference)), shared[0])
    if name not in shared:
        raise ModelError(
            f"The models do not both have {name!r} to disturb. {suggest(name, shared)}"
        )

    def halve(simulation: Simulation) -> None:
        if isinstance(simulation.model.state[name], Field):
            zero = zero_of(simulation.model, name)
            for batch in simulation._batches:
                values, mask = batch.fields[name], batch.grid.mask
                batch.reset_solver()
                values *= 0.5
                if zero:
                    values += zero / 2
                    if mask is not None and values.shape[1] == mask.size:
                        values *= mask.ravel()
        else:  # ids are random numbers
            ids = np.concatenate([batch.tables[name]["id"] for batch in simulation._batches])
            simulation.remove(name, ids[ids & 2 > 0])

    return halve, f"{name} was halved"


def _followed(
    live: Simulation, plan: RunPlan, disturb: Callable[[Simulation], Any] | None, bar: Progress
) -> Runs:
    model, compared, worlds = live.model, plan.compared, live._ensemble.size
    series, perturbed = defaultdict[str, list[Any]](list), defaultdict[str, list[Any]](list)
    summaries = defaultdict[tuple[str, str], list[Any]](list)

    def advance(simulation: Simulation, length: float) -> float:
        began = time.perf_counter()
        simulation.advance(model._steps.text(length))
        bar.add(length * worlds)
        return time.perf_counter() - began

    def record(simulation: Simulation, names: list[str], found: dict[str, list[Any]]) -> None:
        for name in names:
            output = model._recordable[name]
            values = np.concatenate([measure(batch, output) for batch in simulation._batches])
            for k, part in enumerate(values.reshape(worlds, -1).T):
                found[f"{name}[{k}]" if output.dims else name].append(part)

    for _ in range(20 * (plan.lead > 0)):
        advance(live, plan.lead / 20)
    summarisers = [_BatchSummariser(batch, plan) for batch in live._batches]
    records = range(0, plan.records * plan.stride + 1, plan.stride)
    spent, now, twin = 0.0, 0, None
    for stop in sorted({*records, *summarisers[0].stops}):
        spent += advance(live, (stop - now) * plan.step) if stop else 0
        now = stop
        for parts in zip(*(summariser.at(stop) for summariser in summarisers), strict=True):
            summaries[parts[0][:2]].append(np.concatenate([part[2] for part in parts]))
        if stop in records:
            record(live, [*compared.series, *compared.traits], series)
            if twin:
                advance(twin, plan.stride * plan.step)
                record(twin, compared.series, perturbed)
            elif disturb and stop == records[plan.records // 2]:
                disturb(twin := live.fork())
    both = zip(live._batches, (twin or live)._batches, strict=True)
    failed = np.concatenate([a.failed | b.failed for a, b in both]) > 0
    for batch in (*live._batches, *(twin._batches if twin else ())):
        batch.close()

    def stacked(found: dict[Any, list[Any]]) -> dict[Any, np.ndarray]:
        return {key: np.stack(values, 1).astype(float) for key, values in found.items()}

    return Runs(stacked(series), stacked(perturbed), stacked(summaries), spent, failed)


class _BatchSummariser:
    """Summarises one batch at each snapshot step, and the two steps of its animals that follow."""

    def __init__(self, batch: Batch, plan: RunPlan) -> None:
        self._batch, self._compared, self._snapshot_steps = (
            batch,
            plan.compared,
            plan.snapshot_steps,
        )
        self._starts = [k for k in (0, *self._snapshot_steps) if k + 2 <= self._snapshot_steps[-1]]
        self._cohorts: dict[int, dict[str, Cohort]] = {}
        after = (1, 2) if plan.compared.movers else ()
        self.stops = {*self._snapshot_steps, *(start + k for start in self._starts for k in after)}

    def at(self, step: int) -> list[Snapshot]:
        batch, compared, found = self._batch, self._compared, []
        if step in self._snapshot_steps:
            words = _WORK_MAPS * batch.size * batch.grid.size * bool(compared.maps)
            with batch.borrowing(words, "The summary of a map"):
                found += [*of_maps(batch, compared, step == self._snapshot_steps[0])]
            found += [*of_traits(batch, compared), *associations(batch, compared)]
        found += self._moves(step)
        if step in self._starts:
            followed = dict.fromkeys([*compared.movers, *compared.mortals])
            self._cohorts[step] = {name: Cohort(batch, name) for name in followed}
        return found

    def _moves(self, step: int) -> Iterator[Snapshot]:
        latest = max(self._cohorts, default=0)
        for start, cohorts in list(self._cohorts.items()):
            for name, cohort in cohorts.items():
                if (
                    step in self._snapshot_steps
                    and start == latest
                    and name in self._compared.mortals
                ):
                    yield "turnover", name, cohort.loss()
                if name not in self._compared.movers:
                    continue
                if step - start in (1, 2):
                    cohort.note_step()
                if step - start == 2:
                    yield from (("step", name, cohort.steps()), ("turn", name, cohort.turns()))
                    yield "direction", name, cohort.headings()
                for kind, own in (("displacement", latest), ("dispersal", 0)):
                    if step in self._snapshot_steps and start == own:
                        yield kind, name, cohort.displacement()
            if 0 < start < min(latest, step - 2):
                del self._cohorts[start]
