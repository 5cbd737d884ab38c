"""Whole maps that agree with a survey of some cells."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
import xarray as xr
from torch import Tensor

from supersim.core._errors import ModelError, chosen_seed, whole_number
from supersim.engine.loop._progress import Progress, Shown
from supersim.learned.networks._maps import RandomSource, Space
from supersim.learned.world_model._ensembles import drawing, in_groups, labelled, seeds_of
from supersim.learned.world_model._frames import carried, parameters_of
from supersim.learned.world_model._layers import Layer, spans
from supersim.learned.world_model._map_diffusion import Draw
from supersim.learned.world_model._stacks import read
from supersim.learned.world_model._suitable import (
    check_cells,
    check_known,
    check_values,
    one_world,
)
from supersim.learned.world_model._world_model import WorldModel, scaled_parameters

_STEPS = 16  # of the sampler, chosen


def fill(
    world: WorldModel, survey: Any, members: int, seed: int | None, progress: Shown
) -> xr.Dataset:
    members, seed = whole_number(members, "members", 1), chosen_seed(seed)
    data = one_world(survey, "survey")
    if data.sizes["time"] > 1:
        raise ModelError("A survey is of one time. Choose it, as with survey.isel(time=-1).")
    if not (seen := [layer for layer in world._drawn if layer.name in data]):
        names = ", ".join(layer.name for layer in world._drawn)
        raise ModelError(f"The survey holds none of {names}. Name its maps as those.")
    check_cells(world, data)
    own, network = data.isel(replicate=0, time=0, drop=True), world._network
    is_open = _open_cells(own, world._drawn)
    surveyed = torch.full(is_open.shape, torch.nan)
    for layer in seen:
        surveyed[..., spans(world._drawn)[layer.name]] = read(own, [layer])
    check_values(world, surveyed, surveyed == surveyed)
    check_known(world._given, (given := read(own, world._given)) == given, "survey")
    space, found = Space(is_open[0].any(2), tuple(world._about["wraps"])), []
    parameters = scaled_parameters(world._about, parameters_of(data, world._about))
    with drawing(), Progress("Filling", members, progress) as bar:
        known = network.survey_context(surveyed, carried(given), parameters, space)
        fixed = surveyed.where(is_open, 0)
        for some in in_groups(seeds_of(seed, members), space):
            context, extras, base = (t.expand(len(some), *t.shape[1:]) for t in known)
            draw = Draw(context, extras, base, space, _STEPS, RandomSource(some), fixed=fixed)
            found.append(network.filler.sample(draw))
            bar.add(len(some))
    maps = torch.cat(found).where(is_open, torch.nan)
    filled = labelled(maps, world._drawn, ("member",), data, space)
    for layer in seen:  # to the last digit, which the network's numbers lack
        counted, drawn = own[layer.name], filled[layer.name]
        if counted.attrs.get("units", layer.unit) == layer.unit and {*counted.dims} < {*drawn.dims}:
            filled[layer.name] = drawn.where(counted.isnull() | drawn.isnull(), counted)
    return filled.assign_attrs(seed=seed)


def _open_cells(survey: xr.Dataset, layers: Sequence[Layer]) -> Tensor:
    """Which of (1, y, x, channels) the survey's `mask` leaves in the world."""
    plane = read(survey, ()).shape[:3]
    mask = torch.ones(*plane, 1, dtype=torch.bool)
    if "mask" in survey:
        depth = survey["mask"].sizes.get("z", 1)
        mask = mask & (read(survey, [Layer("mask", "field", depth=depth)]) > 0)
    parts = (mask if a.depth == mask.shape[3] else mask.any(3, keepdim=True) for a in layers)
    return torch.cat(
        [
            p.repeat_interleave(a.channels // p.shape[3], 3)
            for p, a in zip(parts, layers, strict=True)
        ],
        3,
    )
