"""A sheet of a workbook as CSV, so that one reader serves both."""

from __future__ import annotations

import csv
import datetime
import io
import re
import zipfile
from decimal import Decimal
from functools import partial
from typing import TYPE_CHECKING, Any

from supersim.core import ModelError, suggest
from supersim.io.tables._names import key
from supersim.io.tables._sheet_xml import column_number, percent_cells, sheet_xml, uncached_formulas

if TYPE_CHECKING:
    from supersim.io.tables._source import Source


def sheet_as_text(data: bytes, source: Source) -> bytes:
    from python_calamine import CalamineWorkbook

    try:
        archive = zipfile.ZipFile(io.BytesIO(data)) if data.startswith(b"PK") else None
        if archive:
            _check_size(archive, source)
        name, rows = _chosen_sheet(CalamineWorkbook.from_filelike(io.BytesIO(data)), source)
        if archive:
            _as_shown(archive, name, rows, source)
    except (ModelError, KeyboardInterrupt, SystemExit, MemoryError):
        raise
    except BaseException as error:  # a panic in calamine's Rust is not an Exception
        raise ModelError(
            f"{source.name} is not a workbook that can be read ({error}). If it is a zip archive, "
            "unpack it. Otherwise save it again as xlsx, without a password."
        ) from None
    text = io.StringIO()
    csv.writer(text).writerows(map(_cell, row) for row in rows)
    return text.getvalue().encode()


def _check_size(archive: zipfile.ZipFile, source: Source) -> None:
    """calamine fills in the whole rectangle up to the farthest cell, however few are used."""
    archive.getinfo("xl/workbook.xml")
    source.limit(sum(part.file_size for part in archive.infolist()), 500_000, "bytes of XML")
    for name in archive.namelist():
        if "worksheets/" in name and name.endswith(".xml"):
            xml = archive.read(name)
            letters = set(re.findall(rb' r="([A-Z]{1,7})\d+"[^<>/]{0,99}>', xml))
            rows = re.findall(rb' r="[A-Z]{1,7}(\d{1,12})"[^<>/]{0,99}>', xml)
            width = max(map(column_number, letters), default=0)
            source.limit(width * max(map(int, rows), default=0), 20_000, "cells in a sheet")


def _as_shown(archive: zipfile.ZipFile, name: str, rows: list[list[Any]], source: Source) -> None:
    """Write percentages into `rows` as a CSV would have them, and report what has no value."""
    xml = sheet_xml(archive, name)
    places = percent_cells(archive, xml)
    for row, column in filter(None, places):
        is_inside = 0 <= row < len(rows) and column < len(rows[row])
        if is_inside and type(value := rows[row][column]) in (float, int):
            rows[row][column] = _cell(float(Decimal(repr(value)) * 100)) + "%"
    if None in places:
        source.guesses.add("sheet", name, "cells shown as 25% are read as 0.25, with no unit")
    if cells := uncached_formulas(xml):
        start = f", from cell {cells[0]}" if cells[0] else ""
        problem = f"{len(cells)} formulas have no saved value and are gaps{start}"
        remedy = "Open the workbook in a spreadsheet program and save it"
        source.guesses.add("sheet", name, f"{problem}. {remedy}")


def _chosen_sheet(book: Any, source: Source) -> tuple[str, list[list[Any]]]:
    names, wanted = book.sheet_names, source.options.sheet
    load = partial(book.get_sheet_by_name, load_merged_cells=False)
    if wanted is None:
        sheets = {name: load(name) for name in names}
        used = [name for name, sheet in sheets.items() if sheet.height] or names
        name = next((n for n in used if min(sheets[n].height, sheets[n].width) > 1), used[0])
        if len(used) > 1:
            source.guesses.add("sheet", name, f"the first with a table, of {used}")
        sheet = sheets[name]
    else:
        found = [n for n in names if n == str(wanted)]
        found += [n for n in names if key(n) == key(wanted)]
        if not found and isinstance(wanted, int) and 1 <= wanted <= len(names):
            found = [names[wanted - 1]]
        if not found:
            raise ModelError(f"{source.name} has no sheet {wanted!r}. {suggest(wanted, names)}")
        name, sheet = found[0], load(found[0])
    if len(names) > 1:
        source.name += f", sheet {name!r}"
    return name, sheet.to_python(skip_empty_area=False) if sheet.height else []


def _cell(value: Any) -> str:
    if isinstance(value, float):
        text = repr(value).removesuffix(".0")
        # A fourth decimal shows that the point of 1.125 is no thousands mark.
        return text + "0" if text[-4:-3] == "." and "e" not in text else text
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(round(value.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return str(value)
