"""The bytes of a user's text file as UTF-8."""

from __future__ import annotations

from itertools import chain, islice

import numpy as np

from supersim.core._errors import ModelError
from supersim.io._guesses import Guesses

#: Each further one makes more files in these be misread. Any other needs `encoding=`.
_ENCODINGS = (
    "utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 utf-32-le utf-32-be "
    "cp1252 cp1250 cp1251 mac-roman cp932 gb18030"
).split()
#: A little English settles a file with only an accent or two for cp1252, the likeliest.
_PRIOR = b" the number of the birds that we"
_ENOUGH, _BLOCK = 2000, 2**18


def as_utf8(data: bytes, name: str, guesses: Guesses, encoding: str | None = None) -> bytes:
    """Without a byte-order mark. chardet names the encoding, unless it is given."""
    if not encoding:
        if not (sample := _beyond_ascii(data)):
            return data
        import chardet

        if len(sample) < _ENOUGH and b"\0" not in sample:  # not cut short, nor UTF-16 or UTF-32
            sample += _PRIOR
        found = chardet.detect(sample, include_encodings=_ENCODINGS, compat_names=False)
        if not (encoding := found["encoding"]):
            raise ModelError(f"{name} is not text. If it is, name its encoding with encoding=.")
        if not encoding.startswith("utf"):
            guesses.add("encoding", encoding, "it fits the letters best")
    try:
        return data.decode(encoding).removeprefix("\ufeff").encode()
    except (ValueError, LookupError) as error:
        raise ModelError(
            f"Cannot read {name} as {encoding}: {error}. Save it as UTF-8, or pass another "
            "encoding=."
        ) from None


def _beyond_ascii(data: bytes) -> bytes:
    """The first bytes that plain ASCII lacks, with their neighbours, in fours as UTF-32 needs.

    chardet's models are of prose. The digits and codes of a table would drown its few accents.
    """
    raw = np.frombuffer(data, np.int8)
    blocks = range(0, len(raw), _BLOCK)
    high = (at + n for at in blocks for n in np.flatnonzero(raw[at : at + _BLOCK] < 0))
    places = chain(np.flatnonzero(raw[:32] == 0), high)  # UTF-16 and UTF-32 show by their NULs
    near = np.fromiter(islice(places, _ENOUGH), np.int64)[:, None] + [-1, 1]
    return b"".join(data[at : at + 4] for at in np.unique(near // 4 * 4).tolist() if at >= 0)
