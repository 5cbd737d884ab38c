"""What an animal can perceive. A sense names its inputs, and binds the kernels that fill them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from itertools import product
from typing import Any

import numpy as np

from supersim import Field, Grid, ModelError, Species, Trait
from supersim.compiler import Constant, Kernel
from supersim.core import suggest, whole_number
from supersim.core.model import FEEDING, State
from supersim.core.units import convert, parse_unit
from supersim.drawing import Scenery
from supersim.learned.brains import _sense_kernels as kernels
from supersim.learned.brains._picture import PictureKernel
from supersim.learned.brains._sense import Sense, SenseBinder, field_source, is_deep
from supersim.learned.brains._time_of_day import TimeOfDay

_DEFAULT_SCENERY = Scenery()


@dataclass(frozen=True, repr=False)
class Own(Sense):
    """One of the animal's own traits.

    Args:
        trait: Its name. It must be one number.
        unless: A yes-or-no trait. While it holds, this sense gives zeros.
    """

    trait: str
    _needs_grid = False

    @property
    def inputs(self) -> tuple[str, ...]:
        return (f"own {self.trait}",)

    def _sources(self, species: Species, state: State) -> dict[str, str]:
        return {f"{species.name}.{self.trait}": scalar_trait(species, self.trait).unit}

    def _bind(self, binder: SenseBinder) -> Iterator[Kernel]:
        table = binder.table
        about, words = table.species.traits[self.trait], table.words[table.columns[self.trait][0]]
        values = words.view(float) if about.kind is float else words
        own = field_source(values, float(parse_unit(about.unit).offset))
        yield binder.kernel(kernels.here, self, cells=1, is_own=True, **own)


@dataclass(frozen=True, repr=False)
class Here(Sense):
    """A field's value, or a species' head count, in the animal's cell.

    Args:
        source: The name of the field or species.
        unless: A yes-or-no trait. While it holds, this sense gives zeros.
    """

    source: str
    _needs_grid = False

    @property
    def inputs(self) -> tuple[str, ...]:
        return (f"{self.source} here",)

    def _sources(self, species: Species, state: State) -> dict[str, str]:
        return {self.source: getattr(_found(state, self.source, Field, Species), "unit", "1")}

    def _bind(self, binder: SenseBinder) -> Iterator[Kernel]:
        values = binder.batch.fields.get(self.source)
        cells = binder.batch.grid.size if values is None else values.shape[1]
        source = binder.source(self.source)
        yield binder.kernel(kernels.here, self, cells=cells, is_own=False, **source)


@dataclass(frozen=True, repr=False)
class Around(Sense):
    """A field's value, or a species' head count, in the cells at points round the animal.

    The points lie at each of `distances`, in `directions` that begin ahead and go round to the
    left, at the animal's own depth. A point off the map, or in a masked cell, gives 0.

    Args:
        source: The name of the field or species.
        distances: Such as ["10 m", "25 m"].
        vertical: On a 3-D grid, the distances of more points, straight above it and below it.
        unless: A yes-or-no trait. While it holds, this sense gives zeros.
    """

    source: str
    distances: Sequence[str] | str = ()
    directions: int = 8
    vertical: Sequence[str] | str = field(default=(), kw_only=True)

    def __post_init__(self) -> None:
        self._set(
            distances=_lengths(self.distances, "A distance of Around"),
            vertical=_lengths(self.vertical, "A vertical distance of Around"),
            directions=whole_number(self.directions, "directions", 1, 360),
        )
        if not (self.distances or self.vertical):
            raise ModelError("Around needs at least one distance, such as ['10 m'].")

    @property
    def inputs(self) -> tuple[str, ...]:
        angles = np.arange(self.directions) * 360 / self.directions
        level = product(self.distances, map(bearing, angles))
        points = *level, *product(self.vertical, ("above", "below"))
        return tuple(f"{self.source} at {distance}, {way}" for distance, way in points)

    @property
    def _needs_depth(self) -> bool:
        return bool(self.vertical)

    @property
    def _pattern(self) -> np.ndarray:
        """Each point's (ahead, left), in metres."""
        ring = _unit_vectors(np.arange(self.directions) * 360 / self.directions)
        rings = [ring * metres(distance) for distance in self.distances]
        return np.concatenate([*rings, np.zeros((2 * len(self.vertical), 2))])

    @property
    def _rises(self) -> np.ndarray:
        """Each point's height above the animal."""
        column = np.outer([*map(metres, self.vertical)], [1, -1]).ravel()
        return np.concatenate([np.zeros(len(self.distances) * self.directions), column])

    def _sources(self, species: Species, state: State) -> dict[str, str]:
        item = _found(state, self.source, Field, Species)
        if getattr(item, "per", "cell") != "cell":
            raise ModelError(f"{self.source} is the same all over a world. Sense it with Here.")
        return {self.source: getattr(item, "unit", "1")}

    def _bind(self, binder: SenseBinder) -> Iterator[Kernel]:
        reach = max(map(metres, self.distances), default=0.0)
        points = {"pattern": self._pattern, "rises": self._rises, "reach": reach}
        source = binder.source(self.source)
        # A masked cell holds 0 in SI, which is not the 0 of a unit such as degC.
        skips = Constant(bool(source["zero"]) and binder.batch.grid.mask is not None)
        yield binder.kernel(kernels.around, self, skips_masked=skips, **points, **source)


