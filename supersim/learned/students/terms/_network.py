"""The weights of a neural term: a small network for each field that it changes, in SI."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from supersim import ModelError
from supersim.compiler import from_source
from supersim.learned.training._weights import Trained

if TYPE_CHECKING:
    from torch import Tensor

_ARRAYS = ("inner", "outer", "low", "high", "floor", "fade")
_NAMES = ("changes", "inputs", "per_capita")


@dataclass(frozen=True, eq=False)
class TermNetwork(Trained):
    """One hidden layer of tanh, on inputs that run from -1 to 1 over their training range."""

    _holds = "neural term"

    changes: tuple[str, ...]
    inputs: tuple[str, ...]
    #: The changed fields whose network gives a rate for each unit of the field.
    per_capita: tuple[str, ...]
    #: The unit of each field in the model that it was fitted in.
    units: Mapping[str, str]
    #: Of shape (changes, width, inputs + 1) and (changes, width + 1), with the biases last.
    inner: np.ndarray
    outer: np.ndarray
    #: The training range of each input.
    low: np.ndarray
    high: np.ndarray
    #: Any other field's loss fades away within `fade` of its `floor`, unless `fade` is zero.
    floor: np.ndarray
    fade: np.ndarray
    #: The summary of its training, which its card calls "course".
    training: Mapping[str, Any] = field(default_factory=dict)

    @property
    def fields(self) -> list[str]:
        return list(dict.fromkeys([*self.changes, *self.inputs]))

    def rates(self, values: Mapping[str, Any], xp: Any = np, weights: Any = None) -> list[Any]:
        """The rate of change of each changed field, on arrays or tensors of one shape.

        Args:
            xp: NumPy or torch.
            weights: In place of `inner` and `outer`. They may differ along the values' axes.
        """
        inner, outer = weights or (self.inner, self.outer)
        scaled = [(values[name] - centre) * gain for name, centre, gain in self._scales]
        inputs = xp.stack([*scaled, xp.ones_like(scaled[0])], -1)[..., None, None, :]
        outputs = (xp.tanh((inner * inputs).sum(-1)) * outer[..., :-1]).sum(-1) + outer[..., -1]
        found = []
        for i, name in enumerate(self.changes):
            rate = outputs[..., i]
            if name in self.per_capita:
                rate = rate * values[name]
            elif self.fade[i]:
                room = xp.tanh((values[name] - float(self.floor[i])) / float(self.fade[i]))
                rate = rate * xp.where(rate < 0, room, 1.0)
            found.append(rate)
        return found

    def law(self) -> Callable[..., None]:
        """`rates` as a rate law, whose fields are called f0, f1 and so on."""
        value = {name: f"u.f{k}" for k, name in enumerate(self.fields)}
        lines = ["def neural_term(du, u, p):"]
        for k, (name, centre, gain) in enumerate(self._scales):
            lines.append(f"    z{k} = ({value[name]} - {centre!r}) * {gain!r}")
        for i, name in enumerate(self.changes):
            *outer, bias = self.outer[i].tolist()
            lines.append(f"    rate = {bias!r}")
            for weight, (*inner, bias) in zip(outer, self.inner[i].tolist(), strict=True):
                summed = "".join(f" + {w!r} * z{k}" for k, w in enumerate(inner))
                lines.append(f"    rate += {weight!r} * np.tanh({bias!r}{summed})")
            if name in self.per_capita:
                lines.append(f"    rate *= {value[name]}")
            elif self.fade[i]:
                room = f"({value[name]} - {float(self.floor[i])!r}) / {float(self.fade[i])!r}"
                lines.append(f"    rate += np.minimum(rate, 0.0) * (np.tanh({room}) - 1.0)")
            lines.append(f"    du.f{i} += rate")
        return from_source(lines, np=np)

    @cached_property
    def _scales(self) -> list[tuple[str, float, float]]:
        """An input that never varied has no effect, since none could be learned."""
        ends = zip(self.inputs, self.low.tolist(), self.high.tolist(), strict=True)
        return [(name, (a + b) / 2, 2 / (b - a) if b > a else 0.0) for name, a, b in ends]

    @property
    def card(self) -> dict[str, Any]:
        return {n: getattr(self, n) for n in (*_NAMES, "units")} | {"course": self.training}

    @property
    def _history(self) -> Any:
        return self.training

    @property
    def _tensors(self) -> Mapping[str, Tensor]:
        import torch

        return {name: torch.tensor(getattr(self, name), dtype=torch.float64) for name in _ARRAYS}

    @classmethod
    def _restored(
        cls, tensors: Mapping[str, Tensor], card: dict[str, Any], name: object
    ) -> TermNetwork:
        parts: dict[str, Any] = {key: tensors[key].double().numpy() for key in _ARRAYS}
        parts |= {key: tuple(card[key]) for key in _NAMES}
        found = cls(**parts, units=dict(card["units"]), training=card["course"])
        n, k, width = len(found.changes), len(found.inputs), found.inner.shape[1]
        shapes = [(n, width, k + 1), (n, width + 1), (k,), (k,), (n,), (n,)]
        if [parts[key].shape for key in _ARRAYS] != shapes or {*found.units} != {*found.fields}:
            raise ModelError(f"{name} is damaged: its weights do not fit its card. Fit it again.")
        return found
