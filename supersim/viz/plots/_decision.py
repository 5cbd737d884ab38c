"""Figures of one animal's next decision."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import holoviews as hv
import numpy as np
import pandas as pd
from scipy.special import softmax

from supersim import Model
from supersim.core.units import parse_unit
from supersim.learned.brains import Around, Nearest, Rays, metres, thinker
from supersim.viz.plots._figure import BLUE, GREY, ORANGE, framed, line
from supersim.viz.plots._style import Palette, ramp

if TYPE_CHECKING:
    from supersim.learned.brains import Decision

_MOST_BARS = 14


def readings(model: Model, species: str, decision: Decision) -> pd.DataFrame:
    """The senses that are not on the picture, in the model's units."""
    brain, rows, column = decision.brain, {}, 0
    units = thinker(model, species)._units(model.state)
    for sense in brain._all_senses:
        for n in range(column, column := column + len(sense.inputs)):
            is_vertical = brain.inputs[n].endswith((", above", ", below", ": up"))
            if is_vertical or not isinstance(sense, Around | Nearest | Rays):
                unit = parse_unit(units[n])
                value = float(decision.senses[n] / unit.scale)
                rows[brain.inputs[n]] = value, unit.text * (unit.text != "1")
    return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="sense"), ["value", "unit"])


def surroundings(model: Model, palette: Palette, decisions: list[Decision]) -> Any:
    """From above, with the animal facing up: what it senses, and the way that it will go."""
    now, layers, column, reach = decisions[0], [], 0, 1.0

    def mark(places: np.ndarray, label: str, colour: str, **style: Any) -> None:
        points = hv.Points((-places.imag, places.real), label=label)
        layers.append(points.opts(color=colour, **style))

    for sense in now.brain.senses:
        span = slice(column, column := column + len(sense.inputs))
        values = now.senses[span]
        if isinstance(sense, Around) and sense.distances:
            is_level, learned = sense._rises == 0, now.brain._learned
            places, values = sense._pattern[is_level] @ [1, 1j], values[is_level]
            least = min(0.0, float(np.min(learned.get("low", now.senses)[span])))
            most = max(0.0, float(np.max(learned.get("high", now.senses)[span])))
            levels = ((values - least) / (most - least or 1.0)).clip(0, 1) * 255
            colours = np.take(ramp(palette[sense.source]), levels.astype(int))
            spots = hv.Points((-places.imag, places.real, colours), vdims="shade")
            outline = {"line_color": GREY, "line_width": 0.5}
            layers.append(spots.opts(color="shade", size=16, show_legend=False, **outline))
            mark(np.array([np.nan + 0j]), sense.source, palette[sense.source], size=12)
            reach = max(reach, abs(places).max())
        elif isinstance(sense, Nearest):
            near, ahead, left = values.reshape(sense.number, -1).T[:3]
            places = (1 - near) * metres(sense.radius) * (ahead + 1j * left)
            places = np.where(near > 0, places, np.nan)
            mark(places, sense.species, palette[sense.species], size=13, marker="diamond")
            reach = max(reach, metres(sense.radius))
        elif isinstance(sense, Rays):
            near, *hits = values.reshape(-1, sense.number)
            ends = (1 - near) * metres(sense.length) * np.exp(1j * np.radians(sense._angles))
            ends *= np.cos(np.radians(sense.pitch))
            rays = hv.Path([[(0, 0), (-end.imag, end.real)] for end in ends])
            layers.append(rays.opts(color=GREY, alpha=0.5))
            for name, flags in zip(sense.species, hits, strict=True):
                mark(np.where(flags > 0, ends, np.nan), name, palette[name], size=10)
            reach = max(reach, metres(sense.length))
    way = _way(model, decisions)
    layers.append(line(-way.imag, way.real, "black", "its way", line_dash="dotted"))
    mark(np.zeros(1, complex), "", "black", size=13, marker="triangle")
    edge = 1.1 * max(reach, abs(way).max())
    size = {"responsive": False, "frame_width": 330, "frame_height": 330, "height": None}
    limits = {"xlim": (-edge, edge), "ylim": (-edge, edge)}
    return framed(hv.Overlay(layers), "to its right (m)", "ahead (m)", **limits, **size)


def chances(decision: Decision) -> Any:
    """Of the likeliest actions. The one that it takes is orange."""
    shares, names = softmax(decision.scores), decision.brain.actions
    shown = sorted({decision.action, *np.argsort(-shares)[:_MOST_BARS]}, reverse=True)
    rows = [(names[k], shares[k], ORANGE if k == decision.action else BLUE) for k in shown]
    bars = hv.Bars(rows, "action", ["chance", "colour"]).opts(color="colour", line_alpha=0)
    size = {"responsive": False, "width": 300, "height": 380}
    return framed(bars, "", "chance", invert_axes=True, ylim=(0, 1), show_legend=False, **size)


def memories(decisions: list[Decision]) -> dict[str, Any]:
    """For each part of the memory, its numbers after each of the coming decisions."""
    brain, values = decisions[0].brain, np.array([d.memory for d in decisions])
    parts = {"Memory": values} if values.shape[1] else {}
    if brain._kind == "two-level":
        fast, slow = np.split(values[:, :-1], 2, axis=1)
        parts = {"The planner's state": slow, "The controller's state": fast}
    look = {"cmap": "PuOr", "symmetric": True, "width": 420, "height": 150, "toolbar": None}
    return {
        name: hv.Image(own[::-1], bounds=(0, 0.5, own.shape[1], len(own) + 0.5)).opts(
            xlabel="unit",
            ylabel="decision",
            invert_yaxis=True,
            yticks=[1, len(own)],
            active_tools=[],
            **look,
        )
        for name, own in parts.items()
    }


def _way(model: Model, decisions: list[Decision]) -> np.ndarray:
    moves = np.diff([decision.place for decision in decisions], prepend=decisions[0].place)
    for part, k in ((moves.real, -1), (moves.imag, -2)):
        if model.grid and model.grid.boundary[k] == "periodic":
            side = model.grid.shape[k] * model.grid.cell[k]
            part -= side * np.round(part / side)
    return moves.cumsum() / decisions[0].facing
