"""Labels, clocks, coordinates and formatted cells keep what they mean."""

import zipfile

import openpyxl
import pandas as pd
import pytest

from supersim import ModelError
from supersim.io import read_table


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "t.csv").write_text(text, encoding="utf-8")
        return read_table(tmp_path / "t.csv", **options)

    return read


@pytest.mark.parametrize("name", ["plot", "Site no.", "AnimalID", "subplot"])
@pytest.mark.parametrize(
    "labels", [["1.1", "1.10"], ["1,1", "1,10"], ["1", "+1"], ["01.5", "1.5"], ["2", "2.0"]]
)
def test_labels_that_are_one_number_keep_their_spelling(read, name, labels):
    table = read(f"{name}\tn\n{labels[0]}\t3\n{labels[1]}\t4\nNA\t5\n")
    assert table[name].dropna().tolist() == labels
    assert f"types={ {name: 'text'} }" in table.attrs["guesses"]


def test_other_columns_stay_numbers(read):
    text = "plot,plot cover,eggs per nest,site\n1.1,1.5,2.5,1.1\n1.2,1.50,2.50,1.10\n"
    assert read(text, types={"site": "number"}).iloc[1].tolist() == [1.2, 1.5, 2.5, 1.1]
    assert read("plot,n\n1,3\n+1,4\n")["plot"].tolist() == ["1", "+1"]


def test_a_time_of_day_without_colons_joins_its_date(read):
    table = read("year,doy,hhmm,t\n2020,32,30,1\n2020,32,2400,2\n")
    assert table["datetime"].tolist() == [pd.Timestamp(2020, 2, 1, 0, 30), pd.Timestamp(2020, 2, 2)]
    for name, cell in (("time (s)", "130"), ("time", "175"), ("tag", "0130")):
        assert "datetime" not in read(f"date,{name}\n2020-01-01,{cell}\n")


@pytest.mark.parametrize("name", ["lon", "Longitude (deg)", "location-long", "x", "Easting"])
def test_minus_99_is_a_place(read, name):
    text = f"{name},lat,long-eared owl\n-99,-99,-99\n-99.9,4,4\n-9999,5,5\n12,6,6\n"
    table = read(text)
    assert table[name].dropna().tolist() == [-99, -99.9, 12]
    assert table.iloc[0, 1:].isna().all()
    assert f"missing=[]: -99 is kept in {name!r}" in table.attrs["guesses"]
    assert read(text, missing=[-99])[name].dropna().tolist() == [-99.9, 12]


def test_west_is_not_watts(read):
    table = read("Longitude (W),lon,power (W)\n70.5,70.5W,3\n")
    assert table.attrs["units"] == {"Longitude (W)": "degree", "lon": "degree", "power (W)": "W"}
    assert table["lon"].tolist() == [-70.5]


def workbook(path, rows, formats):
    """The table is on the second sheet, and does not start in its corner."""
    book = openpyxl.Workbook()
    sheet = book.create_sheet("Data")
    for row in [[], *rows]:
        sheet.append([None, *row])
    for cell, code in formats.items():
        sheet[cell].number_format = code
    book.save(path)
    return path


def test_percent_cells_read_as_they_do_from_text(read, tmp_path):
    rows = [["a", "b (%)", "c"], [0.25, 0.07, 5], [1, 0.01125, 6]]
    formats = {"B3": "0%", "B4": "0.00%", "C3": "0.0 %", "C4": "0.0 %", "D3": '0"%"', "D4": r"0\%"}
    table = read_table(workbook(tmp_path / "t.xlsx", rows, formats))
    text = read("a,b (%),c\n25%,7%,5\n100%,1.125%,6\n")
    assert table.to_dict("list") == {"a": [25, 100], "b (%)": [7, 1.125], "c": [5, 6]}
    assert table.equals(text)
    assert table.attrs["units"] == text.attrs["units"] == {"a": "percent", "b (%)": "percent"}


def test_a_bare_number_among_percent_cells_is_refused(tmp_path):
    path = workbook(tmp_path / "t.xlsx", [["a", "n"], [0.25, 1], [0, 2], [0.3, 3]], {"B3": "0%"})
    with pytest.raises(ModelError, match=r"row 5, column 'a': '0.3'.*fraction.*units="):
        read_table(path)
    assert read_table(path, units={"a": "percent"})["a"].tolist() == [25, 0, 0.3]


def test_formulas_without_a_value_are_reported(tmp_path):
    rows = [["n", "twice"], [1, "=B3*2"], [2, '=""'], [3, "=B5*2"], [4, "=B6*2"]]
    path = workbook(tmp_path / "bare.xlsx", rows, {})
    assert "4 formulas have no saved value" in read_table(path).attrs["guesses"]
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(tmp_path / "t.xlsx", "w") as new:
        for name in old.namelist():
            xml = old.read(name).replace(b"<v />", b"<v></v>").replace(b"<v/>", b"<v></v>")
            xml = xml.replace(b"B3*2</f><v>", b"B3*2</f><v>2").replace(b'r="C4"', b'r="C4" t="str"')
            new.writestr(name, xml)
    table = read_table(tmp_path / "t.xlsx")
    assert table["twice"].dropna().tolist() == [2]
    assert "2 formulas have no saved value and are gaps, from cell C5" in table.attrs["guesses"]
