"""A matrix over some fields, whose entries each become a parameter."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from supersim.core import ModelError
from supersim.core.model import check_name


def entries(process: str, fields: Sequence[str], matrix: Any) -> dict[tuple[int, int], Any]:
    """Those that are not zero, by row and column."""
    if isinstance(fields, str) or len(set(fields)) != len(fields):
        raise ModelError(f"{process} needs a list of different fields, but got {fields!r}.")
    for name in fields:
        check_name(name, "field")
    table, n = np.array(matrix, dtype=object), len(fields)
    if table.shape != (n, n):
        raise ModelError(f"{process} has {n} fields, so it needs a matrix of {n} rows of {n}.")
    found = {(i, j): table[i, j] for i in range(n) for j in range(n) if table[i, j] != 0}
    if not found:
        raise ModelError(f"{process}'s matrix is all zeros, so it would do nothing.")
    return found
