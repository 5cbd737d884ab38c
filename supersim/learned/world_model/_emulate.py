"""`Emulate`: the process by which a world model advances worlds."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from supersim.core._errors import ModelError, whole_number
from supersim.core.model._model import Model, exact_text
from supersim.core.model._parameter import Parameter
from supersim.core.model._plain_data import dotted
from supersim.core.model._process import Declaration
from supersim.core.model._state import Field, Species, State
from supersim.core.space._grid import Grid
from supersim.core.units._units import MONTH, data_unit, parse_unit
from supersim.engine.stages._kernel_stage import KernelProcess
from supersim.engine.state._batch import ONE_CELL, Batch
from supersim.learned.world_model._layers import Layer, spans
from supersim.learned.world_model._roles import chosen_processes, warn_of_frozen_traits
from supersim.learned.world_model._world_model import WorldModel


class Emulate(KernelProcess):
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

    _uses_torch = _draws = _is_net = _redraws_animals = True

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
        self._steps = world._steps if steps is None else whole_number(steps, "steps", 1, 1000)
        self._tile = whole_number(tile, "tile", 8)
        self._extra = {
            p["name"]: Parameter(**{key: value for key, value in p.items() if key != "trained"})
            for p in world._about["parameters"]
        }
        self._needs_date = any(layer.kind == "season" for layer in world._given)
        super().__init__(name=name, **dotted(values or {}))

    def _declare(self, state: State, grid: Grid | None) -> Declaration:
        given = [layer for layer in self.world._given if layer.kind != "season"]
        for layer in (*self.world._drawn, *given):
            self._check_layer(layer, Layer.of(self._find(state, layer.name, Field, Species), grid))
        cell = self.world._about["cell"]
        if grid and cell and not all(map(_is_close, cell, grid.cell[-2:])):
            raise ModelError(
                f"{self.name} was trained on cells of {cell[0]:g} x {cell[1]:g}, but the grid is "
                f"{grid!r}. It can run a world of any size, but only with such cells, in metres."
            )
        writes = [layer.name for layer in self.world._drawn]
        reads = [*writes, *(layer.name for layer in given)]
        return replace(self._uses(state, grid, reads, writes), readable={})

    def _check_layer(self, trained: Layer, here: Layer) -> None:
        is_count = here.kind == "species" and trained in self.world._drawn
        at = spans(self.world._drawn).get(trained.name, slice(0))
        if is_count and not all(c.is_whole for c in self.world._network.shape.channels[at]):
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

    def _check_span(self, model: Model, end: float) -> None:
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

    def _memory(self, state: State, grid: Grid | None) -> Mapping[str, tuple[tuple[int, ...], str]]:
        from supersim.learned.world_model._network import REMEMBERED

        plane, n = (grid or ONE_CELL).shape[-2:], len(self.world._network.shape.channels)
        forms = ((*plane, n), "float64"), ((*plane, REMEMBERED * n), "float32"), ((), "int64")
        # So named that a fork to another world model takes over only a memory of the same things.
        about = " ".join(f"{layer.name}[{layer.unit}]" for layer in self.world._drawn)
        return {
            f"{part} of {about}": f
            for part, f in zip(("left", "traces", "age"), forms, strict=True)
        }

    def _events(self, state: State) -> Mapping[str, Sequence[str]]:
        shape = self.world._network.shape
        return {
            name: [e.name for e in shape.events if at.start <= e.channel < at.stop]
            for name, at in spans(self.world._drawn).items()
            if self._has_ledger and at.start in shape.booked
        }

    def _bind(self, batch: Batch) -> Callable[[], Any]:
        from supersim.learned.world_model._stepper import Stepper

        return Stepper(self, batch)


def standing_in(world: WorldModel, model: Model, options: Mapping[str, Any]) -> Model:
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
