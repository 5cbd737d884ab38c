"""Counts come out in one form, however they were laid out."""

import inspect
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from supersim import ModelError
from supersim.io import read_counts, read_table

SHARED = Path(__file__).parents[3] / "shared" / "data"
ARGUMENTS = {*inspect.signature(read_counts).parameters, *inspect.signature(read_table).parameters}
PELTS = pd.DataFrame(
    {"hare": [30.0, 47.0], "lynx": [4.0, np.nan]}, pd.Index([1900, 1901], name="time")
)


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "counts.csv").write_text(text, encoding="utf-8")
        counts = read_counts(tmp_path / "counts.csv", **options)
        assert {
            line.partition("=")[0] for line in counts.attrs["guesses"].splitlines()
        } <= ARGUMENTS
        return counts

    return read


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("Year,hare,lynx,notes\n1901,47,,wet\n1900,30,4,\n", {}),
        ("SPECIES;Year;Count;lat\nhare;1900;30;5\nlynx;1900;4;5\nhare;1901;47;5\n", {}),
        ("yr,animal,seen\n1900,hare,30\n1900,lynx,4\n1901,hare,47\n", {}),
        ("species,1900,1901\nhare,30,47\nlynx,4,NA\n", {}),
        ('"","X1901","X1900"\n"hare",47,30\n"lynx",NA,4\n', {}),
        ("t,hare,fox,lynx\n1900,30,<5,4\n1901,47,2,\n", {"value": ["Hare", "LYNX"]}),
        (
            "A a,B b,C c,d\n1900,hare,30,1\n1900,lynx,4,1\n1901,hare,47,1\n",
            {"time": "a_a", "name": "bb", "value": "C.C"},
        ),
    ],
)
def test_any_layout_gives_the_same_counts(read, text, options):
    pd.testing.assert_frame_equal(read(text, **options), PELTS, check_column_type=False)


def test_a_frame_is_read_like_a_file_and_left_alone():
    long = PELTS.reset_index().melt("time", var_name="species")
    before = long.copy()
    for frame in (long, PELTS, PELTS.T.rename_axis("species")):
        pd.testing.assert_frame_equal(read_counts(frame), PELTS, check_column_type=False)
    pd.testing.assert_frame_equal(long, before)


def test_sites_are_a_level_of_the_index(read):
    counts = read("site,species,1900,1901\nB,hare,1,2\nA,hare,3,4\n")
    assert counts.index.names == ["time", "site"]
    assert list(counts["hare"].items()) == [
        ((1900, "A"), 3),
        ((1900, "B"), 1),
        ((1901, "A"), 4),
        ((1901, "B"), 2),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "year,month,hare (kg)\n2020,4,1\n2020,3,2\n",
        "date,hare (kg)\n1 Apr 2020,1\n1 Mar 2020,2\n",
        "species,2020-04-01,2020-03-01\nhare (kg),1,2\n",
    ],
)
def test_times_may_be_dates(read, text):
    assert list(read(text)["hare (kg)"].items()) == [
        (pd.Timestamp("2020-03-01"), 2),
        (pd.Timestamp("2020-04-01"), 1),
    ]


def test_each_series_has_the_unit_of_its_column(read):
    counts = read("year,species,biomass (kg/ha)\n1900,willow,3\n1900,birch,2\n")
    assert counts.attrs["units"] == {"willow": "kg/ha", "birch": "kg/ha"}


def test_names_that_differ_only_in_case_are_kept_apart_and_reported(read):
    counts = read("year,species,n\n1900,hare,1\n1901,Hare,2\n")
    assert list(counts) == ["hare", "Hare"]
    assert "'hare' and 'Hare' are kept apart" in counts.attrs["guesses"]


