"""The lines that a species' moves may cross, and deaths on the way. See `verbs/_crossing`."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from supersim.compiler import Kernel, View, bind
from supersim.compiler.verbs import MORTALITY, STRIDE, TURN_BACK, name_key
from supersim.core import ModelError
from supersim.core.model import LINES, PATH_RISK, EventSource, Model, SeriesProcess
from supersim.core.space import Grid, Shapes
from supersim.engine.stages._kernel_stage import KernelProcess
from supersim.engine.state._batch import Batch
from supersim.engine.state._table import Table

_BINS_PER_SEGMENT, _FEWEST_BINS, _MOST_BINS = 32, 2**12, 2**20
#: Lines are shifted in a direction that none is likely to have. So an animal that is put on one,
#: or that walks along it, is clearly on one side of it.
_SHIFT = np.array([1.0, (math.sqrt(5) - 1) / 2])


class LineProcess(SeriesProcess, KernelProcess):
    """While its bit of the field SPECIES_lines is set, the moves of its subject meet its lines."""

    #: The lines of each kind, and for each kind the keywords of MORTALITY, TURN_BACK and STRIDE.
    _lines: Mapping[str, Shapes]
    _keywords: Mapping[str, Mapping[int, str]]

    def _words(self, kind: str) -> list[str]:
        """The events that a death on a line of this kind counts as."""
        return ["kills", *[f"kills_{kind}"] * bool(kind)]

    def _events(self) -> Mapping[str, tuple[str, ...]]:
        return {word: (word, self.subject) for kind in self._lines for word in self._words(kind)}

    def check_in_model(self, model: Model, end: float) -> None:
        if not end:
            _index_of(model, self.subject)

    def _bind(self, batch: Batch) -> Kernel:
        return bind(
            _set_bit,
            worlds=batch.size,
            bits=batch.fields[self.subject + LINES],
            bit=1 << line_processes(batch.model, self.subject).index(self),
            clock=batch.clock,
            is_from_start=int(self.when == "start"),
        )


def _set_bit(k: Any, first: int, last: int) -> int:
    for w in range(k.worlds):
        k.bits[w] = int(k.bits[w]) & ~k.bit | (k.bit if k.clock[1] > 0 or k.is_from_start else 0)
    return 0


def line_processes(model: Model, species: str) -> list[LineProcess]:
    return [p for p in model.processes if isinstance(p, LineProcess) and p.subject == species]


def lines_view(batch: Batch, species: str) -> tuple[View, Any]:
    """The view, and what brings it up to date. Without lines it is a stand-in, for CUDA."""
    processes = line_processes(batch.model, species)
    kinds = [(k, p, own) for k, p in enumerate(processes) for own in p._keywords.values()]
    values = batch.zeros((batch.size, len(kinds), 3), float) if kinds else np.zeros(1)
    shortest = batch.zeros(batch.size, float) if kinds else values
    salts = np.array([name_key(p.name) >> 1 for _, p, _ in kinds] or [0], np.int64)
    own = {"values": values.reshape(-1), "shortest_stride": shortest, "salts": salts}
    index = _index_of(batch.model, species) if kinds else _NO_LINES
    view = View("lines", index | own | {"n_kinds": len(kinds)})
    if not kinds:
        return view, None
    rows = np.full((len(kinds), 3), -1)
    for kind, (_, process, keywords) in enumerate(kinds):
        for place, keyword in keywords.items():
            rows[kind, place] = batch.parameter_rows[batch.model._keywords[process.name][keyword]]
    return view, bind(
        _refresh,
        worlds=batch.size,
        kinds=len(kinds),
        bits=batch.fields[species + LINES],
        owners=np.array([number for number, _, _ in kinds]),
        parameters=batch.parameters,
        rows=rows,
        **own,
    )


def _refresh(k: Any, first: int, last: int) -> int:
    """A kind of line that does not stand has no chances and no stride."""
    for w in range(k.worlds):
        shortest = math.inf
        for kind in range(k.kinds):
            at, is_up = 3 * (w * k.kinds + kind), int(k.bits[w]) >> k.owners[kind] & 1
            for place in range(3):
                row, otherwise = k.rows[3 * kind + place], math.inf if place == STRIDE else 0.0
                is_given = is_up and row >= 0
                k.values[at + place] = k.parameters[row * k.worlds + w] if is_given else otherwise
            if k.values[at + MORTALITY] > 0 or k.values[at + TURN_BACK] > 0:
                shortest = min(shortest, k.values[at + STRIDE])
        k.shortest_stride[w] = shortest
    return 0


def path_deaths(batch: Batch, table: Table) -> tuple[dict[str, Any], Callable[[], None] | None]:
    """What `die_on_path` writes to, and if the mass balance wants any of it, what enters it there.

    Each record has a tally for each cause, so that threads share none. The first cause is the
    risk of the path, and the others are the kinds of line.
    """
    model, name, balance = batch.model, table.species.name, batch.mass_balance
    writers = (p for p in model.processes if name + PATH_RISK in model._declarations[p.name].writes)
    risks = [p.name for p in writers if "kills" in model._declarations[p.name].events]
    causes = [[EventSource(process, "kills", (name,)) for process in risks]]
    for process in line_processes(model, name):
        causes += [
            [EventSource(process.name, word, (name,)) for word in process._words(kind)]
            for kind in process._lines
        ]
    flows = ((cause, flow) for cause, own in enumerate(causes) for flow in own)
    if not (balance and (wanted := [pair for pair in flows if balance.wants(pair[1])])):
        return {"causes": 0, "killed": np.zeros(1, np.int64)}, None
    if len(risks) > 1 and wanted[0][0] == 0:
        raise ModelError(
            f"{' and '.join(risks)} set one field, {name}{PATH_RISK}, so their kills cannot be "
            "told apart. Use one PathRisk."
        )
    killed = batch.scratch("killed", table.capacity * len(causes), np.int64)

    def enter() -> None:
        batch.backend.wait()
        tallies = killed[: table.size * len(causes)].reshape(-1, len(causes))
        sums, tallies[:] = table.sums(tallies), 0
        for cause, flow in wanted:
            balance.count(flow, sums[:, cause])

    return {"causes": len(causes), "killed": killed}, enter


_NO_LINES: dict[str, Any] = {
    **dict.fromkeys(("nx", "ny", "segments"), 0),
    **dict.fromkeys(("dx", "dy"), 0.0),
    **dict.fromkeys(("starts", "listed", "kinds"), np.zeros(1, np.int64)),
    **dict.fromkeys(("ends", "clear"), np.zeros(1)),
}


def _index_of(model: Model, species: str) -> dict[str, Any]:
    if (key := f"lines of {species}") not in model._derived:
        assert model.grid is not None
        found = []
        for process in line_processes(model, species):
            found += (own := [_segments(lines, model.grid) for lines in process._lines.values()])
            if not any(map(len, own)):
                raise ModelError(
                    f"No line of {process.name} lies on the grid. Check the CRS of each, and the "
                    "grid's origin."
                )
        kinds = np.repeat(np.arange(len(found)), list(map(len, found)))
        model._derived[key] = _binned(np.concatenate(found), kinds, model.grid)
    return model._derived[key]


def _size(grid: Grid) -> np.ndarray:
    return np.multiply(grid.shape, grid.cell)[:-3:-1]


def _segments(shapes: Shapes, grid: Grid) -> np.ndarray:
    """Of shape (segments, ends, axes), from the grid's corner. A polygon gives its outline."""
    import shapely

    parts, size = shapes.placed(grid)[0], _size(grid)
    slack = 1e-4 + 1e-7 * max(grid.cell)
    parts = np.where(shapely.get_dimensions(parts) == 2, shapely.boundary(parts), parts)
    parts = shapely.transform(parts, lambda points: points - grid.origin[:2])
    parts = shapely.get_parts(shapely.clip_by_rect(parts, -slack, -slack, *(size + slack)))
    points, owners = shapely.get_coordinates(parts, return_index=True)
    # A line that ends on an edge leaves no gap there.
    points = np.where(points < slack, -slack, points + slack * _SHIFT)
    points = np.where(points > size - slack, size + slack, points)
    segments = np.stack([points[:-1], points[1:]], axis=1)[owners[:-1] == owners[1:]]
    # A stretch that two features share is one line, whichever way each runs.
    ends = np.sort(segments[..., 0] + 1j * segments[..., 1], axis=1)
    ends = ends[np.lexsort(ends.T)]
    is_new = np.r_[True, (ends[1:] != ends[:-1]).any(axis=1)][: len(ends)]
    ends = ends[is_new & (abs(ends[:, 1] - ends[:, 0]) > 0)]
    return np.stack([ends.real, ends.imag], axis=-1)


