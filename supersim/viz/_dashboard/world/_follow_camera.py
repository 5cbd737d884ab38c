"""A camera on one animal of the watched world, and the keys that steer it."""

import cmath
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from supersim import Model, ModelError, Simulation
from supersim.core.units import parse_unit
from supersim.drawing import Geometry
from supersim.engine.rules import acts, movers
from supersim.render import Camera, Renderer
from supersim.viz._dashboard.world._scene import DisplaySettings
from supersim.viz._dashboard.world._world import LiveWorld, animal_name
from supersim.viz.plots._film import RENDERERS, counters

_PER_STEP, _SIZE, _CELLS = 6, 320, 12  # frames, pixels, and the cells across a view from above
_WAYS = {"up": 1j, "down": -1j, "left": -1, "right": 1}


@dataclass(frozen=True)
class FollowSettings:
    species: str
    view: str
    kind: str
    renderer: Renderer | None
    is_steered: bool


class FollowCamera:
    def __init__(self) -> None:
        self._keys, self._frame, self._news = set[str](), _PER_STEP, ""
        self._live: Simulation | None = None
        self._reports = ""

    def choose(
        self, world: LiveWorld, display: DisplaySettings, choice: FollowSettings, skip: bool
    ) -> None:
        """It takes the animal that is followed under Watch, if there is one."""
        known = np.sort(world.main.batch.tables[choice.species]["id"]).tolist()
        if not known:
            raise ModelError(f"No {choice.species} is alive. Release some, or press Reset.")
        is_kept = display.followed is not None and display.followed[1] in known
        number = known.index(display.followed[1]) + skip if display.followed and is_kept else 0
        pace, live = Geometry.of(world.model.grid).unit_length, world.main.simulation
        camera = Camera(
            live,
            choice.view,
            follow=(choice.species, known[number % len(known)]),
            size=_SIZE,
            span=_CELLS * pace if choice.view == "top" else None,
            renderer=choice.renderer,
            steps=RENDERERS[choice.kind][0] or 1,
        )
        if self._live is live:  # so that places stay as they were, and animals face as they did
            camera._continue_from(self._camera)
        self._camera: Camera = camera
        self._live = live
        self._choice, self._frame, self._counters = choice, _PER_STEP, counters(self._camera)
        display.followed = self._camera.following[0]

    def advance(self, world: LiveWorld, keys: set[str]) -> None:
        """By a frame. A key counts if it was down at any time since the last step."""
        self._keys |= keys
        if self._frame < _PER_STEP:
            self._frame += 1
            return
        (species, key), model = self._camera.following[0], world.model
        table = world.main.batch.tables[species]
        if not world.failure:
            if self._choice.is_steered and key in table["id"] and movers(model, species):
                world.intervene("steer", species, key, **self._steering(model, species))
            if species in world.step():
                self._news = f"{species} died out. Release some, or press Reset."
            self._reports = " ".join(world.reports)
        self._news = world.failure or self._news
        if not self._news and key not in table["id"]:
            self._news = f"Your {species} has died. Press Go to take over the nearest."
        self._frame, self._keys, self._counters = 1, set(), counters(self._camera)

    def picture(self, display: DisplaySettings) -> tuple[np.ndarray, dict[str, Any]]:
        pixels = self._camera.frame(share=self._frame / _PER_STEP).values[0]
        species, key = display.followed = self._camera.following[0]
        table = self._camera._simulation._batches[0].tables[species]
        own = [f"○ {animal_name(species, key)}"]
        for row in np.flatnonzero(table["id"] == key):
            for name, trait in [*table.species.traits.items()][:3]:
                unit, value = parse_unit(trait.unit), table[name][row]
                if trait.kind is float and not trait.size:
                    own.append(f"{name} {unit.show(float(f'{unit.from_si(value):.3g}'))}")
        news, reports, self._news, self._reports = self._news, self._reports, "", ""
        return pixels, {
            "words": [*self._counters, (",  ".join(own), "#555555")],
            "label": RENDERERS[self._choice.kind][1],
            "step": self._camera._simulation._steps,
            "news": news,
            "reports": reports,
        }

    def _steering(self, model: Model, species: str) -> dict[str, Any]:
        known = acts(model, model.state[species])  # type: ignore[arg-type]
        way = complex(sum(_WAYS.get(key, 0) for key in self._keys))
        if "act" in self._keys and known:
            return {"act": known[0]}
        if way and self._choice.view != "top":
            turn = way.real * -math.pi / 4 if way.imag >= 0 else math.pi
            way = cmath.rect(1, self._camera._shots(self._camera._now).poses[0, 2] + turn)
        way = way and way / abs(way) * _stride(model, species)
        return {"east": round(way.real, 9), "north": round(way.imag, 9)}


def _stride(model: Model, species: str) -> float:
    """In metres: what its speed allows in a step, or else a cell."""
    speed = model.parameters.get(f"{species}.speed")
    if speed is None or isinstance(speed.value, str) or not speed.value:
        return Geometry.of(model.grid).unit_length
    unit = parse_unit(speed.unit)
    is_speed = unit.fits(parse_unit("m/s"))
    return (
        unit.to_si(speed.value) * (model._dt or 0)
        if is_speed
        else Geometry.of(model.grid).unit_length
    )
