"""The refusal of a column that `read_table` kept as text, once it is used as numbers or dates."""

from typing import Any

from supersim.core import ModelError


def refuse_mixed(table: Any, *names: Any) -> None:
    """Check these columns of a DataFrame, or a whole Series, and the index of either."""
    if not (stray := getattr(table, "attrs", {}).get("mixed")):
        return
    columns = [table] if table.ndim == 1 else [table[name] for name in names if name in table]
    for column in (table.index, *columns):
        if column.name in stray and column.dtype.kind in "OUT":
            raise ModelError(stray[column.name])
