"""Files as portals, loggers and older programs write them."""

import warnings

import openpyxl
import pandas as pd
import pytest

import supersim as ss
from supersim import ModelError
from supersim.io import read_counts, read_table


@pytest.fixture
def file(tmp_path):
    def file(text, encoding="utf-8"):
        (tmp_path / "a.csv").write_bytes(text.encode(encoding))
        return tmp_path / "a.csv"

    return file


WESTERN = ("Müller", "12 °C in the sun", "Tromsø", "São João", "in µm", "per km²", "O’Neil")


@pytest.mark.parametrize("rows", [2, 30_000])
@pytest.mark.parametrize("word", WESTERN)
def test_one_accent_at_the_end_of_a_western_file(file, word, rows):
    text = "year,note\n" + "1990,Fen\n" * rows + f"1991,{word}\n"
    for encoding in ("cp1252", "utf-8"):
        assert read_table(file(text, encoding))["note"].iloc[-1] == word


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        *((encoding, "Волк|知床|é") for encoding in ("utf-8-sig", "utf-16")),
        ("cp1250", "Białowieża|łoś|żubr|jeleń"),
        ("cp1251", "Кедровая падь|Волк|Лось"),
        ("cp1252", "Cañada|Doñana|Río|Montaña"),
        ("cp1253", "Λύκος|Όλυμπος"),
        ("euc-kr", "지리산|반달곰"),
        ("shift-jis", "ニホンジカ|北海道|知床"),
    ],
)
def test_text_is_read_in_its_encoding(file, encoding, words):
    notes = ["Fen"] * 3000 + words.split("|")
    text = "year,note\n" + "".join(f"1990,{note}\n" for note in notes)
    assert read_table(file(text, encoding))["note"].tolist() == notes


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32"])
def test_wide_text_that_is_not_recognised_asks_for_its_encoding(file, encoding):
    path = file("year,note\n1990,Fen\n1991,Forêt\n", encoding)
    with pytest.raises(ModelError, match="encoding="):
        read_table(path)
    assert read_table(path, encoding=encoding)["note"].tolist() == ["Fen", "Forêt"]


@pytest.mark.parametrize("name", ["n", "no", "sp.", "name"])
def test_a_long_file_of_utf8_is_not_judged_by_half_a_letter(file, name):
    assert set(read_table(file(f"{name}\n" + "知床😀é\n" * 999))[name]) == {"知床😀é"}


def test_a_stated_encoding_is_used_and_no_byte_is_replaced(file):
    path = file("year,site\n1990,Muğla\n", "cp1254")
    assert read_table(path, encoding="cp1254")["site"][0] == "Muğla"
    with pytest.raises(ModelError, match=r"a\.csv.*utf-8.*position 17"):
        read_table(path, encoding="utf-8")


@pytest.mark.parametrize(
    "places",
    [
        ["Fen", '"Long Acre, north end', "Moor"],
        ['"Long Acre" north end', '5" deep', '"Moor"'],
        ['"Long Acre', "Fen", 'north end"'],
        ["Fen", "Moor", '"Dale'],
    ],
)
def test_quotes_among_unquoted_tabs_are_text(file, places):
    rows = "".join(f"{n}\t{place}\t2019-08-1{n}\n" for n, place in enumerate(places))
    assert read_table(file("id\tlocality\tdate\n" + rows))["locality"].tolist() == places


def test_tabs_may_still_be_quoted(file):
    table = read_table(file('n\tnote\tm\n1\t"two\nlines"\t2\n3\t"a ""b"""\t4\n'))
    assert table["note"].tolist() == ["two\nlines", 'a "b"']


@pytest.mark.parametrize("quote", ['""', '"""'])
def test_cells_that_were_quoted_twice(file, quote):
    table = read_table(file("date,species,n\n'2018-03-13','boar','3'\n".replace("'", quote)))
    assert table.iloc[0].tolist() == [pd.Timestamp("2018-03-13"), "boar", 3]


