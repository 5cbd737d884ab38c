"""`Camera`: pictures of a live simulation. It only looks, and never changes a world."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator
from dataclasses import replace
from numbers import Real
from typing import Any, Protocol

import numpy as np
import xarray as xr

from supersim import ModelError, Simulation
from supersim.core import suggest, whole_number
from supersim.core.units import convert, parse_unit
from supersim.drawing._classical import VIEWS, Shots, land, picture
from supersim.drawing._scene import Geometry, Scene, resolved, scene_of, species_in
from supersim.drawing._scenery import Scenery
from supersim.engine.stages import one_torch_thread

#: Rows, columns, and scene units in a pixel.
Shape = tuple[int, int, float]
_SIZE, _MOST_PIXELS, _MOST_GENERATED = 256, 2048, 1024
_SPAN = 12  # scene units across a view from above that follows an animal


class LandRenderer:
    """The base class of what a camera may use in place of the classical renderer's land."""

    #: With the `model` and the `scenery` that it is for, the `size` and `pixel` at which it draws,
    #: the `maps` that it reads, and the parts of a scene that it has been `shown`.
    _about: dict[str, Any]

    def _start(self, simulation: Simulation, view: str, steps: int, memory: bool) -> LandSession:
        """Check that it suits this model and view, and begin to draw."""
        raise NotImplementedError


class LandSession(Protocol):
    def land(self, scene: Scene, shots: Shots) -> np.ndarray:
        """As the classical `land`."""

    def continue_from(self, other: Any) -> None:
        """Take over what another session remembers of the same worlds, if it can."""


