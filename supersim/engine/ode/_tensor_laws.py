"""Evaluate rate laws on torch tensors, for many worlds at once and with gradients."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
import torch

from supersim.core import ModelError

_TORCH_NAMES = {"power": "pow", "absolute": "abs", "arctan2": "atan2", "equal": "eq"}


class TensorNumber:
    """A tensor that behaves as the single number which a law was written for.

    It has no in-place operators, so `x *= 2` cannot overwrite the solver's state. It refuses
    `if` and `math`, which would work for one world only, or would drop the gradient.
    """

    __slots__ = ("tensor",)

    def __init__(self, tensor: torch.Tensor) -> None:
        self.tensor = tensor

    def __bool__(self) -> bool:
        raise ModelError(
            "ss.solve runs a law for all worlds at once, so it cannot use `if`, `max` or `min`. "
            "Use np.maximum and np.minimum, or multiply by a comparison: (u.x > p.limit) * ..."
        )

    def __float__(self) -> float:
        raise ModelError(
            "`math` would drop the gradient in ss.solve. Use np.exp, np.log and so on."
        )

    def __neg__(self) -> TensorNumber:
        return TensorNumber(-self.tensor)

    def __pos__(self) -> TensorNumber:
        return self

    def __abs__(self) -> TensorNumber:
        return TensorNumber(self.tensor.abs())

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        function = getattr(torch, _TORCH_NAMES.get(ufunc.__name__, ufunc.__name__), None)
        if function is None or method != "__call__" or options:
            raise ModelError(f"ss.solve has no gradient for np.{ufunc.__name__}.")
        tensors = (torch.as_tensor(bare(x), dtype=torch.float64) for x in inputs)
        return TensorNumber(function(*tensors).double())


def bare(value: Any) -> Any:
    return value.tensor if isinstance(value, TensorNumber) else value


def _define(name: str, function: Any) -> None:
    setattr(TensorNumber, f"__{name}__", lambda a, b: TensorNumber(function(a.tensor, bare(b))))


_ARITHMETIC = {name: getattr(operator, name) for name in "add sub mul truediv floordiv mod".split()}
for _name, _f in (_ARITHMETIC | {"pow": pow, "and": torch.minimum, "or": torch.maximum}).items():
    _define(_name, _f)
    _define(f"r{_name}", lambda a, b, f=_f: f(b, a))
for _name in "lt le gt ge eq ne".split():
    _f = getattr(operator, _name)
    _define(_name, lambda a, b, f=_f: f(a, b).double())
