"""A diffusion renderer in use by one camera: its networks, and its memory of each world."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from supersim.compiler.verbs import name_key
from supersim.drawing import CHANNELS, NEARNESS, Scene, Shots
from supersim.engine.stages import one_torch_thread
from supersim.learned.renderer._layout import aligned, layouts
from supersim.learned.renderer._memory import SketchedShot, SpatialMemory
from supersim.learned.renderer._network import COARSE, RendererNetwork, Sketch, enlarged

#: In place of the sampler: the detail of a shot, from its number, its sketch and its sources.
DetailOf = Callable[[int, Sketch, Tensor], Tensor]


class RendererSession:
    def __init__(self, network: RendererNetwork, steps: int, has_atlas: bool, seed: int) -> None:
        self.network, self.steps, self._has_atlas, self._seed = network, steps, has_atlas, seed
        self._memories: dict[int, SpatialMemory] = {}
        self._generators: dict[int, torch.Generator] = {}

    def continue_from(self, other: RendererSession) -> None:
        if self.network is other.network:
            self._has_atlas, self._seed = other._has_atlas, other._seed
            self._memories, self._generators = other._memories, other._generators

    def land(self, scene: Scene, shots: Shots) -> np.ndarray:
        """As the classical `land`. From above, it is cut from a slightly wider picture."""
        if not shots.is_above:
            return self.draw_shots(scene, shots)
        wider = replace(shots, rows=shots.rows + COARSE, columns=shots.columns + COARSE)
        wider = aligned(replace(wider, poses=shots.poses + COARSE / 2 * shots.pixel))
        gaps = np.round((shots.poses - wider.poses)[:, :2] / shots.pixel).astype(int)
        corners = COARSE // 2 + gaps * [1, -1]
        cut = zip(self.draw_shots(scene, wider), corners, strict=True)
        return np.stack([one[y : y + shots.rows, x : x + shots.columns] for one, (x, y) in cut])

    def draw_shots(
        self, scene: Scene, shots: Shots, detail_of: DetailOf | None = None
    ) -> np.ndarray:
        """Shots are drawn in turn, so that each agrees with those before it."""
        image = np.zeros((len(shots), shots.rows, shots.columns, CHANNELS), np.float32)
        with torch.no_grad(), one_torch_thread():
            coarse = layouts(scene, shots)
            for n, world in enumerate(shots.worlds.tolist()):
                if world not in self._memories:
                    self._memories[world] = SpatialMemory(scene.geometry, shots, self._has_atlas)
                    seed = name_key(f"{self._seed} {scene.keys[world]}")
                    self._generators[world] = torch.Generator().manual_seed(seed)
                memory, sketch = self._memories[world], self.network.sketcher(coarse[n : n + 1])
                nearness = torch.zeros(1, shots.rows, shots.columns)
                if not shots.is_above:
                    nearness = enlarged(coarse[n : n + 1, NEARNESS : NEARNESS + 1])[0]
                viewer, colours = int(shots.viewers[n]), sketch.colours[0]
                shot = SketchedShot(viewer, shots.poses[n], colours, nearness)
                sources = memory.read(shot, scene, world)[None]
                if detail_of:
                    detail = detail_of(n, sketch, sources)[0]
                else:
                    detail = self.draw(world, sketch, sources)[0]
                memory.write(shot, detail, scene, world)
                image[n, ..., :3] = (shot.sketch + detail).permute(1, 2, 0).numpy()
                image[n, ..., NEARNESS] = nearness[0].numpy()
        return image

    def draw(self, world: int, sketch: Sketch, sources: Tensor) -> Tensor:
        noise = torch.randn(sketch.colours.shape, generator=self._generators[world])
        return self.network.detail(sketch, sources, noise, self.steps)
