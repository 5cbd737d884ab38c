"""How fast a continuous process acts, and what it may look at to tell."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from supersim.core.model._state import Field, Species, extent
from supersim.core.space._feature_size import FEATURES
from supersim.core.units._units import parse_unit

if TYPE_CHECKING:
    from supersim.core.model._model import Model
    from supersim.core.model._process import Process

#: A number in SI, or one for each world.
Values = Any


@dataclass(frozen=True)
class TimeScales:
    """How fast a continuous process acts, from which its sub-steps are chosen.

    Each is a number in SI, or one for each world. Rates are relative: the share of something that
    is gained or lost in a second.

    Args:
        rate: The fastest rate at which it changes anything.
        rates: Slower rates, for some of the names that it writes.
        births: The rate at which it breeds, or at which a mere trace of a field grows.
        is_source: Whether it adds to a field however little that holds, so others set the pace.
        is_uneven: Whether that source differs from cell to cell.
        contact: The rate at which it goes wrong if all stay in their cells. By default, `rate`.
        diffusivity, speed: How it moves its subject.
        interval: For a series such as weather, the time between its values.
        alone: The sub-steps in a second that it needs by itself, such as a rate over `FIRST_ORDER`.
    """

    rate: Values = 0.0
    rates: Mapping[str, Values] = field(default_factory=dict)
    _: KW_ONLY
    births: Values = 0.0
    is_source: Values = False
    is_uneven: Values = False
    contact: Values = None
    diffusivity: Values = 0.0
    speed: Values = 0.0
    interval: Values = math.inf
    alone: Values = 0.0


def rounding_bits(digits: Any) -> tuple[Any, Any]:
    """What is added to a float's bits to round it to so many binary digits, and which are kept."""
    return 1 << 52 - digits, -1 << 53 - digits


def rounded(values: np.ndarray, digits: int) -> np.ndarray:
    """To so many binary digits. Time scales then change seldom, and need not be found again."""
    half, kept = rounding_bits(digits)
    return (np.asarray(values, float).view(np.int64) + half & kept).view(float)


def digits_of(model: Model, name: str, statistic: str = "") -> int:
    """The nearest power of two serves, except for a temperature in kelvin, and for a length."""
    if statistic in FEATURES:
        return 3
    item = model.state.get(name)
    return 8 if isinstance(item, Field) and parse_unit(item.unit).fits(parse_unit("K")) else 1


class Levels:
    """A model's parameters, and the rough size of its state, in each of some worlds.

    It is handed to `declare_time_scales`. Every value is in SI.

    Attributes:
        model: The model.
        cells, cell_size: The number of habitable cells, and the area or volume of one.
    """

    def __init__(
        self, model: Model, parameters: Mapping[str, Any], read: Callable[[str, str], Values]
    ) -> None:
        """`parameters` are in SI or are names, and `read` is as `level`, before rounding."""
        self.model, self._parameters, self._read = model, parameters, read
        grid = model.grid
        self.cells, self.cell_size = (grid.size, math.prod(grid.cell)) if grid else (1, 1.0)
        if grid and grid.mask is not None:
            self.cells = int(grid.mask.sum())

    def level(self, name: str, statistic: str = "mean") -> Values:
        """The rough "mean", "most" or "least" of a field or a trait, or a species' "total".

        For a field in each cell it also gives "roughness" and "narrowness", which are per metre.
        """
        return rounded(self._read(name, statistic), digits_of(self.model, name, statistic))

    def parameter(self, process: Process, keyword: str, statistic: str = "most") -> Values:
        """A parameter. One that names a field or a trait stands for a statistic of that."""
        value = self._parameters[self.model._keywords[process.name][keyword]]
        if not isinstance(value, str):
            return value
        rows = self.model._declarations[process.name].rows or ""
        is_trait = value in getattr(self.model.state.get(rows), "traits", ())
        return self.level(f"{rows}.{value}" if is_trait else value, statistic)

    def size(self, process: Process, *keywords: str) -> Values:
        """The greatest length of the vector that these parameters make."""
        extremes = (
            np.maximum(*(abs(self.parameter(process, k, end)) for end in ("most", "least")))
            for k in keywords
        )
        return np.sqrt(sum(extreme * extreme for extreme in extremes))

    def varies(self, process: Process, *keywords: str) -> bool:
        """Whether any of these parameters, or of all that it has, names a field or a trait."""
        names = self.model._keywords[process.name]
        return any(isinstance(self._parameters[names[k]], str) for k in keywords or names)

    def initial(self, name: str) -> Values:
        """The mean of a field as the model declares it."""
        maps = self.model._maps
        return maps[name].mean() if name in maps else self._parameters[f"{name}.initial"]

    def in_a_cell(self, name: str) -> Values:
        """The mean number of a species in a cell, or the mean amount of a field."""
        item = self.model.state[name]
        if isinstance(item, Species):
            return self.level(name, "total") / self.cells
        return self.level(name) * extent(item, self.model.grid)[0]


def initial_levels(model: Model) -> Levels:
    """Of one world as the model declares it, before any process has set it up."""
    values = {
        name: p.value if isinstance(p.value, str) else np.array([parse_unit(p.unit).to_si(p.value)])
        for name, p in model.parameters.items()
    }

    def read(name: str, statistic: str) -> Values:
        if statistic in FEATURES and (grid := model.grid):
            first = model._maps.get(name, np.zeros(grid.size))
            return FEATURES[statistic](grid, first.reshape(1, -1))
        if name not in model._maps:
            return values[f"{name}.initial"]
        reduce: Any = {"mean": np.mean, "most": np.max, "least": np.min}[statistic]
        return np.array([reduce(model._maps[name])])

    return Levels(model, values, read)
