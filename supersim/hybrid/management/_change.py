"""Outright changes to a field or a trait."""

from dataclasses import replace
from typing import Any

import numpy as np

from supersim import Field, Grid, ModelError, Parameter, Species, Trait
from supersim.compiler import with_own_frame
from supersim.compiler.verbs import value_at
from supersim.core import suggest
from supersim.core.model import Declaration, State
from supersim.core.units import parse_unit
from supersim.engine.backends import Operation
from supersim.engine.stages import as_parameter, cell_of_row, on_chosen_rows, uniform_of_row
from supersim.engine.state import Batch, as_numbers
from supersim.hybrid.management._action import Action
from supersim.organisms import following_classes, susceptibility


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

    def _bind(self, batch: Batch) -> Operation:
        rows = self._rows(state := batch.model.state)
        values = (
            batch.tables[rows].storage(self._trait) if self._trait else batch.fields[self.subject]
        )
        usual = {"to": 0.0, "times": 1.0, "plus": 0.0, "fraction": 1.0}
        given = {n: as_parameter(np.full((batch.size, 1), value)) for n, value in usual.items()}
        given |= self._values(batch)
        operations = on_chosen_rows(
            _change,
            batch,
            self.name,
            rows,
            numbers=as_numbers(values).view(np.float64),
            wholes=as_numbers(values).view(np.int64),
            is_float=int(values.dtype == float),
            is_bool=int(values.dtype == bool),
            sets=int("to" in self.extra_parameters),
            is_mapped=int(any(view.members["per_cell"] for view in given.values())),
            **given,
        )
        return [operations, following_classes(batch.tables[rows]) if self._classes(state) else []]


def _change(view: Any, first: int, last: int) -> int:
    k = with_own_frame(view)
    for w in range(k.worlds):
        for row in range(k.starts[w], k.starts[w + 1]):
            cell = cell_of_row(k, w, row) if k.is_mapped else 0
            chance = value_at(k.fraction, w, cell)
            if k.chosen[row] and (chance == 1 or uniform_of_row(k, w, row) < chance):
                old = k.numbers[row] if k.is_float else float(k.wholes[row])
                new = old * value_at(k.times, w, cell) + value_at(k.plus, w, cell)
                new = value_at(k.to, w, cell) if k.sets else new
                if k.is_float:
                    k.numbers[row] = new
                else:
                    k.wholes[row] = int(new != 0) if k.is_bool else int(new)
    return 0
