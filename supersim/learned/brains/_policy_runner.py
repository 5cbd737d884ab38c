"""One species' brain, bound to one batch: sense, weigh, choose and commit, a block at a time."""

from __future__ import annotations

import copy
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from supersim.compiler._kernels import Kernel, bind
from supersim.compiler._views import Constant
from supersim.engine.state._batch import Batch
from supersim.learned.brains import _choosing
from supersim.learned.brains._brain import STEP
from supersim.learned.brains._senses import Wiring
from supersim.learned.networks._policies import never_skipping

if TYPE_CHECKING:
    from supersim.learned.brains._think import Think

# Blocks stay in cache. They are cut alike at any number of threads, and padded, because the last
# bits of a matrix product depend on its shape.
_BLOCK, _PAD = _choosing.BLOCK, 32
_WATCHED, _STRAYS = 16, 0.1  # one step in so many is held to the range of training, and this share


class PolicyRunner:
    """`seen`, `memory`, `scores` and `actions` have a row for each record, for a pilot to use.

    Without a pilot, each thread works in the rows of its first block alone.
    """

    def __init__(self, think: Think, batch: Batch) -> None:
        brain, table = think.brain, batch.tables[think._over]
        self.think, self.batch, self.table = think, batch, table
        self.policy = batch.backend.network(think._policy_in(batch.model))
        self._each_own = _EachOwn(self.policy) if think._evolves else None
        self._network = self.policy if think._controller else self.policy.folded()
        self._shifts = np.zeros(table.capacity // _BLOCK + 1, np.int64)

        def space(name: str, width: int, dtype: Any = np.float32) -> np.ndarray:
            rows = table.capacity + _PAD
            return batch.scratch((think.name, name), rows * width, dtype)[:-1].reshape(rows, width)

        self.seen, self.memory = (
            space("seen", len(brain.inputs)),
            space("memory", self.policy.memory),
        )
        self.scores, self._lots = space("scores", len(brain.actions)), space("lots", brain._draws)
        self.actions, self.thinks = (
            space("actions", 1, np.int64)[:, 0],
            space("thinks", 1, np.uint8)[:, 0],
        )
        self._odds, self._wrong = (
            space("odds", len(brain.actions)),
            batch.scratch("wrong", batch.size, np.int64),
        )

        wiring = Wiring(batch, think._over, self.seen, self._shifts)
        self._senses: list[Kernel] = []
        for sense in brain._all_senses:
            self._senses += sense._bind(wiring)
            wiring.column += len(sense.inputs)
        self._refreshes, self._calls = wiring.refreshes, 0
        others = (d.writes for name, d in batch.model._declarations.items() if name != think.name)
        written = frozenset().union(*others)
        #: The acts that nothing else sets, and so nothing else would end.
        self._own_acts = [act for act in brain._acts if f"{think._over}.{act}" not in written]

        kept = table.words[table.columns["memory"][0] if self.policy.memory else 0 :].view(float)
        memory = {
            "memory": self.memory,
            "kept": kept,
            "size": Constant(self.policy.memory),
            "capacity": table.capacity,
        }
        east, north, _ = table.storage("heading").T
        keys = {"id": table.storage("id"), "salt": batch.salt, "shifts": self._shifts}
        odds = {"odds": self._odds, "options": Constant(len(brain.actions))}
        self._level = bind(_choosing.level, scores=self.scores, **odds)
        self._recall = bind(_choosing.recall, east=east, north=north, **keys, **memory)
        self._draw = (
            bind(_choosing.draw_lots, lots=self._lots, draws=brain._draws, **keys)
            if brain._draws
            else bind(_choosing.choose, actions=self.actions, **odds, **keys)
        )
        ahead, left = (table.storage(name if brain._speed else "x") for name in STEP)
        self.commit = bind(
            _choosing.commit,
            worlds=batch.size,
            starts=table.starts,
            failed=batch.failed,
            wrong=self._wrong,
            shifts=self._shifts,
            is_choosy=think.name in batch.model._conditions,
            thinks=self.thinks,
            actions=self.actions,
            is_free=Constant(bool(brain._draws)),
            steps=self.scores if brain._draws else brain._steps,
            moves=brain._speed is not None,
            ahead=ahead,
            left=left,
            words=table.words,
            acts=len(brain._acts),
            first_act=len(brain.actions) - len(brain._acts),
            act_lines=np.array(
                [table.columns[a][0] * table.capacity for a in brain._acts], np.int64
            ),
            **memory,
        )

    def __call__(self, thinks: Any) -> None:
        """`thinks` says for which rows `where` holds."""
        size, think = self.table.size, self.think
        self.batch.backend.asarray(self.thinks)[:size] = True if thinks is None else thinks
        if think._controller is not None:
            think._controller(self)
        else:
            self.refresh()
            if self.batch.backend.is_fine_grained:
                self._all_at_once(size)
            elif self._each_own:  # it swaps weights in and out of one module
                self._whole(0, size)
            else:
                self.batch.backend.launch(self._whole, size)
            self._watch_range()
        if thinks is not None:
            self.rest(~thinks)
        if self._wrong.any():
            self.batch.fail(np.flatnonzero(self._wrong), f"the brain of {think.name} gave NaN")
            self._wrong[:] = 0

    def rest(self, rows: Any = slice(None)) -> None:
        """End the acts of those who do not think now."""
        for act in self._own_acts:
            self.batch.backend.asarray(self.table[act])[rows] = False

    def refresh(self) -> None:
        for refresh in self._refreshes:
            refresh()

    def sense(self, first: int, last: int) -> None:
        for kernel in (self._recall, *self._senses):
            self._call(kernel, first, last)

    def _call(self, kernel: Kernel, first: int, last: int) -> None:
        if self.batch.backend.is_fine_grained:  # where one block holds every row
            self.batch.backend.launch(kernel, last)
        else:
            kernel(first, last)

    def _all_at_once(self, size: int) -> None:
        if size:
            self.sense(0, size)
            self.decide(0, size)
            self._call(self.commit, 0, size)

    def decide(self, first: int, last: int) -> None:
        """Fill `scores` and `actions`, and turn `memory` into the new one."""
        begin, end = (row - int(self._shifts[first // _BLOCK]) for row in (first, last))
        rows, is_free = slice(begin, end + (begin - end) % _PAD), bool(self._lots.shape[1])
        if is_free:
            self._call(self._draw, first, last)
        tensor, kept = self.batch.backend.tensor, self.batch.backend.asarray(self.memory)
        kept[end : rows.stop] = kept[begin]  # so that they are due at no other time
        given = [tensor(a[rows]) for a in (self.seen, self.memory, self._lots)[: 2 + is_free]]
        with torch.inference_mode():
            if self._each_own:
                genes = given[0].new_zeros(len(given[0]), self.table.columns["genes"][2] or 0)
                genes[: last - first] = tensor(self.table["genes"][first:last])
                scores, memory = self._each_own(genes, *given)
            else:
                scores, memory = self._network(*given)
            tensor(self.scores[rows]).copy_(scores)
            given[1].copy_(memory)
            if not is_free:
                self._call(self._level, begin, rows.stop)
                tensor(self._odds[rows]).exp_()
                self._call(self._draw, first, last)

    def decide_all(self) -> None:
        for first in range(0, self.table.size, _BLOCK):
            self.decide(first, min(first + _BLOCK, self.table.size))

    def _whole(self, first: int, last: int) -> int:
        """The blocks that begin within these rows."""
        torch.set_num_threads(1)  # see `one_torch_thread`
        begins = range(-(-first // _BLOCK) * _BLOCK, last, _BLOCK)
        for begin in begins:
            self._shifts[begin // _BLOCK] = begin - begins[0]
            block = begin, min(begin + _BLOCK, self.table.size)
            self.sense(*block)
            self.decide(*block)
            self.commit(*block)
        return 0

    def _watch_range(self) -> None:
        """A sense is outside the range if it is beyond it by half of the range's width."""
        brain, rows = self.think.brain, min(self.table.size, 256)
        self._calls += 1
        if self._calls % _WATCHED != 1 or "low" not in brain._learned or not rows:
            return
        low, high = (np.array(brain._learned[end], np.float32) for end in ("low", "high"))
        seen = self.batch.backend.to_numpy(self.batch.backend.asarray(self.seen[:rows]))
        strays = (abs(seen - (low + high) / 2) > (high - low) * 1.001).mean(axis=0)
        if strays.max() > _STRAYS:
            name = brain.inputs[strays.argmax()].partition(" at ")[0]
            warnings.warn(
                f"{self.think.name} senses {name!r} far outside the range that its brain was "
                "trained on. Train it further in this model.",
                stacklevel=1,
            )


class _EachOwn:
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
