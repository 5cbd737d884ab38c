"""The arithmetic of a page's fields. Networks propose, and nothing but these changes a field."""

from __future__ import annotations

import torch
from torch import Tensor

from supersim.learned.students.environment._torus import Torus


def grown(field: Tensor, proposed: Tensor, low: float, high: float) -> tuple[Tensor, Tensor]:
    """The field within its bounds, and the change in its total."""
    new = proposed.clamp(low, high)
    return new, (new - field).sum()


def shared(
    torus: Torus, field: Tensor, places: Tensor, asked: Tensor, low: float
) -> tuple[Tensor, Tensor]:
    """What is left, and what each animal gets. A cell that runs out is shared as `ss.eat` does."""
    asked = asked.clamp(min=0)
    demand, supply = torus.sums(asked, places), field - low
    served = torch.where(demand > supply, supply / demand, 1)
    return (field - demand).clamp(min=low), asked * torus.at(served, places)
