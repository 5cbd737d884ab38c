"""`WorldModel`, and `Emulate`, the process that runs one. Each makes or opens the other.

This module loads no torch, so what needs that is imported when it is used.
"""

from __future__ import annotations

import json
import math
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from supersim import Field, Grid, Model, ModelError, Parameter, Species
from supersim.core import whole_number
from supersim.core.model import Declaration, State, StudentProcess, dotted, exact_text
from supersim.core.units import MONTH, data_unit, parse_unit
from supersim.engine.loop import ShowProgress
from supersim.engine.stages import KernelProcess
from supersim.engine.state import ONE_CELL, Batch
from supersim.learned.training._weights import TrainedNetwork
from supersim.learned.world_model._layers import Layer, spans
from supersim.learned.world_model._roles import chosen_processes, warn_of_frozen_traits

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

    from supersim.learned.world_model._network import WorldNetwork
    from supersim.learned.world_model._predictor import Predictor
    from supersim.learned.world_model._stepper import Stepper

_SAMPLER_STEPS = 10


class WorldModel(TrainedNetwork["WorldNetwork"]):
    """Draws the next maps, given the past ones, the actions, the forcing and the parameters.

    Returned by `ss.surrogates.train` and by `load`. It never changes, and `Emulate` runs it.
    """

    _holds, _made_by = "world model", "ss.surrogates.train"

    @property
    def card(self) -> dict[str, Any]:
        """What it draws and is given, its training range, and how and how well it was trained."""
        return super().card

    def stand_in(self, model: Model, **options: Any) -> Model:
        """The model with `Emulate` in place of the processes that this was trained to replace.

        `options` are those of `Emulate`.
        """
        return _with_emulate(self, model, options)

    def forecast(
        self,
        history: Any,
        steps: int,
        *,
        future: xr.Dataset | None = None,
        members: int = 20,
        seed: int | None = None,
        progress: ShowProgress = None,
    ) -> xr.Dataset:
        """An ensemble of maps along `member` and `lead`, which go on from the last of `history`.

        Args:
            history: Maps along time, as `train` takes them. The longer, the more it remembers.
            steps: How many of its steps to look ahead.
            future: For each step from the last time of `history` on: what the model is given, and
                any NAME.intervention, a change to a map that is made before the step.
            members: The number of forecasts.
        """
        from supersim.learned.world_model._forecast import forecast

        return forecast(self._predictor, history, steps, future, members, seed, progress)

    def skill(
        self,
        data: Any,
        *,
        leads: Iterable[int] = (1, 5, 10),
        block: int = 1,
        cases: int = 20,
        members: int = 10,
        seed: int | None = None,
        progress: ShowProgress = None,
    ) -> pd.DataFrame:
        """Fair CRPS of forecasts of maps that it was not trained on, by layer and lead.

        Lower is better. Beside the `model` stand `persistence`, `climatology`, its own maps with
        their cells `shuffled`, and its forecasts from the actions of other cases. `spread/skill`
        is 1 for an ensemble that is as wide as it should be.

        Args:
            data: Rollouts or observed maps, as `train` takes them.
            leads: The numbers of steps ahead that are scored.
            block: Sums over squares of so many cells a side are scored.
            cases: The number of starting points, which are drawn at random.
            members: The number of forecasts from each.
        """
        from supersim.learned.world_model._forecast import skill

        return skill(self._predictor, data, leads, block, cases, members, seed, progress)

    def fill(
        self,
        survey: Any,
        *,
        members: int = 20,
        seed: int | None = None,
        progress: ShowProgress = None,
    ) -> xr.Dataset:
        """Whole maps, along `member`, that agree with every surveyed cell.

        Args:
            survey: Maps with NaN where nobody looked, and whatever the model is given. A layer that
                was not surveyed at all may be left out. Every cell is filled, unless a
                variable `mask` is 0 there.
            members: The number of sets of maps.
        """
        from supersim.learned.world_model._fill import fill

        return fill(self._predictor, survey, members, seed, progress)

    def __repr__(self) -> str:
        drawn, steps = (a.name for a in self._predictor.drawn), self._predictor.sampler_steps
        return (
            f"<WorldModel of {self._about['model']}: draws {', '.join(drawn)} "
            f"in {steps} sampler step{'s' * (steps > 1)}, {self._size:,} weights>"
        )

    @classmethod
    def _of(cls, network: WorldNetwork, about: Mapping[str, Any]) -> WorldModel:
        shape = json.loads(json.dumps(asdict(network.shape)), parse_constant=lambda _: None)
        usual = {"kind": cls._holds, "sampler_steps": _SAMPLER_STEPS}
        return super()._of(network, {**usual, **about, "network": shape})

    @classmethod
    def _blank(cls, card: Mapping[str, Any]) -> WorldNetwork:
        from supersim.learned.world_model._network import Architecture, WorldNetwork

        return WorldNetwork(Architecture.from_card(card["network"]))

    @cached_property
    def _predictor(self) -> Predictor:
        from supersim.learned.world_model._predictor import Predictor

        return Predictor(self._network, self._about)


