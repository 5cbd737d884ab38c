"""What a world holds: fields, and species with their traits."""

import keyword
import sys
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal

import numpy as np

from supersim.core._errors import ModelError, whole_number
from supersim.core.model._parameter import Parameter, given
from supersim.core.space._grid import Grid, on_grid
from supersim.core.space._shapes import as_shapes, is_shapes
from supersim.core.units._quantity import in_unit
from supersim.core.units._units import Unit, data_unit, parse_unit, per_space

# Rules read these from `me`, `world` or `u`, and results use them as dimensions.
RESERVED = frozenset(
    "x y z id parent count cell per_record total density tracks initial time dt year day_of_year "
    "dx dy dz width height depth cell_size cells worlds replicate failed budget pedigree".split()
)
#: The trait that marks those whom the `when="birth"` rules have yet to see.
IS_NEW = "is_new"
#: Endings of the fields that every move of a species, or transport of a field, obeys.
FENCE, PATH_RISK, LINES = "_fence", "_path_risk", "_lines"
#: Yes-or-no traits under which an animal is drawn with its head down, and that a player can set.
FEEDING = ("grazing", "feeding")


def check_name(name: Any, kind: str) -> None:
    if not (isinstance(name, str) and name.isidentifier()) or keyword.iskeyword(name):
        raise ModelError(f"{name!r} cannot name a {kind}. Use letters, digits and underscores.")
    if name in RESERVED or name.startswith("_"):
        raise ModelError(f"{name!r} cannot name a {kind}: SuperSim uses it. Choose another name.")


@dataclass(frozen=True, eq=False)
class Field:
    """A quantity in every cell, or one for the whole world.

    Its arguments are also attributes.

    Args:
        name: What processes and results call it.
        unit: Its unit. A unit per area (in 2-D) or per volume (in 3-D) makes it a density.
        initial: A number, which becomes the parameter NAME.initial, or a map. Shapes give the
            share of each cell that they cover, or 1 where a line passes or a point lies.
        low, high: Bounds, in `unit`. A world that leaves them is marked as failed.
        per: "cell", or "world" for one value in each world.
        size: The number of components, if it is a vector.
        doc: What it means.
    """

    name: str
    _: KW_ONLY
    unit: str = "1"
    initial: Any = 0
    low: float | None = 0
    high: float | None = None
    per: Literal["cell", "world"] = "cell"
    size: int | None = None
    doc: str = ""

    def __post_init__(self) -> None:
        check_name(self.name, "field")
        _check_quantity(self, f"Field {self.name!r}")
        if self.per not in ("cell", "world"):
            raise ModelError(f"Field {self.name!r} is per 'cell' or 'world', not {self.per!r}.")
        if is_shapes(self.initial):
            vars(self)["initial"] = as_shapes(self.initial)
        elif is_map(self.initial):  # a copy, so that the caller's later edits change nothing
            kept = self.initial.copy() if hasattr(self.initial, "dims") else np.array(self.initial)
            vars(self)["initial"] = kept


@dataclass(frozen=True, eq=False)
class Trait:
    """Something that each individual carries. A whole number can hold another's id: see `find`.

    Its arguments are also attributes.

    Args:
        unit: Its unit.
        initial: The value of founders and newborns. It becomes SPECIES.TRAIT.initial.
        kind: float, int or bool.
        inherit: Whether a newborn takes its parent's value instead.
        low, high: Bounds, in `unit`. A world that leaves them is marked as failed.
        size: The number of components, if it is a vector.
        doc: What it means.
    """

    unit: str = "1"
    _: KW_ONLY
    initial: Any = 0
    kind: type = float
    inherit: bool = False
    low: float | None = None
    high: float | None = None
    size: int | None = None
    doc: str = ""

    def __post_init__(self) -> None:
        _check_quantity(self, "A trait")
        if self.kind not in (float, int, bool):
            raise ModelError(f"A trait's kind is float, int or bool, but got {self.kind!r}.")
        if self.kind is not float and parse_unit(self.unit).text != "1":
            raise ModelError(f"A trait in {self.unit} must be of kind float.")
        if self.kind is bool and self.size:
            raise ModelError("A vector trait is of kind float or int.")


@dataclass(frozen=True, eq=False)
class Species:
    """Individuals, each with a position, an id, a parent and traits.

    Its arguments are also attributes.

    Args:
        name: What processes and results call it.
        initial: The number of founders, who start at random places. It becomes NAME.initial.
        traits: What each carries, by name.
        per_record: How many animals one record stands for. They move together and share their
            traits, but die one at a time. The young join their mothers, or else fill new records.
        doc: What it is.
    """

    name: str
    _: KW_ONLY
    initial: Any = 0
    traits: Mapping[str, Trait] = field(default_factory=dict)
    per_record: int = 1
    doc: str = ""

    def __post_init__(self) -> None:
        check_name(self.name, "species")
        if not isinstance(self.traits, Mapping):
            raise ModelError(f"{self.name}'s traits are a dict, such as {{'energy': ss.Trait()}}.")
        for name, trait in self.traits.items():
            check_name(name, "trait")
            if not isinstance(trait, Trait):
                raise ModelError(f"{self.name}.{name} must be declared as ss.Trait(initial=...).")
        per_record = whole_number(self.per_record, f"{self.name}'s per_record", 1)
        vars(self).update(traits=dict(self.traits), per_record=per_record)


State = Mapping[str, Field | Species]


def is_map(initial: Any) -> bool:
    try:
        return is_shapes(initial) or (not isinstance(initial, Parameter) and np.ndim(initial) > 0)
    except ValueError:
        raise ModelError("The rows of a map must all have the same length.") from None


