"""One species' brain, bound to one batch: sense, decide and commit, a block at a time."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch

from supersim.compiler import Constant, Kernel, bind
from supersim.engine.backends import Launch, Operation, When
from supersim.engine.state import Batch
from supersim.learned.brains import _choosing
from supersim.learned.brains._brain import RISE, STEP, Brain
from supersim.learned.brains._sense import SenseBinder, is_deep
from supersim.learned.brains._student_kernel import student_kernel
from supersim.learned.networks._policies import Scaled, never_skipping

# Blocks stay in cache. They are cut alike at any number of threads, and padded, because the last
# bits of a matrix product depend on its shape.
_BLOCK, _PAD = _choosing.BLOCK, 32
# Senses are checked against their training range in one step of 16, and a tenth may be outside.
_CHECK_EVERY, _MOST_OUTSIDE = 16, 0.1
_MOST_VIEWS = 64  # ranges of rows whose tensors are kept, since making one is as slow as a layer


class PolicyRunner:
    """Runs `policy`, which is the network of `brain`, for the process of this `name`.

    A `controller` is called in place of the usual decision, to record or overrule it. Then `seen`,
    `memory`, `scores` and `actions` have a row for each record. Without one, each thread reuses
    the rows of its first block.
    """

    def __init__(
        self,
        batch: Batch,
        name: str,
        species: str,
        brain: Brain,
        policy: Scaled,
        evolves: bool,
        controller: Callable[[PolicyRunner], None] | None,
    ) -> None:
        self.batch, self.name, self.species, self.brain = batch, name, species, brain
        self.table = table = batch.tables[species]
        self._controller, policy = controller, batch.backend.network(policy)
        self._per_animal = _PerAnimalPolicy(policy) if evolves else None
        self._network = policy
        self._shifts = np.zeros(table.capacity // _BLOCK + 1, np.int64)

        def space(key: str, width: int, dtype: Any = np.float32) -> np.ndarray:
            rows = table.capacity + _PAD
            return batch.scratch((name, key), rows * width, dtype)[:-1].reshape(rows, width)

        self.seen = space("seen", len(brain.inputs))
        self.memory = space("memory", policy.memory)
        self.scores = space("scores", len(brain.actions))
        self.actions = space("actions", 1, np.int64)[:, 0]
        self.thinks = space("thinks", 1, np.uint8)[:, 0]
        self._uniforms = space("uniforms", brain._draws)
        self._odds = space("odds", len(brain.actions))
        arrays = self.scores, self._odds, self.seen, self.memory, self._uniforms
        self._tensors = lru_cache(_MOST_VIEWS)(
            partial(_views, batch, arrays[: 4 + bool(brain._draws)])
        )
        self._wrong = batch.scratch("wrong", batch.size, np.int64)

        binder = SenseBinder(batch, species, self.seen, self._shifts)
        self._senses: list[Kernel] = []
        for sense in brain._all_senses:
            self._senses += sense._bind(binder)
            binder.column += len(sense.inputs)
        self._refreshes = binder.refreshes
        calls, self._is_due = batch.zeros((2, 1), np.int64)
        self._count = bind(
            _choosing.count_call, calls=calls, is_due=self._is_due, every=_CHECK_EVERY
        )
        self._student = None
        if not (controller or evolves):
            buffers = {"seen": self.seen, "memory": self.memory, "odds": self._odds}
            self._student = student_kernel(batch, name, policy, shifts=self._shifts, **buffers)
        others = (d.writes for other, d in batch.model._declarations.items() if other != name)
        written = frozenset().union(*others)
        #: The acts that nothing else sets, and so nothing else would end.
        self._own_acts = [act for act in brain._acts if f"{species}.{act}" not in written]

        kept = table.words[table.columns["memory"][0] if policy.memory else 0 :].view(float)
        memory = {"memory": self.memory, "size": Constant(policy.memory)}
        memory |= {"kept": kept, "capacity": table.capacity}
        east, north, up = table.storage("heading").T
        heading = {"east": east, "north": north, "up": up, "deep": Constant(is_deep(batch.grid))}
        keys = {"id": table.storage("id"), "salt": batch.salt, "shifts": self._shifts}
        odds = {"odds": self._odds, "options": Constant(len(brain.actions))}
        self._subtract_maximum = bind(_choosing.subtract_maximum, scores=self.scores, **odds)
        self._recall = bind(_choosing.recall, **heading, **keys, **memory)
        self._draw = (
            bind(_choosing.draw_uniforms, uniforms=self._uniforms, draws=brain._draws, **keys)
            if brain._draws
            else bind(_choosing.choose, actions=self.actions, **odds, **keys)
        )
        ahead, left = (table.storage(trait if brain._speed else "x") for trait in STEP)
        act_lines = [table.columns[act][0] * table.capacity for act in brain._acts]
        self._commit = bind(
            _choosing.commit,
            worlds=batch.size,
            starts=table.starts,
            failed=batch.failed,
            wrong=self._wrong,
            shifts=self._shifts,
            has_condition=name in batch.model._conditions,
            thinks=self.thinks,
            actions=self.actions,
            is_continuous=Constant(bool(brain._draws)),
            steps=self.scores if brain._draws else brain._steps,
            moves=brain._speed is not None,
            ahead=ahead,
            left=left,
            climbs=Constant(brain._vertical_speed is not None),
            rises=brain._rises,
            up=table.storage(RISE if brain._vertical_speed else "x"),
            words=table.words,
            acts=len(brain._acts),
            first_act=len(brain.actions) - len(brain._acts),
            act_lines=np.array(act_lines, np.int64),
            **memory,
        )

    def operations(self) -> Operation | None:
        """A call without Python, if all is compiled, all think, and one block holds them."""
        if not self._student or self.table.capacity > _BLOCK:
            return None
        if self.name in self.batch.model._conditions or not all(
            isinstance(s, Kernel) for s in self._senses
        ):
            return None
        kernels = self._recall, *self._senses, self._student, self._draw, self._commit
        launches = [Launch(kernel, self.table.starts, cost=0) for kernel in kernels]
        return [self._refreshes, launches, self._checking(self.batch)]

    def __call__(self, thinks: Any) -> None:
        """`thinks` says for which rows `where` holds."""
        size = self.table.size
        self.batch.backend.asarray(self.thinks)[:size] = True if thinks is None else thinks
        if self._controller is not None:
            self._controller(self)
        else:
            self._refresh()
            if self.batch.backend.is_fine_grained:
                self._all_at_once(size)
            elif self._per_animal:  # it swaps weights in and out of one module
                self._run_blocks(0, size)
            else:
                self.batch.backend.launch(self._run_blocks, size)
        if thinks is not None:
            self.rest(~thinks)
        self.batch.run(self._checking)

    def _checking(self, batch: Batch) -> Operation:
        ranges = (
            []
            if self._controller
            else [self._count, When(self._is_due, self._warn_if_out_of_range)]
        )
        return [ranges, When(self._wrong[-1:], self._fail)]

    def _fail(self) -> None:
        self.batch.fail(np.flatnonzero(self._wrong[:-1]), f"the brain of {self.name} gave NaN")
        self._wrong[:] = 0

    def rest(self, rows: Any = slice(None)) -> None:
        """End the acts of those who do not think now."""
        for act in self._own_acts:
            self.batch.backend.asarray(self.table[act])[rows] = False

    def sense(self) -> None:
        """The first of a controller's three calls, each of which takes every row."""
        self._refresh()
        self._sense(0, self.table.size)

    def decide(self) -> None:
        for first in range(0, self.table.size, _BLOCK):
            self._decide(first, min(first + _BLOCK, self.table.size))

    def commit(self) -> None:
        self._commit(0, self.table.size)

    def _refresh(self) -> None:
        self.batch.run(self._refreshing)

    def _refreshing(self, batch: Batch) -> Operation:
        return self._refreshes

    def _sense(self, first: int, last: int) -> None:
        for kernel in (self._recall, *self._senses):
            self._call(kernel, first, last)

    def _call(self, kernel: Kernel, first: int, last: int) -> None:
        if self.batch.backend.is_fine_grained:  # where one block holds every row
            self.batch.backend.launch(kernel, last)
        else:
            kernel(first, last)

    def _all_at_once(self, size: int) -> None:
        if size:
            self._sense(0, size)
            self._decide(0, size)
            self._call(self._commit, 0, size)

    def _decide(self, first: int, last: int) -> None:
        """Fill `scores` and `actions`, and turn `memory` into the new one."""
        if self._student:  # which needs only the odds
            self._student(first, last)
            self._draw(first, last)
            return
        begin, end = (row - int(self._shifts[first // _BLOCK]) for row in (first, last))
        rows, draws = slice(begin, end + (begin - end) % _PAD), bool(self._uniforms.shape[1])
        if draws:
            self._call(self._draw, first, last)
        kept = self.batch.backend.asarray(self.memory)
        kept[end : rows.stop] = kept[begin]  # so that padding never makes a planner run
        all_scores, odds, *given = self._tensors(begin, rows.stop)
        with torch.inference_mode():
            if self._per_animal:
                genes = given[0].new_zeros(len(given[0]), self.table.columns["genes"][2] or 0)
                genes[: last - first] = self.batch.backend.tensor(self.table["genes"][first:last])
                scores, memory = self._per_animal(genes, *given)
            else:
                scores, memory = self._network(*given)
            all_scores.copy_(scores)
            given[1].copy_(memory)
            if not draws:
                self._call(self._subtract_maximum, begin, rows.stop)
                odds.exp_()
                self._call(self._draw, first, last)

    def _run_blocks(self, first: int, last: int) -> int:
        """The blocks that begin within these rows."""
        if torch.get_num_threads() > 1:
            torch.set_num_threads(1)  # see `one_torch_thread`
        begins = range(-(-first // _BLOCK) * _BLOCK, last, _BLOCK)
        for begin in begins:
            self._shifts[begin // _BLOCK] = begin - begins[0]
            block = begin, min(begin + _BLOCK, self.table.size)
            self._sense(*block)
            self._decide(*block)
            self._commit(*block)
        return 0

    def _warn_if_out_of_range(self) -> None:
        """A sense is outside the range if it is beyond it by half of the range's width."""
        brain, rows = self.brain, min(self.table.size, 256)
        if "low" not in brain._learned or not rows:
            return
        low, high = (np.array(brain._learned[end], np.float32) for end in ("low", "high"))
        seen = self.batch.backend.to_numpy(self.batch.backend.asarray(self.seen[:rows]))
        outside = (abs(seen - (low + high) / 2) > (high - low) * 1.001).mean(axis=0)
        if outside.max() > _MOST_OUTSIDE:
            name = brain.inputs[outside.argmax()].partition(" at ")[0]
            warnings.warn(
                f"{self.name} senses {name!r} far outside the range that its brain was "
                "trained on. Train it further in this model.",
                stacklevel=1,
            )


def _views(batch: Batch, arrays: Iterable[np.ndarray], begin: int, end: int) -> list[torch.Tensor]:
    return [batch.backend.tensor(array[begin:end]) for array in arrays]


class _PerAnimalPolicy:
    """The network, with each animal's genes added to its weights."""

    def __init__(self, policy: torch.nn.Module) -> None:
        self._policy = never_skipping(copy.deepcopy(policy))
        self._weights = {name: weights.detach() for name, weights in policy.named_parameters()}

    def __call__(self, genes: torch.Tensor, *given: torch.Tensor) -> Any:
        parts = genes.split([weights.numel() for weights in self._weights.values()], 1)
        own = {
            name: weights + part.reshape(-1, *weights.shape)
            for (name, weights), part in zip(self._weights.items(), parts, strict=True)
        }

        def one(weights: dict[str, torch.Tensor], *row: torch.Tensor) -> Any:
            found = torch.func.functional_call(self._policy, weights, tuple(r[None] for r in row))
            return tuple(part[0] for part in found)

        return torch.vmap(one)(own, *given)
