"""One whole step of a world model, with its ledger, as a graph for a page."""

import copy
from collections.abc import Iterable
from dataclasses import replace
from itertools import cycle

import numpy as np
import torch
from onnx import ModelProto, TensorProto, numpy_helper
from torch import Tensor, nn

from supersim import Model, ModelError, Simulation, Species
from supersim.core import COLOURS, rgb
from supersim.learned.export._graph import Graph, Noise, as_onnx
from supersim.learned.export._level_loops import with_level_loops
from supersim.learned.networks._maps import RandomSource, Space
from supersim.learned.world_model._emulate import Emulate
from supersim.learned.world_model._network import Past
from supersim.learned.world_model._predictor import Predictor
from supersim.learned.world_model._stepper import Stepper

_BARE, _GROWN, _MASKED = "#F1E9D2", "#A9D49B", "#C8C8C8"
#: The radius of a tap, as a share of the picture's shorter side. Chosen.
TAP = 0.12
_HINT = (
    "Tap to remove the animals within a small disc. The world model is told of that as an action, "
    "as it is of any edit, and draws what follows."
)


def world_model_graph(model: Model, seed: int) -> Graph:
    """A model that a one-step world model runs alone, from the start that the engine gives `seed`.

    The counters are the ledger's totals, and the animals that taps have removed.
    """
    process = _lone_world_model(model)
    process.check_in_model(model, model._dt or 0)
    stepper = process._bind(Simulation(model, seed=seed, threads=1)._batches[0])
    step = _WorldModelStep(stepper, model)
    traced = as_onnx(step, step.start | {"control": torch.zeros(3)}, step.noise)
    return Graph(
        step=_in_single_precision(with_level_loops(traced)),
        state={name: values.numpy() for name, values in step.start.items()},
        noise=step.noise,
        counters=step.counters,
        legend=step.picture.legend,
        hint=_HINT if step.picture.animals else "",
        about=f"Each step is drawn by a learned world model of {stepper.world.about['model']}. "
        + "Its ledger draws the totals, and each map is made to add up to them. "
        * stepper.has_ledger
        + "The colours are read from those maps.",
    )


class _WorldModelStep(nn.Module):
    """The network's own step, in a world that only taps disturb."""

    def __init__(self, stepper: Stepper, model: Model) -> None:
        super().__init__()
        layers, shape = stepper.world.drawn, stepper.world.network.shape
        self.network, self._has_ledger = copy.deepcopy(stepper.world.network), stepper.has_ledger
        del self.network.filler  # whose weights would only slow the trace
        maps, self._given, self._values = stepper.inputs(np.arange(1))
        _, memory, age = (torch.tensor(part).float() for part in stepper.memories)
        self.start = {"maps": maps.float(), "memory": memory, "age": age, "removed": torch.zeros(1)}
        plane = tuple(maps.shape[1:3])
        self._space = replace(stepper.space, tile=max(plane))  # tiles would only repeat work
        # A constant mask, or the graph would work out the free cells again in each step.
        self._fixed = torch.where(self._space.inside, torch.nan, 0)[None, ..., None]
        self.picture = _MapPicture(stepper.world, model, self._space)

        self._booked = list(shape.booked) if self._has_ledger else []
        self._counted = self._booked or list(range(len(layers)))
        self.counters = [layers[c].name for c in self._counted]
        self.counters += ["removed"] * bool(self.picture.animals)
        self.noise: dict[str, Noise] = {}
        if self._has_ledger and shape.events:
            self.noise = {"events": ("normal", (len(shape.events),)), "rounding": ("uniform", (1,))}
        self.noise |= {f"uniforms_{layer.name}": ("uniform", plane) for layer in layers}

    def forward(self, given: dict[str, Tensor]) -> dict[str, Tensor]:
        maps, space = given["maps"], self._space
        is_animal = torch.tensor([float(c in self.picture.animals) for c in range(maps.shape[3])])
        taken = maps * is_animal * _tapped(given["control"], space)[..., None]
        present, removed = maps - taken, given["removed"] + taken.sum()
        past = Past(maps, given["memory"], given["age"])
        rng = _GivenDraws(given[name] for name in self.noise)
        past, events = self.network.step(
            present, past, self._given, self._values, space, 1, rng, self._has_ledger, self._fixed
        )
        totals = past.left.float().sum((1, 2))
        if self._booked:
            totals = present.sum((1, 2)) + self.network.ledger.net(events).float()
        state = zip(self.start, (*past, removed), strict=True)
        return {f"next_{name}": values.float() for name, values in state} | {
            "counters": torch.cat([totals[0, self._counted], removed])[: len(self.counters)],
            "picture": self.picture(past.left[0].float()),
        }


