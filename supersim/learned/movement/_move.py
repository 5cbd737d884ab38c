"""`Move`: the process by which a species moves as a fit says."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from supersim import Field, Grid, ModelError, Parameter, Species, Trait
from supersim.compiler import View
from supersim.core import whole_number
from supersim.core.model import CROSSING, AddedState, Declaration, Levels, State, TimeScales
from supersim.core.units import DAY, parse_unit
from supersim.engine.state import Batch
from supersim.extend import HEADING, Mover
from supersim.learned.movement._fit import MovementFit, unknown
from supersim.learned.movement._memory import size_of
from supersim.learned.movement._methods import load


class Move(Mover):
    """Take the steps of a fit from `ss.movement.fit`, at its own interval whatever the model's.

    An animal chooses among the places that it can reach, so not beyond a reflecting edge, a mask or
    a fence. The step is then an ordinary move, which meets roads and path risks. What it remembers
    is the trait `places`, which its young inherit. The model's `start` is taken to be in UTC.

    Each coefficient of step selection is a parameter, such as `deer.beta_forest`.

    Args:
        fit: A `MovementFit`, or its file.
        fields: For each covariate, the field that holds it, if that has another name.
        candidates: The places weighed for each step. By default, as many as the fit needs for 99%
            of steps to follow it exactly. Raise it if you make selection much stronger.

    Attributes:
        fit: The one that it follows.
    """

    def __init__(
        self,
        species: str,
        fit: MovementFit | str | Path,
        *,
        fields: Mapping[str, str] | None = None,
        candidates: int | None = None,
        **keywords: Any,
    ) -> None:
        if isinstance(fit, str | Path) and Path(fit).expanduser().is_file():
            fit = load(fit)
        self.fit = fit = MovementFit._argument(fit, "Move", "fit", f"The fit of {species}")
        given = {k: v for k, v in self._arguments[1].items() if k not in ("species", "fit")}
        self._arguments = (species, fit._without_maps), given
        self._fields = {own.name: own.name for own in fit._covariates}
        for name in sorted({*(fields or ())} - self._fields.keys()):
            raise unknown(name, self._fields, "covariate")
        self._fields |= fields or {}
        usual = fit._about["candidates"]
        self._candidates = (
            usual if candidates is None else whole_number(candidates, "candidates", 1)
        )
        self.extra_parameters = {
            name: Parameter("1", "coefficient of step selection", value=value, source="fitted")
            for name, value in fit._coefficients().items()
        }
        self.rule = fit._rule()
        roles = {f"map{n}": field for n, field in enumerate(self._fields.values())}
        super().__init__(species, roles=roles, **keywords)

    def declare_state(self, state: State) -> AddedState:
        traits, about = dict(HEADING), self.fit._about
        if about["places"] or about["method"] == "learned":
            doc = "the places and the last steps that it remembers"
            traits["places"] = Trait(size=size_of(about["places"]), inherit=True, doc=doc)
        return AddedState(traits=traits)

    def declare_use(self, state: State, grid: Grid | None) -> Declaration:
        species = self.find_in_state(state, self.subject, Species)
        for name, trait in self.declare_state(state).traits.items():
            if species.traits[name].size != trait.size:
                raise ModelError(
                    f"{self.name} needs the trait {species.name}.{name}, of size {trait.size}, but "
                    "the species has another of that name."
                )
        for about, name in zip(self.fit._covariates, self._fields.values(), strict=True):
            if name not in state:
                raise ModelError(
                    f"{self.name} needs the field {name!r}, which the model lacks. "
                    "fit.added_to(model, species) adds the fit's maps too."
                )
            field, unit = self.find_in_state(state, name, Field), parse_unit(about.unit)
            if field.size or not (about.unit == "1" or unit.fits(parse_unit(field.unit))):
                raise ModelError(
                    f"{self.name} was fitted to {about.name} as one number in {about.unit}, but "
                    f"the field {name} is {'a vector' if field.size else f'in {field.unit}'}."
                )
        declared = super().declare_use(state, grid)
        own = {f"{self.subject}.{name}" for name in self.declare_state(state).traits}
        return replace(declared, writes=declared.writes | own)

    def declare_motion(self, levels: Levels) -> TimeScales:
        """Sub-steps shorter than the fit's step would find the animals standing still."""
        assert levels.model.grid is not None
        length = min(self.fit._about["mean_length"], CROSSING * min(levels.model.grid.cell))
        return TimeScales(speed=length / self.fit.step)

    def _members(self, batch: Batch) -> dict[str, Any]:
        state: Any = batch.model.state
        pairs = zip(self.fit._covariates, self._fields.values(), strict=True)
        # A map with no unit is taken to have been in that of its field.
        units = [
            parse_unit(state[name].unit if own.unit == "1" else own.unit) for own, name in pairs
        ]
        members = {
            "seconds": self.fit.step,
            "origin": (batch.model._calendar.locate(0.0)[1] - 1) * DAY,
            "candidates": self._candidates,
            "offsets": np.array([*(unit.offset for unit in units), 0.0]),
            "scales": np.array([*(1 / unit.scale for unit in units), 0.0]),
            "floors": np.array([*self.fit._about["floors"], 0.0]),
        }
        for name, own in self.fit._members().items():  # flat for debug=True, as when compiled
            members[name] = own.ravel() if isinstance(own, np.ndarray) else own
        return {"_fit": View("fit", members)}