@dataclass(frozen=True, repr=False)
class _Locating(Sense):
    """A sense of where something is. In a brain that goes up and down, it tells the height too."""

    vertical: bool | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if not isinstance(self.vertical, bool | None):
            name = type(self).__name__
            raise ModelError(f"vertical is True or False for {name}, but got {self.vertical!r}.")

    @property
    def _needs_depth(self) -> bool:
        return bool(self.vertical)

    def _with_depth(self) -> Sense:
        return replace(self, vertical=self.vertical is not False)


@dataclass(frozen=True, repr=False)
class Nearest(_Locating):
    """The nearest `number` records of a species within a radius, the nearest first.

    Each gives its nearness, from 1 at the animal to 0 at the radius, and the cosine and sine of its
    bearing. Where there is nobody, all three are 0. On a 3-D grid the radius is that of a sphere,
    and the bearing is a unit vector's parts ahead and to the left.

    Args:
        radius: Such as "50 m".
        vertical: Whether to give its upward part too. By default, if the brain goes up and down.
        unless: A yes-or-no trait. While it holds, this sense gives zeros.
    """

    species: str
    radius: str
    number: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        number = whole_number(self.number, "number", 1, 100)
        self._set(radius=_length(self.radius, "The radius of Nearest"), number=number)

    @property
    def inputs(self) -> tuple[str, ...]:
        ranks = [f"{self.species} {n + 1}" for n in range(self.number)]
        parts = (f"nearness within {self.radius}", "ahead", "left", *["up"] * self._needs_depth)
        return tuple(f"{rank}: {part}" for rank in ranks for part in parts)

    def _sources(self, species: Species, state: State) -> dict[str, str]:
        return {_found(state, self.species, Species).name: "1"}

    def _bind(self, binder: SenseBinder) -> Iterator[Kernel]:
        others = binder.others(self.species) | {"parts": Constant(3 + self._needs_depth)}
        yield binder.kernel(kernels.nearest, self, reach=metres(self.radius), **others)


