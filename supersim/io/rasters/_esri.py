"""ESRI ASCII grids. They are typed and edited by hand, so an error here names its line."""

import gzip
import itertools
import re
import uuid
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from supersim.core import ModelError
from supersim.io._guesses import Guesses
from supersim.io._text import as_utf8
from supersim.io.rasters._axes import MOST_CELLS

KEYS = "ncols nrows xllcorner yllcorner xllcenter yllcenter cellsize dx dy nodata_value".split()


def open_esri(path: Path, decimal: str | None, guesses: Guesses) -> tuple[xr.DataArray, str | None]:
    """The map, and the CRS of the .prj file beside it."""
    is_zipped = path.suffix.lower() == ".gz"
    with (gzip.open if is_zipped else open)(path, "rt", encoding="utf-8-sig") as file:
        lines = ((k, words) for k, line in enumerate(file, 1) if (words := line.split()))
        header: dict[str, float] = {}
        numbers = _NumberParser(path, decimal)
        for number, words in lines:
            if words[0].lower() not in KEYS or len(words) != 2:
                break
            header[words[0].lower()] = numbers.read(words[1:], number)[0]
        else:
            raise ModelError(f"{path} has a header but no values.")
        x, y = _centres(header, "x", "ncols", path), _centres(header, "y", "nrows", path)
        if (size := len(x) * len(y)) > MOST_CELLS:
            raise ModelError(
                f"{path} has {size:,} cells, and an ASCII grid may have {MOST_CELLS:,}. "
                "Convert it to GeoTIFF, which is read in pieces."
            )
        rows = [numbers.read(row, k) for k, row in itertools.chain([(number, words)], lines)]
    numbers.check_decimal_mark(guesses)
    values = np.concatenate(rows)
    if values.size != size:
        raise ModelError(
            f"{path} holds {values.size:,} values, but its header promises {len(y)} rows of "
            f"{len(x)}. It may have been cut short."
        )
    if (nodata := header.get("nodata_value")) is not None:
        # A float32 limit such as -3.4028235e38 is often printed with other digits in the header.
        values[np.isclose(values, nodata, rtol=1e-4 * (abs(nodata) > 1e30), atol=0)] = np.nan
    layer = xr.DataArray(values.reshape(len(y), -1), {"y": y[::-1], "x": x})
    layer.encoding["cell"] = tuple(header.get(d, header.get("cellsize")) for d in ("dy", "dx"))
    plain = path.with_suffix("") if is_zipped else path
    beside = [p for end in (".prj", ".PRJ") if (p := plain.with_suffix(end)).is_file()]
    crs = as_utf8(beside[0].read_bytes(), beside[0].name, Guesses()) if beside else None
    return layer, None if crs is None else _crs(crs.decode().strip())


def _crs(text: str) -> str:
    """A .prj file holds WKT, or ArcInfo's lines of keywords, which GDAL reads only beside a map."""
    from rasterio import MemoryFile

    if not text.lower().startswith("projection"):
        return text
    text = re.sub(r"(?im)^zone\s+-(\d+)", r"Zone \1\nYshift 1e7", text)  # GDAL's way to say south
    place: dict[str, Any] = {"dirname": uuid.uuid4().hex}
    cell = b"ncols 1\nnrows 1\nxllcorner 1\nyllcorner 1\ncellsize 1\n0\n"
    with (
        MemoryFile(text.encode(), filename="map.prj", **place),
        MemoryFile(cell, filename="map.asc", **place) as memory,
        memory.open(driver="AAIGrid") as file,
    ):
        is_read = file.crs and (file.crs.is_projected or file.crs.is_geographic)
        return file.crs.to_wkt() if is_read and file.res == (1, 1) else text


def _centres(header: dict[str, float], axis: str, count: str, path: Path) -> np.ndarray:
    side, cells = header.get(f"d{axis}", header.get("cellsize", 0)), header.get(count, 0)
    first = header.get(f"{axis}llcenter", header.get(f"{axis}llcorner", np.nan) + side / 2)
    if not (side > 0 and 1 <= cells <= MOST_CELLS and cells % 1 == 0 and np.isfinite(first)):
        raise ModelError(
            f"{path}: the header needs a positive whole {count}, a positive cellsize, and "
            f"{axis}llcorner or {axis}llcenter."
        )
    return first + side * np.arange(int(cells))


class _NumberParser:
    """Reads commas as decimal marks, and at the end checks that they had to be."""

    def __init__(self, path: Path, decimal: str | None) -> None:
        self._path, self._decimal = path, decimal
        self._marks = {ord(mark): "." if decimal in (None, mark) else "" for mark in ".,"}
        self._first_comma, self._is_proven = "", False

    def read(self, words: list[str], line: int) -> np.ndarray:
        text = " ".join(words)
        if "," in text and not self._is_proven:
            with_comma = [word for word in words if "," in word]
            self._first_comma = self._first_comma or f"line {line}: {with_comma[0]!r}"
            self._is_proven = not all(re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", w) for w in with_comma)
        try:
            return np.array(text.translate(self._marks).split(), float)
        except ValueError as error:
            word = str(error).partition(": ")[2]
            raise ModelError(f"{self._path}, line {line}: {word:.40} is not a number.") from None

    def check_decimal_mark(self, guesses: Guesses) -> None:
        if self._decimal is None and self._is_proven:
            guesses.add("decimal", ",", "the commas cannot mark thousands")
        elif self._decimal is None and self._first_comma:
            raise ModelError(
                f"{self._path}, {self._first_comma} could have a decimal comma or a thousands "
                "mark. Pass decimal=',' or decimal='.'."
            )