class Camera:
    """Draws every world of a simulation, as it stands whenever `frame` is called.

    Args:
        view: "top", with north up, or "first-person".
        follow: A species, for one of its animals in each world; or (species, id); or a list of
            those. Without it, the view from above is the whole world, and the first-person view is
            that of the first species.
        size: Pixels along the longer side.
        span: The distance across a view from above, such as "200 m".
        scenery: Which fields are drawn as what. By default, it goes by their names.
        renderer: Generate the land with this, and do not draw it. It draws at the scale that it
            learned, and the result is enlarged to `size`.
        steps: Of its sampler, up to 4. With 1, its student draws.
        memory: Whether it remembers places. If not, it knows only the last frame.

    Attributes:
        scenery: With every guess made.
    """

    def __init__(
        self,
        simulation: Simulation,
        view: str = "top",
        *,
        follow: str | tuple[str, int] | list[Any] | None = None,
        size: int | None = None,
        span: str | float | None = None,
        scenery: Scenery | None = None,
        renderer: LandRenderer | None = None,
        steps: int = 4,
        memory: bool = True,
    ) -> None:
        if not isinstance(simulation, Simulation):
            raise ModelError(f"A Camera needs an ss.Simulation, but got {simulation!r:.60}.")
        check_view(view)
        if not isinstance(scenery, Scenery | None):
            raise ModelError(f"scenery must be an ss.render.Scenery, but got {scenery!r:.60}.")
        self._simulation, self._view, model = simulation, view, simulation.model
        has_scenery, card = scenery is not None, None
        self._maps: dict[str, str | None] = {}
        self._session: LandSession | None = None
        if isinstance(renderer, LandRenderer):
            self._session = renderer._start(simulation, view, steps, bool(memory))
            card = renderer._about
            self._maps, scenery = card["maps"], scenery or Scenery(**card["scenery"])
        elif renderer is not None:
            raise ModelError(
                f"renderer must be an ss.render.Renderer, but got {renderer!r:.60}. Get one from "
                "ss.scenarios.renderer, ss.render.train or Renderer.load."
            )
        self.scenery = resolved(scenery or Scenery(), simulation._batches)
        self._before = self._now = self._captured()
        species = species_in(model)
        follow = species[0] if follow is None and view != "top" and species else follow
        self._viewers = None if follow is None else _Viewers(follow, species, self._now)
        geometry, is_whole = self._now.geometry, follow is None
        self._drawn, self._shown = _shapes(geometry, view, is_whole, size, span, card)
        if card:
            self._warn_if_unseen(card, has_scenery)

    @property
    def following(self) -> list[tuple[str, int]]:
        """The species and id of each viewer. When one dies, the nearest of its kind takes over."""
        return list(self._viewers or ())

    def frame(self, *, at: Any = None, share: float = 1.0) -> xr.DataArray:
        """Colours from 0 to 255, along `viewer`, `row`, `column` and `band`.

        Args:
            at: Look from (x, y, angle) instead: map coordinates, and degrees to the left of east.
            share: Show the world only so far along from where it stood at the last step drawn.
        """
        scene = self._scene(share)
        shots = self._shots(scene, at)
        image = self._session.land(scene, shots) if self._session else None
        if self._shown != self._drawn:  # before the animals are drawn, so that they stay sharp
            rows, columns, pixel = self._shown
            image = _resized(land(scene, shots) if image is None else image, rows, columns)
            shots = replace(shots, rows=rows, columns=columns, pixel=pixel)
        if at is not None:  # from elsewhere, a viewer is seen like any other
            shots = replace(shots, viewers=0 * shots.viewers)
        return xr.DataArray(
            picture(scene, shots, image),
            dims=("viewer", "row", "column", "band"),
            attrs={"view": self._view, "generated": int(self._session is not None)},
        )

    def frames(self, count: int, *, per_step: int = 1) -> Iterator[xr.DataArray]:
        """The present, and then the frames that follow as it steps the simulation.

        Args:
            count: The number of frames.
            per_step: How many of them each step is spread over.
        """
        count, per_step = whole_number(count, "count", 1), whole_number(per_step, "per_step", 1)

        def each() -> Iterator[xr.DataArray]:
            for number in range(count):
                if number and (number - 1) % per_step == 0:
                    self._simulation.step()
                yield self.frame(share=((number - 1) % per_step + 1) / per_step)

        return each()

    def _continue_from(self, other: Camera) -> None:
        """Go on from where another camera on the same worlds left off."""
        self._before, self._now = other._before, other._now
        if self._session and other._session:
            self._session.continue_from(other._session)

    def _captured(self) -> Scene:
        live = self._simulation
        return scene_of(live._batches, self.scenery, float(live._steps), self._maps)

    def _scene(self, share: float = 1.0) -> Scene:
        if not (isinstance(share, Real) and 0 <= float(share) <= 1):
            raise ModelError(f"share must be from 0 to 1, but got {share!r}.")
        scene = self._captured()
        if scene.time != self._now.time:
            self._before = self._now
        self._now = scene.following(self._before)
        return self._now if share == 1 else self._now.since(self._before, share)

    def _shots(self, scene: Scene, at: Any = None) -> Shots:
        if self._viewers is not None:
            poses, worlds, ids = self._viewers.poses(scene), self._viewers.worlds, self._viewers.ids
        else:
            worlds = np.arange(len(scene.keys))
            poses, ids = np.tile(scene.geometry.middle_pose, (len(worlds), 1)), 0 * worlds
        if at is not None:
            poses[:] = self._pose(at, scene.geometry)
        rows, columns, pixel = self._drawn
        if self._view == "top":  # on whole pixels, so that nothing shimmers as it moves
            halves = np.array([columns, rows]) % 2 / 2
            poses[:, :2] = (np.round(poses[:, :2] / pixel - halves) + halves) * pixel
        threads = self._simulation._program.workers.threads
        return Shots(self._view, rows, columns, pixel, worlds, poses, ids, threads)

    def _pose(self, at: Any, geometry: Geometry) -> list[float]:
        if not isinstance(at, tuple | list | np.ndarray) or len(at) not in (2, 3):
            raise ModelError(f"at is (x, y) or (x, y, angle), but got {at!r:.60}.")
        grid, metre = self._simulation.model.grid, parse_unit("m")
        corner = grid.origin if grid else (0, 0)
        place = geometry.scaled(*(convert(at[n], metre, "at") - corner[n] for n in (0, 1)))
        place = np.where(geometry.wraps, place % geometry.lengths, place)
        if (np.abs(place - geometry.lengths / 2) > geometry.lengths).any():
            raise ModelError(f"at={at!r} is far from the grid. Give it in map coordinates.")
        return [*place, math.radians(convert([*at, 90][2], parse_unit("degree"), "The angle"))]

    def _warn_if_unseen(self, card: dict[str, Any], has_scenery: bool) -> None:
        """Of parts that training never showed, even if the renderer's scenery omits them."""
        batches, found = self._simulation._batches, parts_shown(self._now)
        if not (has_scenery or self._maps):
            found |= parts_shown(scene_of(batches, resolved(Scenery(), batches), 0))
        for part in sorted(found - {*card["shown"]}):
            warnings.warn(
                f"The renderer of {card['model']} never saw {part}, and may draw this "
                "world wrongly. Train one on it.",
                stacklevel=3,
            )


def check_view(view: Any) -> None:
    if view not in VIEWS:
        raise ModelError(f"There is no view {view!r}. {suggest(view, VIEWS)}")


