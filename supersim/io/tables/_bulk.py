"""pandas' C parser, run over the rows that hold data in blocks on a few threads."""

from __future__ import annotations

import io
from typing import Any

import numpy as np
import pandas as pd

from supersim.core import ModelError
from supersim.io.tables._body import Body
from supersim.io.tables._cells import CodedText
from supersim.io.tables._records import on_threads

_BLOCK = 2**21
# Before 3.1, pandas' own parser could miss the last bit of a float.
_IS_EXACT = tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1)
_PRECISION = {} if _IS_EXACT else {"float_precision": "round_trip"}


def parse(
    body: Body, wanted: list[int], plain: dict[int, list[str]], decimal: str, file: str
) -> dict[int, np.ndarray | CodedText]:
    """The `wanted` columns as text, except that `plain` ones are numbers if all their cells are.

    `plain` gives each such column's spellings of a gap.
    """
    if not wanted:
        return {}
    records, sep = body.records, body.records.sep.encode()
    # A first row of the full width keeps pandas from judging the width by a short one.
    first = sep.join(b"%d" % number for number in range(body.width)) + b"\n"
    is_padded = sep + b" " in records.text(body.kept[0])

    def read(rows: np.ndarray, numeric: dict[int, list[str]] = plain) -> list[Any]:
        text = first + records.joined(rows)
        try:
            frame = pd.read_csv(
                io.BytesIO(text),
                sep=records.sep,
                usecols=wanted,
                dtype={str(number): object for number in wanted if number not in numeric},
                na_values={str(number): gaps for number, gaps in numeric.items()},
                keep_default_na=False,
                decimal=decimal,
                index_col=False,
                skipinitialspace=is_padded or (b'"' in text and b' "' in text),
                skip_blank_lines=False,
                low_memory=False,
                **_PRECISION,
            )
        except OverflowError:  # an integer of hundreds of digits
            return read(rows, {})
        except pd.errors.ParserError:
            frame = pd.DataFrame()
        if len(frame) != len(rows):
            raise ModelError(f"{file} has quotes that do not pair up. Save it again as CSV.")
        columns = {number: frame[str(number)].to_numpy() for number in wanted}
        return [column if n in plain else CodedText.of(column) for n, column in columns.items()]

    count = min(len(records.data) // _BLOCK, len(body.kept) // 5000) + 1
    blocks = on_threads(read, np.array_split(body.kept, count))
    columns = {
        number: np.concatenate(pieces) if number in plain else CodedText.joined(pieces)
        for number, pieces in zip(wanted, zip(*blocks, strict=True), strict=True)
        if number not in plain or all(map(_is_exact, pieces))
    }
    inexact = [number for number in wanted if number not in columns]
    return columns | parse(body, inexact, {}, decimal, file)


def _is_exact(piece: np.ndarray) -> bool:
    """Whether pandas found only numbers, and none that a float might round."""
    return piece.dtype.kind in "if" and not ((piece >= 2**53) | (piece <= -(2**53))).any()