class Emulate(StudentProcess, KernelProcess):
    """A learned world model draws the next maps of some fields and species.

    Whatever other processes did to those since its last step are the actions that it responds to.
    A ledger draws how much of each named event happens, and the maps are made to add up to that.
    It draws numbers in cells: those that a cell gains are new animals, and it changes no trait.

    Args:
        world: A `WorldModel`, or its file. Its `stand_in` puts this process in its place.
        steps: Of the sampler. More give the dependence between neighbouring cells more closely.
        ledger: Without it, a total is whatever the maps add up to.
        tile: A wider world is drawn in overlapping tiles of so many cells a side.
        values: For parameters of the replaced processes, which keep their names.
        outside: With "warn" it runs even where the report of `distil` failed it, and with a changed
            parameter that never varied in its training.

    Attributes:
        world: Its weights and card.
    """

    _uses_torch = _redraws_animals = True

    def __init__(
        self,
        world: WorldModel | str | Path,
        *,
        steps: int | None = None,
        ledger: bool = True,
        tile: int = 64,
        values: Mapping[str, Any] | None = None,
        outside: Literal["warn"] | None = None,
        name: str | None = None,
    ) -> None:
        world = WorldModel._argument(world, "Emulate", "world", "The world model")
        if not (isinstance(ledger, bool) and isinstance(values, Mapping | None)):
            raise ModelError("Emulate takes ledger=True or False, and values={name: value}.")
        self.world, self._has_ledger = world, ledger
        self._follow_report(world, outside)
        self._arguments = (world,), {k: v for k, v in self._arguments[1].items() if k != "world"}
        steps = self._predictor.sampler_steps if steps is None else steps
        self._steps = whole_number(steps, "steps", 1, 1000)
        self._tile = whole_number(tile, "tile", 8)
        self.extra_parameters = {
            p["name"]: Parameter(**{key: value for key, value in p.items() if key != "trained"})
            for p in world._about["parameters"]
        }
        super().__init__(name=name, **dotted(values or {}))

    def declare_use(self, state: State, grid: Grid | None) -> Declaration:
        given = [layer for layer in self._predictor.given if layer.kind != "season"]
        for layer in (*self._predictor.drawn, *given):
            item = self.find_in_state(state, layer.name, Field, Species)
            self._check_layer(layer, Layer.of(item, grid))
        cell = self.world._about["cell"]
        if grid and cell and not all(map(_is_close, cell, grid.cell[-2:])):
            raise ModelError(
                f"{self.name} was trained on cells of {cell[0]:g} x {cell[1]:g}, but the grid is "
                f"{grid!r}. It can run a world of any size, but only with such cells, in metres."
            )
        writes = [layer.name for layer in self._predictor.drawn]
        reads = [*writes, *(layer.name for layer in given)]
        declared = self._declaration(
            state, grid, reads, writes, readable={}, net=writes, is_random=True
        )
        is_seasonal = len(given) < len(self._predictor.given)
        return replace(declared, reads_date=is_seasonal, memory=self._memory(grid))

    @property
    def _predictor(self) -> Predictor:
        return self.world._predictor

    def _check_layer(self, trained: Layer, here: Layer) -> None:
        is_count = here.kind == "species" and trained in self._predictor.drawn
        at = spans(self._predictor.drawn).get(trained.name, slice(0))
        if is_count and not all(c.is_whole for c in self._predictor.channels[at]):
            raise ModelError(f"{self.name} draws {here.name} in fractions, so it must be a field.")
        if not data_unit(trained.unit, here.name).fits(parse_unit(here.unit)):
            raise ModelError(
                f"{self.name} was trained on {here.name} in {trained.unit}, but here it is in "
                f"{here.unit}."
            )
        forms = ((a.is_mapped, a.depth, a.size) for a in (trained, here))
        if len(set(forms)) > 1:
            raise ModelError(
                f"{self.name} was trained on {here.name} as {_in_words(trained)}, but here it is "
                f"{_in_words(here)}."
            )

    def check_in_model(self, model: Model, end: float) -> None:
        step = self.world._about["step"]
        if end and not step:
            warnings.warn(
                f"{self.name} was trained on times with no unit, so its step may not be "
                f"{model.step}. Train on dates, or set time.attrs['units'].",
                stacklevel=1,
            )
        if step and not _is_close(step, model._dt or 0):
            raise ModelError(
                f"{self.name} was trained at a step of {step / 86400:g} day, but the model's is "
                f"{model.step}. It can take no other."
            )

    def _trained_ranges(self, model: Model) -> dict[str, list[float]]:
        return {
            p["name"]: [parse_unit(p["unit"]).to_si(end) for end in p["trained"]]
            for p in self.world._about["parameters"]
            if p["trained"][0] < p["trained"][1]
        }

    def _memory(self, grid: Grid | None) -> Mapping[str, tuple[tuple[int, ...], str]]:
        from supersim.learned.world_model._network import REMEMBERED

        plane, n = (grid or ONE_CELL).shape[-2:], len(self._predictor.channels)
        forms = {"left": ((*plane, n), "float64"), "traces": ((*plane, REMEMBERED * n), "float32")}
        forms |= {"age": ((), "int64")}
        # So named that a fork to another world model takes over only a memory of the same things.
        about = " ".join(f"{layer.name}[{layer.unit}]" for layer in self._predictor.drawn)
        return {f"{part} of {about}": form for part, form in forms.items()}

    def _budget_lines(self) -> Mapping[str, Sequence[str]]:
        shape = self.world._network.shape
        return {
            name: [e.name for e in shape.events if at.start <= e.channel < at.stop]
            for name, at in spans(self._predictor.drawn).items()
            if self._has_ledger and at.start in shape.booked
        }

    def _bind(self, batch: Batch) -> Stepper:
        from supersim.learned.world_model._stepper import Stepper

        names = self._memory(batch.model.grid)
        memories = [batch.memories[f"{self.name}/{name}"] for name in names]
        options = self._steps, self._tile, self._has_ledger, bool(self._outside)
        return Stepper(self._predictor, batch, self.name, memories, *options)


