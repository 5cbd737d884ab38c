"""What calamine does not tell of an xlsx sheet: percent formats, and formulas without a value."""

import re
import zipfile
from xml.etree import ElementTree

_CELL = rb"<(?:\w{1,9}:)?c(?=\s)"
_UNCACHED = re.compile(
    _CELL + rb"([^<>]*+)>\s*+<(?:\w{1,9}:)?f\b[^<>]*+>(?:[^<]*+</(?:\w{1,9}:)?f>)?\s*+"
    rb"(<(?:\w{1,9}:)?v\s*+(?:/>|></(?:\w{1,9}:)?v>))?\s*+</(?:\w{1,9}:)?c>"
)
_PLACE = re.compile(rb"""\sr=["']([A-Z]{1,7})(\d{1,12})["']""")
_LITERAL = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]')


def column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(letters[::-1]))


def sheet_xml(archive: zipfile.ZipFile, name: str) -> bytes:
    book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    sheet = next(sheet for sheet in book.iterfind(".//{*}sheet") if sheet.get("name") == name)
    wanted = next(value for attribute, value in sheet.items() if attribute.endswith("}id"))
    target = next(link.attrib["Target"] for link in links if link.get("Id") == wanted)
    path = "xl/" + target.lstrip("/").removeprefix("xl/")
    return archive.read(next(part for part in archive.namelist() if part.lower() == path.lower()))


def percent_cells(archive: zipfile.ZipFile, xml: bytes) -> list[tuple[int, int] | None]:
    """The row and column, from 0, of each cell shown in percent. None if it states no place."""
    if "xl/styles.xml" not in archive.namelist():
        return []
    styles = ElementTree.fromstring(archive.read("xl/styles.xml"))
    codes = {"9": "0%", "10": "0.00%"}
    for own in styles.iterfind("{*}numFmts/{*}numFmt"):
        codes[own.get("numFmtId", "")] = own.get("formatCode", "")
    numbers = b"|".join(
        b"%d" % number
        for number, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf"))
        if "%" in _LITERAL.sub("", codes.get(style.get("numFmtId", ""), ""))
    )
    if not numbers:
        return []
    tags = re.findall(_CELL + rb"""[^<>]{0,200}?\ss=["'](?:%b)["'][^<>]*+""" % numbers, xml)
    places = map(_PLACE.search, tags)
    return [(int(p[2]) - 1, column_number(p[1]) - 1) if p else None for p in places]


def uncached_formulas(xml: bytes) -> list[str]:
    """Cells such as 'E2', or '' for one that states no place. Empty text is a value."""
    if b"<f" not in xml and b":f" not in xml:
        return []
    tags = [tag for tag, value in _UNCACHED.findall(xml) if not (value and b't="str"' in tag)]
    return [(p[1] + p[2]).decode() if p else "" for p in map(_PLACE.search, tags)]