class _GivenDraws(RandomSource):
    """Hands out the graph's random inputs, in the order in which a step asks for them."""

    def __init__(self, draws: Iterable[Tensor]) -> None:
        self._draws = iter(draws)

    def _drawn(self, method: str, shape: tuple[int, ...]) -> Tensor:
        return next(self._draws).reshape(1, *shape)


class _MapPicture:
    """The first field is the ground. A cell with animals has the colour of its last species."""

    def __init__(self, world: Predictor, model: Model, space: Space) -> None:
        species = (name for name, item in model.state.items() if isinstance(item, Species))
        colours, names = dict(zip(species, cycle(COLOURS))), [layer.name for layer in world.drawn]
        #: The colour of each channel that counts animals.
        self.animals = {c: colours[name] for c, name in enumerate(names) if name in colours}
        fields = [(c, own) for c, own in enumerate(world.channels) if c not in self.animals]
        self._ground, self._inside = fields[:1], None if space.inside.all() else space.inside
        self.legend = {names[c]: colour for c, colour in self.animals.items()}
        self.legend |= {names[c]: _GROWN for c, _ in self._ground}

    def __call__(self, maps: Tensor) -> Tensor:
        """From maps of (y, x, channels), whose first row is the southernmost."""
        picture = _rgb(_BARE).expand(3, *maps.shape[:2])
        for c, channel in self._ground:
            share = ((maps[..., c] - channel.low) / max(channel.levels - 1, 1)).clamp(max=1)
            picture = picture + share * (_rgb(_GROWN) - picture)
        for c, colour in self.animals.items():
            picture = picture + maps[..., c].clamp(max=1) * (_rgb(colour) - picture)
        if self._inside is not None:
            picture = torch.where(self._inside, picture, _rgb(_MASKED))
        return picture.flip(1).permute(1, 2, 0)


def _tapped(control: Tensor, space: Space) -> Tensor:
    """Which of (y, x) have their centres in the disc, which wraps where the world does."""
    gaps, centre = [], (1 - control[1], control[0])
    for at, size, wraps in zip(centre, space.inside.shape, space.wraps, strict=True):
        gap = (torch.arange(size) + 0.5 - at * size).abs()
        gaps.append(gap.minimum(size - gap) if wraps else gap)
    radius = max(TAP * min(space.inside.shape), 1.0)
    return (gaps[0][:, None] ** 2 + gaps[1] ** 2 <= radius**2) & (control[2] > 0)


def _rgb(colour: str) -> Tensor:
    return torch.tensor((rgb(colour) / 255).tolist())[:, None, None]


def _lone_world_model(model: Model) -> Emulate:
    acting = [p for p in model.processes if p.when != "start"]
    process = next(p for p in acting if isinstance(p, Emulate))
    if others := [p.name for p in acting if p is not process]:
        raise ModelError(
            f"A page runs only the world model, but {model.name} also has {', '.join(others)}. "
            "Take those out, or train the world model to replace them too."
        )
    if process._steps > 1:
        raise ModelError(
            f"A page draws each map in one sampler step, but {process.name} takes "
            f"{process._steps}. Make its student with ss.surrogates.distil(model, "
            f"{process.name!r})."
        )
    if model._declarations[process.name].reads_date:
        raise ModelError(f"{process.name} is told the time of year, but a page has no calendar.")
    if model.grid is None or len(model.grid.shape) != 2:
        raise ModelError(f"A page shows a map along y and x, but {model.name} has no such grid.")
    for layer in (world := process._predictor).drawn:
        if layer.channels > 1 or not layer.is_mapped:
            raise ModelError(f"A page draws one number in each cell, but {layer.name} is not so.")
    for layer, channel in zip(world.drawn, world.channels, strict=True):
        if not channel.levels:
            raise ModelError(
                f"A page draws only maps of a few whole values, such as heads in a cell, but "
                f"{process.name} draws {layer.name} as a smooth amount."
            )
    return process


def _in_single_precision(model: ModelProto) -> ModelProto:
    """The ledger works in float64, which a browser's runtime lacks. Counts to 2**24 stay exact."""
    tensors = list(model.graph.initializer)
    for node in model.graph.node:
        for attribute in node.attribute:
            if node.op_type == "Cast" and attribute.i == TensorProto.DOUBLE:
                attribute.i = TensorProto.FLOAT
            tensors += [attribute.t] * attribute.HasField("t")
    for tensor in tensors:
        if tensor.data_type == TensorProto.DOUBLE:
            single = numpy_helper.to_array(tensor).astype(np.float32)
            tensor.CopyFrom(numpy_helper.from_array(single, tensor.name))
    del model.graph.value_info[:]
    return model
