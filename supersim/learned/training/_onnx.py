"""A network as an ONNX file, which other programs can run."""

from __future__ import annotations

import copy
import json
import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from supersim.core import need_extra
from supersim.core.files import FileKind, marked_by
from supersim.learned.networks._policies import Scaled, never_skipping

if TYPE_CHECKING:
    from onnx import ModelProto

ONNX = FileKind("from an earlier export", (".onnx",), marked_by(b'{"kind": "brain"'))


def need_onnx() -> None:
    need_extra("export", "Export", "onnx", "onnxruntime", "onnxscript")


def traced(
    module: torch.nn.Module,
    example: Mapping[str, torch.Tensor],
    outputs: Sequence[str],
    **options: Any,
) -> ModelProto:
    """The module as a graph. It is called with the example's values, in order, under those names.

    It returns a tensor for each of `outputs`. `options` are those of `torch.onnx.export`.
    """
    need_onnx()
    with _quiet(), torch.no_grad():
        program = torch.onnx.export(
            module.eval(),
            tuple(tensor.clone() for tensor in example.values()),  # or two alike become one input
            input_names=list(example),
            output_names=list(outputs),
            verbose=False,
            **options,
        )
        assert program is not None
        found = program.model_proto
    graph = found.graph
    values = (*graph.input, *graph.output, *graph.value_info, *graph.initializer)
    for part in (graph, *graph.node, *values):  # these name the files of the machine that made it
        del part.metadata_props[:]
    return found


def export_policy(policy: Scaled, path: Path, card: Mapping[str, Any], int8: bool) -> None:
    need_onnx()
    import onnx
    from onnxruntime.quantization import QuantType, quantize_dynamic

    example = {"senses": policy.centre.expand(3, -1)}
    if policy.memory:
        example["memory"] = torch.zeros(3, policy.memory)
    graph = traced(
        _PolicyGraph(never_skipping(copy.deepcopy(policy))),
        example,
        ["scores", "new_memory"][: len(example)],
        dynamic_shapes=({0: torch.export.Dim("animals")},) * len(example),
    )
    with _quiet():
        if int8:
            del graph.graph.value_info[:]  # the quantiser transposes weights, but not their shapes
            # Weights of 7 bits, because AVX2 saturates when it sums products of 8.
            quantize_dynamic(
                graph, path, weight_type=QuantType.QInt8, per_channel=True, reduce_range=True
            )
            graph = onnx.load(path)
        onnx.helper.set_model_props(graph, {"card": json.dumps(card)})
        onnx.save(graph, path)


class _PolicyGraph(torch.nn.Module):
    """A policy, less the input and output of its memory if that is empty."""

    def __init__(self, policy: Scaled) -> None:
        super().__init__()
        self.policy = policy

    def forward(self, senses: torch.Tensor, memory: torch.Tensor | None = None) -> Any:
        if memory is None:
            return self.policy(senses, senses[:, :0])[0]
        return self.policy(senses, memory)


@contextmanager
def _quiet() -> Iterator[None]:
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
