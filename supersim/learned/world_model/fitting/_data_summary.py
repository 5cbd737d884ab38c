"""What the data say of a world model's shape and scales, before any training."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
import xarray as xr
from torch import Tensor

from supersim import ModelError
from supersim.learned.networks._maps import pooled
from supersim.learned.world_model._event_network import LedgerEvent
from supersim.learned.world_model._frames import Frames
from supersim.learned.world_model._layers import Layer, layers_in, of_each_channel, spans
from supersim.learned.world_model._map_diffusion import MapChannel
from supersim.learned.world_model._network import WINDOW
from supersim.learned.world_model._stacks import read

_MOST_LEVELS, _RARE, _SAMPLE, _SMALLEST = 24, 2e-6, 4e6, 1e-13


def channels_of(frames: Frames, layers: Sequence[Layer], steps: Tensor) -> list[MapChannel]:
    """`steps` are the (world, time) from which the next frame can be learned."""
    some = steps[:: max(1, int(len(steps) * frames.maps[0, 0, ..., 0].numel() / _SAMPLE)) | 1]
    worlds, times, found = some[:, 0], some[:, 1], []
    present, following = frames.present(worlds, times), frames.maps[worlds, times + 1].float()
    is_known = frames.is_known[worlds, times] & frames.is_known[worlds, times + 1]
    for c, layer in enumerate(of_each_channel(layers)):
        old, new = (maps[..., c][is_known[..., c]].double() for maps in (present, following))
        if not len(new):
            old = new = torch.zeros(2).double()
        every = frames.maps[..., c]
        is_whole = not every.is_floating_point() or bool((every == every.round()).all())
        is_whole = layer.kind == "species" or (is_whole and layer.is_mapped and bool(new.std() > 0))
        low = -math.inf if layer.low is None else layer.low
        high = math.inf if layer.high is None else layer.high
        if is_whole:
            low = math.ceil(low) if math.isfinite(low) else low
            high = math.floor(high) if math.isfinite(high) else high
        top = float(new.topk(1 + int(_RARE * len(new))).values[-1])
        levels = max(int(top - low) + 1, 2) if is_whole and top - low < _MOST_LEVELS else 0
        if 0 < (size := float(new.abs().max())) < _SMALLEST or size > 1 / _SMALLEST:
            raise ModelError(
                f"{layer.name} reaches {size:g} {layer.unit}, which is beyond a network's "
                "arithmetic. Give it in a unit nearer to its size."
            )
        spread = float(torch.cat([old, new]).std()) or float(new.abs().mean()) or 1.0
        change = max(float((new - old).square().mean().sqrt()), 1e-4 * spread)
        found.append(MapChannel(low, high, is_whole, levels, float(new.mean()), spread, change))
    return found


def events_of(
    data: xr.Dataset,
    frames: Frames,
    about: Mapping[str, Any],
    channels: Sequence[MapChannel],
    booked: Sequence[int],
) -> tuple[list[LedgerEvent], Tensor, Tensor]:
    """The events, their sums over each square in each step, and the cells that those cover.

    What only moves things about is no event. In observed maps, each channel has one: its change.
    """
    layers = layers_in(about, "drawn")
    where, sums, covered = spans(layers), [], []
    names: list[tuple[str, int, Layer]] = []
    for world in range(len(frames.maps)):
        own, names, parts = data.isel(replicate=world), [], []
        is_known = frames.is_known[world, 1:] & frames.is_known[world, :-1]
        for layer in layers:
            at = where[layer.name]
            for name in about["events"].get(layer.name, ["change"]) if at.start in booked else ():
                if about["events"]:
                    change = read(own, [layer], [f".by.{name}"])[:-1].nan_to_num()
                else:
                    change = (frames.maps[world, 1:] - frames.present(world, slice(-1)))[..., at]
                parts.append(pooled((change * is_known[..., at]).double(), WINDOW))
                names += [(name, c, layer) for c in range(at.start, at.stop)]
        covered.append(pooled(is_known.float(), WINDOW))
        sums.append(torch.cat([covered[-1][..., :0].double(), *parts], 2))
    seen, events, kept = torch.stack(sums), [], []
    totals = frames.maps[:, :-1].sum((2, 3), dtype=torch.float32)
    totals += frames.actions[:, :-1].sum((2, 3), dtype=torch.float32)
    for e, (name, c, layer) in enumerate(names):
        whole, gross, channel = seen[..., e].sum(2), seen[..., e].abs().sum(2), channels[c]
        rounding = 1e-6 * channel.change * frames.space.cells**0.5 + 1e-6 * gross
        adds, takes = bool((whole > rounding).any()), bool((whole < -rounding).any())
        is_amount = channel.low == 0 and channel.centre > 0
        comes_of_nothing = bool((whole.abs() > rounding)[totals[..., c] == 0].any())
        needs_some = is_amount and not comes_of_nothing and (layer.kind == "species" or not adds)
        actor = where[doer].start if (doer := about.get("actors", {}).get(name)) else None
        if actor is not None and (whole.abs() > rounding)[totals[..., actor] == 0].any():
            actor = None
        if adds or takes:
            sign = adds - takes if about["events"] else 0
            events.append(LedgerEvent(name, c, sign, needs_some, actor))
            kept.append(e)
    return events, seen[..., kept], torch.stack(covered)[..., [event.channel for event in events]]
