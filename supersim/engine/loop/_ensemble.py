"""The worlds of one experiment: replicates times swept values, cut into chunks."""

import math
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from supersim.compiler.verbs import GOLDEN, mix, name_key
from supersim.core import ModelError, chosen_seed, whole_number
from supersim.core.model import Model, Species, check_model, students_in
from supersim.core.units import parse_unit
from supersim.engine.backends._backend import SERIAL, Backend
from supersim.engine.backends._devices import chunk_size
from supersim.engine.loop._draws import checked_draws
from supersim.engine.loop._failed_students import runnable
from supersim.engine.state._batch import Batch
from supersim.engine.state._memory import MemoryLimit

_WORK_WORDS = 10  # of requests, indexes and queues, for each record


class Ensemble:
    """World number `v * replicates + r` is replicate r of the v-th combination of swept values.

    Draws are a last sweep, of several parameters at once, and each has its own random numbers.
    """

    def __init__(
        self,
        model: Model,
        replicates: Any,
        seed: Any,
        sweep: Mapping[str, Any] | None,
        draws: Any = None,
        *,
        can_hand_over: bool = False,
    ) -> None:
        check_model(model)
        if not isinstance(sweep, Mapping | None):
            raise ModelError("sweep is a dict, such as {'hare.initial': [10, 100]}.")
        self.replicates = whole_number(replicates, "replicates", 1)
        self.seed = chosen_seed(seed)
        self.sweep = {name: _swept(model, name, values) for name, values in (sweep or {}).items()}
        self.draws = checked_draws(model, draws, self.sweep)
        self._varied = self.sweep | self.draws
        self.model = model._with_own({name: values[0] for name, values in self._varied.items()})
        axes = self.sweep | ({"draw": next(iter(self.draws.values()))} if self.draws else {})
        self.dims = (*axes, "replicate")
        self.shape = (*map(len, axes.values()), self.replicates)
        #: Worlds this far apart share their random numbers.
        self.streams = math.prod(self.shape[len(self.sweep) :])
        self.size = math.prod(self.shape)
        self.model = self.checked(self.model, can_hand_over=can_hand_over)

    def checked(self, model: Model, *, can_hand_over: bool = False) -> Model:
        """As `runnable`, for each combination of the swept values."""
        if all(process._student is None for process in students_in(model)):
            return model
        index = dict(zip(self.dims, np.indices(self.shape[:-1]), strict=False))
        varied = {
            name: values[index["draw" if name in self.draws else name]].ravel()
            for name, values in self._varied.items()
        }
        return runnable(model, varied, can_hand_over=can_hand_over)

    @property
    def swept_lists(self) -> dict[str, list[float]]:
        return {name: values.tolist() for name, values in self.sweep.items()}

    @property
    def world_bytes(self) -> float:
        """What the largest world needs at the start."""
        model, total = self.model, 8.0 * (len(self.model.parameters) + 8)
        cells = model.grid.size if model.grid else 1
        for name, item in model.state.items():
            if isinstance(item, Species):
                animals = np.max(
                    self._varied.get(f"{name}.initial", model.parameters[f"{name}.initial"].value)
                )
                words = 7 + _WORK_WORDS + sum(trait.size or 1 for trait in item.traits.values())
                total += 8 * words * (animals / item.per_record + 1) + 4 * cells
            else:
                total += 8 * (cells if item.per == "cell" else 1) * (item.size or 1)
        return total + sum(
            math.prod(shape) * np.dtype(dtype).itemsize for shape, dtype in model._memories.values()
        )

    def chunk_size(self, device: str = "cpu") -> int:
        cells = self.model.grid.size if self.model.grid else 1
        return chunk_size(device, self.size, self.world_bytes, cells)

    def chunks(self, size: int) -> list[range]:
        return [range(first, min(first + size, self.size)) for first in range(0, self.size, size)]

    def batch(
        self,
        worlds: range,
        limit: MemoryLimit,
        backend: Backend = SERIAL,
        reusable: Iterable[np.ndarray] = (),
    ) -> Batch:
        """Empty worlds with their keys and parameters. Variants of a replicate share a key."""
        numbers = np.arange(worlds.start, worlds.stop)
        index = dict(zip(self.dims, np.unravel_index(numbers, self.shape), strict=True))
        root = mix(np.array([self.seed ^ name_key("seed")], np.uint64))
        keys = mix(root + ((numbers % self.streams).astype(np.uint64) + 1) * GOLDEN)
        values = {name: in_si(self.model, name, len(worlds)) for name in self.model.parameters}
        for name, varied in self._varied.items():
            own = varied[index["draw" if name in self.draws else name]]
            values[name] = parse_unit(self.model.parameters[name].unit).to_si(own)
        return Batch(self.model, keys, values, limit, backend, reusable)

    def warn_of_failures(self, reasons: Iterable[str]) -> None:
        """Given the reason for each world that has failed."""
        for reason, count in Counter(reasons).items():
            warnings.warn(
                f"{count} of {self.size} worlds failed: {reason}. They are NaN from then on, and "
                "marked in the variable 'failed'.",
                RuntimeWarning,
                stacklevel=3,
            )


def in_si(model: Model, name: str, worlds: int) -> np.ndarray | str:
    """A parameter as a batch holds it."""
    parameter = model.parameters[name]
    if isinstance(parameter.value, str):
        return parameter.value
    return np.full(worlds, parse_unit(parameter.unit).to_si(parameter.value))


def restated(model: Model, lists: Mapping[str, Any] | None) -> dict[str, list[Any]]:
    """A sweep or draws in the declared units, in a form that is never ambiguous."""
    return {n: [model._restated(n, value) for value in own] for n, own in (lists or {}).items()}


def _swept(model: Model, name: str, values: Any) -> np.ndarray:
    if isinstance(values, str) or not isinstance(values, Iterable) or not (values := list(values)):
        model._unit(name)
        raise ModelError(f"The sweep of {name} needs a list of values, but got {values!r}.")
    numbers = model._each_checked(name, values)
    if any(isinstance(number, str) for number in numbers):
        raise ModelError(f"The sweep of {name} must hold numbers, but got {values!r}.")
    if len(set(numbers)) < len(numbers):
        raise ModelError(f"The sweep of {name} repeats a value. For repeats, use replicates.")
    return np.array(numbers)
