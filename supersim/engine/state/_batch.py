"""The live state of one chunk of worlds."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from supersim.compiler import View
from supersim.compiler.verbs import grid_view
from supersim.core import MemoryLimitError
from supersim.core.model import SOLVER_STATE, Field, Model, Species
from supersim.core.space import Grid
from supersim.engine.backends._backend import SERIAL, Backend
from supersim.engine.backends._driver import Driver, OperationTable
from supersim.engine.backends._operations import Operation
from supersim.engine.state._memory import BLOCK, MemoryLimit
from supersim.engine.state._table import Table

if TYPE_CHECKING:
    from supersim.engine.state._mass_balance import MassBalance

T = TypeVar("T")
ONE_CELL = Grid((1, 1), boundary="periodic")
_PAUSED = 2
_MOST_ROWS = 2**30  # indexes hold rows as int32
_SHARE_FOR_SPARE_ROWS = 0.01
_MOST_TABLES = 512  # of operations
_NO_CHARGE = nullcontext()


class Batch:
    """Fields, tables and parameters of some worlds, in SI, with the work space that kernels share.

    Args:
        keys: Each world's random key.
        values: For each parameter, one number for each world, or the name that it reads.
        backend: Where its memory is, and what runs its kernels. Threads may take it over.
        reusable: The large arrays of a finished batch. Fresh memory is slow to touch.
    """

    def __init__(
        self,
        model: Model,
        keys: np.ndarray,
        values: Mapping[str, Any],
        memory_limit: MemoryLimit,
        backend: Backend = SERIAL,
        reusable: Iterable[np.ndarray] = (),
    ) -> None:
        self.backend, self.zeros = backend, _Allocator(backend, reusable)
        self.model, self.keys, self.size = model, keys, len(keys)
        self.grid = model.grid or ONE_CELL
        self.grid_view = grid_view(self.grid)
        self.memory_limit, self._charged = memory_limit, 0.0
        self._scratch: dict[Hashable, np.ndarray] = {}
        self._bound: dict[Hashable, Any] = {}
        self._planned: dict[Hashable, OperationTable] = {}
        #: What the acting process sees: time, dt, day of the year, and the time that has passed
        #: whether or not it acted; the year; its random salt.
        self.clock, self.year = self.zeros(4), self.zeros(1, np.int64)
        self.salt = self.zeros(1, np.uint64)
        self.driver = Driver(self.clock, self.year, self.salt, self.zeros)
        self._held: set[Hashable] = set()
        self._grown = "Work space"  # what to blame, since work space follows the tables
        self.set_values(values)

        self.fields: dict[str, np.ndarray] = {}
        self.tables: dict[str, Table] = {}
        for name, item in model.state.items():
            if isinstance(item, Species):
                own = (its for its in model._declarations.values() if its.rows == name)
                means = dict.fromkeys(trait for its in own for trait in its.means)
                self.tables[name] = Table(item, self.grid, self.size, self.zeros, means)
            else:
                shape = (self.size, self.cells_of(item), *([item.size] if item.size else []))
                self.fields[name] = self._allocate(shape, f"The field {name}")
        #: What processes remember that no other may read, as PROCESS/NAME.
        self.memories: dict[str, np.ndarray] = {}
        for name, (shape, dtype) in model._memories.items():
            self.memories[name] = self._allocate((self.size, *shape), f"The memory {name}", dtype)
        #: Not zero for the worlds that have failed, and why each did.
        self.failed = self.zeros(self.size, np.int64)
        self.reasons: dict[int, str] = {}
        #: How far `Program.advance` has brought it: whole steps, the time at which they ended, and
        #: the stage from which the next goes on.
        self.steps_taken, self.time, self.next_stage = 0, 0.0, 0
        #: Whether some of them are only waiting: see `only`.
        self.has_paused = False
        #: For each group of processes, the sub-steps of each world in the present step; the number
        #: that all worlds take, or -1 if they differ; and the span for which those were found.
        self.substeps: dict[Any, np.ndarray | None] = {}
        self.common_substeps: dict[Any, int] = {}
        self.substeps_span = 0.0
        self._step_sums: dict[str, np.ndarray] = {}
        #: For each world: see `TransportStage`.
        self.share, self.pace = self.zeros(self.size), self.zeros(self.size)
        self.share[:] = 1
        #: Set while a run records budgets, and for each species whose pedigree it records.
        self.mass_balance: MassBalance | None = None
        self.births: dict[str, list[dict[str, np.ndarray]]] = {}
        #: The ids and stated traits of animals just released, which birth rules must not undo.
        self.given: dict[str, dict[str, np.ndarray]] = {}
        #: A `ManualControl` for the next step, by species and id.
        self.manual_controls: dict[tuple[str, int], Any] = {}
        #: During a step: each is called with k whenever stage k has acted.
        self.after_stage: Sequence[Callable[[int], object]] = ()

    def set_values(self, values: Mapping[str, Any]) -> None:
        """The numbers among them become the rows of `parameters`, for a kernel to loop over."""
        numbers = {name: value for name, value in values.items() if not isinstance(value, str)}
        self.parameter_rows = {name: row for row, name in enumerate(numbers)}
        self.parameters = np.array([*numbers.values()], float)
        self.values = {**values, **dict(zip(numbers, self.parameters, strict=True))}
        self.unbind()

    @cached_property
    def any_grid_view(self) -> View:
        """`grid_view` with its edges and its mask as plain numbers, and so not compiled in.

        A kernel that never looks at them is then compiled once for all grids.
        """
        members = dict[str, Any](self.grid_view.members, masked=int(self.grid.mask is not None))
        for name in "xyz":
            axis = members[name].members
            members[name] = View("axis", axis | {"edge": axis["edge"].value})
        return View("grid", members)

    def is_masked(self, field: np.ndarray) -> bool:
        """Whether some cells of this field lie outside the grid's mask."""
        return self.grid.mask is not None and field.shape[1] == self.grid.size

    @cached_property
    def inside(self) -> Any:
        """The grid's mask, flat, as an array of the back end's."""
        assert self.grid.mask is not None
        return self.backend.asarray(self.grid.mask.ravel())

    def cells_of(self, item: Field) -> int:
        return self.grid.size if item.per == "cell" else 1

    def bound(self, key: Hashable, make: Callable[..., T], *arguments: Any) -> T:
        """Kernels hold addresses, so they are kept only until some array moves.

        What is kept must not refer to itself, as by holding its own methods among its operations,
        or it would keep the old arrays in memory.
        """
        try:
            return self._bound[key]
        except KeyError:
            pass
        return self._bound.setdefault(key, make(self, *arguments))

    def unbind(self) -> None:
        self._bound.clear()
        self._planned.clear()
        self.driver.changes += 1

    def run(self, plan: Callable[..., Operation], *arguments: Hashable) -> None:
        """Do the operations that `plan(batch, *arguments)` lists. They are kept, as by `bound`."""

        def find() -> OperationTable:
            state = self.has_paused, bool(self.manual_controls), bool(self.after_stage)
            key = plan, arguments, state, *self.common_substeps.values()
            if (table := self._planned.get(key)) is None:
                if len(self._planned) >= _MOST_TABLES:
                    self._planned.clear()
                table = self._planned[key] = OperationTable(plan(self, *arguments))
            return table

        self.driver.run(find, self.backend)

    def scratch(
        self, key: Hashable, length: int, dtype: Any = np.float64, *, is_zero: bool = True
    ) -> np.ndarray:
        """Work space, zero when first made if it must be. Processes share it, and so the cache."""
        key = key, length, np.dtype(dtype), is_zero
        if key not in self._scratch:
            self.charge(length * np.dtype(dtype).itemsize, self._grown)
            self._scratch[key] = self.zeros(length + 1, dtype, is_zero)
        return self._scratch[key]

    def make_room(self, name: str, rows: float) -> None:
        """Let a species' table hold this many rows.

        Each growth copies it and binds every kernel again, while rows that are never used take no
        real memory. So one that has outgrown its room gets more, within a small share of the limit.
        """
        table = self.tables[name]
        if rows < table.capacity:
            return
        what = self._grown = f"{name}, growing to {rows:,.0f} records,"
        if not rows < _MOST_ROWS:
            raise MemoryLimitError(f"{what} passed the memory limit of any one table")
        room = rows * (2 if rows < 1e6 else 1.25)
        if table.size:
            spare = _SHARE_FOR_SPARE_ROWS * self.memory_limit.limit / (8 * len(table.words))
            room = max(room, min(4 * rows, spare))
        # An odd multiple of 8, or every column would compete for the same cache lines.
        capacity = (int(room) // 8 + 4 | 1) * 8
        more = len(table.words) * (capacity - table.capacity)
        self.charge(8 * more, what)
        try:
            # Until the rows are copied, the old table is held too. New rows are not yet touched.
            with self.borrowing(len(table.words) * table.size - more, what):
                table.resize(capacity, self.backend)
        except MemoryError:
            self.charge(-8 * more, what)
            raise
        self.unbind()
        self.charge(-sum(a.nbytes - a.itemsize for a in self._scratch.values()), what)
        self._scratch.clear()

    def reset_solver(self) -> None:
        """After an edit, the solver must go on from the state as it is."""
        for name, values in self.memories.items():
            if name.startswith(SOLVER_STATE):
                self.backend.fill(values, 0)

    def fail(self, worlds: np.ndarray, reason: str) -> None:
        """Stop these worlds, and let the others go on."""
        for world in worlds:
            self.reasons.setdefault(int(world), reason)
        self.failed[worlds] = 1
        for values in self.fields.values():
            self.backend.asarray(values)[worlds] = 0
        self.backend.wait()

    @contextmanager
    def only(self, worlds: np.ndarray) -> Iterator[None]:
        """Pause the worlds for which this is false. Kernels pass them by, as they do the failed."""
        paused, before = np.flatnonzero(~worlds & (self.failed == 0)), self.has_paused
        self.failed[paused], self.has_paused = _PAUSED, before or len(paused) > 0
        try:
            yield
        finally:
            self.failed[paused], self.has_paused = 0, before

    def step_sums(self, field: str) -> np.ndarray:
        """Where a field's mean over the step is added up. Unlike work space, it is never lost."""
        if field not in self._step_sums:
            self._step_sums[field] = self._allocate([self.fields[field].size], f"The field {field}")
        return self._step_sums[field]

    def _allocate(self, shape: Sequence[int], what: str, dtype: Any = np.float64) -> np.ndarray:
        self.charge(math.prod(shape) * np.dtype(dtype).itemsize, what)
        return self.zeros(tuple(shape), dtype)

    def charge(self, size: float, what: str) -> None:
        self.memory_limit.charge(size, what)
        self._charged += size

    def hold(self, key: Hashable, words: float, what: str) -> None:
        """Count, once, arrays that are kept elsewhere on this batch's behalf."""
        if key not in self._held:
            self.charge(8 * int(words), what)
            self._held.add(key)

    def borrowing(self, words: float, what: str) -> AbstractContextManager[None]:
        """Count temporary arrays, of so many 8-byte words at once, against the limit meanwhile."""
        return self._borrowed(8 * int(words), what) if words > BLOCK else _NO_CHARGE

    @contextmanager
    def _borrowed(self, size: int, what: str) -> Iterator[None]:
        self.charge(size, what)
        try:
            yield
        finally:
            self.charge(-size, what)

    def reusable(self) -> list[np.ndarray]:
        words = (table.words for table in self.tables.values())
        return [*self.fields.values(), *words, *self._scratch.values()]

    def close(self) -> None:
        """Give the memory back."""
        self.unbind()
        self.charge(-self._charged, "")


class _Allocator:
    """Makes the arrays that kernels write, or that change while kernels are bound to them."""

    def __init__(self, backend: Backend, reusable: Iterable[np.ndarray]) -> None:
        self._backend, self._unused = backend, defaultdict(list)
        for array in reusable:
            self._unused[array.shape, array.dtype].append(array)

    def __call__(
        self, shape: int | tuple[int, ...], dtype: Any = np.float64, is_zero: bool = True
    ) -> np.ndarray:
        key = shape if isinstance(shape, tuple) else (shape,), np.dtype(dtype)
        if not (fitting := self._unused.get(key)):
            return (self._backend.zeros if is_zero else self._backend.empty)(shape, dtype)
        if is_zero:
            self._backend.fill(fitting[-1], 0)
        return fitting.pop()