def test_repeats_are_combined_only_on_request(read):
    text = "year,species,n\n1900,hare,1\n1901,hare,NA\n1900,hare,4\n"
    with pytest.raises(ModelError, match=r"line 4.*1900, hare.*line 2.*combine="):
        read(text)
    np.testing.assert_equal(read(text, combine="sum")["hare"].tolist(), [5, np.nan])
    np.testing.assert_equal(read(text, combine="mean")["hare"].tolist(), [2.5, np.nan])


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("a,b\n1,2\n", {}, "time="),
        ("year,hare\n1900,1\n,2\n", {}, "line 3.*no time"),
        ("year,species,n\n1900,DM,1\n1900,NA,2\n", {}, "line 3.*no name"),
        ("year,species,a,b\n1900,hare,1,2\n", {}, "value="),
        ("year,hare,lynx\n1900,1,2\n1901,2,3a\n1902,3,4\n", {}, "line 3, column 'lynx': '3a'"),
        ("year,hare\n1900,1\n", {"decimals": ","}, "Did you mean 'decimal'"),
    ],
)
def test_no_count_is_lost_in_silence(read, text, options, message):
    with pytest.raises(ModelError, match=message):
        read(text, **options)


@pytest.mark.skipif(not SHARED.is_dir(), reason="the real files are not here")
def test_the_butterflies_of_flanders_keep_their_sum():
    path = SHARED / "flanders_butterflies.txt"
    with pytest.raises(ModelError, match="combine="):
        read_counts(path)
    counts = read_counts(path, combine="sum")
    assert counts.shape[1] == 4
    assert counts.sum().sum() == pytest.approx(10_413.5108, abs=1e-4)


@pytest.mark.parametrize(("column", "options"), [("site", {}), ("where", {"site": "where"})])
def test_sites_that_are_one_number_are_not_added(read, column, options):
    counts = read(f"year,{column},n\n2000,1.1,3\n2000,1.10,4\n", combine="sum", **options)
    assert counts["n"].to_dict() == {(2000, "1.1"): 3, (2000, "1.10"): 4}


def test_series_that_are_one_number_are_not_added(read):
    counts = read("year,otu,n\n2000,1.1,3\n2000,1.10,4\n", name="otu", combine="sum")
    assert counts.loc[2000].to_dict() == {"1.1": 3, "1.10": 4}


@pytest.mark.parametrize(
    "years",
    [
        "T1990,1991,1992",
        "1990,1991*,1992 (est)",
        "1990†,1991e,1992 est.",
        "1990,1991 (estimated),1992?",
        "pop_1990,pop_1991,pop_1992",
        "1990 count,1991 count,1992 count",
    ],
)
def test_a_year_in_a_header_may_carry_a_mark(read, years):
    counts = read(f"species,{years}\nhare,1,2,3\nlynx,4,5,6\n")
    assert counts["hare"].to_dict() == {1990: 1, 1991: 2, 1992: 3}
    assert "these are read as years" in counts.attrs["guesses"]


def test_beside_a_column_of_times_a_name_with_a_year_is_a_series(read):
    assert list(read("survey year,A1990,B2001\n2000,1,2\n2001,3,4\n")) == ["A1990", "B2001"]


def test_two_columns_for_one_year_need_value(read):
    text = "species,1990,1990 (SE),1991\nhare,1,0.5,3\nlynx,4,0.5,6\n"
    with pytest.raises(ModelError, match=r"line 1, column '1990 \(SE\)'.*value="):
        read(text, combine="sum")
    assert read(text, value=["1990", "1991"])["hare"].to_dict() == {1990: 1, 1991: 3}


def test_years_in_different_units_are_refused(read):
    with pytest.raises(ModelError, match=r"in g.*'1990 \(kg\)'"):
        read("species,1990 (kg),1991 (g)\nhare,1,2\nlynx,3,4\n")


@pytest.mark.parametrize(
    ("text", "options", "left"),
    [
        ("site,area1989,1990,1991,Total\nA,9,1,2,3\n", {}, ["area1989", "Total"]),
        ("year,week,hare,lat,notes\n1990,3,1,60,wet\n", {"time": "year"}, ["week", "lat", "notes"]),
        ("date,entered,hare\n2020-01-01,2020-02-01,1\n", {}, ["entered"]),
        ("year,month,hare,lynx\n1990,3,1,2\n", {"value": "hare"}, ["lynx"]),
        ("year,month,hare\n1990,3,1\n", {"time": "year"}, ["month"]),
    ],
)
def test_each_column_that_is_left_out_is_listed(read, text, options, left):
    assert f": {left} are left out" in read(text, **options).attrs["guesses"]
