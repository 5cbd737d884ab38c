"""Write CSV in which text stays text."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

#: A spreadsheet would run a cell that begins so as a formula. An apostrophe before it stops that.
FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")


def write_csv(pieces: Iterable[pd.DataFrame], path: Path) -> None:
    """One table from its pieces, without their index. Gaps are empty."""
    with path.open("w", encoding="utf-8", newline="") as file:
        for number, piece in enumerate(pieces):
            texts = {
                name: column.map({value: _inert(value) for value in column.dropna().unique()})
                for name, column in piece.items()
                if column.dtype.kind in "OUT"
            }
            table = piece.assign(**texts).rename(columns=_inert)
            table.to_csv(file, index=False, header=number == 0, lineterminator="\n")


def _inert(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and FORMULA.match(value) else value
