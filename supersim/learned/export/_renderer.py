"""A renderer's student, seen from above, as a torch module with no state that can be traced."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from supersim import Model, ModelError, Simulation
from supersim.drawing import GREEN, Scenery, Shots, lushness, resolved, scene_of
from supersim.learned.renderer import _memory
from supersim.learned.renderer._layout import from_above, places
from supersim.learned.renderer._network import COARSE
from supersim.learned.renderer._renderer import Renderer


class TracedRenderer(nn.Module):
    """It draws what a `Camera` with `steps=1` does, less the animals. Only vegetation may change.

    The picture is centred on the nearest whole pixel, which is in the state as `centre`, in metres.
    """

    def __init__(self, renderer: Renderer, model: Model, seed: int, size: int = 96) -> None:
        super().__init__()
        batches = Simulation(model, seed=seed)._batches
        scenery = resolved(Scenery(**renderer._about["scenery"]), batches)
        if renderer.view != "top" or renderer._about["maps"] or not scenery.vegetation:
            raise ModelError(
                "Only a renderer that learned a model's vegetation from above exports."
            )
        scene, pixel, none = scene_of(batches, scenery, 0), renderer._about["pixel"], np.zeros(0)
        self.network, self._lush = renderer._network, lushness(model, scenery)
        wider = size + COARSE, size + COARSE
        self._shots = Shots("top", *wider, pixel, none, none, none)
        self._scene, self._ground = scene, torch.from_numpy(scene.ground)
        #: The fields that it reads, the metres across it, and the shape of its normal noise.
        self.fields = (scenery.vegetation,)
        self.span, self.noise_shape = size * pixel * scene.geometry.unit_length, (1, 3, *wider)
        self.state = {
            "atlas": _memory.empty_atlas(scene.geometry, pixel, wider[0]),
            "last": torch.zeros(_memory.KEPT, *wider),
            "middle": torch.zeros(2),
            "centre": torch.zeros(2),
        }

    def forward(
        self,
        fields: Mapping[str, Tensor],
        centre: Tensor,
        state: Mapping[str, Tensor],
        noise: Tensor,
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """Fields are in SI, and `centre` in metres. The picture is (rows, columns, 3)."""
        geometry, shots, atlas = self._scene.geometry, self._shots, state["atlas"]
        # In pixels: the middle that is wanted, and the wider picture's, as `aligned` gives it.
        wanted, half = (centre / (geometry.unit_length * shots.pixel)).round(), shots.rows // 2
        middle = ((wanted + COARSE // 2 - half) / COARSE).floor() * COARSE + half
        centre = middle * shots.pixel
        green = (fields[self.fields[0]] / self._lush).clamp(0, 1)[None, ..., None]
        ground = torch.cat([self._ground[..., :GREEN], green, self._ground[..., GREEN + 1 :]], 3)
        x, y = places(centre, shots.shrunk(COARSE))
        world = torch.zeros(1, 1, 1, dtype=torch.long)
        sketch = self.network.sketcher(from_above(ground, self._scene, world, x[None], y[None]))

        gap, lengths = centre - state["middle"], torch.tensor(geometry.lengths).float()
        gap = gap - (gap / lengths).round() * lengths * torch.tensor(geometry.wraps).float()
        line, column = _memory.texels(atlas, shots.pixel, *places(centre, shots))
        index = (line * atlas.shape[1] + column).flatten()
        old = atlas.flatten(0, 1)[index].reshape(shots.rows, shots.columns, -1)
        past = _memory.shifted(state["last"], gap / shots.pixel), old.permute(2, 0, 1)
        sources = torch.stack([_memory.as_source(kept, sketch.colours[0]) for kept in past])
        detail = self.network.detail(sketch, sources[None], noise, 1)

        last = torch.cat([detail[0], sketch.colours[0], _memory.clarity(shots)])
        new = _memory.merged(old, last.permute(1, 2, 0)).flatten(0, 1)
        atlas = atlas.flatten(0, 1).index_put((index,), new).reshape(atlas.shape)
        rim = slice(COARSE // 2, -COARSE // 2)
        picture = _memory.shifted((sketch.colours + detail)[0], wanted - middle)[:, rim, rim]
        places_now = {"middle": centre, "centre": wanted * (shots.pixel * geometry.unit_length)}
        return picture.permute(1, 2, 0).clamp(0, 1), {"atlas": atlas, "last": last} | places_now
