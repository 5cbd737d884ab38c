"""The live maps and series, on one canvas.

Bokeh repaints thousands of markers and four sets of axes too slowly, so `screen.js` draws them.
"""

import math
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import param
from panel.reactive import ReactiveHTML

from supersim import Grid, Model
from supersim.core import rgb
from supersim.drawing import species_in
from supersim.viz._dashboard.world._scene import DisplaySettings, MapLayers, length, scene
from supersim.viz._dashboard.world._world import LiveWorld, animal_name
from supersim.viz.plots._maps import limits
from supersim.viz.plots._style import (
    MASKED,
    Palette,
    as_numbers,
    moment,
    ramp,
    time_axis,
    with_unit,
)

_GLYPHS, _INK = "●▲■◆▼", "#222222"
_POINTS, _TRAIL = 400, 40


class Screen(ReactiveHTML):
    frame = param.Dict({})
    #: The number of the last frame that the browser has drawn, and where on the map it was clicked.
    drawn = param.Integer()
    clicked = param.List()
    # Panel delays other changes by 50 ms. A click must wait too, or it overtakes a choice of tool.
    _priority_changes: ClassVar[list[str]] = ["drawn"]

    _template = """
    <div id="screen" style="width:100%">
    <div id="words" class="words" style="height:36px;line-height:18px;padding-left:10px;
     white-space:pre-wrap;overflow:auto"></div>
    <canvas id="canvas" class="screen" role="img" aria-label="The world, and its totals"
     style="display:block;width:100%;
     height:clamp(420px, 100vh - 215px, 820px);touch-action:none"></canvas>
    </div>
    """
    _scripts: ClassVar[Any] = {
        "render": Path(__file__).with_name("screen.js").read_text(encoding="utf-8"),
        "frame": "state.show()",
    }


