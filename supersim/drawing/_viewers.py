"""The animals that a camera follows."""

from __future__ import annotations

from typing import Any

import numpy as np

from supersim.core._errors import ModelError, suggest
from supersim.drawing._scene import Scene


class Viewers:
    """When one dies, the nearest of its kind takes over. With none left, the view stays put."""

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
