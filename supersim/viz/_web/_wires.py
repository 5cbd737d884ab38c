"""ONNX functions written as arithmetic, for the loops that tracing cannot follow."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

import numpy as np
from onnx import FunctionProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

DOMAIN, OPSET = "supersim", 18


class Circuit:
    """A function in the making. Numbers and arrays that it is handed become constants."""

    def __init__(self, inputs: int) -> None:
        self._nodes: list[NodeProto] = []
        self._numbers = count()
        self.inputs = [self._wire() for _ in range(inputs)]

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> Wire:
        """The result of an ONNX operator."""
        return self.several(1, operator, *inputs, **attributes)[0]

    def several(self, results: int, operator: str, *inputs: Any, **attributes: Any) -> list[Wire]:
        names = ["" if value is None else self._wired(value).name for value in inputs]
        found = [self._wire() for _ in range(results)]
        self._nodes.append(helper.make_node(operator, names, [w.name for w in found], **attributes))
        return found

    def repeat(
        self, condition: Any, body: Callable[..., Sequence[Wire]], *carried: Wire
    ) -> list[Wire]:
        """A while loop. `body` takes the carried floats, and gives the condition and their next."""
        outer, self._nodes = self._nodes, []
        given = [self._wire() for _ in range(2 + len(carried))]
        found = body(*given[2:])
        kinds = [TensorProto.INT64, TensorProto.BOOL, *[TensorProto.FLOAT] * len(carried)]
        shapes: list[Any] = [[], [], *[None] * len(carried)]
        graph = helper.make_graph(
            self._nodes, "body", _typed(given, kinds, shapes), _typed(found, kinds[1:], shapes[1:])
        )
        self._nodes = outer
        return self.several(len(carried), "Loop", None, condition, *carried, body=graph)

    def function(self, name: str, result: Wire) -> FunctionProto:
        inputs, opsets = [wire.name for wire in self.inputs], [helper.make_opsetid("", OPSET)]
        return helper.make_function(DOMAIN, name, inputs, [result.name], self._nodes, opsets)

    def _wire(self) -> Wire:
        return Wire(self, f"wire{next(self._numbers)}")

    def _wired(self, value: Any) -> Wire:
        if isinstance(value, Wire):
            return value
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        return self("Constant", value=numpy_helper.from_array(array))


class Wire:
    """A value in a circuit. ONNX mixes no types, so write 1.0 beside a float."""

    def __init__(self, circuit: Circuit, name: str) -> None:
        self._circuit, self.name = circuit, name

    def __add__(self, other: Wire | float) -> Wire:
        return self._circuit("Add", self, other)

    def __sub__(self, other: Wire | float) -> Wire:
        return self._circuit("Sub", self, other)

    def __rsub__(self, other: float) -> Wire:
        return self._circuit("Sub", other, self)

    def __mul__(self, other: Wire | float) -> Wire:
        return self._circuit("Mul", self, other)

    def __truediv__(self, other: Wire | float) -> Wire:
        return self._circuit("Div", self, other)

    def __gt__(self, other: Wire | float) -> Wire:
        return self._circuit("Greater", self, other)

    def __lt__(self, other: Wire | float) -> Wire:
        return self._circuit("Less", self, other)

    def __and__(self, other: Wire) -> Wire:
        return self._circuit("And", self, other)

    def __abs__(self) -> Wire:
        return self._circuit("Abs", self)

    def sum(self) -> Wire:
        return self._circuit("ReduceSum", self, keepdims=0)

    def as_float(self) -> Wire:
        return self._circuit("Cast", self, to=TensorProto.FLOAT)

    def as_index(self) -> Wire:
        return self._circuit("Cast", self, to=TensorProto.INT64)


def _typed(wires: Sequence[Wire], kinds: list[int], shapes: list[Any]) -> list[ValueInfoProto]:
    return [
        helper.make_tensor_value_info(wire.name, kind, shape)
        for wire, kind, shape in zip(wires, kinds, shapes, strict=True)
    ]
