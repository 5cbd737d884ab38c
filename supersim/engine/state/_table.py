"""One species across a batch of worlds, stored by column and sorted by world."""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import numpy as np

from supersim.core.model import Species
from supersim.core.space import Grid
from supersim.engine.backends._backend import SERIAL, Backend

Zeros = Callable[..., np.ndarray]


class Table:
    """Rows `starts[w]` to `starts[w + 1]` belong to world w, and between processes all are alive.

    Every item is 8 bytes wide, so one kernel can move the rows of any species. A bool is 0 or 1.
    """

    def __init__(
        self, species: Species, grid: Grid, worlds: int, zeros: Zeros, means: Iterable[str]
    ) -> None:
        """`means` are the traits that hold a mean over the step. Each has a column of sums."""
        self.species, self._zeros = species, zeros
        self.axes = grid.dims[::-1]
        self.step_sums = [f"_{name}" for name in means]
        kinds: list[Any] = [(name, int, None) for name in ("id", "parent", "count")]
        kinds += [(axis, float, None) for axis in self.axes]
        kinds += [(name, trait.kind, trait.size) for name, trait in species.traits.items()]
        kinds += [(name, float, None) for name in self.step_sums]
        self._kinds = [*kinds, ("_young", int, None)]
        self.lay_out(unread=())
        self.words = zeros((sum(size or 1 for _, _, size in self._kinds), 0), np.int64)
        self.starts = zeros(worlds + 1, np.int64)
        #: A flag for each kind of index, set whenever anyone moves, dies or is born.
        self.stale = zeros(3, np.int64)
        #: The most rows that it has had.
        self.most_rows = zeros(1, np.int64)

    def lay_out(self, unread: Collection[str]) -> None:
        """Before it has rows. The `unread` columns are not kept true, since nothing will look."""
        # Between processes `_young` is 0, and `count` is 1 where a record is one animal.
        unmoved = {"_young", *unread, *["count"] * (self.species.per_record == 1)}
        lines, line, self.unread = {}, 0, unread
        for name, _, size in sorted(self._kinds, key=lambda k: (k[0] in unmoved, k[0] in unread)):
            lines[name], line = line, line + (size or 1)
        #: For each column its first line in `words`, its type, and its size if it is a vector.
        self.columns: dict[str, tuple[int, type, int | None]] = {
            name: (lines[name], kind, size) for name, kind, size in self._kinds
        }
        #: So many lines, from the first, move with their rows.
        self.moved_lines = min(lines[name] for name in unmoved)

    @property
    def size(self) -> int:
        return self.starts.item(-1)

    @property
    def capacity(self) -> int:
        return self.words.shape[1]

    def storage(self, name: str) -> np.ndarray:
        """A column with its spare rows, without a copy. A vector's shape is (rows, size)."""
        line, kind, size = self.columns[name]
        block = self.words[line : line + (size or 1)]
        if kind is bool:
            return block[0].view(bool)[::8]
        typed = block.view(np.float64) if kind is float else block
        return typed.T if size else typed[0]

    def members(self, *names: str) -> dict[str, Any]:
        """For a kernel: `starts`, and these columns. Without depth, z is a stand-in."""
        columns = {n: self.storage(self.axes[-1] if n == "z" else n) for n in names}
        return {"starts": self.starts} | columns

    def __getitem__(self, name: str) -> np.ndarray:
        assert name not in self.unread, name
        return self.storage(name)[: self.size]

    def worlds(self) -> np.ndarray:
        """The world of each row."""
        return SERIAL.repeat_indices(np.diff(self.starts))

    def sums(self, values: np.ndarray) -> np.ndarray:
        """For each world, the sum of a column over its rows."""
        totals = np.zeros((len(self.starts) - 1, *values.shape[1:]))
        occupied = self.starts[1:] > self.starts[:-1]
        totals[occupied] = np.add.reduceat(values, self.starts[:-1][occupied], dtype=float)
        return totals

    def head_counts(self) -> np.ndarray:
        return np.diff(self.starts) if self.species.per_record == 1 else self.sums(self["count"])

    def resize(self, capacity: int, backend: Backend) -> None:
        words = self._zeros((len(self.words), capacity), np.int64)
        kept = np.s_[: len(words) - len(self.unread), : self.size]
        backend.fill(words[kept], backend.asarray(self.words[kept]))
        self.words = words

    def append(self, records: np.ndarray, pieces: Iterable[Mapping[str, Any]]) -> None:
        """Add `records[w]` rows to the end of each world w. There must be room for them.

        Each piece has the columns, `id` among them, of the next few new rows.
        """
        ends, places = self.starts[1:] + records.cumsum(), self.starts[1:].copy()
        is_in_place = not records[places < self.size].any()
        old = end = self.size
        for columns in pieces:
            rows = slice(end, end := end + len(columns["id"]))
            self.words[: self.moved_lines, rows] = 0
            for name, values in columns.items():
                self.storage(name)[rows] = values
        if not is_in_place:
            order = np.insert(np.arange(old), places.repeat(records), np.arange(old, end))
            for line in self.words:
                line[:end] = line[order]
        self.starts[1:] = ends
        self.stale[:] = 1
