"""Operations on whole arrays of 8-byte items. `rows` is as for `Launch`, and by default all."""

from typing import Any

import numpy as np

from supersim.compiler import bind
from supersim.engine.backends._operations import Launch

Count = int | np.ndarray | None


def fill_words(array: np.ndarray, value: float, rows: Count = None) -> Launch:
    return _launch(_fill, array, rows, value=_word(array, value))


def copy_words(to: np.ndarray, source: np.ndarray, rows: Count = None) -> Launch:
    return _launch(_copy, to, rows, source=_words(source))


def flag_any(flag: np.ndarray, array: np.ndarray, rows: Count = None) -> Launch:
    """Set the flag if any item is not zero."""
    return _launch(_flag_any, array, rows, flag=flag)


def _launch(body: Any, array: np.ndarray, rows: Count, **members: Any) -> Launch:
    """Memory limits their speed, so threads would gain little."""
    kernel = bind(body, words=_words(array), **members)
    return Launch(kernel, array.size if rows is None else rows, cost=0)


def as_numbers(column: np.ndarray) -> np.ndarray:
    """A table's bools, which are 8 bytes apart, as int64. Any other array as it is."""
    if column.dtype != bool:
        return column
    return np.lib.stride_tricks.as_strided(column, (8 * len(column),), (1,)).view(np.int64)


def _words(array: np.ndarray) -> np.ndarray:
    assert as_numbers(array).flags.c_contiguous
    return as_numbers(array).view(np.int64)


def _word(array: np.ndarray, value: float) -> int:
    return np.float64(value).view(np.int64).item() if array.dtype == float else int(value)


def _fill(k: Any, first: int, last: int) -> int:
    for row in range(first, last):
        k.words[row] = k.value
    return 0


def _copy(k: Any, first: int, last: int) -> int:
    for row in range(first, last):
        k.words[row] = k.source[row]
    return 0


def _flag_any(k: Any, first: int, last: int) -> int:
    found = 0
    for row in range(first, last):
        found |= k.words[row]
    if found:
        k.flag[0] = 1
    return 0
