"""Whole maps that agree with a survey of some cells."""

from collections.abc import Sequence
from typing import Any

import torch
import xarray as xr
from torch import Tensor

from supersim import ModelError
from supersim.core import chosen_seed, whole_number
from supersim.engine.loop import Progress, ShowProgress
from supersim.learned.networks._maps import RandomSource, Space
from supersim.learned.world_model._frames import forward_filled, parameters_of, scaled_parameters
from supersim.learned.world_model._layers import Layer, spans
from supersim.learned.world_model._map_diffusion import SamplerInputs
from supersim.learned.world_model._predictor import (
    Predictor,
    check_known,
    drawing,
    in_groups,
    seeds_of,
)
from supersim.learned.world_model._stacks import one_world, read

_STEPS = 16  # of the sampler, chosen


def fill(
    world: Predictor, survey: Any, members: int, seed: int | None, progress: ShowProgress
) -> xr.Dataset:
    members, seed = whole_number(members, "members", 1), chosen_seed(seed)
    data = one_world(survey, "survey")
    if data.sizes["time"] > 1:
        raise ModelError("A survey is of one time. Choose it, as with survey.isel(time=-1).")
    if not (seen := [layer for layer in world.drawn if layer.name in data]):
        names = ", ".join(layer.name for layer in world.drawn)
        raise ModelError(f"The survey holds none of {names}. Name its maps as those.")
    world.check_cells(data)
    own, network = data.isel(replicate=0, time=0, drop=True), world.network
    is_open = _open_cells(own, world.drawn)
    surveyed = torch.full(is_open.shape, torch.nan)
    for layer in seen:
        surveyed[..., spans(world.drawn)[layer.name]] = read(own, [layer])
    world.check_values(surveyed, surveyed == surveyed)
    check_known(world.given, (given := read(own, world.given)) == given, "survey")
    space, found = Space(is_open[0].any(2), tuple(world.about["wraps"])), []
    parameters = scaled_parameters(world.about, parameters_of(data, world.about))
    with drawing(), Progress("Filling", members, progress) as bar:
        known = network.survey_context(surveyed, forward_filled(given), parameters, space)
        fixed, no_totals = surveyed.where(is_open, 0), [None] * len(world.channels)
        for some in in_groups(seeds_of(seed, members), space):
            context, extras, base = (t.expand(len(some), *t.shape[1:]) for t in known)
            rng = RandomSource(some)
            draw = SamplerInputs(context, extras, base, space, _STEPS, rng, no_totals, fixed)
            found.append(network.filler(draw))
            bar.add(len(some))
    maps = torch.cat(found).where(is_open, torch.nan)
    filled = world.labelled(maps, ("member",), data, space)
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
    parts = []
    for layer in layers:
        own = mask if layer.depth == mask.shape[3] else mask.any(3, keepdim=True)
        parts.append(own.repeat_interleave(layer.channels // own.shape[3], 3))
    return torch.cat(parts, 3)
