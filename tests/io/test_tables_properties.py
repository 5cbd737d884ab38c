"""The same table saved in any ordinary way gives the same values, and nothing gives a traceback."""

import contextlib
import csv
import datetime
import gzip
import io

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings, strategies as st

from supersim import ModelError
from supersim.io import read_counts, read_table, read_tracks

NAMES = ["date", "species", "count", "mass"]
ROWS = st.lists(
    st.tuples(
        st.dates(datetime.date(1850, 1, 1), datetime.date(2100, 1, 1)),
        st.sampled_from(["hare", "red fox", "Étourneau", 'a "b", c; d', "12A"]),
        st.none() | st.integers(0, 10**12),
        st.none() | st.floats(-30, 1e15),
    ),
    max_size=8,
)
#: It shows the order of day and month, and the decimal mark.
WITNESS = (datetime.date(2020, 4, 25), "lynx", 3, 0.5)


def assert_same(table, rows):
    dates, species, counts, masses = zip(*rows, strict=True)
    assert list(table) == NAMES
    assert table["date"].dt.date.tolist() == list(dates)
    assert table["species"].tolist() == list(species)
    np.testing.assert_array_equal(table["count"], np.array(counts, float))
    np.testing.assert_array_equal(table["mass"], np.array(masses, float))


@settings(max_examples=150)
@given(
    rows=ROWS,
    place=st.integers(0, 8),
    sep=st.sampled_from(",;\t| "),
    marks=st.sampled_from(
        [("", "."), ("", ","), (",", "."), (".", ","), ("\xa0", ","), ("'", ".")]
    ),
    dates=st.sampled_from(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%Y%m%d"]),
    gap=st.sampled_from(["NA", "n/a", "-", ".", "-9999", "#N/A"]),
    above=st.sampled_from(["", "Survey of mammals\n\n", "# one\n# two, three\n"]),
    end=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    pack=st.sampled_from([bytes, gzip.compress]),
)
def test_any_way_of_saving_text_gives_the_same_bits(
    tmp_path_factory, rows, place, sep, marks, dates, gap, above, end, quoting, encoding, pack
):
    def number(value):
        local = dict(zip(b",.", marks, strict=True))
        return gap if value is None else f"{value:,}".translate(local)

    rows = [*rows[:place], WITNESS, *rows[place:]]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=sep, lineterminator=end, quoting=quoting)
    writer.writerows(
        [NAMES, *([d.strftime(dates), s, number(n), number(m)] for d, s, n, m in rows)]
    )
    path = tmp_path_factory.getbasetemp() / "saved.txt"
    path.write_bytes(pack((above + text.getvalue()).encode(encoding)))
    assert_same(read_table(path), rows)


def test_decimal_commas_in_long_numbers_do_not_pass_for_the_separator(tmp_path):
    masses = {"0,5": 0.5, "1\xa0000,0": 1000, "2\xa0000,5": 2000.5, "4,2e-13": 4.2e-13}
    lines = [" ".join(NAMES), *(f"2020-04-25 lynx 3 {mass}" for mass in masses)]
    (tmp_path / "a.txt").write_text("\n".join(lines), encoding="utf-8")
    assert_same(read_table(tmp_path / "a.txt"), [(*WITNESS[:3], m) for m in masses.values()])


@pytest.mark.parametrize(("cell", "mass"), [("1\u2009000,5", 1000.5), ("\u20131,5", -1.5)])
def test_thin_spaces_and_dashes_leave_a_decimal_comma_inside_its_number(tmp_path, cell, mass):
    lines = [" ".join(NAMES), *[f"2020-04-25 lynx 3 {cell}"] * 4]
    (tmp_path / "a.txt").write_text("\n".join(lines), encoding="utf-8")
    assert_same(read_table(tmp_path / "a.txt"), [(*WITNESS[:3], mass)] * 4)


@given(rows=ROWS)
def test_a_workbook_gives_the_same_values(tmp_path_factory, rows):
    rows = [
        (max(d, datetime.date(1901, 1, 1)), s, n, m and float(f"{m:.9g}")) for d, s, n, m in rows
    ]
    book = openpyxl.Workbook()
    for row in [NAMES, *rows, WITNESS]:
        book.active.append(row)
    book.save(path := tmp_path_factory.getbasetemp() / "saved.xlsx")
    assert_same(read_table(path), [*rows, WITNESS])


PIECES = [
    *',,,;\t\n\n\n "#.-0',
    *("1", "2.5", "1,250", "1e999", "9" * 25, "NA", "3 kg", "4g", "°", "é", "(m)", "inf", "true"),
    *("2020-01-31", "03/04/20", "12:30", "Z", "1990", "year", "date", "day", "time", "site"),
    *("id,time,x,y\n", "year,species,n\n", "a,2020-01-01 10:00,1,2\n", "1990,hare,3\n"),
]


@settings(max_examples=200)
@given(st.binary() | st.lists(st.sampled_from(PIECES), max_size=40).map("".join).map(str.encode))
def test_any_bytes_give_a_frame_or_a_message(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes(content)
    for read in (read_table, read_counts, read_tracks):
        with contextlib.suppress(ModelError):
            assert "guesses" in read(path).attrs


@pytest.mark.parametrize("minus", "-−–")
def test_a_first_row_of_negative_numbers_is_no_header(tmp_path, minus):
    (path := tmp_path / "a.csv").write_text("-1,5;-2,5\n-3,5;-4,5\n1,5;2,5\n".replace("-", minus))
    assert read_table(path).values.tolist() == [[-1.5, -2.5], [-3.5, -4.5], [1.5, 2.5]]