def parts_shown(scene: Scene) -> set[str]:
    """The parts of a scene that a learned renderer can draw only if it was trained on them."""
    if scene.maps is not None:
        return set()
    names = "hills", "vegetation", "water", "", "masked cells", "rain", "snow", "an edge"
    ground, weather = np.ravel(scene.ground.any((0, 1, 2))), np.ravel(scene.weather.any(0))
    found = [*ground, *weather, not all(scene.geometry.wraps)]
    return {name for name, is_there in zip(names, found, strict=True) if name and is_there}


def _resized(image: np.ndarray, rows: int, columns: int) -> np.ndarray:
    import torch

    with one_torch_thread():
        planes, shrinks = torch.from_numpy(image).permute(0, 3, 1, 2), columns < image.shape[2]
        planes = torch.nn.functional.interpolate(
            planes, (rows, columns), mode="bilinear", antialias=shrinks
        )
        return planes.permute(0, 2, 3, 1).contiguous().numpy()


def _shapes(
    geometry: Geometry, view: str, is_whole: bool, size: Any, span: Any, card: dict[str, Any] | None
) -> tuple[Shape, Shape]:
    """The shape at which the land is drawn, and that of a frame."""
    size = None if size is None else whole_number(size, "size", 16, _MOST_PIXELS)
    own, pixel = (card["size"], card["pixel"]) if card else (_SIZE, 0)
    if view != "top":
        if span is not None:
            raise ModelError("span is for the view from above.")
        shown = size or own, size or own, 1.0
        return (own, own, 1.0) if card else shown, shown
    extent = geometry.lengths if is_whole else np.full(2, own * pixel or _SPAN)
    if span is not None:
        extent = np.full(2, convert(span, parse_unit("m"), "span", 200) / geometry.unit_length)
        if not 0.1 <= extent[0] <= 4 * max(*geometry.lengths, _SPAN):
            raise ModelError(f"span must be from a tenth of a cell to four worlds, not {span!r}.")
    if card is None:
        return (_shape_of(extent, size or own),) * 2
    columns, rows = (int(n) for n in np.ceil(extent / pixel / 4 - 1e-9) * 4)
    if max(rows, columns) > _MOST_GENERATED:
        most = _MOST_GENERATED * pixel * geometry.unit_length
        raise ModelError(
            f"At the scale that it learned, this renderer can cover {most:g} m. Give a smaller "
            "span, or follow an animal."
        )
    extent = np.array([columns, rows]) * pixel
    return (rows, columns, pixel), _shape_of(extent, size or max(rows, columns))


def _shape_of(extent: np.ndarray, size: int) -> Shape:
    pixel = float(extent.max() / size)
    columns, rows = np.maximum(np.round(extent / pixel), 1)
    return int(rows), int(columns), pixel


class _Viewers:
    """The animals that a camera follows. With none of a kind left, its view stays put."""

    def __init__(self, follow: Any, species: list[str], scene: Scene) -> None:
        self._species, chosen = species, []
        for one in follow if isinstance(follow, list) else [follow]:
            name, key = one if isinstance(one, tuple) and len(one) == 2 else (one, None)
            if not isinstance(name, str) or name not in species:
                raise ModelError(
                    f"There is no species {name!r:.40} to follow. {suggest(name, species)}"
                )
            kind = species.index(name)
            if key is None:
                chosen += [(world, kind, 0) for world in range(len(scene.keys))]
            elif len(worlds := scene.worlds[(scene.kinds == kind) & (scene.ids == key)]):
                chosen += [(world, kind, key) for world in worlds]
            else:
                raise ModelError(f"No {name} has the id {key!r}. See simulation.individuals.")
        if not chosen:
            raise ModelError("follow is empty. Name a species, or leave it out.")
        self.worlds, self._kinds, self.ids = np.array(chosen, np.int64).T.copy()
        self._poses = np.tile(scene.geometry.middle_pose, (len(chosen), 1))
        self.poses(scene)

    def __iter__(self) -> Any:
        return ((self._species[k], int(key)) for k, key in zip(self._kinds, self.ids, strict=True))

    def poses(self, scene: Scene) -> np.ndarray:
        facing = scene.facing()
        for n, (world, kind) in enumerate(zip(self.worlds, self._kinds, strict=True)):
            first, last = scene.starts[world : world + 2]
            rows = first + np.flatnonzero(scene.kinds[first:last] == kind)
            if len(rows):
                gaps = scene.geometry.shortest(scene.animals[rows, :2] - self._poses[n, :2])
                row = rows[np.where(scene.ids[rows] == self.ids[n], -1, np.hypot(*gaps.T)).argmin()]
                self.ids[n], self._poses[n] = scene.ids[row], [*scene.animals[row, :2], facing[row]]
        return self._poses.copy()
