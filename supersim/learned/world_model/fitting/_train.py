"""Train a world model: its diffusion model of the next maps, its ledger, and its gap filler."""

import hashlib
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from supersim import ModelError
from supersim.core import whole_number
from supersim.engine.loop import ShowProgress
from supersim.learned.training._trainer import Trainer
from supersim.learned.world_model._emulate import WorldModel
from supersim.learned.world_model._frames import Frames, frames_of, scaled_parameters
from supersim.learned.world_model._layers import chosen_layers, layers_in, of_each_channel
from supersim.learned.world_model._network import Architecture, WorldNetwork
from supersim.learned.world_model._stacks import described, evenly, opened
from supersim.learned.world_model.fitting._data_summary import channels_of, events_of
from supersim.learned.world_model.fitting._training_data import WorldTrainingData

# The rate of learning, and each network's steps of descent in one episode. All chosen.
_RATE, _STEPS = 6e-3, {"maps": 24, "ledger": 24, "filler": 6}


def train(
    data: Any,
    *,
    given: str | Iterable[str] = (),
    ledger: bool | str | Iterable[str] = True,
    episodes: int = 60,
    width: int = 32,
    seed: int | None = None,
    checkpoint: str | Path | None = None,
    progress: ShowProgress = None,
) -> WorldModel:
    """A diffusion world model, learned from rollouts or from observed maps.

    Args:
        data: What `collect` returned or wrote. Or a DataArray or Dataset along time, y and x, and
            perhaps replicate, with NaN in its gaps. A cell that is never seen is masked.
        given: The variables of observed maps that drive the rest, and are not drawn.
        ledger: The fields and species whose totals change only through named events.
        episodes: How long it trains. One takes a few seconds.
        width: The number of features in each cell.
        checkpoint: A .safetensors file, from which training goes on if it is stopped.
        seed, progress: As in `ss.run`.
    """
    data = opened(data)
    about, width = described(data, given), whole_number(width, "width", 2, 1024)
    layers = layers_in(about, "drawn")
    held, data = chosen_layers(layers, ledger, "The ledger cannot hold {}."), evenly(data)
    booked = [c for c, layer in enumerate(of_each_channel(layers)) if layer in held]
    whole_number(episodes, "episodes", 1)
    frames = frames_of(data, about)
    steps = (frames.is_known[:, 1:] & frames.is_known[:, :-1]).flatten(2).any(2).nonzero()
    if len(steps) < 2:
        raise ModelError(
            "There is too little to learn from. Some cells must be known at two times in a row, "
            "and that more than once."
        )
    digest = hashlib.sha256(frames.maps.numpy().data).hexdigest()
    trainer = Trainer(
        "diffusion", about["model"], [about, digest], episodes, seed, checkpoint, progress,
        width=width, ledger=booked,
    )  # fmt: skip
    with trainer.session():
        channels = channels_of(frames, layers, steps)
        events, seen, counted = events_of(data, frames, about, channels, booked)
        fields = (c for c, layer in enumerate(of_each_channel(layers)) if layer.kind == "field")
        staged = [c for c in fields if channels[c].levels > 2]
        for p, values in zip(about["parameters"], frames.parameters.T, strict=True):
            p["trained"] = [float(values.min()), float(values.max())]
        frames = replace(frames, parameters=scaled_parameters(about, frames.parameters))
        sizes = frames.given.shape[4], frames.parameters.shape[1], width
        world = WorldNetwork(Architecture(channels, staged, booked, events, *sizes))
        examples = WorldTrainingData(world, frames, steps, seen, counted)
        parts = {"maps": world.next, "ledger": world.ledger, "filler": world.filler}
        optimisers = {
            name: torch.optim.AdamW(part.parameters(), betas=(0.9, 0.98), weight_decay=0.01)
            for name, part in parts.items()
            if events or name != "ledger"
        }
        for _ in trainer.loop(world, list(optimisers.values()), _RATE):
            for name, optimiser in optimisers.items():
                batch_loss = getattr(examples, name)
                trainer.minimise(name, optimiser, (batch_loss() for _ in range(_STEPS[name])))
        examples.finish()
    about["ranges"] = _ranges(frames, steps)
    about["courses"] = [trainer.summary(curves=trainer.curves)]
    about["trained_on"] = dict(zip(("worlds", "times", "y", "x"), frames.maps.shape, strict=False))
    return WorldModel._of(world, about)


def _ranges(frames: Frames, steps: Tensor) -> list[list[float]]:
    """The least and the greatest mean of each drawn or given channel over a world."""
    means = []
    for w, given in enumerate(frames.given):
        maps = torch.cat([frames.present(w, slice(None)), given], 3)
        means.append(maps[:, frames.space.inside].mean(1))
    return torch.stack(torch.stack(means)[tuple(steps.T)].aminmax(dim=0), 1).tolist()