@pytest.mark.parametrize("header", ["year,hare,,", "year,hare,,,,,,lynx"])
def test_half_of_the_names_may_be_blank(file, header):
    rest = ",7" * (header.count(",") - 1)
    table = read_table(file(f"Pelts\n{header}\n1900,30{rest}\n1901,47{rest}\n1902,70{rest}\n"))
    assert table["hare"].tolist() == [30, 47, 70]


def test_a_half_blank_row_may_only_group_the_names(file):
    table = read_table(file("When,,What,\nyear,week,lark,site\n2021,40,5,Fen\n2021,41,6,Fen\n"))
    assert table["lark"].tolist() == [5, 6]


def test_a_workbook_is_read_without_a_warning(tmp_path):
    book = openpyxl.Workbook()
    for row in (["year", "n"], [1900, 3]):
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    with warnings.catch_warnings(action="error"):
        assert read_table(tmp_path / "a.xlsx").equals(read_table(tmp_path / "a.xlsx", sheet=1))


@pytest.mark.parametrize(
    ("heading", "cells", "days"),
    [
        ("year,week", "2020,53|2021,1", "2020-12-28 2021-01-04"),
        ("Year,ISO week no.", "2019,W51|2020,W01", "2019-12-16 2019-12-30"),
        ("year,epiweek", "2014,53|2015,1", "2014-12-28 2015-01-04"),
        ("MMWR year,MMWR week", "2015,1|2015,2", "2015-01-04 2015-01-11"),
        ("year,week", "2019,53|2020,1", "2019-12-31 2020-01-01"),
        ("année,trimestre", "2019,T3|2019,T4", "2019-07-01 2019-10-01"),
        ("week", "2020-01|2020-02", "2019-12-30 2020-01-06"),
        ("year_week", "2019-51|2020-01", "2019-12-16 2019-12-30"),
        ("yearweek", "201951|202001", "2019-12-16 2019-12-30"),
        ("Woche", "2019-KW51|2020-KW01", "2019-12-16 2019-12-30"),
        ("quarter", "2019.3|2019.4", "2019-07-01 2019-10-01"),
        ("month", "201912|202001", "2019-12-01 2020-01-01"),
        ("year,month,week", "2021,10,40|2021,10,41", "2021-10-04 2021-10-11"),
        ("year,week,day", "2021,40,1|2021,40,7", "2021-10-04 2021-10-10"),
        ("year,quarter", "2019,3|2019,4", "2019-07-01 2019-10-01"),
        ("year,qtr", "2019,Q1|2019,Q2", "2019-01-01 2019-04-01"),
        ("year,dekad", "2019,3|2019,4", "2019-01-21 2019-02-01"),
        ("year,biweek", "2019,1|2019,2", "2019-01-01 2019-01-15"),
        ("week", "2019-W51|2020W01", "2019-12-16 2019-12-30"),
        ("when", "2019-W51-3|week 52 2019", "2019-12-18 2019-12-23"),
        ("period", "2019-Q3|Q4 2019", "2019-07-01 2019-10-01"),
    ],
)
def test_a_period_is_dated_by_its_first_day(file, heading, cells, days):
    text = f"{heading},cases\n" + "".join(f"{cell},5\n" for cell in cells.split("|"))
    counts = read_counts(file(text))
    assert counts.to_dict() == {"cases": dict.fromkeys(map(pd.Timestamp, days.split()), 5)}


def test_numbered_weeks_may_be_floats_beside_a_gap():
    counts = read_counts(pd.DataFrame({"week": [201951, None], "n": [5, None]}))
    assert counts.index.tolist() == [pd.Timestamp("2019-12-16")]


