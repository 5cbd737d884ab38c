"""Each form that a table may take gives the values that were typed."""

import datetime
import gzip
import inspect
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from supersim.core.units._units import parse_unit
from supersim.io import read_table
from supersim.io.tables._csv import write_csv

SHARED = Path(__file__).parents[3] / "shared" / "data"
NAN = pytest.approx(np.nan, nan_ok=True)
PELTS = {"year": [1900, 1901, 1902], "hare": [30.0, 47.2, 70.2], "lynx": [4.0, 6.1, 9.8]}
ROWS = "1900,30,4\n1901,47.2,6.1\n1902,70.2,9.8\n"
PLAIN = "year,hare,lynx\n" + ROWS


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "counts.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        table = read_table(path, **options)
        for guess in table.attrs["guesses"].splitlines():
            assert guess.partition("=")[0] in inspect.signature(read_table).parameters
        return table

    return read


LAYOUTS = {
    "tabs": PLAIN.replace(",", "\t"),
    "bars": PLAIN.replace(",", " | "),
    "European": PLAIN.replace(",", ";").replace(".", ","),
    "spaces and decimal commas": PLAIN.replace(",", " ").replace(".", ","),
    "stated separator": "sep=:\n" + PLAIN.replace(",", ":"),
    "aligned": " year  hare lynx\n 1900  30      4 \n 1901  47.2  6.1\n 1902  70.2  9.8",
    "old Mac": PLAIN.replace("\n", "\r"),
    "UTF-16": PLAIN.encode("utf-16"),
    "byte-order mark": PLAIN.encode("utf-8-sig"),
    "gzip": gzip.compress(PLAIN.encode()),
    "title": "Pelts, in thousands\n\n" + PLAIN,
    "title of three words": "Hudson Bay pelts\n" + PLAIN.replace(",", " "),
    "padded preamble": "Pelts,,\nSite:,Kluane,\nExported,2020-01-01,\n,,\n" + PLAIN,
    "long preamble": "".join(f"key {n},value\n" for n in range(30)) + PLAIN,
    "comments": '# a "lone quote\nyear,hare,lynx\n# first, second, third\n' + ROWS,
    "header in a comment": "# Pelts of both\n# year hare lynx\n" + ROWS.replace(",", " "),
    "header in a comment of Matlab": "% year,hare,lynx\n" + ROWS,
    "groups above the names": ",pelts,\n" + PLAIN,
    "units": "year,hare,lynx\n,kg,(kg)\n" + ROWS,
    "dashes for units": "year,hare,lynx\n-,-,-\n" + ROWS,
    "footer": PLAIN + "Total,147.4,19.9\n\nSource: Hewitt, 1921\n* in thousands\n",
    "repeated header": PLAIN.replace("1902", "year,hare,lynx\n1902"),
    "blank rows and columns": "".join(f",{line},,\n,,,,,\n" for line in PLAIN.split()),
    "separator after each row": "year,hare,lynx\n" + ROWS.replace("\n", ",\n"),
    "write.table": '"year" "hare" "lynx"\n"1" 1900 30 4\n"2" 1901 47.2 6.1\n"3" 1902 70.2 9.8\n',
    "write.csv": '"","year","hare","lynx"\n"1",1900,30,4\n"2",1901,47.2,6.1\n"3",1902,70.2,9.8\n',
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_table_is_found_in_any_layout(read, layout):
    assert read(LAYOUTS[layout]).to_dict("list") == PELTS


def test_a_table_without_a_header_loses_no_row(read):
    table = read("Pelts\n" + ROWS)
    assert list(table) == ["column 1", "column 2", "column 3"]
    assert table["column 3"].tolist() == PELTS["lynx"]


def test_aligned_cells_may_be_empty_or_hold_spaces(read):
    table = read("species        mass   n\nsnowshoe hare   1.5   3\nlynx                 12\n")
    assert table.to_dict("list") == {
        "species": ["snowshoe hare", "lynx"],
        "mass": [1.5, NAN],
        "n": [3, 12],
    }


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,5", "1.234,5", "2.000"], [1.5, 1234.5, 2000]),
        (["1,250", "2.5"], [1250, 2.5]),
        (["1,250", "0,125"], [1.25, 0.125]),
        (["1,250", "1,000,000"], [1250, 1e6]),
        (["1 250", "2\xa0000,5", "3'000"], [1250, 2000.5, 3000]),
        (["−1.5", "+2", "1e-3", "１２"], [-1.5, 2, 0.001, 12]),
        (["1", "NA", "n/a", ".", "-", "#N/A", "-9999", "-999.0", "Null", ""], [1, *[NAN] * 9]),
        (["-1200", "-999", "40"], [-1200, -999, 40]),
        (["007", "12"], ["007", "12"]),
        (["9007199254740993", "1"], [9007199254740993, 1]),
        (["9007199254740993", ""], [9007199254740993, pd.NA]),
        (["123456789012345678901234567", "1"], [123456789012345678901234567, 1]),
        (["12A", "3", "4"], ["12A", "3", "4"]),
        (["TRUE", "false"], [True, False]),
        (["2010-11", "2011-12"], ["2010-11", "2011-12"]),
        (['5" nail', "oak"], ['5" nail', "oak"]),
    ],
)
def test_cells_are_read_as_meant(read, cells, values):
    assert read("k;v\n" + "".join(f"a;{cell}\n" for cell in cells))["v"].tolist() == values


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("v\n1,5\n2,25\n", [1.5, 2.25]),
        ("v\n33 g\n40 g\n", [33, 40]),
        ("v\nLepus americanus\nLynx canadensis\n", ["Lepus americanus", "Lynx canadensis"]),
        ("v,w\n1.250,1\n", [1.25]),
        ('v,w\n"1,250",0.5\n', [1250]),
        ("v;w\n1.250;0,5\n", [1250]),
        ("v;w\n1,250;0,5\n", [1.25]),
        ("v,w\n#12,1\n#A3,2\nB,3\n", ["#12", "#A3", "B"]),
        ("v,w\nhare,1\nfox,2\nlynx,\n", ["hare", "fox", "lynx"]),
        ("v,note\n1,wet\n2\n3\n", [1, 2, 3]),
        ('v,w\n"a,\n""b""",1\nc,2\n', ['a,\n"b"', "c"]),
    ],
)
def test_the_rest_of_the_file_settles_a_column(read, text, values):
    assert read(text)["v"].tolist() == values


