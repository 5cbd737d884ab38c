"""Ensembles of the maps that follow a history, and their skill beside forecasts that know less."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import torch
import xarray as xr
from torch import Tensor

from supersim import ModelError
from supersim.core import chosen_seed, suggest, whole_number
from supersim.engine.loop import Progress, ShowProgress
from supersim.engine.state import MemoryLimit
from supersim.learned.networks._maps import RandomSource, pooled
from supersim.learned.world_model._frames import Frames, forward_filled, scaled_parameters
from supersim.learned.world_model._layers import of_each_channel, spans
from supersim.learned.world_model._map_diffusion import per_channel
from supersim.learned.world_model._network import Past
from supersim.learned.world_model._predictor import (
    Predictor,
    check_known,
    drawing,
    in_groups,
    seeds_of,
)
from supersim.learned.world_model._stacks import ACTS, check_step, evenly, one_world, opened, read
from supersim.surveys import crps

_CLIMATE = 40  # frames in the ensemble of climatology


def forecast(
    world: Predictor,
    history: Any,
    steps: int,
    future: Any,
    members: int,
    seed: int | None,
    progress: ShowProgress,
) -> xr.Dataset:
    steps, members = whole_number(steps, "steps", 1), whole_number(members, "members", 1)
    data, seed = one_world(history, "history"), chosen_seed(seed)
    frames = world.frames(data)
    last, size = frames.maps.shape[1] - 1, frames.maps[0, 0].numel()
    MemoryLimit(None).require(8 * size * steps * members, "for the forecast", "Use fewer members")
    actions, given = _ahead(world, frames, _later(world, data, future, steps), steps)
    with drawing(), Progress("Forecasting", members, progress) as bar:
        maps = _roll_out(world, frames, 0, last, actions, given, seeds_of(seed, members), bar)
    maps = maps.masked_fill(_masked_depths(world, frames), torch.nan)
    found = world.labelled(maps, ("member", "lead"), data, frames.space)
    return found.assign_coords(lead=np.arange(1, steps + 1)).assign_attrs(seed=seed)


def skill(
    world: Predictor,
    data: Any,
    leads: Iterable[int],
    block: int,
    cases: int,
    members: int,
    seed: int | None,
    progress: ShowProgress,
) -> pd.DataFrame:
    several = leads if isinstance(leads, Iterable) else [leads]
    ahead = torch.tensor(sorted({whole_number(lead, "Each lead", 1) for lead in several} or {1}))
    block, members = whole_number(block, "block", 1), whole_number(members, "members", 2)
    cases, random = whole_number(cases, "cases", 1), np.random.default_rng(chosen_seed(seed))
    frames, longest = world.frames(opened(data)), int(ahead[-1])
    is_seen = frames.is_known.flatten(2).any(2)
    possible = (is_seen[:, :-longest] & is_seen[:, longest:]).nonzero()
    if not len(possible):
        raise ModelError(
            f"No two frames of these maps are {longest} steps apart. Use shorter leads."
        )
    starts = possible[random.permutation(len(possible))[:cases]].tolist()
    actions = [frames.actions[w, t : t + longest].float() for w, t in starts]
    has_actions, inside, sums = any(a.any() for a in actions), frames.space.inside, []
    with drawing(), Progress("Scoring", len(starts) * members * (1 + has_actions), progress) as bar:
        for k, (w, t) in enumerate(starts):
            given, seeds = frames.given[w, t : t + longest], random.integers(2**63, size=members)
            drawn = _roll_out(world, frames, w, t, actions[k], given, seeds, bar)[:, ahead - 1]
            shuffled = drawn.clone()
            for member in shuffled:
                member[:, inside] = member[:, inside][:, random.permutation(frames.space.cells)]
            usual = is_seen.nonzero()[random.integers(int(is_seen.sum()), size=_CLIMATE)]
            forecasts = {
                "model": drawn,
                "persistence": frames.maps[w, t][None, None],
                "climatology": frames.maps[tuple(usual.T)][:, None],
                "shuffled": shuffled,
            }
            if has_actions:
                other = _roll_out(world, frames, w, t, actions[k - 1], given, seeds, bar)
                forecasts["shuffled actions"] = other[:, ahead - 1]
            is_known = frames.is_known[w, t + ahead]
            truth = _blocks(frames.maps[w, t + ahead][None], is_known, block)[0]
            blocks = [_blocks(maps, is_known, block) for maps in forecasts.values()]
            scores = [torch.from_numpy(crps(own.numpy(), truth.numpy())) for own in blocks]
            scores += [blocks[0].var(0) * (1 + 1 / members), (blocks[0].mean(0) - truth) ** 2]
            sums.append(torch.stack([*scores, pooled(is_known.double(), block) > 0]).sum(2))
    total, rows = torch.stack(sums).sum(0), {}
    for name, at in spans(world.drawn).items():
        for lead, own in zip(ahead.tolist(), total[..., at].sum(2).T, strict=True):
            rows[name, lead] = [*(own[:-3] / own[-1]).tolist(), float((own[-3] / own[-2]).sqrt())]
    index = pd.MultiIndex.from_tuples(list(rows), names=["layer", "lead"])
    return pd.DataFrame(list(rows.values()), index, [*forecasts, "spread/skill"])


def _blocks(maps: Tensor, is_known: Tensor, side: int) -> Tensor:
    """Sums over the known cells of each square, as (members, leads, squares, channels)."""
    return torch.stack([pooled(member.double() * is_known, side) for member in maps])


def _roll_out(
    world: Predictor,
    frames: Frames,
    replicate: int,
    time: int,
    actions: Tensor,
    given: Tensor,
    seeds: np.ndarray,
    bar: Progress,
) -> Tensor:
    """(members, steps, y, x, channels), after one of `actions` and `given` for each step."""
    network, space, found = world.network, frames.space, []
    start = frames.past(*torch.tensor([[replicate], [time], [time]]))
    values = frames.parameters[replicate, None]
    both = torch.cat([start.left.expand(len(given), -1, -1, -1), given], 3)
    means = both[:, space.inside].mean(1)
    world.warn_if_outside("The world model", means, values.expand(len(given), -1))
    scaled = scaled_parameters(world.about, values)
    low, high = (per_channel(world.channels, side) for side in ("low", "high"))
    is_masked = _masked_depths(world, frames)
    fixed = torch.where(is_masked, 0, torch.nan)[None] if is_masked.any() else None
    for some in in_groups(seeds, space):
        past = Past(*(part.expand(len(some), *part.shape[1:]) for part in start))
        rng, parameters = RandomSource(some), scaled.expand(len(some), -1)
        found.append(torch.empty(len(some), *actions.shape))
        for step, (action, forcing) in enumerate(zip(actions, given, strict=True)):
            present = (past.left.double() + action).clamp(low, high) * space.inside[..., None]
            forcing = forcing.float().expand(len(some), -1, -1, -1)
            past = network.step(
                present, past, forcing, parameters, space, world.sampler_steps, rng, True, fixed
            )[0]
            found[-1][:, step] = past.left
        bar.add(len(some))
    return torch.cat(found)


def _masked_depths(world: Predictor, frames: Frames) -> Tensor:
    """The (y, x, channels) at depths that are never known, and so are masked."""
    is_deep = torch.tensor([a.depth > 1 for a in of_each_channel(world.drawn)])
    return ~frames.is_known.flatten(0, 1).any(0) & is_deep if is_deep.any() else is_deep


def _ahead(
    world: Predictor, frames: Frames, later: xr.Dataset, steps: int
) -> tuple[Tensor, Tensor]:
    """The actions and what is given, for each step. What never changes need not be given again."""
    actions = torch.zeros(steps, *frames.maps.shape[2:])
    done = read(later, world.drawn, ACTS).nan_to_num()
    actions[: len(done)] += done
    past, ranges = frames.given[0], world.about["ranges"][actions.shape[3] :]
    given = past[-1].float().repeat(steps, 1, 1, 1)
    for layer, at in zip(world.given, spans(world.given).values(), strict=True):
        has_varied = len(past) == 1 and any(high > low for low, high in ranges[at])
        if layer.name in later:
            check_known([layer], (values := read(later, [layer])) == values, "future")
            given[..., at] = forward_filled(values)
        elif has_varied or (past[..., at] != past[:1, ..., at]).any():
            raise ModelError(
                f"{layer.name} drives the world model. Give its next values in future=."
            )
    return actions, given


def _later(world: Predictor, history: xr.Dataset, future: Any, steps: int) -> xr.Dataset:
    """What `future` holds for the steps ahead. If it has times, they begin at history's last."""
    if future is None:
        return xr.Dataset()
    later = one_world(future, "future").isel(replicate=0)
    known = [a.name + end for a in world.drawn for end in ACTS] + [a.name for a in world.given]
    is_whole = "rollouts" in later.attrs  # as `collect` gave it, with much that is not needed
    for name in () if is_whole else sorted({*map(str, later)} - {*known, *map(str, history)}):
        raise ModelError(f"The world model takes no {name!r}. {suggest(name, known)}")
    for dim in {"y", "x"} & set(later.dims):
        own, wanted = later[dim].values, history[dim].values
        is_placed = dim in later.coords and dim in history.coords
        if len(own) != len(wanted) or (
            is_placed and abs(own - wanted).max() > 1e-3 * np.ptp(wanted) / len(own)
        ):
            raise ModelError(f"future must be on the same cells as history, but its {dim} differs.")
    if "time" in later.indexes and "time" in history.indexes:
        check_step(later, world.about)
        if (last := history.indexes["time"][-1]) not in later.indexes["time"]:
            raise ModelError(
                f"future must begin at the last time of history, {last}, since what holds at one "
                "time drives the step to the next."
            )
        later = evenly(later.sel(time=slice(last, None)))
    is_timeless = later.sizes["time"] == 1 and not any(a.name in later for a in world.given)
    has_times = "time" in getattr(future, "dims", "time") and not is_timeless
    if has_times and later.sizes["time"] < steps:
        raise ModelError(
            f"future has {later.sizes['time']} times from the last of history on, but needs one "
            f"for each of {steps} steps."
        )
    return later.isel(time=slice(steps))