@dataclass(frozen=True, repr=False)
class Rays(Sense):
    """Lines of sight, which end at the first thing in their way.

    Each gives that thing's nearness, from 1 at the animal to 0 at the ray's length, and for each
    of `species` a 1 if it is one of those. Masked cells and the map's edges always block.

    Args:
        length: Such as "50 m".
        number, spread: How many there are, and the degrees that they share, centred ahead.
        pitch: On a 3-D grid, their degrees above the level, from -90 (straight down) to 90.
        terrain: On a 2-D grid, a field of heights. A cell blocks if it is over `eye` above the
            animal's own.
        species: Those that block, each as a disc, or in 3-D a ball, whose radius is `body`.
        unless: A yes-or-no trait. While it holds, this sense gives zeros.
    """

    length: str
    number: int = 8
    _: KW_ONLY
    spread: float = 360
    pitch: float = 0
    terrain: str | None = None
    eye: str = "1 m"
    species: Sequence[str] | str = ()
    body: str = "1 m"

    def __post_init__(self) -> None:
        spread = convert(self.spread, parse_unit("degree"), "The spread of Rays", 180)
        if not 0 < spread <= 360:
            raise ModelError(f"The spread of Rays is up to 360 degrees, but got {self.spread!r}.")
        if not abs(pitch := convert(self.pitch, parse_unit("degree"), "The pitch of Rays")) <= 90:
            raise ModelError(f"The pitch of Rays is -90 to 90 degrees, but got {self.pitch!r}.")
        self._set(
            **{n: _length(getattr(self, n), f"The {n} of Rays") for n in ("length", "eye", "body")},
            number=whole_number(self.number, "number", 1, 360),
            spread=spread,
            pitch=pitch,
            species=(self.species,) if isinstance(self.species, str) else tuple(self.species or ()),
        )

    @property
    def _angles(self) -> np.ndarray:
        middle = 0 if self.spread == 360 else (self.number - 1) / 2
        return (np.arange(self.number) - middle) * self.spread / self.number

    @property
    def inputs(self) -> tuple[str, ...]:
        parts = (f"nearness within {self.length}", *self.species)
        tilt = f", {abs(self.pitch):g}° {'up' if self.pitch > 0 else 'down'}" * bool(self.pitch)
        return tuple(f"ray {bearing(a)}{tilt}: {part}" for part in parts for a in self._angles)

    @property
    def _needs_depth(self) -> bool:
        return bool(self.pitch)

    def _check_grid(self, grid: Grid | None) -> None:
        super()._check_grid(grid)
        if self.terrain is not None and is_deep(grid):
            raise ModelError("terrain is for a 2-D grid. In 3-D, mask the cells under the ground.")

    def _sources(self, species: Species, state: State) -> dict[str, str]:
        found = {_found(state, name, Species).name: "1" for name in self.species}
        if self.terrain is not None:
            terrain = _found(state, self.terrain, Field)
            if terrain.per != "cell" or not parse_unit(terrain.unit).fits(parse_unit("m")):
                raise ModelError(f"Rays needs {self.terrain} as a height in each cell, in m or so.")
            found[self.terrain] = "1"
        return found

    def _bind(self, binder: SenseBinder) -> Iterator[Kernel]:
        level, rise = _unit_vectors(np.array([self.pitch]))[0]
        rays = {
            "rays": self.number,
            "reach": metres(self.length),
            "pattern": _unit_vectors(self._angles) * level,
            "rise": float(rise),
        }
        heights = binder.batch.fields.get(self.terrain or "", np.zeros(1))
        ground = {"heights": heights, "has_heights": self.terrain is not None}
        yield binder.kernel(kernels.rays_to_ground, self, eye=metres(self.eye), **ground, **rays)
        for line, name in enumerate(self.species, 1):
            others = binder.others(name) | {"line": line, "girth": metres(self.body)}
            yield binder.kernel(kernels.rays_to_animals, self, **others, **rays)


@dataclass(frozen=True, repr=False)
class Place(_Locating):
    """Where the animal is on the grid, and which way it faces. It ties a brain to one map.

    Args:
        vertical: Whether to give z too, its height above the bottom of a 3-D grid. By default, if
            the brain goes up and down.
        unless: A yes-or-no trait. While it holds, this sense gives zeros.
    """

    @property
    def inputs(self) -> tuple[str, ...]:
        return "x", "y", "facing east", "facing north", *["z"] * self._needs_depth

    def _sources(self, species: Species, state: State) -> dict[str, str]:
        return {}

    def _units(self, species: Species, state: State) -> list[str]:
        return ["km", "km", "1", "1", *["m"] * self._needs_depth]

    def _bind(self, binder: SenseBinder) -> Iterator[Kernel]:
        yield binder.kernel(kernels.place, self)