def test_a_species_called_na_is_a_reported_guess(read):
    text = "species,n\nDM,1\nNA,2\n"
    assert "'NA' is a gap in 'species'" in read(text).attrs["guesses"]
    assert read(text, not_missing="NA")["species"].tolist() == ["DM", "NA"]


def test_units_come_from_headers_and_cells(read):
    table = read(
        "Mass (g);w;T;cover;Density [ind/km²];Count (n);plot (A);tag id;flux (g m-2)\n"
        "1 kg;1.2 kg;-3°C;12%;1;1;1;3m;1\n"
        "20;900g;4 °C;5 %;2;2;2;4m;2\n".encode("cp1252")
    )
    assert table["Mass (g)"].tolist() == [1000, 20]
    assert table["w"].tolist() == [1.2, 0.9]
    assert table["T"].tolist() == [-3, 4]
    assert table["tag id"].tolist() == ["3m", "4m"]
    assert table.attrs["units"] == {
        "Mass (g)": "g",
        "w": "kg",
        "T": "degC",
        "cover": "percent",
        "Density [ind/km²]": "individual/km^2",
        "flux (g m-2)": "g/m^2",
    }


def test_pint_knows_every_unit_that_is_recognised():
    from supersim.io.tables._unit_names import _ATOMS

    assert all(parse_unit(unit).scale > 0 for unit in _ATOMS.values())


def test_an_argument_names_a_column_loosely(read):
    table = read(
        "Plot No.,Body Mass (g)\n01,2\n", types={"plot_no": "number"}, units={"bodymass": "kg"}
    )
    assert table["Plot No."].tolist() == [1]
    assert table.attrs["units"] == {"Body Mass (g)": "kg"}


