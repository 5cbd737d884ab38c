"""What forecasts and filled maps share: members that are drawn in groups, and then labelled."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
import xarray as xr
from torch import Tensor

from supersim.engine.stages._tensor_stage import one_torch_thread
from supersim.learned.networks._maps import Space
from supersim.learned.world_model._layers import Layer, spans

_CELLS_AT_ONCE = 2 * 64**2  # of members that are drawn together, whose features stay in the cache


@contextmanager
def drawing() -> Iterator[None]:
    with one_torch_thread(), torch.no_grad():
        yield


def seeds_of(seed: int, members: int) -> np.ndarray:
    return np.random.SeedSequence(seed).generate_state(members, np.uint64)


def in_groups(seeds: np.ndarray, space: Space) -> list[np.ndarray]:
    together = max(_CELLS_AT_ONCE // space.inside.numel(), 1)
    return np.split(seeds, range(together, len(seeds), together))


def labelled(
    maps: Tensor, layers: Sequence[Layer], lead: tuple[str, ...], like: xr.Dataset, space: Space
) -> xr.Dataset:
    found = {}
    for layer, at in zip(layers, spans(layers).values(), strict=True):
        values = maps[..., at].where(space.inside[..., None], torch.nan).double().numpy()
        parts = ("z", f"{layer.name}.component")
        array = xr.DataArray(
            values.reshape(*values.shape[:-1], layer.depth, layer.size),
            dims=(*lead, "y", "x", *parts),
        )
        array = array.squeeze([dim for dim in parts if array.sizes[dim] == 1])
        array = array if layer.is_mapped else array.mean(("y", "x"))
        own = like[layer.name].dims if layer.name in like else ()
        if layer.size > 1 and len(others := {*own} - {"replicate", "time", *"zyx"}) == 1:
            array = array.rename({parts[1]: others.pop()})
        order = [*lead, "z", "y", "x", ...]
        found[layer.name] = array.transpose(*order, missing_dims="ignore").assign_attrs(
            units=layer.unit
        )
    dims = {dim for array in found.values() for dim in array.dims}
    coords = {name: coord for name, coord in like.coords.items() if {*coord.dims} <= dims}
    return xr.Dataset(found, coords)
