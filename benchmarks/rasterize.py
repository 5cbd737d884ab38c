"""Time `rasterize` of 100,000 shapes on 2000² cells, against GDAL's plain burning of them.

The baseline only marks the cells that a shape touches, and measures distances between the centres
of cells with SciPy, so it is quick but up to a cell out. Times are those of the processor.

Usage: python benchmarks/rasterize.py
"""

import time
from functools import partial

import numpy as np
import rasterio.features
import shapely
from rounds import agree, in_turn, judge
from scipy import ndimage

import supersim as ss

NUMBER, CELLS, CELL = 100_000, 2000, 30.0
GRID, SIDE = ss.Grid((CELLS, CELLS), cell=CELL), CELLS * CELL


def cases() -> list[tuple[str, np.ndarray, tuple[str, ...]]]:
    random = np.random.default_rng(1)
    starts = random.uniform(0, SIDE, (NUMBER, 1, 2))
    short = (starts + random.normal(0, 2 * CELL, (NUMBER, 5, 2)).cumsum(axis=1)).clip(0, SIDE)
    long, both = random.uniform(0, SIDE, (NUMBER, 2, 2)), ("length", "distance")
    discs = shapely.buffer(shapely.points(starts[:, 0]), 40, quad_segs=3)
    return [
        ("Short lines", shapely.linestrings(short), both),
        ("Long lines", shapely.linestrings(long), both),
        ("Discs", discs, ("cover",)),
    ]


def plain(shapes: np.ndarray, how: str) -> np.ndarray:
    transform = rasterio.Affine.scale(CELL)
    burnt = rasterio.features.rasterize(shapes, GRID.shape, transform=transform, all_touched=True)
    return ndimage.distance_transform_edt(burnt == 0, CELL) if how == "distance" else burnt


def seconds(work, seed: int) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def check(shapes: np.ndarray, how: str) -> None:
    """Against Shapely, in a sample of cells. It also compiles the loops."""
    j, i = np.random.default_rng(2).integers(0, CELLS, (2, 50))
    cells, tree = (
        shapely.box(i * CELL, j * CELL, (i + 1) * CELL, (j + 1) * CELL),
        shapely.STRtree(shapes),
    )
    if how == "distance":
        wanted = [shapely.distance(cell.centroid, shapes).min() for cell in cells]
    else:
        pieces = [shapely.intersection(c, shapes[tree.query(c, "intersects")]) for c in cells]
        wanted = [
            shapely.length(p).sum() if how == "length" else shapely.union_all(p).area / CELL**2
            for p in pieces
        ]
    found = ss.io.rasterize(shapes, GRID, how).values[j, i]
    agree(f"Greatest error of {how}", abs(found - wanted).max(), 1e-5)


def main() -> None:
    for name, shapes, ways in cases():
        for how in ways:
            check(shapes, how)
            works = partial(ss.io.rasterize, shapes, GRID, how), partial(plain, shapes, how)
            ours, theirs = np.median(
                in_turn(*(partial(seconds, w) for w in works), rounds=3), axis=1
            )
            detail = f"{ours / theirs:.2f} times the baseline's {theirs:.2f} s"
            judge(f"{name}, {how}, seconds", ours, detail, most=10)


if __name__ == "__main__":
    main()
