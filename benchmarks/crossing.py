"""Deaths at lines by step and cell, and their cost: python benchmarks/crossing.py [ROADS]

ROADS is a vector file in metres. Without it there is one straight line across a square kilometre.
"""

import sys
import time

import numpy as np
import shapely

import supersim as ss
from supersim import organisms as o

if len(sys.argv) > 1:
    lines = ss.io.read_vector(sys.argv[1])
    corner, extent = lines.total_bounds[:2], np.ptp(lines.total_bounds.reshape(2, 2), axis=0)
    animals, duration, diffusivity, stride = 10_000, "364 day", "1 km^2/day", "300 m"
    chances, steps, cells = [(0.02, 0.4)], ["364 day", "1 day", "1 hour"], [5000, 250]
else:
    lines, corner, extent = shapely.LineString([(500, 0), (500, 1000)]), (0, 0), (1000, 1000)
    animals, duration, diffusivity, stride = 100_000, "1 day", "0.1 km^2/day", "50 m"
    chances, cells = [(0.05, 0), (0.3, 0), (0.5, 0.7), (1, 0)], [1000]
    steps = ["1 day", "1 hour", "1 min"]

for mortality, turn_back in chances:
    for step, cell in [*((step, cells[0]) for step in steps), *(("1 day", c) for c in cells[1:])]:
        shape = np.ceil(np.divide(extent, cells[0])).astype(int)[::-1] * (cells[0] // cell)
        model = ss.Model(
            grid=ss.Grid(tuple(shape), cell=cell, origin=tuple(corner), boundary="reflecting"),
            step=step,
            state=[ss.Species("deer", initial=animals)],
            processes=[
                o.Walk("deer", diffusivity=diffusivity),
                o.Crossing("deer", lines, mortality=mortality, turn_back=turn_back, stride=stride),
            ],
        )
        ss.run(model.with_params({"deer.initial": 1}), step, threads=1)  # which compiles
        began = time.process_time()
        left = ss.run(model, duration, every=duration, seed=1, threads=1)["deer.total"][0, -1]
        print(
            f"mortality {mortality}, turn_back {turn_back}, step {step}, cells of {cell} m: "
            f"{1 - left.item() / animals:.1%} died, in {time.process_time() - began:.1f} s"
        )