def _with_emulate(world: WorldModel, model: Model, options: Mapping[str, Any]) -> Model:
    about = world._about
    if not about["replaces"]:
        raise ModelError(
            "This world model was trained on observed maps, so it replaces no process. Add "
            "ss.surrogates.Emulate(world) to the processes of a model that has its fields."
        )
    replaced = chosen_processes(model, about["replaces"])
    warn_of_frozen_traits(model, replaced)
    # As they were written, since processes that stay may share them.
    values = {
        p["name"]: exact_text(own)
        for p in about["parameters"]
        if (own := model._written.get(p["name"])) and own.value != p["value"]
    }
    keywords: dict[str, Any] = {"values": values} if values else {}
    emulate = Emulate(world, **keywords | dict(options))
    parts: dict[str, Any] = {p.name: None for p in replaced} | {replaced[-1].name: emulate}
    is_same = _is_close(about["step"], model._dt or 0)
    step: dict[str, Any] = {} if is_same else {"step": _step_text(about["step"], model)}
    # Traits and fields that the replaced processes brought with them stay.
    parts |= {item.name: model.state[item.name] for item in model._given_state}
    added = [item for name, item in model.state.items() if name not in parts]
    parts[model._given_state[-1].name] = [parts[model._given_state[-1].name], *added]
    new = model.replace(parts, **step)
    changed = model._changed.keys() & new.parameters.keys() - options.get("values", {}).keys()
    return new._with_own({name: model._changed[name] for name in sorted(changed)})


def _step_text(step: float, model: Model) -> str:
    is_monthly = model.start is not None and math.isclose(step / MONTH, round(step / MONTH))
    return f"{round(step / MONTH)} month" if is_monthly else f"{step / 86400!r} day"


def _is_close(one: float, other: float) -> bool:
    """Observed months differ in length."""
    return math.isclose(one, other, rel_tol=0.02)


def _in_words(layer: Layer) -> str:
    place = f"a map of {layer.depth} layers" if layer.depth > 1 else "a map"
    return (place if layer.is_mapped else "one value in a world") + (
        f", with {layer.size} components" * (layer.size > 1)
    )