@dataclass(frozen=True, repr=False)
class Picture(Sense):
    """The classical renderer's first-person view, `size` pixels a side, in colours from 0 to 1.

    Args:
        scenery: Which fields are drawn as what. Its `lush` must be known beforehand.
        unless: A yes-or-no trait. While it holds, this sense gives zeros.
    """

    size: int = 8
    _: KW_ONLY
    scenery: Scenery = _DEFAULT_SCENERY

    def __post_init__(self) -> None:
        scenery = Scenery(**self.scenery) if isinstance(self.scenery, dict) else self.scenery
        if not isinstance(scenery, Scenery):
            raise ModelError(f"scenery must be an ss.render.Scenery, but got {scenery!r:.60}.")
        self._set(size=whole_number(self.size, "size", 2, 32), scenery=scenery)

    @property
    def inputs(self) -> tuple[str, ...]:
        places = product(range(self.size), range(self.size), ("red", "green", "blue"))
        return tuple(f"picture at {row}, {column}: {band}" for row, column, band in places)

    def _check_grid(self, grid: Grid | None) -> None:
        super()._check_grid(grid)
        if is_deep(grid):
            raise ModelError("pictures are drawn of 2-D grids only. In 3-D, use Rays or Around.")

    def _sources(self, species: Species, state: State) -> dict[str, str]:
        animals = [item for item in state.values() if isinstance(item, Species)]
        shown = [f"{s.name}.{t}" for s in animals for t in ("heading", *FEEDING) if t in s.traits]
        fields = filter(None, self.scenery._parts(state).values())
        return dict.fromkeys([*(s.name for s in animals), *shown, *fields], "1")

    def _bind(self, binder: SenseBinder) -> Iterator[Any]:
        yield PictureKernel(binder, self.size, self.scenery, self.unless)


SENSES: dict[str, type[Sense]] = {
    kind.__name__: kind for kind in (Around, Here, Nearest, Own, Picture, Place, Rays, TimeOfDay)
}


def scalar_trait(species: Species, name: str) -> Trait:
    known = [n for n, trait in species.traits.items() if not trait.size]
    if name not in known:
        raise ModelError(
            f"{species.name} has no trait {name!r} that is one number. {suggest(name, known)}"
        )
    return species.traits[name]


def bearing(degrees: float) -> str:
    turn = round(math.remainder(degrees, 360), 1)
    named = {0: "ahead", 180: "behind"}.get(abs(turn))  # type: ignore[call-overload]
    return named or f"{abs(turn):g}° {'left' if turn > 0 else 'right'}"


def metres(length: str) -> float:
    return convert(length, parse_unit("m"), "A length")


def _length(value: Any, what: str) -> str:
    if not (length := convert(value, parse_unit("m"), what, 10)) > 0:
        raise ModelError(f"{what} must be more than 0 m, but got {value!r}.")
    return f"{length:.10g} m"


def _lengths(values: Any, what: str) -> tuple[str, ...]:
    listed = values if isinstance(values, list | tuple) else [values]
    return tuple(_length(value, what) for value in listed)


def _unit_vectors(degrees: np.ndarray) -> np.ndarray:
    return np.stack([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))], 1).round(15)


def _found(state: State, name: str, *kinds: type) -> Any:
    known = [n for n, s in state.items() if isinstance(s, kinds) and not getattr(s, "size", None)]
    if name not in known:
        wanted = " or ".join("scalar field" if kind is Field else "species" for kind in kinds)
        raise ModelError(f"the model has no {wanted} {name!r}. {suggest(name, known)}")
    return state[name]