@pytest.mark.parametrize(
    ("cell", "time"),
    [
        ("2020-04-25", "2020-04-25"),
        ("20200425", "2020-04-25"),
        ("202004251430", "2020-04-25 14:30"),
        ("25/04/2020", "2020-04-25"),
        ("4/25/20 2:30 PM", "2020-04-25 14:30"),
        ("4/25/98 12:05 am", "1998-04-25 00:05"),
        ("03.04.2020", "2020-04-03"),
        ("25-Apr-20", "2020-04-25"),
        ("Saturday, April 25th, 2020", "2020-04-25"),
        ("3. März 2020", "2020-03-03"),
        ("2020.04.25 14:30:01.25", "2020-04-25 14:30:01.25"),
        ("2020-04-25T14:30:00+05:30", "2020-04-25 09:00Z"),
        ("2020-04-25 14:30 EST", "2020-04-25 19:30Z"),
        ("2020-04", "2020-04-01"),
        ("1845-01-01", "1845-01-01"),
        ("43946.5", "2020-04-25 12:00"),
    ],
)
def test_dates_in_the_usual_forms(read, cell, time):
    assert read(f"date;n\n{cell};1\n;2\n")["date"].tolist() == [pd.Timestamp(time), pd.NaT]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("a,b\n03/04/2020,1\n25/04/2020,2\n", {}),
        ("a,b\n03/04/2020,25/04/2020\n", {}),
        ("a (dd/mm/yyyy),b\n03/04/2020,1\n", {}),
        ("a,b\n04/03/2020,1\n", {"date_order": "mdy"}),
    ],
)
def test_the_order_of_day_and_month_comes_from_any_evidence(read, text, options):
    assert read(text, **options).iloc[0, 0] == pd.Timestamp("2020-04-03")


@pytest.mark.parametrize(
    ("text", "time"),
    [
        ("Year,DOY,n\n2020,061,1\n", "2020-03-01"),
        ("year,month,day,n\n2020,03,01,1\n", "2020-03-01"),
        ("yr,month,n\n2020,Mar,1\n", "2020-03-01"),
        ("Date,Time,n\n2020-03-01,1:30 PM,1\n", "2020-03-01 13:30"),
        ("#YY MM DD hh mm\n#yr mo dy hr mn\n2020 03 01 13 30\n", "2020-03-01 13:30"),
    ],
)
def test_parts_of_a_time_are_joined_and_kept(read, text, time):
    table = read(text)
    assert table["datetime"].tolist() == [pd.Timestamp(time)]
    assert list(read(text, datetime=False)) == list(table)[:-1]


def test_the_31st_of_april_is_a_reported_gap(read):
    table = read("year,month,day\n2000,4,30\n2000,4,31\n")
    assert table["datetime"].tolist() == [pd.Timestamp("2000-04-30"), pd.NaT]
    assert "from line 3" in table.attrs["guesses"]


def test_text_that_was_kept_from_a_spreadsheet_comes_back(tmp_path):
    table = pd.DataFrame({"=name": ["=1+1", "@home", "'tis"], "n": [-1, 2, 3]})
    write_csv([table], tmp_path / "t.csv")
    assert read_table(tmp_path / "t.csv").to_dict("list") == table.to_dict("list")


def test_a_workbook_mixes_typed_cells_and_text(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Field data")
    for row in (
        ["Trapping"],
        [],
        [None, "date", "time", "mass", "tag"],
        [None, datetime.date(2020, 4, 3), datetime.time(6, 30), 1.125, "007"],
        [None, "25/04/2020", "7:00", "2,5", 12],
    ):
        sheet.append(row)
    book.save(tmp_path / "t.xlsx")
    for options in ({}, {"sheet": 2}, {"sheet": "field_data", "decimal": ","}):
        table = read_table(tmp_path / "t.xlsx", **options)
        assert table["mass"].tolist() == [1.125, 2.5]
        assert table["tag"].tolist() == ["007", "12"]
        assert table["datetime"].astype(str).tolist() == [
            "2020-04-03 06:30:00",
            "2020-04-25 07:00:00",
        ]


@pytest.mark.skipif(not SHARED.is_dir(), reason="the real files are not here")
def test_real_files_give_their_published_answers():
    weather = read_table(SHARED / "ghcn_seattle_2014.csv")
    assert (weather["PRCP"].sum(), weather.isna().sum().sum()) == (12_328, 1324)
    assert weather["DATE"].tolist() == list(pd.date_range("2014-01-01", "2014-12-31"))
    flies = read_table(SHARED / "flanders_butterflies.txt")
    assert (len(flies), flies["species"].nunique()) == (5255, 4)
    assert flies["n"].sum() == pytest.approx(10_413.5108, abs=1e-4)
    rodents = read_table(SHARED / "portal_rodents.xlsx")
    weights = rodents["Weight_grams"]
    assert (len(weights), weights.sum(), weights.isna().sum()) == (88, 5063, 10)
    assert rodents.attrs["units"] == {"Weight_grams": "g"}
    fisher = read_table(SHARED / "movebank_fisher_leroy.csv")
    assert (len(fisher), fisher["location-lat"].count()) == (1990, 919)
