"""`Camera`: pictures of a live simulation. It only looks, and never changes a world."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator
from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from supersim.core._errors import ModelError, suggest, whole_number
from supersim.core.model._model import Model
from supersim.core.model._state import Field
from supersim.core.units._units import convert, parse_unit
from supersim.drawing._classical import VIEWS, Shots, land, picture
from supersim.drawing._scene import Geometry, Scene, scene_of, settled, species_in
from supersim.drawing._scenery import Scenery
from supersim.drawing._viewers import Viewers
from supersim.engine._simulation import Simulation
from supersim.learned.renderer._renderer import Renderer

if TYPE_CHECKING:
    from supersim.learned.renderer._session import RendererSession

#: Rows, columns, and the paces in a pixel.
Shape = tuple[int, int, float]
_SIZE, _MOST_PIXELS, _MOST_GENERATED = 256, 2048, 1024
_SPAN = 12  # paces across a view from above that follows an animal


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
        renderer: Renderer | None = None,
        steps: int = 4,
        memory: bool = True,
    ) -> None:
        if not isinstance(simulation, Simulation):
            raise ModelError(f"A Camera needs an ss.Simulation, but got {simulation!r:.60}.")
        check_view(view)
        if not isinstance(scenery, Scenery | None):
            raise ModelError(f"scenery must be an ss.render.Scenery, but got {scenery!r:.60}.")
        self._simulation, self._view, model = simulation, view, simulation.model
        is_told = scenery is not None
        self._maps: dict[str, str | None] = {}
        self._session: RendererSession | None = None
        if renderer is not None:
            from supersim.learned.renderer._session import RendererSession

            renderer = _suited(renderer, model, view)
            steps, self._maps = whole_number(steps, "steps", 1, 4), renderer._about["maps"]
            self._session = RendererSession(renderer._network, steps, bool(memory), simulation.seed)
            scenery = scenery or renderer._scenery
        self.scenery = settled(scenery or Scenery(), simulation._batches)
        self._before = self._now = self._captured()
        species = species_in(model)
        follow = species[0] if follow is None and view != "top" and species else follow
        self._viewers = None if follow is None else Viewers(follow, species, self._now)
        self._drawn, self._shown = _shapes(
            self._now.geometry, view, follow is None, size, span, renderer
        )
        if renderer is not None:
            self._warn_if_strange(renderer, is_told)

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
            from supersim.learned.renderer._session import resized

            rows, columns, pixel = self._shown
            image = resized(land(scene, shots) if image is None else image, rows, columns)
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
        if self._session and other._session and self._session.network is other._session.network:
            other._session.steps, self._session = self._session.steps, other._session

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
            poses, ids = np.tile(scene.geometry.outlook, (len(worlds), 1)), 0 * worlds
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
        place = geometry.paces(*(convert(at[n], metre, "at") - corner[n] for n in (0, 1)))
        place = np.where(geometry.wraps, place % geometry.lengths, place)
        if (np.abs(place - geometry.lengths / 2) > geometry.lengths).any():
            raise ModelError(f"at={at!r} is far from the grid. Give it in map coordinates.")
        return [*place, math.radians(convert([*at, 90][2], parse_unit("degree"), "The angle"))]

    def _warn_if_strange(self, renderer: Renderer, is_told: bool) -> None:
        """Also of what the classical renderer would show, and this one leaves out."""
        batches, found = self._simulation._batches, parts_shown(self._now)
        if not (is_told or self._maps):
            found |= parts_shown(scene_of(batches, settled(Scenery(), batches), 0))
        for part in sorted(found - {*renderer._about["shown"]}):
            warnings.warn(
                f"The renderer of {renderer._about['model']} never saw {part}, and may draw this "
                "world wrongly. Train one on it.",
                stacklevel=3,
            )


def check_view(view: Any) -> None:
    if view not in VIEWS:
        raise ModelError(f"There is no view {view!r}. {suggest(view, VIEWS)}")


def parts_shown(scene: Scene) -> set[str]:
    """Of those that a renderer must have met, to draw them."""
    if scene.maps is not None:
        return set()
    names = "hills", "vegetation", "water", "", "masked cells", "rain", "snow", "an edge"
    ground, weather = np.ravel(scene.ground.any((0, 1, 2))), np.ravel(scene.weather.any(0))
    found = [*ground, *weather, not all(scene.geometry.wraps)]
    return {name for name, is_there in zip(names, found, strict=True) if name and is_there}


def _suited(renderer: Any, model: Model, view: str) -> Renderer:
    if not isinstance(renderer, Renderer):
        raise ModelError(
            f"renderer must be an ss.render.Renderer, but got {renderer!r:.60}. Get one from "
            "ss.scenarios.renderer, ss.render.train or Renderer.load."
        )
    if renderer.view != view:
        raise ModelError(f"This renderer draws the {renderer.view} view, and not the {view} one.")
    fields = {n: f for n, f in model.state.items() if isinstance(f, Field) and not f.size}
    for name, unit in renderer._about["maps"].items():
        if name not in fields:
            raise ModelError(
                f"This renderer draws a map {name!r}, but {model.name} has no such scalar field. "
                f"{suggest(name, fields)}"
            )
        if unit and not parse_unit(unit).fits(parse_unit(fields[name].unit)):
            raise ModelError(
                f"This renderer learned {name} in {unit}, but here it is in {fields[name].unit}."
            )
    return renderer


def _shapes(
    geometry: Geometry, view: str, is_whole: bool, size: Any, span: Any, renderer: Renderer | None
) -> tuple[Shape, Shape]:
    """That at which the land is drawn, and that of a frame."""
    size = None if size is None else whole_number(size, "size", 16, _MOST_PIXELS)
    own, pixel = (renderer._about["size"], renderer._about["pixel"]) if renderer else (_SIZE, 0)
    if view != "top":
        if span is not None:
            raise ModelError("span is for the view from above.")
        shown = size or own, size or own, 1.0
        return (own, own, 1.0) if renderer else shown, shown
    extent = geometry.lengths if is_whole else np.full(2, own * pixel or _SPAN)
    if span is not None:
        extent = np.full(2, convert(span, parse_unit("m"), "span", 200) / geometry.pace)
        if not 0.1 <= extent[0] <= 4 * max(*geometry.lengths, _SPAN):
            raise ModelError(f"span must be from a tenth of a cell to four worlds, not {span!r}.")
    if renderer is None:
        return (_fitted(extent, size or own),) * 2
    columns, rows = (int(n) for n in np.ceil(extent / pixel / 4 - 1e-9) * 4)
    if max(rows, columns) > _MOST_GENERATED:
        raise ModelError(
            f"At the scale that it learned, this renderer can cover "
            f"{_MOST_GENERATED * pixel * geometry.pace:g} m. Give a smaller span, or follow an "
            "animal."
        )
    return (rows, columns, pixel), _fitted(
        np.array([columns, rows]) * pixel, size or max(rows, columns)
    )


def _fitted(extent: np.ndarray, size: int) -> Shape:
    pixel = float(extent.max() / size)
    columns, rows = np.maximum(np.round(extent / pixel), 1)
    return int(rows), int(columns), pixel
