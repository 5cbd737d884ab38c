"""What a stage asks to be done to a batch. The driver does it without Python, where it can.

Besides these classes, an operation is a list of operations, a `Kernel`, which is called once on the
host with no rows, or any other function of no arguments, for which the driver returns to Python.
A *flag* is an int64 array of one number, from `batch.zeros`, which a kernel sets to 1.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeAlias

import numpy as np

from supersim.compiler import Kernel


@dataclass(slots=True)
class Launch:
    """A pass of a kernel over some rows. `grain` and `cost` are as for `Backend.launch`."""

    kernel: Kernel
    #: A number, or an array whose last item is read at each launch, such as a table's `starts`.
    rows: int | np.ndarray
    grain: int = 1
    cost: int = 1
    _: KW_ONLY
    #: Another table's `starts`, whose rows count toward sharing the work among threads.
    more: np.ndarray | None = None
    #: For a kernel that only one thread can run: what does the same where threads share the work.
    #: `partial(batch.run, plan)` runs a list, whose kernels are then compiled only if needed. The
    #: return to Python takes microseconds, and the threads wait for their next pass meanwhile.
    shared: Callable[[], object] | None = None
    #: Gives the error to raise in place of one from the kernel.
    explain: Callable[[Exception], BaseException] | None = None


@dataclass(slots=True)
class Store:
    """Set a few adjacent int64 to a number."""

    words: np.ndarray
    value: int


@dataclass(slots=True)
class When:
    """If the flag is set, clear it and do these. With `repeats`, go on until it stays clear."""

    flag: np.ndarray
    operations: Operation
    repeats: bool = False


@dataclass(slots=True)
class SetClock:
    """Set what the acting process sees. The time and the salt are added to those of the step."""

    time: float
    span: float
    elapsed: float
    salt: int


class Section:
    """Marks a place in a list. If the list is made anew while it runs, it goes on from the same
    place after the same mark, so the operations between the two must be of the same kinds."""


class NextStep:
    """Count the step, and go back to the beginning if more are to be taken."""


Operation: TypeAlias = (
    Launch | Store | When | SetClock | Section | NextStep | Callable[[], object] | Iterable[Any]
)
