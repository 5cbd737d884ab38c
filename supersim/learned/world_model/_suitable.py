"""Refuse maps that a trained world model cannot take."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import xarray as xr
from torch import Tensor

from supersim.core._errors import ModelError
from supersim.learned.world_model._frames import Frames, frames_of
from supersim.learned.world_model._layers import Layer, spans
from supersim.learned.world_model._stacks import cell_of, check_step, evenly, opened
from supersim.learned.world_model._world_model import WorldModel


def frames_for(world: WorldModel, data: xr.Dataset) -> Frames:
    """Of maps that must suit a trained world model."""
    check_cells(world, data)
    check_step(data, world._about)
    frames = frames_of(evenly(data), world._about)
    check_known(world._drawn, frames.is_known, "data")
    for layer in world._given:
        check_known([layer], torch.tensor([[bool(data[layer.name].notnull().any())]]), "data")
    for maps, is_known in zip(frames.maps, frames.is_known, strict=True):
        check_values(world, maps, is_known)
    return frames


def check_known(layers: Sequence[Layer], is_known: Tensor, what: str) -> None:
    for name, at in spans(layers).items():
        if not is_known[..., at].any():
            raise ModelError(f"In the {what}, {name} is nothing but gaps.")


def check_cells(world: WorldModel, data: xr.Dataset) -> None:
    trained, here = world._about["cell"], cell_of(data)
    if trained and here and not np.allclose(trained, here, rtol=0.02):
        raise ModelError(
            f"The world model was trained on cells of {trained[0]:g} x {trained[1]:g}, but these "
            f"are {here[0]:g} x {here[1]:g}. Bring them to that size with ss.io.resample."
        )
    if any(a.is_mapped for a in world._drawn) and not {"y", "x"} <= set(data.dims):
        raise ModelError(f"Maps need the dimensions y and x, but have {tuple(data.dims)}.")


def check_values(world: WorldModel, maps: Tensor, is_known: Tensor) -> None:
    """The floor of observed maps was a guess, so values below it are raised to it in `maps`."""
    layers = (a for a in world._drawn for _ in range(a.channels))
    for c, (layer, channel) in enumerate(zip(layers, world._network.shape.channels, strict=True)):
        if (
            not (world._about["replaces"] or channel.is_whole)
            and (maps[..., c] < channel.low).any()
        ):
            warnings.warn(
                f"{layer.name} was never negative in training, so its negative values count as 0.",
                stacklevel=1,
            )
            maps[..., c].clamp_(min=0)
        values = maps[..., c][is_known[..., c]].float()
        is_wrong = (values < channel.low) | (values > channel.high)
        for value in values[is_wrong | (values != values.round()) & channel.is_whole][:1]:
            raise ModelError(
                f"{layer.name} holds {value:g}, but the world model knows it as "
                f"{'whole ' * channel.is_whole}numbers from {channel.low:g} to {channel.high:g}. "
                + "A species is given as heads in each cell. " * (layer.kind == "species")
                + "Mark gaps with NaN."
            )


def one_world(data: Any, what: str) -> xr.Dataset:
    if (data := opened(data)).sizes["replicate"] > 1:
        raise ModelError(f"{what} is of one world. Choose it, as with {what}.isel(replicate=0).")
    return data
