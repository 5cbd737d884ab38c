"""What cannot be read for certain is refused, with the place and the remedy."""

import csv
import gzip
import io
import re

import numpy as np
import openpyxl
import pytest

from supersim import ModelError
from supersim.io import read_table


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "counts.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, **options)

    return read


@pytest.mark.parametrize(
    ("text", "message", "remedy", "values"),
    [
        (
            'Pelts\n\nyear,Lynx\n# note\n1900,4\n\n1901,"1,250"\n',
            "counts.csv, line 7, column 'Lynx': '1,250'.*1250 or 1.25.*decimal=','",
            {"decimal": "."},
            [4, 1250],
        ),
        ("a;Lynx\nx;1.250\n", "line 2, column 'Lynx': '1.250'", {"decimal": ","}, [1250]),
        (
            "Lynx,d\n1,01/01/2020\n2,03/04/2020\n",
            "line 3, column 'd': '03/04/2020'.*2020-04-03.*2020-03-04.*date_order=",
            {"date_order": "dmy"},
            [1, 2],
        ),
        (
            "a,Lynx\na,1 kg\nb,900 g\nc,6\n",
            "line 4, column 'Lynx': '6'.*no unit",
            {"units": {"lynx": "g"}},
            [1000, 900, 6],
        ),
        ("a,Lynx\n1,2\n3\n5,6\n", "line 3.* 1 cell", {"ragged": "pad"}, [2, np.nan, 6]),
        ("a,Lynx\n1,2\n3,4,5\n5,6\n", "line 3.* 3 cells", {"ragged": "skip"}, [2, 6]),
        ("Lynx,b\n1900,1,5\n1901,2,5\n", "line 2.* 3 cells", {"row_names": True}, [1, 2]),
    ],
)
def test_an_ambiguous_table_is_refused_and_its_remedy_works(read, text, message, remedy, values):
    with pytest.raises(ModelError, match=message):
        read(text)
    np.testing.assert_equal(read(text, **remedy)["Lynx"].tolist(), values)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "is empty"),
        (bytes(range(256)), {}, "is not text"),
        (b"PK\x03\x04 and no more", {}, "is not a workbook"),
        (gzip.compress(b"a,b\n1,2\n" * 99, mtime=0)[:-9], {}, "cut short"),
        (gzip.compress(b"1" * 2_000_000, mtime=0), {"max_megabytes": 1}, "bytes once unpacked"),
        ("1,2\n" * 300_000, {"max_megabytes": 1}, "limit of 1,000,000 bytes"),
        ("1\n" * 60_000, {"max_megabytes": 1}, "limit of 50,000 lines"),
        ("a,b\n1," + "x" * 1_100_000, {}, "line 2.*limit"),
        ("1," * 30_000, {}, "limit of 20,000 columns"),
        ('a,b\n1,"x\n2,y\n3,"z"\n', {}, "line 2: a quote opens"),
        ('a\tb\n1\t"\n2\t"\n', {}, "line 2: a quote opens"),
        ("hare,b\n1,2\n", {"types": {"hair": "text"}}, "Did you mean 'hare'"),
        ("a,b\n1,2\n", {"decimal": ";"}, "decimal must be"),
        ("a,b\n1,2\n", {"header": 0}, "header.*line's number"),
        ("a,b\n1,2\n", {"encoding": "runes"}, "another encoding="),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_bad_file_gets_a_message(read, content, options, message):
    with pytest.raises(ModelError, match=message):
        read(content, **options)


@pytest.mark.parametrize(
    ("text", "kind", "message"),
    [
        (
            'v,a\n4,"two\nlines"\n<5,b\n6,c\n',
            "number",
            r"line 4, column 'v': '<5'.*missing=\['<5'\]",
        ),
        ("v,a\nca. 12,a\n4,b\n6,c\n", "number", "line 2, column 'v': 'ca. 12'.*number"),
        ("v,a\n4100,a\n4101,b\nHB2,c\n", "number", "line 4, column 'v': 'HB2'.*number"),
        ("v,a\n1 kg,a\n2 m,b\n", "number", "line 3, column 'v': '2 m'.* kg"),
        ("v,n\n2020-02-28,1\n2020-02-30,2\n", "date", "line 3, column 'v': '2020-02-30'"),
        ("v,n\n01/02/2020,1\n01/03/2020,1\nspring,2\n", "date", "line 4.*'spring'.*date"),
        ("date,n\n20200228,1\n20200230,2\n", "date", "line 3, column 'date': 20200230"),
        ("v,n\n25/04/2020,1\n04/25/2020,2\n", "date", "line 3, column 'v'.*another order"),
        ("v,n\n2020-01-01 10:00Z,1\n2020-01-01 11:00,2\n", "date", "line 3.*with a zone"),
    ],
)
def test_a_mixed_column_is_text_until_its_type_is_asked_for(read, text, kind, message):
    name, *cells = (row[0] for row in csv.reader(io.StringIO(text)))
    table = read(text)
    assert table[name].tolist() == cells
    assert name not in table.attrs["units"]
    assert re.search(message, table.attrs["mixed"][name])
    with pytest.raises(ModelError, match=message):
        read(text, types={name: kind})


def test_a_gzip_bomb_is_refused_from_its_start(read):
    with pytest.raises(ModelError, match="once unpacked, by its start"):
        read(gzip.compress(b"0" * 10**7) * 500)


def test_only_local_files_are_read(tmp_path):
    for path, message in (
        (tmp_path, "is a folder"),
        (tmp_path / "no.csv", "does not exist"),
        ((tmp_path / "no.csv").as_uri(), "is a URL"),
    ):
        with pytest.raises(ModelError, match=message):
            read_table(path)


def test_a_far_cell_in_a_workbook_is_refused_before_the_sheet_is_filled(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["Z1000"] = 1, 2
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(ModelError, match="cells in a sheet"):
        read_table(tmp_path / "t.xlsx", max_megabytes=1)


def test_an_oddity_far_below_the_head_is_seen(read):
    """pandas parses a large file in blocks, and may give each its own type."""
    rows = "tag;mass;day\n" + "12;1.250;03/04/2020\n" * 300_000
    assert read(rows + "007;2,5;04/25/2020\n").iloc[0].astype(str).tolist() == [
        "12",
        "1250.0",
        "2020-03-04 00:00:00",
    ]
    with pytest.raises(ModelError, match="line 300002, column 'mass': 'True'"):
        read(rows + "1;True;25/04/2020\n", types={"mass": "number"})


def test_two_stray_quotes_do_not_swallow_the_rows_between_them(tmp_path):
    (tmp_path / "a.csv").write_text('site,len,note\nA,1,"big\nB,2,x\nC,3,small"\nD,4,y\n')
    with pytest.raises(ModelError, match=r"line 2.* multiline=True"):
        read_table(tmp_path / "a.csv")
    assert read_table(tmp_path / "a.csv", multiline=True).site.tolist() == ["A", "D"]