def test_an_unnamed_part_of_a_year_is_told_by_its_cells_or_refused(file):
    for cell, day in (("Q3", "2019-07-01"), ("Mar", "2019-03-01"), ("100", "2019-04-10")):
        counts = read_counts(file(f"year,visit,n\n2019,{cell},5\n"), time=["year", "visit"])
        assert counts.index[0] == pd.Timestamp(day)
    weekly = read_counts(file("year,trap week,n\n2019,51,5\n"), time=["year", "trap week"])
    assert weekly.index[0] == pd.Timestamp("2019-12-16")
    with pytest.raises(ModelError, match=r"'visit'.*day of the year"):
        read_counts(file("year,visit,n\n2019,3,5\n"), time=["year", "visit"])


@pytest.mark.parametrize(
    "text",
    [
        "season,teal\n2011/12,1\n2012/13,2\n",
        "Count season,teal\nwinter 2011-2012,1\nwinter 2012-2013,2\n",
        "winter,teal\n2011-12,1\n2012-13,2\n",
        "species,2011/12,2012/13\nteal,1,2\n",
        "species,2011-12,2012-13\nteal,1,2\n",
    ],
)
def test_a_season_is_put_at_its_new_year(file, text):
    assert read_counts(file(text)).to_dict() == {"teal": {2012: 1, 2013: 2}}


def test_codes_for_not_counted_are_gaps_and_real_values_stay(file):
    path = file("year,lark,tmin,wind (°C),flux\n1,5,-1,-1,-1\n2,-1,2,2,-2.5\n3,-9,-9,3,3\n")
    counts = read_counts(path)
    assert counts["lark"].dropna().tolist() == [5]
    assert counts.iloc[:, 1:].notna().all(axis=None)
    assert read_counts(path, not_missing=[-1, -9])["lark"].tolist() == [5, -1, -9]
    long = file("year,species,n\n1,lark,5\n1,lark,-1\n2,lark,-1\n")
    assert read_counts(long, combine="sum")["lark"].dropna().to_dict() == {1: 5}


def test_a_frog_is_no_temperature(file):
    assert read_counts(file("year,Rana temporaria\n1,5\n2,-1\n")).sum().item() == 5


def test_spoilt_dates_do_not_give_way_to_those_of_the_upload(file):
    rows = "2024-01-01,2020-04-13,2020,4,13,1\n2024-01-01,2020-04-14T10:00Z,2020,4,14,2\n"
    counts = read_counts(file("modified,eventDate,year,month,day,n\n" + rows))
    assert counts.index.tolist() == [pd.Timestamp("2020-04-13"), pd.Timestamp("2020-04-14")]
    with pytest.raises(ModelError, match="line 2, column 'eventDate'"):
        read_counts(file("modified,eventDate,a,b,c,n\n" + rows))


SIGHTINGS = "2020-05-13,fox,{}\n2020-05-13,fox,{}\n2020-05-14,hare,{}\n"


@pytest.mark.parametrize(
    ("column", "options"),
    [("gbifID", {}), ("decimalLatitude", {}), ("distance (m)", {}), ("mass", {"value": False})],
)
def test_rows_of_sightings_are_counted(file, column, options):
    counts = read_counts(file(f"date,species,{column}\n" + SIGHTINGS.format(7, 8, 9)), **options)
    assert counts.to_dict("list") == {"fox": [2, 0], "hare": [0, 1]}


def test_a_mean_is_of_what_was_measured_and_not_of_the_rows(file):
    counts = read_counts(file("date,species,length\n" + SIGHTINGS.format(7, 8, 9)), combine="mean")
    assert counts.max().to_dict() == {"fox": 7.5, "hare": 9}


def test_a_record_of_absence_is_no_sighting(file):
    text = "date,species,occurrenceStatus\n" + SIGHTINGS.format("PRESENT", "ABSENT", "")
    assert read_counts(file(text)).sum().to_dict() == {"fox": 1, "hare": 1}


