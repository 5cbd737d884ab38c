"""Tracks are read from Movebank and collars, and written for Movebank."""

import csv
import inspect
from pathlib import Path

import pandas as pd
import pytest

import supersim as ss
from supersim import ModelError
from supersim.io import read_table, read_tracks, write_tracks

SHARED = Path(__file__).parents[3] / "shared" / "data"
ARGUMENTS = {*inspect.signature(read_tracks).parameters, *inspect.signature(read_table).parameters}
NOON = pd.Timestamp("2020-04-25 12:00Z")
MOVEBANK = (
    "event-id,visible,timestamp,location-long,location-lat,tag-local-identifier,"
    "individual-local-identifier,study-local-timestamp\n"
)
FIX = "1,true,2020-04-25 12:00:00.000,10.5,60.25,9,77,2020-04-25 14:00:00.000\n"
EXPORTS = {
    "Movebank": MOVEBANK + FIX + "2,true,2020-04-25 13:00:00.000,,,9,77,2020-04-25 15:00:00.000\n",
    "move": MOVEBANK.replace("-", ".") + FIX + FIX.replace("10.5,60.25", "NA,NA"),
    "Vectronic": (
        "No;CollarID;LMT_Date;LMT_Time;UTC_Date;UTC_Time;Latitude [°];Longitude [°];FixType\n"
        "1;77;25.04.2020;14:00:00;25.04.2020;12:00:00;60,25;10,5;val. GPS-3D\n"
        "2;77;25.04.2020;15:00:00;25.04.2020;13:00:00;60,25;10,5;No Fix\n"
    ),
    "Lotek": (
        "Device ID, Date & Time [Local], Date & Time [GMT], Latitude, Longitude, Fix Status\n"
        "77, 4/25/2020 2:00:00 PM, 4/25/2020 12:00:00 PM, 60.25, 10.5, 3-D least-squares\n"
        "77, 4/25/2020 3:00:00 PM, 4/25/2020 1:00:00 PM, 0, 0, \n"
    ),
    "Telonics": (
        "Telonics Data Report\nCTN,77\nProgram,TDC\n\n"
        "Acquisition Time,GPS Fix Time,GPS Fix Attempt,GPS Latitude,GPS Longitude,Temperature\n"
        "2020.04.25 12:00:30,2020.04.25 12:00:00,Succeeded,60.25,10.5,3\n"
        "2020.04.25 13:03:00,2020.04.25 13:03:00,Failed,,,4\n"
    ),
    "ATS": (
        "CollarSerialNumber,Year,Julianday,Hour,Minute,Temperature,Latitude,Longitude,2D/3D\n"
        "77,20,116,13,00,<5,,,0\n77,20,116,12,00,7,60.25,10.5,3\n"
    ),
    "hemispheres": "id time lon lat\n77 1587816000 10.5°E 60.25°N\n77 1587819600 NA NA\n",
}


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "77.csv").write_text(text, encoding="utf-8")
        tracks = read_tracks(tmp_path / "77.csv", **options)
        assert {
            line.partition("=")[0] for line in tracks.attrs["guesses"].splitlines()
        } <= ARGUMENTS
        return tracks

    return read


@pytest.mark.parametrize("maker", EXPORTS)
def test_each_export_gives_its_one_good_fix(read, maker):
    tracks = read(EXPORTS[maker])
    assert tracks.to_dict("records") == [{"id": "77", "time": NOON, "x": 10.5, "y": 60.25}]
    assert (tracks.attrs["crs"], tracks.attrs["dropped"]["failed"]) == ("EPSG:4326", 1)


def test_fixes_are_sorted_and_those_dropped_are_counted(read):
    text = (
        "id,time,x,y,visible,manually-marked-outlier\n"
        "b,2020-01-02,1,1,true,\nb,2020-01-01,2,1,true,\na,2020-01-03,3,1,true,\n"
        "a,2020-01-03,3,1,true,\na,2020-01-04,4,1,false,\na,2020-01-05,5,1,true,true\n"
        "a,,6,1,true,\na,2020-01-06,0,0,true,\n"
    )
    tracks = read(text)
    assert (tracks["x"].tolist(), tracks.attrs["crs"]) == ([3, 2, 1], None)
    assert tracks.attrs["dropped"] == {"failed": 1, "flagged": 2, "untimed": 1, "duplicate": 1}
    assert read(text, keep_flagged=True)["x"].tolist() == [3, 4, 5, 2, 1]