class FrameBuilder:
    """Makes a world into what `Screen` draws. It remembers colour scales and trails."""

    def __init__(self, model: Model, palette: Palette) -> None:
        self._model, self._palette, self._species = model, palette, species_in(model)
        self._seen: dict[str, tuple[float, float]] = {}
        self._trails: dict[tuple[str, Any], list[list[float]]] = {}

    def frame(self, world: LiveWorld, display: DisplaySettings) -> dict[str, Any]:
        stride = 2 ** max(0, math.ceil(math.log2((world.steps + 1) / _POINTS)))
        steps = np.r_[np.arange(0, world.steps, stride), world.steps]
        end = 50 * 1.5 ** max(0, math.ceil(math.log((world.steps + 1) / 50, 1.5)))
        times = world.times(np.r_[steps, end])
        x, across = time_axis(times)
        x = as_numbers(x)
        plots, outputs = [], world.main.outputs
        for name in display.series:
            column = list(outputs).index(name)
            lines = [branch.history[steps, column] for branch in world.branches.values()]
            label = with_unit(name.removesuffix(".total"), outputs[name].unit.text)
            colour, span = self._palette[name], _rounded(*limits(np.concatenate(lines)))
            plots.append({"label": label, "colour": colour, "span": span, "lines": lines})
        scenes = {n: scene(b.batch, display) for n, b in world.branches.items() if self._model.grid}
        return {
            "step": world.steps,
            "series": {"x": x[:-1], "end": float(x[-1]), "label": across, "plots": plots},
            "words": self._words(moment(times[-2]), world, display, scenes.get("with")),
            **(self._maps(scenes, display) if scenes else {"scenes": []}),
        }

    def _maps(self, scenes: dict[str, MapLayers], display: DisplaySettings) -> dict[str, Any]:
        grid, ground, drawn = self._model.grid, display.background, []
        assert grid is not None
        low, high = span = self._span(ground, [one.image for one in scenes.values()])
        colours = _shades(self._palette[ground] if ground else "#888888", bool(display.species))
        self._trails = {key: t for key, t in self._trails.items() if key[1] == display.followed}
        for branch, one in scenes.items():
            levels = np.nan_to_num(((one.image - low) / (high - low)).clip(0, 1) * 254, nan=255)
            layers = [_layer(levels, colours)]
            for name, density in one.densities.items():
                tint = np.c_[np.tile(rgb(self._palette[name]), (256, 1)), np.linspace(0, 170, 256)]
                layers.append(_layer(255 * density, _packed(tint)))
            dots = [self._dots(name, places, grid) for name, places in one.dots.items()]
            title = f"{branch.capitalize()} your changes" * (len(scenes) > 1)
            trail = self._trail(branch, one, display)
            drawn.append({"title": title, "layers": layers, "dots": dots, "trail": trail})
        extent = [*grid.origin[:2], *(length(grid, axis) for axis in "xy")]
        unit, scale = ("km", 1000) if max(extent[2:]) >= 5000 else ("m", 1)
        label = with_unit(ground, self._model._recordable[ground].unit.text) if ground else ""
        about = {"extent": [side / scale for side in extent], "unit": unit}
        return {"scenes": drawn, "map": about | {"span": span, "label": label}}

    def _dots(self, species: str, places: tuple[Any, Any], grid: Grid) -> dict[str, Any]:
        colour = int(_packed(np.r_[rgb(self._palette[species]), 255])[0])
        shares = (65535 * at / length(grid, axis) for axis, at in zip("xy", places, strict=True))
        x, y = (own.astype(np.uint16) for own in shares)
        return {"shape": self._species.index(species), "colour": colour, "x": x, "y": y}

    def _span(self, ground: str, images: list[np.ndarray]) -> tuple[float, float]:
        """The field's bounds, or else all that it has shown since the start."""
        item = self._model.state.get(ground)
        low, high = getattr(item, "low", None), getattr(item, "high", None)
        if low is not None and high is not None and high > low:
            return float(low), float(high)
        values = np.concatenate([*(image.ravel() for image in images), self._seen.get(ground, ())])
        if (present := values[np.isfinite(values)]).size:
            self._seen[ground] = present.min(), present.max()
        return _rounded(*limits(present))

    def _trail(self, branch: str, one: MapLayers, display: DisplaySettings) -> list[list[float]]:
        grid = self._model.grid
        if one.followed is None or grid is None:
            return []
        now = [
            float(one.followed[a] - start) / length(grid, a)
            for a, start in zip("xy", grid.origin, strict=False)
        ]
        past = self._trails.get((branch, display.followed), [])[-_TRAIL:]
        has_wrapped = past and abs(np.subtract(now, past[-1])).max() > 0.5
        self._trails[branch, display.followed] = trail = [now] if has_wrapped else [*past, now]
        return trail

    def _words(
        self, time: str, world: LiveWorld, display: DisplaySettings, main: MapLayers | None
    ) -> list[list[str]]:
        words = [[time, _INK]]
        totals = dict(zip(world.main.outputs, world.main.history[-1], strict=True))
        for number, name in enumerate(self._species):
            mark = "▒" if main and name in main.densities else _GLYPHS[number % len(_GLYPHS)]
            count = f"{totals[f'{name}.total']:,.0f}".replace("nan", "unknown")
            words += [[f"      {mark} ", self._palette[name]], [f"{name} {count}", _INK]]
        if display.followed and main:
            species: Any = self._model.state[display.followed[0]]
            units = dict.fromkeys("xyz", "m") | {name: t.unit for name, t in species.traits.items()}
            traits = (main.followed or {}).items()
            about = ",  ".join(f"{with_unit(n, units.get(n))} {_shown(v)}" for n, v in traits)
            name = animal_name(*display.followed)
            words.append([f"\n○ {name}:  {about or 'has died'}", "#555555"])
        return words


def _layer(levels: np.ndarray, colours: np.ndarray) -> dict[str, Any]:
    pixels = levels[::-1].astype(np.uint8).ravel()
    return {"levels": pixels, "shape": levels.shape, "colours": colours}


@cache
def _shades(colour: str, is_pale: bool) -> np.ndarray:
    shades = ramp(colour, 0.42 if is_pale else 1.45)
    return _packed(np.array([[*rgb(shade), 255] for shade in [*shades[:255], MASKED]]))


def _packed(rgba: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(rgba, np.uint8).view("<u4").ravel()


def _rounded(low: float, high: float) -> tuple[float, float]:
    """A range with round ends that holds this one, so that axes and colours seldom shift."""
    step = 10.0 ** math.floor(math.log10(max(high - low, 1e-6 * abs(high), 1e-300))) / 2
    first, last = math.floor(low / step), math.ceil(high / step - 1e-9)
    return first * step, max(last, first + 1) * step


def _shown(value: Any) -> str:
    values = np.ravel(value)
    words = [
        (f"{v:,.0f}" if abs(v) >= 1e4 else f"{v:.4g}") if values.dtype.kind == "f" else str(v)
        for v in values[:4]
    ]
    return " ".join(words) + " …" * (len(values) > 4)
