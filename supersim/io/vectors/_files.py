"""Which files make up a vector map, and copies of them that GDAL can safely be given.

GDAL chooses a driver by a file's name and contents, and some drivers open whatever address the
file names. So it sees only checked copies, under fixed names, in a folder of their own.
"""

from __future__ import annotations

import json
import re
import shutil
import sqlite3
import struct
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from supersim.core import ModelError
from supersim.core.space import NAMES_A_FILE

SHAPEFILE, GEOPACKAGE, GEOJSON, ARCHIVE = "shapefile", "GeoPackage", "GeoJSON", "zip"
#: The endings of each format's files, the main one first. A .gpkg-wal holds a GIS's last edits.
_ENDINGS = {
    SHAPEFILE: (".shp", ".shx", ".dbf", ".prj", ".cpg"),
    GEOPACKAGE: (".gpkg", ".gpkg-wal"),
    GEOJSON: (".geojson",),
}
_MOST_UNZIPPED = 4_000_000_000  # bytes of one file. A shapefile's parts may have 2 GB each.
_CRS_NAME = re.compile(r"(https?://www\.opengis\.net/def/crs/[\w./]+|[\w:.]+)", re.ASCII)

File = Path | zipfile.Path


def vector_kind(path: File) -> str | None:
    """The format of a vector file, from its contents. None if it is not one."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        head = file.read(100)
    if head.startswith(b"\0\0\x27\x0a"):
        return SHAPEFILE
    if head.startswith(b"SQLite format 3\0"):
        return GEOPACKAGE
    if head.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{"):
        return GEOJSON
    if isinstance(path, Path) and head.startswith(b"PK"):
        with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
            return ARCHIVE if _members(archive) else None
    return None


def parts_of(path: Any, kind: str | None) -> dict[str, Any]:
    """The files that are read together, by their endings in lower case."""
    main, *others = _ENDINGS.get(kind or "", [""])
    stem, found = Path(path.name).stem, {main: path}
    for file in sorted(path.parent.iterdir(), key=lambda f: f.name) if others else ():
        ending = file.name[len(stem) :].lower()
        if ending in others and file.name.lower().startswith(stem.lower()) and file.is_file():
            found[ending] = file if file.name.startswith(stem) else found.get(ending, file)
    return found


@contextmanager
def datasets_in(path: Path, kind: str) -> Iterator[dict[str, File]]:
    """The file itself, or those within a zip, by name."""
    if kind != ARCHIVE:
        yield {path.stem: path}
        return
    with zipfile.ZipFile(path) as archive:
        if any(item.file_size > _MOST_UNZIPPED for item in archive.infolist()):
            raise ModelError(f"{path} holds a file of over 4 GB. Unzip it, and read that.")
        names = _members(archive)
        is_distinct = len({Path(name).stem for name in names}) == len(names)
        yield {Path(n).stem if is_distinct else n: zipfile.Path(archive, n) for n in names}


def checked_copy(file: File, kind: str, folder: Path) -> str:
    """What GDAL is to open in place of the file."""
    parts = parts_of(file, kind)
    if kind == SHAPEFILE and (file.suffix.lower() == ".shx" or ".shx" not in parts):
        stem = Path(file.name).stem
        raise ModelError(
            f"{file} is only a part of a shapefile. Put {stem}.shp, {stem}.shx, {stem}.dbf and "
            f"{stem}.prj in one folder or zip, and read the .shp."
        )
    for ending, part in parts.items():
        with part.open("rb") as source, (folder / f"shapes{ending}").open("wb") as copy:
            shutil.copyfileobj(source, copy)
    main = folder / f"shapes{_ENDINGS[kind][0]}"
    checks = {SHAPEFILE: _check_shapefile, GEOPACKAGE: _check_geopackage, GEOJSON: _check_geojson}
    if named := checks[kind](main):
        raise ModelError(
            f"{file} holds {named!r:.200}, which could lead its reader to another file or address. "
            "Remove that from it. If it stands for the CRS, then pass crs= instead."
        )
    return f"GeoJSON:{main}" if kind == GEOJSON else str(main)


def _members(archive: zipfile.ZipFile) -> list[str]:
    """The vector files in a zip, without the hidden files that macOS adds."""
    endings = tuple(own[0] for own in _ENDINGS.values())
    names = (name for name in archive.namelist() if not Path(name).name.startswith("."))
    return [name for name in names if name.lower().endswith(endings)]


def _check_shapefile(path: Path) -> str | None:
    """GDAL would read what is left of a file that is cut short or mismatched, and say nothing."""
    for part in (path, path.with_suffix(".shx")):
        with part.open("rb") as file:
            stated = 2 * int.from_bytes(file.read(28)[24:])
        if part.stat().st_size < max(stated, 100):
            raise ValueError(f"its {part.suffix} has {part.stat().st_size:,} of {stated:,} bytes")
    if (dbf := path.with_suffix(".dbf")).exists():
        with dbf.open("rb") as file:
            rows, start, width = struct.unpack("<4xIHH", file.read(12).ljust(12, b"\0"))
        if dbf.stat().st_size < (size := max(start + rows * width, 32)):
            raise ValueError(f"its .dbf has {dbf.stat().st_size:,} of {size:,} bytes")
        if rows != (shapes := (stated - 100) // 8):
            raise ValueError(f"its .dbf has {rows:,} rows, and its .shx {shapes:,} shapes")
    prj = path.with_suffix(".prj")
    text = prj.read_text("latin-1") if prj.exists() else ""
    return text if NAMES_A_FILE.search(text) else None


def _check_geopackage(path: Path) -> str | None:
    """A virtual table can stand for any file, except those of SQLite's own indexes."""
    with closing(sqlite3.connect(path)) as database:
        virtual = "SELECT sql FROM sqlite_master WHERE type = 'table' AND NOT rootpage"
        index = r'CREATE VIRTUAL TABLE ("[^"]*"|\w+) USING (rtree|fts\d) ?\([^()]*\)'
        for (sql,) in database.execute(virtual):
            if not re.fullmatch(index, sql, re.IGNORECASE):
                return sql
        systems = database.execute("SELECT * FROM gpkg_spatial_ref_sys")
        is_text = [about[0].lower().startswith("definition") for about in systems.description]
        texts = (str(v) for row in systems for v, kept in zip(row, is_text, strict=True) if kept)
        return next(filter(NAMES_A_FILE.search, texts), None)


def _check_geojson(path: Path) -> str | None:
    """The format of 2008 let a `crs` link to an address, which GDAL fetches."""
    found = []

    def note(pairs: list[tuple[str, Any]]) -> Any:
        members = [(key.partition("\0")[0].lower(), value) for key, value in pairs]
        for crs in (value for key, value in members if key == "crs" and isinstance(value, tuple)):
            about = (v for key, v in crs if key == "properties" and isinstance(v, tuple))
            for key, value in (pair for pairs in about for pair in pairs):
                if key in ("href", "url", "ogcwkt") or not _CRS_NAME.fullmatch(str(value)):
                    found.append(str(value))
        return tuple((key, value) for key, value in members if key != "coordinates")

    json.loads(path.read_bytes(), object_pairs_hook=note, parse_float=len, strict=False)
    return found[0] if found else None
