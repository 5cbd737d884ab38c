"""Rollouts or observed maps as tensors, and what a world model knows at any time in them."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import torch
import xarray as xr
from torch import Tensor

from supersim.engine.state import MemoryLimit
from supersim.learned.networks._maps import Space
from supersim.learned.world_model._layers import layers_in
from supersim.learned.world_model._network import Past, recalled
from supersim.learned.world_model._stacks import ACTS, read

_LOOK_BACK = 80  # steps, after which the slowest trace has faded to 2%


@dataclass(frozen=True)
class Frames:
    """Tensors of (worlds, times, y, x, channels), in the smallest type that holds them."""

    #: A gap holds the last value that was seen there.
    maps: Tensor
    is_known: Tensor
    actions: Tensor
    given: Tensor
    #: Of (worlds, parameters).
    parameters: Tensor
    space: Space

    def present(self, worlds: Any, times: Any) -> Tensor:
        return self.maps[worlds, times].float() + self.actions[worlds, times]

    def past(self, worlds: Tensor, times: Tensor, ages: Tensor) -> Past:
        """Of a world model that began to watch `ages` steps before."""
        back = torch.arange(-min(max(int(ages.max()), 1), _LOOK_BACK), 1)
        steps = worlds[:, None], (times[:, None] + back).clamp(min=0)
        maps, actions = self.maps[steps].float(), self.actions[steps][:, :-1].float()
        ago = (ages[:, None] + back[:-1])[..., None, None, None]
        changes = maps.diff(dim=1).sub_(actions).mul_(ago >= 0)
        return Past(maps[:, -1], recalled(changes, actions.mul_(ago > 0)), ages)

    def cut(self, rows: slice, columns: slice) -> Frames:
        inside = self.space.inside[rows, columns]
        is_whole = np.equal(inside.shape, self.space.inside.shape)
        wraps = bool(self.space.wraps[0] and is_whole[0]), bool(self.space.wraps[1] and is_whole[1])
        names = ("maps", "is_known", "actions", "given")
        parts = {name: getattr(self, name)[:, :, rows, columns] for name in names}
        return replace(self, space=Space(inside, wraps), **parts)


def frames_of(data: xr.Dataset, about: Mapping[str, Any]) -> Frames:
    """The cells of which nothing is ever known lie outside the world."""
    drawn, given = layers_in(about, "drawn"), layers_in(about, "given")
    parts: list[list[Tensor]] = [[], [], [], []]
    for world in range(data.sizes["replicate"]):
        own = data.isel(replicate=world)
        maps, actions = read(own, drawn), read(own, drawn, ACTS)
        forcing = forward_filled(read(own, given))
        found = forward_filled(maps), maps == maps, actions.nan_to_num(), forcing
        for part, values in zip(parts, found, strict=True):
            part.append(_compact(values))
        if not world:
            size = 2 * data.sizes["replicate"] * sum(part[0].nbytes for part in parts)
            MemoryLimit(None).require(size, "for the maps", "Use fewer worlds or times")
    maps, is_known, actions, forcing = (
        torch.stack([t.to(reduce(torch.promote_types, (t.dtype for t in part))) for t in part])
        for part in parts
    )
    inside = is_known.flatten(0, 1).any(0).any(2)
    space = Space(inside, tuple(about["wraps"]))
    return Frames(maps, is_known, actions, forcing, parameters_of(data, about), space)


def parameters_of(data: xr.Dataset, about: Mapping[str, Any]) -> Tensor:
    """(worlds, parameters). One that the data do not state has its value in the teacher."""
    stated = json.loads(data.attrs.get("rollouts", "{}")).get("parameters", ())
    usual = {p["name"]: p["value"] for p in (*about["parameters"], *stated)}
    found = np.zeros((data.sizes["replicate"], len(about["parameters"])))
    for k, name in enumerate(p["name"] for p in about["parameters"]):
        found[:, k] = (
            data[name].values.reshape(len(found), -1)[:, 0] if name in data else usual[name]
        )
    return torch.from_numpy(found)


def scaled_parameters(about: Mapping[str, Any], values: Tensor) -> Tensor:
    """Those of (worlds, parameters) that varied in training, from -1 to 1 over that range."""
    low, high = values.new_tensor([p["trained"] for p in about["parameters"]]).reshape(-1, 2).T
    return (2 * (values - low) / (high - low) - 1)[:, high > low].float()


def forward_filled(maps: Tensor) -> Tensor:
    """Gaps take the last value before them, or else the mean of the first frame that has any."""
    if not (is_gap := maps.isnan()).any():
        return maps
    means = maps.nanmean((1, 2))
    last = means.gather(0, (means == means).byte().argmax(0)[None])[0].nan_to_num()
    is_whole = (is_gap | (maps == maps.round())).flatten(0, 2).all(0)
    last, filled = torch.where(is_whole, last.round(), last) * ~is_gap.all(0), maps.clone()
    for frame in filled:
        last = frame.copy_(torch.where(frame == frame, frame, last))
    return filled


def _compact(values: Tensor) -> Tensor:
    if values.dtype == torch.bool:
        return values
    small = values.to(torch.int8)
    return small if torch.equal(small.float(), values) else values
