"""One pass over the map for a kernel over cells and the sweeps that follow it.

The same kernels are called as when they act apart, but in turn on each block of lines, while it is
in the cache. So the bits are the same, and nothing more is compiled for a model.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from types import GeneratorType
from typing import Any

import numpy as np

from supersim.compiler import bind, call_kernel
from supersim.engine.backends._operations import Launch, Operation, Section, SetClock


@dataclass(slots=True)
class ByCell:
    """A launch over the cells of all worlds, which reads no other cell, and what follows it.

    `after` may fail a world, but changes no field otherwise.
    """

    launch: Launch
    after: Operation

    def __iter__(self) -> Iterator[Operation]:
        return iter((self.launch, self.after))


@dataclass(slots=True)
class Sweep:
    """A launch that reads a field a block at a time, and writes no cell beyond that block.

    `before` reads no field, `launch` no clock, and `after` no other field.
    """

    field: str
    before: Operation
    launch: Launch
    #: The first cell of each of its rows, and the end of the last. They depend on the grid alone.
    cells: np.ndarray
    after: Operation

    def __iter__(self) -> Iterator[Operation]:
        return iter((self.before, self.launch, self.after))


def fused(operations: Operation) -> Iterator[Any]:
    """The same work, where each `ByCell` is joined to any sweeps that come directly after it."""
    clock, waiting = None, list[Any]()
    for one in _flat([operations]):
        if waiting and _goes_on(waiting, one):
            waiting.append(one)
        elif waiting or isinstance(one, ByCell):
            yield _together(waiting) if waiting else []
            waiting = [clock, one] if isinstance(one, ByCell) else []
            yield [] if waiting else one
        else:
            yield one
        clock = one if isinstance(one, SetClock) else clock
    yield _together(waiting) if waiting else []


def _flat(operations: Any) -> Iterator[Any]:
    stack = [iter(operations)]
    while stack:
        for one in stack[-1]:
            if type(one) in (list, GeneratorType):
                stack.append(iter(one))
                break
            yield one
        else:
            stack.pop()


def _goes_on(waiting: list[Any], one: Any) -> bool:
    if not isinstance(one, Sweep):
        return isinstance(one, Section | SetClock) and not isinstance(waiting[-1], SetClock)
    is_new = all(other.field != one.field for other in waiting if isinstance(other, Sweep))
    return is_new and isinstance(waiting[-1], SetClock)


def _together(waiting: list[Any]) -> Operation:
    """Of a clock, a `ByCell`, and then sweeps, each after its clock, with any marks of sections."""
    (clock, first), rest = waiting[:2], waiting[2:]
    sweeps = [(rest[n - 1], one) for n, one in enumerate(rest) if isinstance(one, Sweep)]
    if not sweeps:
        return [first, rest]
    kernels = [first.launch.kernel, *(sweep.launch.kernel for _, sweep in sweeps)]
    addresses = np.array([(kernel.function.address, kernel.frame_address) for kernel in kernels])
    like, cells = sweeps[0][1].launch, sweeps[0][1].cells
    kernel = bind(_in_turn, n=len(kernels), kernels=addresses, cells=cells)
    cost = first.launch.cost * cells.item(1) + like.cost * len(sweeps)
    return [
        [[own, sweep.before] for own, sweep in sweeps],
        [clock, replace(like, kernel=kernel, cost=cost, explain=first.launch.explain), first.after],
        [one.after if isinstance(one, Sweep) else one for one in rest],
    ]


def _in_turn(k: Any, first: int, last: int) -> int:
    for row in range(first, last):
        call_kernel(k.kernels[0], k.kernels[1], k.cells[row], k.cells[row + 1])
        for n in range(1, k.n):
            call_kernel(k.kernels[2 * n], k.kernels[2 * n + 1], row, row + 1)
    return 0
