"""What a page runs: ONNX graphs, and the names by which its script feeds and reads them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np
import torch
from torch import Tensor, nn

from supersim.learned.training._onnx import traced

if TYPE_CHECKING:
    from onnx import ModelProto

#: How a random float32 input is drawn, from 0 to just below 1 or as standard normal, and its shape.
Noise = tuple[Literal["uniform", "normal"], tuple[int, ...]]


@dataclass(frozen=True)
class Graph:
    """A world as graphs of fixed shapes. The page's script knows these names, and no science.

    A graph may take any of these, and is given those that it names:

    - NAME, for each of `state` and `noise`.
    - `control`, 3 float32. With `input="tap"` it is (x, y, amount): x runs from 0 at the picture's
      left to 1, y from 0 at its top to 1, and the amount is 1 for the step after a tap, or else 0.
      With `input="steer"` it is (action, 0, 0): that of one of `buttons`, or -1 for none.
    - `phase`, 1 float32, in `draw` alone: how much of the last step to show, from 0 to 1.

    Between them, the graphs give:

    - next_NAME, which becomes the state NAME.
    - `counters`: a float32 for each of `counters`.
    - `picture`: (height, width, 3) float32 from 0 to 1, with the top row first.
    - `marks`, if there are animals to draw over the picture: a float32 row for each, of x and y
      across the picture as above, the way that it faces as (right, down), its row in `legend`,
      and 1 if it is the player's.
    """

    step: ModelProto
    #: At the start. Each is float32, int32, int64 or bool.
    state: Mapping[str, np.ndarray]
    noise: Mapping[str, Noise]
    counters: Sequence[str]
    #: A colour such as "#1b9e77" for each label.
    legend: Mapping[str, str]
    #: What a tap or the buttons do, in a sentence or two.
    hint: str = ""
    #: What in the page is learned, and from what.
    about: str = ""
    #: Run for each frame. Without it, `step` gives the picture, and each frame is a step.
    draw: ModelProto | None = None
    #: The most steps that the page takes in a second.
    pace: float = 20
    input: Literal["tap", "steer"] = "tap"
    #: For steering: a label, the action that it asks for, and the keys that do the same.
    buttons: Sequence[tuple[str, int, Sequence[str]]] = ()
    #: Whether the enlarged picture is blended. Otherwise each pixel is a sharp square.
    is_smooth: bool = False


def as_onnx(
    module: nn.Module, given: Mapping[str, Tensor], noise: Mapping[str, Noise]
) -> ModelProto:
    """Trace a module that maps a dict of its inputs to a dict of its outputs."""
    example = {**given, **{name: torch.zeros(shape) for name, (_, shape) in noise.items()}}
    with torch.no_grad():
        outputs = list(module(example))
    found = traced(_Positional(module, list(example)), example, outputs)
    # What a graph never reads would still be drawn and copied for it in every frame.
    used = {name for node in found.graph.node for name in node.input}
    for unused in [value for value in found.graph.input if value.name not in used]:
        found.graph.input.remove(unused)
    return found


class _Positional(nn.Module):
    """A graph's inputs and outputs are lists."""

    def __init__(self, module: nn.Module, names: list[str]) -> None:
        super().__init__()
        self.module, self.names = module, names

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.module(dict(zip(self.names, tensors, strict=True))).values())