def test_a_survey_that_found_none_is_no_sighting(file):
    text = "date,species,detected\n" + SIGHTINGS.format("TRUE", "FALSE", "FALSE")
    assert read_counts(file(text)).sum().to_dict() == {"fox": 1, "hare": 0}


@pytest.mark.parametrize("column", ["No.", "y", "bird days", "birds per 10 hours"])
def test_counts_under_an_odd_heading_are_not_replaced_by_the_number_of_rows(file, column):
    path = file(f"date,species,{column}\n" + SIGHTINGS.format(7, 3, 9))
    assert read_counts(path, combine="sum").sum().to_dict() == {"fox": 10, "hare": 9}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("date,species,pairs\n" + SIGHTINGS.format("10-20", "5-10", ">50"), "not a number"),
        ("date,species,individus\n2020-05-13,fox,\n2020-05-14,fox,\n", "no counts"),
        ("year,species,abondance\n2020,fox,rare\n2021,fox,aucun\n", "no counts"),
    ],
)
def test_counts_that_are_not_numbers_are_not_taken_for_sightings(file, text, message):
    with pytest.raises(ModelError, match=message):
        read_counts(file(text))


def test_blank_columns_give_no_empty_table(file):
    path = file("date,eventDate,species,count\n,2020-05-13,fox,\n,2020-05-14,fox,\n")
    with pytest.raises(ModelError, match=r"\['count'\].*empty.*value=False"):
        read_counts(path)
    assert read_counts(path, value=False)["fox"].tolist() == [1, 1]


MIXED = "date,lark,rain,ring,survey dates\n" + "".join(
    f"2020-05-1{n},{n},{'NA yet' if n == 3 else 2},{'HB 17' if n == 4 else n},2020-05-01{end}\n"
    for n, end in enumerate(["", "", "/03", "", ""], 1)
)
STRAY = "a.csv, line 4, column 'rain': 'NA yet' is not a number"


def matched(field, data):
    from supersim.surveys._data import as_data
    from supersim.surveys._matching import matched

    return matched(ss.Model(state=[field], duration="9 day"), as_data(data), needs_errors=True)


def test_a_mixed_column_stops_only_what_uses_it(file):
    path = file(MIXED)
    table = read_table(path)
    herd = ss.Model(state=[ss.Species("deer", traits={"mass": ss.Trait()})])
    (scenario := path.with_suffix(".toml")).write_text(
        'format_version = 1\nname = "wet"\n[[processes]]\ntype = "fields.Forcing"\nfield = "rain"\n'
        'data = { file = "a.csv", column = "rain" }\n'
    )
    assert list(read_counts(path, value="lark")) == ["lark"]
    assert list(read_counts(path, missing="NA yet")) == ["lark", "rain"]
    for data in (path, table):
        assert matched(ss.Field("lark"), data).series["lark"].values.sum() == 15
    for use in (
        lambda: read_counts(path),
        lambda: read_counts(table, value="rain"),
        lambda: matched(ss.Field("rain"), path),
        lambda: matched(ss.Field("rain"), table),
        lambda: ss.fields.Forcing("rain", table.set_index("date")["rain"]),
        lambda: ss.fields.Weather.fit(table, "rain", "lark"),
        lambda: ss.Simulation(herd).release("deer", 5, mass=table["rain"]),
        lambda: ss.scenarios.load(str(scenario)),
    ):
        with pytest.raises(ModelError, match=STRAY):
            use()


def test_the_model_is_asked_whether_a_value_can_be_negative(file):
    path = file("day,lark,w\n1,5,5\n2,-2,-1\n3,4,4\n")
    with pytest.raises(ModelError, match=r"'lark'.*-2.*below zero"):
        matched(ss.Field("lark"), path)
    with pytest.raises(ModelError, match=r"'w' has -1.*not_missing"):
        matched(ss.Field("w", low=None), path)
    data = ss.inference.Data(path, not_missing=[-1])
    assert matched(ss.Field("w", low=None), data).series["w"].values.sum() == 8