def _binned(segments: np.ndarray, kinds: np.ndarray, grid: Grid) -> dict[str, Any]:
    from scipy.ndimage import distance_transform_edt

    size, wraps = _size(grid), np.array(grid.boundary[:-3:-1]) == "periodic"
    wanted = np.clip(_BINS_PER_SEGMENT * len(segments), _FEWEST_BINS, _MOST_BINS)
    nx, ny = counts = np.ceil(size / math.sqrt(size.prod() / wanted)).astype(int)
    sides = size / counts
    margin = sides.min() / 2

    # In pieces no longer than a bin, which with their margins span at most three along an axis.
    cuts = np.ceil((abs(segments[:, 1] - segments[:, 0]) / sides).max(axis=1) * 1.001).astype(int)
    whole = np.repeat(np.arange(len(segments)), cuts)
    number = np.arange(len(whole)) - (cuts.cumsum() - cuts)[whole]
    shares = ((number[:, None] + [0, 1]) / cuts[whole, None])[..., None]
    a, b = segments[whole, :1], segments[whole, 1:]
    pieces = np.where(shares == 1, b, a + shares * (b - a))

    low = np.floor((pieces.min(axis=1) - margin) / sides).astype(int)
    high = np.floor((pieces.max(axis=1) + margin) / sides).astype(int)
    entries = []
    for offset in np.ndindex(3, 3):
        near = np.flatnonzero((low + offset <= high).all(axis=1))
        places = low[near] + offset
        i, j = np.where(wraps, places % counts, places.clip(0, counts - 1)).T
        entries.append((j * nx + i) * len(pieces) + near)
    ordered = np.sort(np.concatenate(entries))
    bins, listed = np.divmod(ordered[np.diff(ordered, prepend=-1) > 0], len(pieces))
    filled = np.bincount(bins, minlength=nx * ny)

    px, py = counts // 2 * wraps
    is_empty = np.pad(filled.reshape(ny, nx) == 0, ((py, py), (px, px)), "wrap")
    gaps = distance_transform_edt(is_empty, sides[::-1])[py : py + ny, px : px + nx]
    return {
        "nx": int(nx),
        "ny": int(ny),
        "segments": len(pieces),
        "dx": float(sides[0]),
        "dy": float(sides[1]),
        "starts": np.r_[0, filled.cumsum()],
        "listed": listed,
        "kinds": kinds[whole],
        "ends": pieces.ravel(),
        "clear": margin + np.maximum(gaps - math.hypot(*sides), 0).ravel(),
    }