def initial_parameters(item: Field | Species) -> dict[str, Parameter]:
    """The parameters that set how a field or species starts."""
    if isinstance(item, Field):
        return {} if is_map(item.initial) else {f"{item.name}.initial": _start(item, item.name)}
    founders = Parameter("1", "number of founders", low=0, whole=True)
    return {f"{item.name}.initial": given(founders, item.initial)} | {
        f"{item.name}.{name}.initial": _start(trait, name) for name, trait in item.traits.items()
    }


def bounds(item: Field | Trait) -> tuple[float, float]:
    """Lower and upper bounds in SI. Without any, every finite number is allowed."""
    unit, most = parse_unit(item.unit), float(np.finfo(float).max)
    return (
        -most if item.low is None else unit.to_si(item.low),
        most if item.high is None else unit.to_si(item.high),
    )


def extent(item: Field, grid: Grid | None) -> tuple[float, Unit]:
    """What turns one cell's SI value into an amount (its area, for a density), and that unit."""
    unit = parse_unit(item.unit)
    power, amount = per_space(unit)
    if grid is None or item.per == "world" or not 2 <= power <= len(grid.shape):
        return 1.0, unit
    return float(np.prod(grid.cell[-power:])), amount


def field_values(item: Field, values: Any, grid: Grid | None, what: str) -> np.ndarray:
    """A map (or a vector) as checked SI values, of shape (cells, components)."""
    unit, trailing = parse_unit(item.unit), (item.size,) if item.size else ()
    if is_shapes(values):
        values = _map_of_shapes(item, values, grid, what)
    stated = data_unit(getattr(values, "attrs", {}).get("units", item.unit), what)
    if not stated.fits(unit):
        raise ModelError(f"{what} is in {stated.text}, but {item.name!r} is in {unit.text}.")
    gridded = grid is not None and item.per == "cell"
    if trailing and np.shape(values) == trailing:
        array = np.tile(np.asarray(values, float), (grid.size if grid and gridded else 1, 1))
    elif grid is not None and gridded:
        array = on_grid(values, grid, what, trailing).reshape(grid.size, -1)
    else:
        raise ModelError(f"{what} is a map, but {item.name!r} has one value in each world.")
    array, (low, high) = unit.reading(stated).to_si(array), bounds(item)
    wrong = ~((array >= low) & (array <= high)).all(axis=1)
    if grid is not None and gridded and grid.mask is not None:
        wrong &= grid.mask.ravel()
        array[~grid.mask.ravel()] = 0
    if wrong.any():
        name = getattr(values, "name", None)
        about = gaps_in_words(item, wrong, grid if gridded else None)
        raise ModelError(f"{what}, {name!r}, {about}" if name else f"{what} {about}")
    return array


def _map_of_shapes(item: Field, shapes: Any, grid: Grid | None, what: str) -> np.ndarray:
    if grid is None:
        raise ModelError(f"{what} is made of shapes, which need a grid. See ss.io.grid_from.")
    if parse_unit(item.unit).text != "1":
        raise ModelError(
            f"{what} is made of shapes, which do not say what to measure in {item.unit}. Use "
            "ss.io.rasterize(shapes, grid, 'distance') or another of its ways, or in a scenario "
            'file, rasterize = "distance".'
        )
    shapes = as_shapes(shapes)
    return shapes.cells(grid) if item.name.endswith(FENCE) else shapes.on(grid)


def gaps_in_words(item: Field, wrong: np.ndarray, grid: Grid | None) -> str:
    """The end of a message about the cells that are `wrong`."""
    where = ""
    if grid is not None:
        index = tuple(map(int, np.unravel_index(wrong.argmax(), grid.shape)))
        place = [
            f"{dim}={c[k]:.10g}" for (dim, c), k in zip(grid.coords.items(), index, strict=True)
        ]
        where = (
            f" in {wrong.sum():,} cells that the grid's mask leaves open, the first at "
            f"{', '.join(reversed(place))} (index {index})"
        )
    return (
        f"is NaN or outside the field's bounds (low={item.low}, high={item.high}){where}. "
        "Fill them, mask them, or widen the bounds."
    )


def _start(item: Field | Trait, name: str) -> Parameter:
    kind = getattr(item, "kind", float)
    low, high = (0, 1) if kind is bool else (item.low, item.high)
    doc = f"value of {name} at the start"
    return given(
        Parameter(item.unit, doc, low=low, high=high, whole=kind is not float), item.initial
    )


def _check_quantity(item: Field | Trait, what: str) -> None:
    parse_unit(item.unit, what)
    if item.size is not None:
        vars(item)["size"] = whole_number(item.size, f"{what}'s size", 1)
    for side, endless in (("low", -np.inf), ("high", np.inf)):
        if isinstance(bound := getattr(item, side), float):
            vars(item)[side] = None if bound == endless else in_unit(bound, item.unit)
    for bound in (item.low, item.high):
        if isinstance(bound, int) and abs(bound) > sys.float_info.max:
            raise ModelError(f"{what} has a bound that is too large. For none, give None.")
        if bound is not None and not (
            isinstance(bound, int | float | np.number) and bound == bound
        ):
            raise ModelError(f"{what} has the bound {bound!r}. Give a number in {item.unit}.")
    if item.low is not None and item.high is not None and item.low > item.high:
        raise ModelError(f"{what} has low={item.low} above high={item.high}.")


NEWNESS = Trait(kind=bool, initial=True, doc="true only within birth rules")