def test_local_time_needs_its_zone(read):
    text = "id,local time,x,y\na,2020-04-25 14:00,1,1\n"
    with pytest.raises(ModelError, match="timezone="):
        read(text)
    for zone in ("Europe/Oslo", "+02:00", "UTC+2"):
        assert read(text, timezone=zone)["time"].tolist() == [NOON]
    with pytest.raises(ModelError, match=r"line 3, column 'local time'.*twice or never"):
        read(text + "a,2020-10-25 02:30,1,1\n", timezone="Europe/Oslo")


def test_arguments_override_the_guesses(read):
    text = "who,d,c,e,n,lon,lat\nz,2020-04-25,12:00,500000,6000000,1,2\n"
    tracks = read(text, id="WHO", time=["d", "c"], x="e", y="n", crs=32633)
    assert tracks.iloc[0].tolist() == ["z", NOON, 500_000, 6_000_000]
    assert tracks.attrs["crs"] == "EPSG:32633"


def test_a_utm_zone_gives_the_crs_unless_there_are_two(read):
    text = "id,time,Easting,Northing,UTM zone\na,2020-01-01,500000,6000000,33N\n"
    assert read(text).attrs["crs"] == "EPSG:32633"
    with pytest.raises(ModelError, match="share no CRS"):
        read(text + "a,2020-01-02,500000,6000000,34N\n")


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a,2020-01-02,about 3,4", "line 4, column 'lon': 'about 3'.*number"),
        ("a,2020-01-02,3,94", "line 4, column 'lat': 94.*degrees"),
        (",2020-01-02,3,4", "line 4, column 'id'.*no animal"),
        ("a,2020-01-32,3,4", "line 4, column 'time': '2020-01-32'.*date"),
    ],
)
def test_an_oddity_in_a_column_that_is_used_stops_the_read(read, row, message):
    with pytest.raises(ModelError, match=message):
        read("id,time,lon,lat\na,2020-01-01,1,2\nb,2020-01-01,1,2\n" + row)


def test_written_tracks_are_in_degrees_and_read_back(read, tmp_path):
    tracks = read("id,time,x,y\n=a,2020-04-25 12:00:00.25,500000,0\n")
    with pytest.raises(ModelError, match="crs="):
        write_tracks(tracks, tmp_path / "out.csv")
    write_tracks(tracks, tmp_path / "out.csv", crs="EPSG:32633", species="Canis lupus")
    (row,) = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert row["timestamp"] == "2020-04-25 12:00:00.250"
    assert row["individual-taxon-canonical-name"] == "Canis lupus"
    back = read_tracks(tmp_path / "out.csv")
    assert back[["id", "time"]].equals(tracks[["id", "time"]])
    # The central meridian of zone 33 is 15 degrees east.
    assert back[["x", "y"]].iloc[0].tolist() == pytest.approx([15, 0], abs=1e-9)


def test_each_world_of_a_run_has_its_own_individuals(tmp_path):
    model = ss.Model(
        grid=ss.Grid((4, 4), cell="1 km"),
        step="1 day",
        state=[ss.Species("wolf", initial=2)],
        processes=[ss.organisms.Walk("wolf", diffusivity="1 km^2/year")],
    )
    sweep = {"wolf.diffusivity": [1, 2]}
    result = ss.run(
        model, "2 day", every="1 day", replicates=3, sweep=sweep, seed=1, record="wolf.tracks"
    )
    with pytest.raises(ModelError, match="start="):
        write_tracks(result, tmp_path / "out.csv", crs=32633)
    write_tracks(result, tmp_path / "out.csv", crs=32633, start="2020-04-25T14:00+02:00")
    back = read_tracks(tmp_path / "out.csv")
    assert back.groupby("id").size().tolist() == [3] * 12
    assert back["time"][:3].tolist() == list(pd.date_range(NOON, periods=3))


@pytest.mark.skipif(not SHARED.is_dir(), reason="the real files are not here")
def test_leroy_the_fisher_has_his_published_fixes():
    tracks = read_tracks(SHARED / "movebank_fisher_leroy.csv")
    assert (len(tracks), tracks.attrs["dropped"]["failed"]) == (919, 1990 - 919)
    assert set(tracks["id"]) == {"Leroy"}
    assert tracks[["x", "y"]].mean().tolist() == pytest.approx([-73.884981, 42.742233], abs=1e-6)


