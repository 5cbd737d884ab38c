"""One whole step of a world model, with its ledger, as a graph for a page."""

from __future__ import annotations

import copy
from dataclasses import replace

import numpy as np
import torch
from onnx import ModelProto, TensorProto, inliner, numpy_helper
from torch import Tensor, nn

from supersim.core._errors import ModelError
from supersim.core.model._model import Model
from supersim.core.model._state import Species
from supersim.engine._simulation import Simulation
from supersim.engine.state._batch import Batch
from supersim.learned.training._onnx import traced
from supersim.learned.world_model._emulate import Emulate
from supersim.learned.world_model._layers import stack
from supersim.learned.world_model._network import REMEMBERED, Past
from supersim.learned.world_model._stepper import Stepper, warn_if_outside
from supersim.learned.world_model._world_model import scaled_parameters
from supersim.viz._web._graph import Graph, Noise
from supersim.viz._web._wires import DOMAIN, OPSET
from supersim.viz._web._world_picture import Picture, tapped
from supersim.viz._web._world_sampler import GivenDraws, OneStepSampler


def world_graph(model: Model, seed: int) -> Graph:
    """A model that a one-step world model runs alone, from the start that the engine gives `seed`.

    The counters are the ledger's totals, and the animals that taps have removed.
    """
    process = _lone_world_model(model)
    process._check_span(model, model._dt or 0)
    batch = Simulation(model, seed=seed, threads=1)._batches[0]
    step = _Step(process, batch)
    maps = stack(process.world._drawn, batch).astype(np.float32)
    state = {
        "maps": maps,
        "memory": np.zeros((*maps.shape[:3], REMEMBERED * maps.shape[3]), np.float32),
        "age": np.zeros(1, np.float32),
        "removed": np.zeros(1, np.float32),
    }
    example = {name: torch.from_numpy(values) for name, values in state.items()}
    example["control"] = torch.zeros(3)
    example |= {name: torch.zeros(shape) for name, (_, shape) in step.noise.items()}
    outputs = [*(f"next_{name}" for name in state), "counters", "picture"]
    graph = traced(step, example, outputs, opset_version=OPSET)
    graph.functions.extend(step.loops)
    graph = inliner.inline_local_functions(graph)
    graph.opset_import.remove(next(own for own in graph.opset_import if own.domain == DOMAIN))
    return Graph(
        step=_in_single_precision(graph),
        state=state,
        noise=step.noise,
        counters=step.counters,
        legend=step.picture.legend,
        hint=_HINT if step.species else "",
        about=(
            f"Each step is drawn by a learned world model of {process.world._about['model']}. "
            + "Its ledger draws the totals, and each map is made to add up to them. "
            * process._has_ledger
            + "The colours are read from those maps."
        ),
    )


_HINT = (
    "Tap to remove the animals within a small disc. The world model is told of that as an action, "
    "as it is of any edit, and draws what follows."
)


class _Step(nn.Module):
    """What `Stepper` does, for a world that only taps disturb."""

    def __init__(self, process: Emulate, batch: Batch) -> None:
        super().__init__()
        world, stepper = process.world, Stepper(process, batch)
        layers, shape, plane = world._drawn, world._network.shape, batch.grid.shape[-2:]
        self._space = replace(stepper._space, tile=max(plane))  # tiles would only repeat work
        self._has_ledger = process._has_ledger
        self._booked = list(shape.booked) if self._has_ledger else []
        self._given = torch.from_numpy(stack(world._given, batch)).float()
        self._values = scaled_parameters(world._about, stepper._parameters())
        sums = torch.from_numpy(stack([*layers, *world._given], batch)).sum((1, 2))
        warn_if_outside(world, process.name, sums / self._space.cells, stepper._parameters())

        sampler = OneStepSampler(world._network.next, self._space, self._booked)
        self.network, self.loops = copy.deepcopy(world._network), sampler.loops
        del self.network.filler
        self.network.add_module("next", sampler)
        everyone = [name for name, item in batch.model.state.items() if isinstance(item, Species)]
        self.picture = Picture(layers, shape.channels, everyone, self._space)
        self.species = [c for c, layer in enumerate(layers) if layer.kind == "species"]

        self._counted = self._booked or list(range(len(layers)))
        self.counters = [layers[c].name for c in self._counted] + ["removed"] * bool(self.species)
        self.noise: dict[str, Noise] = {}
        if self._has_ledger and shape.events:
            self.noise = {"events": ("normal", (len(shape.events),)), "rounding": ("uniform", (1,))}
        self.noise |= {f"lots_{layer.name}": ("uniform", plane) for layer in layers}

    def forward(
        self,
        maps: Tensor,
        memory: Tensor,
        age: Tensor,
        removed: Tensor,
        control: Tensor,
        *draws: Tensor,
    ) -> tuple[Tensor, ...]:
        is_animal = torch.tensor([float(c in self.species) for c in range(maps.shape[3])])
        taken = maps * is_animal * tapped(control, self._space)[..., None]
        present, removed = maps - taken, removed + taken.sum()
        past, events = self.network.step(
            present,
            Past(maps, memory, age),
            self._given,
            self._values,
            self._space,
            1,
            GivenDraws(draws),
            self._has_ledger,
        )
        if self._booked:
            totals = present.sum((1, 2)) + self.network.ledger.net(events).float()
        else:
            totals = past.left.sum((1, 2))
        counters = torch.cat([totals[0, self._counted], removed])[: len(self.counters)]
        return *past, removed, counters, self.picture(past.left[0])


def _lone_world_model(model: Model) -> Emulate:
    acting = [p for p in model.processes if p.when != "start"]
    process = next((p for p in acting if isinstance(p, Emulate)), None)
    if process is None:
        raise ModelError(
            f"{model.name} has no world model for a page to run. Train one with "
            "ss.surrogates.train, distil it, and export world.stand_in(model)."
        )
    if others := [p.name for p in acting if p is not process]:
        raise ModelError(
            f"A page runs only the world model, but {model.name} also has {', '.join(others)}. "
            "Take those out, or train the world model to replace them too."
        )
    world = process.world
    if process._steps > 1:
        raise ModelError(
            f"A page draws each map in one sampler step, but {process.name} takes "
            f"{process._steps}. Make its student with ss.surrogates.distil(model, "
            f"{process.name!r})."
        )
    if process._needs_date:
        raise ModelError(f"{process.name} is told the time of year, but a page has no calendar.")
    if model.grid is None or len(model.grid.shape) != 2:
        raise ModelError(f"A page shows a map along y and x, but {model.name} has no such grid.")
    for layer in world._drawn:
        if layer.channels > 1 or not layer.is_mapped:
            raise ModelError(f"A page draws one number in each cell, but {layer.name} is not so.")
    for layer, channel in zip(world._drawn, world._network.shape.channels, strict=True):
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
            if node.op_type == "Cast" and attribute.name == "to":
                attribute.i = (
                    TensorProto.FLOAT if attribute.i == TensorProto.DOUBLE else attribute.i
                )
            tensors += [attribute.t] * attribute.HasField("t")
    for tensor in tensors:
        if tensor.data_type == TensorProto.DOUBLE:
            single = numpy_helper.to_array(tensor).astype(np.float32)
            tensor.CopyFrom(numpy_helper.from_array(single, tensor.name))
    del model.graph.value_info[:]
    return model
