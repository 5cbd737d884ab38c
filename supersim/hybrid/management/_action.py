"""What management processes share."""

from typing import Any, Literal

from supersim import Field, Grid, ModelError, Species
from supersim.core.model import Declaration, State, extent
from supersim.engine.stages import KernelProcess


class Action(KernelProcess):
    """Acts on a field or a species. Its parameters are named as deer.harvest.quota is."""

    acts_as: Literal["step", "rate", "pulse"] = "pulse"

    def __init__(self, subject: str, **keywords: Any) -> None:
        super().__init__(subject, **keywords)
        self.parameter_owner = self.name

    def _target(self, state: State) -> Field | Species:
        item = self.find_in_state(state, self.subject, Field, Species)
        return self._scalar(state, self.subject) if isinstance(item, Field) else item

    def _rows(self, state: State) -> str:
        """What `where` chooses among."""
        item = self._target(state)
        return item.name if isinstance(item, Species) else f"{item.per}s"

    def _declaration(self, state: State, *arguments: Any, **stated: Any) -> Declaration:
        rows = self._rows(state)
        stated.setdefault("per", "world" if rows == "worlds" else None)
        return super()._declaration(state, *arguments, rows=rows, **stated)

    def _amount_unit(self, state: State, grid: Grid | None) -> str:
        item = self._target(state)
        if isinstance(item, Species):
            return "1"
        if (unit := extent(item, grid)[1]).offset:
            raise ModelError(f"{self.name} needs an amount, which {item.name} is not. Use Change.")
        return unit.text