@pytest.mark.parametrize(("column", "options"), [("id", {}), ("freq", {"id": "freq"})])
def test_ids_that_are_one_number_are_two_animals(read, column, options):
    tracks = read(f"{column},time,x,y\n1.1,2020-01-01,5,6\n1.10,2020-01-01,7,8\n", **options)
    assert tracks["id"].tolist() == ["1.1", "1.10"]


def clocks(name, cells):
    rows = (f"7,2020-01-25,{cell},60,1{number}\n" for number, cell in enumerate(cells.split()))
    return f"CollarID,Date,{name},Latitude,Longitude\n" + "".join(rows)


@pytest.mark.parametrize(
    ("name", "cells", "times"),
    [
        ("Time", "0030 0430", "00:30:00 04:30:00"),
        ("Time", "30 1630", "00:30:00 16:30:00"),
        ("Time", "003015 043000", "00:30:15 04:30:00"),
        ("GMT Time", "3015 163000", "00:30:15 16:30:00"),
        ("Hour", "0030 0430", "00:30:00 04:30:00"),
        ("Time (hhmm)", "10 20", "00:10:00 00:20:00"),
        ("Time EST", "0030 0430", "05:30:00 09:30:00"),
    ],
)
def test_times_of_day_need_no_colons(read, name, cells, times):
    assert read(clocks(name, cells))["time"].astype(str).tolist() == [
        f"2020-01-25 {time}+00:00" for time in times.split()
    ]


def test_a_time_of_day_is_never_ignored(read):
    with pytest.raises(ModelError, match=r"line 4, column 'Time'.*no real time"):
        read(clocks("Time", "0030 0430 0475"))
    with pytest.raises(ModelError, match=r"line 2, column 'Time'.*time=\['Date', 'Time'\]"):
        read(clocks("Time", "4 8"))
    assert read(clocks("Time", "4 8"), time=["Date", "Time"])["time"].dt.hour.tolist() == [4, 8]
    assert read(clocks("Time", "4"), time="Date")["time"].dt.hour.tolist() == [0]


def test_many_duplicates_in_different_places_are_refused(read):
    text = clocks("when", "0030 0430 0830")
    with pytest.raises(ModelError, match=r"line 3, column 'Date'.*in line 2.*duplicates='first'"):
        read(text)
    assert len(read(text, time=["Date", "when"])) == 3
    assert read(text, duplicates="first")["x"].tolist() == [10]
    rows = "".join(f"a,2020-01-{day},1,1\n" for day in range(10, 30))
    tracks = read(f"id,time,x,y\n{rows}{rows}a,2020-01-10,2,2\n")
    assert (len(tracks), tracks.attrs["dropped"]["duplicate"]) == (20, 21)


@pytest.mark.parametrize(
    ("names", "cells", "options"),
    [
        ("Latitude,N/S,Longitude,E/W", "33.2,S,70.5,W", {}),
        ("Latitude,N/S,Longitude,E/W", "-33.2,S,70.5,W", {"crs": 4326}),
        ("lat,lon,lon_hem,lat_hem", "33.2,70.5,west,south", {}),
        ("lat,,lon,", "33.2,S,70.5,W", {}),
        ("Longitude (W),Latitude (S)", "70.5,33.2", {}),
        ("Longitude (°W),Latitude [deg S]", "-70.5,-33.2", {}),
        ("Longitude (E),Latitude (N)", "-70.5,-33.2", {}),
        ("lon_w,lat_s", "70.5,33.2", {"x": "lon_w", "y": "lat_s"}),
        ("lon,lat", "70.5W,33.2 S", {}),
    ],
)
def test_south_and_west_are_negative(read, names, cells, options):
    tracks = read(f"id,time,{names}\na,2020-01-01,{cells}\n", **options)
    assert tracks[["x", "y"]].iloc[0].tolist() == [-70.5, -33.2]


def test_a_heading_is_no_hemisphere_and_each_fix_has_its_own(read):
    text = "id,time,lat,NS,lon,heading\na,2020-01-01,1,S,2,W\na,2020-01-02,1,N,2,NE\n"
    assert read(text)[["x", "y"]].to_numpy().tolist() == [[2, -1], [2, 1]]
    assert read(text, hemispheres=False)["y"].tolist() == [1, 1]


