"""The ties between people, drawn about one of them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import holoviews as hv
import numpy as np

from supersim.viz.plots._figure import BLUE, GREY, ORANGE
from supersim.viz.plots._style import ramp

if TYPE_CHECKING:
    from supersim.people import Agents

MOST_PEOPLE = 48


def circle_of(agents: Agents, row: int) -> list[int]:
    """The rows of everyone in a lone world, or in a town of those fewest ties away."""
    table = agents.table
    if table.size <= MOST_PEOPLE:
        return list(range(table.size))
    found = [row]
    for known in found:
        for other in np.flatnonzero(np.isin(table["id"], table["ties"][known])).tolist():
            if other not in found and len(found) < MOST_PEOPLE:
                found.append(other)
    return found


def network(agents: Agents, row: int, trait: str) -> hv.Overlay:
    """Workmates stand together on a ring, shaded by a trait from 0 to 1. Width shows trust."""
    table = agents.table
    rows = sorted(circle_of(agents, row), key=lambda r: (table["work"][r], table["number"][r]))
    spots = np.exp(2j * np.pi * np.arange(len(rows)) / len(rows))
    spot_of = dict(zip(table["id"][rows].tolist(), spots, strict=True))

    def ties(of: list[int], **style: Any) -> hv.Segments:
        lines = [
            (here.real, here.imag, spot_of[other].real, spot_of[other].imag, trust)
            for r in of
            for here in [spot_of[table["id"][r]]]
            for other, trust in zip(table["ties"][r], table["trust"][r], strict=True)
            if other in spot_of
        ]
        segments = hv.Segments(lines, ["x", "y", "x1", "y1"], "trust")
        return segments.opts(line_width=0.3 + 4 * hv.dim("trust") ** 2, **style)

    names, values = [agents.name(r) for r in rows], table[trait][rows].astype(float)
    people = hv.Points((spots.real, spots.imag, values, names), vdims=["value", "name"]).opts(
        color="value", cmap=ramp(BLUE), clim=(0, 1), size=15, line_color="#333", tools=["hover"]
    )
    labels = hv.Labels((1.2 * spots.real, 1.14 * spots.imag, names), vdims="name")
    layers = [ties(rows, color=GREY, alpha=0.25), ties([row], color=ORANGE), people]
    return hv.Overlay([*layers, labels.opts(text_font_size="8pt", text_color="#222")]).opts(
        width=440,
        height=420,
        xlim=(-1.36, 1.36),
        ylim=(-1.26, 1.26),
        xaxis=None,
        yaxis=None,
        toolbar=None,
        show_frame=False,
    )
