"""Outright changes to a field or a trait."""

from dataclasses import replace
from typing import Any

import numpy as np

from supersim import Field, Grid, ModelError, Parameter, Species, Trait
from supersim.core import suggest
from supersim.core.model import Declaration, State
from supersim.core.units import parse_unit
from supersim.engine.stages import chosen, row_uniforms
from supersim.engine.state import Batch
from supersim.hybrid.management._action import Action
from supersim.organisms import susceptibility


class Change(Action):
    """Set a field or a SPECIES.TRAIT `to` a value, or multiply it by `times` and add `plus`.

    It applies to the cells or records for which `where` holds, or with `fraction=` to each of them
    by that chance. Each value may name a field. Unless it is only `to`, `when` must be moments.

    Args:
        target: A field, or a trait such as "deer.age".
    """

    def __init__(self, target: str, **keywords: Any) -> None:
        ways = {
            "to": Parameter("1", "new value"),
            "times": Parameter("1", "factor"),
            "plus": Parameter("1", "amount added"),
        }
        ways = {name: way for name, way in ways.items() if name in keywords}
        chance = Parameter("1", "chance of being changed", low=0, high=1)
        self.extra_parameters = ways | ({"fraction": chance} if "fraction" in keywords else {})
        owner, _, self._trait = str(target).partition(".")
        self.action_name = f"change_{self._trait}".rstrip("_")
        super().__init__(owner, **keywords)
        if not ways or ("to" in ways and len(ways) > 1):
            raise ModelError(f"{self.name} needs to=, or else times= or plus=.")
        self.acts_as = "step" if self.extra_parameters.keys() == {"to"} else "pulse"
        self._draws = "fraction" in self.extra_parameters

    def _changed(self, state: State) -> Field | Trait:
        item = self._target(state)
        if isinstance(item, Field) and not self._trait:
            return item
        traits = {n: t for n, t in getattr(item, "traits", {}).items() if not t.size}
        if self._trait not in traits:
            known = [f"{item.name}.{name}" for name in traits]
            raise ModelError(
                f"{self.name} needs a field or SPECIES.TRAIT. "
                f"{suggest(f'{item.name}.{self._trait}', known)}"
            )
        return traits[self._trait]

    def _classes(self, state: State) -> list[str]:
        """Those of a disease, if it changes one of them."""
        item = self._target(state)
        return susceptibility(item, [self._trait]) if isinstance(item, Species) else []

    def declare_use(self, state: State, grid: Grid | None) -> Declaration:
        about, names = self._changed(state), [".".join(filter(None, (self.subject, self._trait)))]
        reads = [self.subject, *names]
        if classes := self._classes(state):
            reads += [f"{self.subject}.{name}" for name in classes]
            names.append(f"{self.subject}.is_susceptible")
        declared = self._declaration(state, grid, reads, names, is_random=self._draws)
        kind, unit = getattr(about, "kind", float), parse_unit(about.unit)
        low, high = (0, 1) if kind is bool else (about.low, about.high)
        forms: dict[str, dict[str, Any]] = {
            "to": {"unit": unit.text, "low": low, "high": high},
            "plus": {"unit": unit.change},
            "times": {},
        }
        if "times" in self.extra_parameters and unit.offset:
            raise ModelError(f"{self.name} cannot multiply a temperature. Use plus=.")
        parameters = {
            k: replace(p, whole=kind is not float, **forms[k]) if k in forms else p
            for k, p in declared.parameters.items()
        }
        return replace(declared, parameters=parameters, differences=["plus"])

    def _act(self, batch: Batch) -> None:
        rows = self._rows(batch.model.state)
        values = (
            batch.tables[rows][self._trait] if self._trait else batch.fields[self.subject].ravel()
        )
        given = {keyword: self._by_row(batch, keyword, rows) for keyword in self.extra_parameters}
        new = (
            given["to"] if "to" in given else values * given.get("times", 1) + given.get("plus", 0)
        )
        is_drawn = row_uniforms(batch, rows) < given["fraction"] if self._draws else True
        np.copyto(values, new, "unsafe", chosen(batch, self.name, rows) & is_drawn)
        if classes := self._classes(batch.model.state):
            table = batch.tables[rows]
            table["is_susceptible"][:] = ~np.any([table[name] for name in classes], axis=0)