@pytest.mark.parametrize(
    ("names", "first", "second", "message"),
    [
        ("lat,lon,E/W", "1,2,W", "1,2,", "'E/W'.*E or W"),
        ("lat,lon,E/W", "1,2,W", "1,-2,E", "'E/W': 'E' contradicts"),
        ("lat,lon (W)", "1,2", "1,-2", r"'lon \(W\)': .*both signs"),
    ],
)
def test_an_unclear_hemisphere_is_refused(read, names, first, second, message):
    with pytest.raises(ModelError, match=f"line 3, column {message}.*hemispheres=False"):
        read(f"id,time,{names}\na,2020-01-01,{first}\na,2020-01-02,{second}\n")


@pytest.mark.parametrize(
    ("names", "cells"),
    [
        ("Time (EST)", "2020-04-25 07:00"),
        ("time_cest", "2020-04-25 14:00"),
        ("Time (America/Denver)", "2020-04-25 06:00"),
        ("Time (+05:30)", "2020-04-25 17:30"),
        ("Time (UTC−5)", "2020-04-25 07:00"),
        ("Date,Time (PDT)", "2020-04-25,05:00"),
        ("time,timezone", "2020-04-25 06:00,America/Denver"),
        ("time,zone", "2020-04-25 06:00,America/Denver"),
        ("local time,tz", "2020-04-25 06:00,MDT"),
        ("time,utc_offset", "2020-04-25 17:30,5.5"),
        ("time,utc_offset", "2020-04-25 05:00,-0700"),
        ("timestamp,study-timezone", "2020-04-25 12:00,America/Denver"),
        ("time,local time,tz", "2020-04-25 12:00,2020-04-25 06:00,America/Denver"),
        ("time (UTC),tz", "2020-04-25 12:00,America/Denver"),
    ],
)
def test_a_stated_zone_is_applied(read, names, cells):
    assert read(f"id,{names},x,y\na,{cells},1,1\n")["time"].tolist() == [NOON]


def test_each_row_may_have_its_own_zone(read):
    text = "id,time,tz,x,y\na,2020-04-25 14:00,Europe/Oslo,1,1\nb,,,,\nb,2020-04-25 12:00,UTC,1,1\n"
    assert read(text)["time"].tolist() == [NOON, NOON]


@pytest.mark.parametrize(
    ("names", "cells", "message"),
    [
        ("Time (CST)", "", r"column 'Time \(CST\)': 'CST' in the header"),
        ("time_est", "", "column 'time_est': 'est' in the header"),
        ("time,tz", ",BST", "line 2, column 'tz': 'BST'"),
        ("time,utc_offset", ",-420", "line 2, column 'utc_offset': '-420'"),
    ],
)
def test_an_unclear_zone_needs_timezone(read, names, cells, message):
    text = f"id,{names},x,y\na,2020-04-25 06:00{cells},1,1\n"
    with pytest.raises(ModelError, match=f"{message}.*timezone="):
        read(text)
    assert read(text, timezone="-06:00")["time"].tolist() == [NOON]


@pytest.mark.parametrize("crs", [None, 32632])
@pytest.mark.parametrize("zones", ["32 33", "32N 33", "32.0 33.0", "32N 32M", "32N 32S"])
def test_several_utm_zones_are_refused_however_they_are_written(read, zones, crs):
    text = "id,time,easting,northing,zone\na,2020-01-01,730000,5e6,{}\na,2020-01-02,270000,5e6,{}\n"
    text = text.format(*zones.split())
    with pytest.raises(ModelError, match=r"line 3, column 'zone'.*share no CRS.*zone=False"):
        read(text, crs=crs)
    assert len(read(text, crs=crs, zone=False)) == 2


def test_other_zones_are_no_obstacle(read):
    text = "id,time,x,y,zone\na,2020-01-01,{0},5e6,{1}\na,2020-01-02,{0},5e6,{2}\n"
    assert read(text.format(30, 1, 2)).attrs["crs"] is None
    assert read(text.format(500000, "33S", "33T")).attrs["crs"] == "EPSG:32633"


@pytest.mark.parametrize(("names", "options"), [("lon,lat", {}), ("a,b", {"x": "A", "y": "b"})])
def test_a_fix_at_99_west_is_kept(read, names, options):
    tracks = read(f"id,time,{names}\na,2020-01-01,-99,33\na,2020-01-02,-9999,-9999\n", **options)
    assert (tracks["x"].tolist(), tracks.attrs["dropped"]["failed"]) == ([-99], 1)
