"""The animals of a file of tracks are told apart by their fixes, whatever the column is called."""

import numpy as np
import pandas as pd
import pytest

from supersim import ModelError
from supersim.io import read_tracks

N = 120


def walker(seed, start="2021-03-01", east=0.0, every="4h"):
    """With columns of the kinds that collars add, some under names that say nothing."""
    rng = np.random.default_rng(seed)
    is_travelling = np.repeat(rng.random(N // 4) < 0.4, 4)
    steps = rng.normal(size=(2, N)) * np.where(is_travelling, 400, 30)
    x, y = steps.cumsum(axis=1).round(1) + np.array([[5e5 + east], [6e6]])
    time = pd.date_range(start, periods=N, freq=every)
    extras = {"a": rng.integers(4, 12, N), "b": np.where(is_travelling, "go", "rest")}
    extras |= {"c": x > np.median(x), "d": time.hour, "e": np.arange(N) // 40, "f": x // 200}
    return pd.DataFrame({"time": time, "x": x, "y": y} | extras)


@pytest.fixture
def read(tmp_path):
    def read(table, **options):
        table.to_csv(tmp_path / "fixes.csv", index=False)
        return read_tracks(tmp_path / "fixes.csv", **options)

    return read


def sizes(tracks):
    return tracks.groupby("id").size().to_dict()


def joined(column, *walkers):
    return pd.concat(w.assign(**{column: 501 + 7 * k}) for k, w in enumerate(walkers))


@pytest.mark.parametrize("order", [["who", "time"], ["time"]])
@pytest.mark.parametrize(
    "starts", [("00:00", "00:00", "00:00"), ("00:00", "00:00:35", "00:01"), ("00", "01", "02:30")]
)
def test_collars_worn_together_are_told_apart(read, starts, order):
    walkers = (walker(k, f"2021-03-01T{start}", 2e4 * k) for k, start in enumerate(starts))
    table = joined("who", *walkers).sort_values(order)
    table.insert(0, "sex", np.where(table["who"] == 501, "f", "m"))
    table.insert(0, "part", table["who"] * 10 + table["e"])
    assert sizes(read(table)) == {"501": N, "508": N, "515": N}


def test_two_of_one_herd_are_told_apart_by_their_times(read):
    one = walker(1)
    other = one.assign(time=one["time"] + pd.Timedelta("40s"), x=one["x"] + 60)
    assert sizes(read(joined("who", one, other).sort_values("time"))) == {"501": N, "508": N}


def test_collars_worn_in_turn_are_told_apart_or_asked_about(read):
    jumping = joined("who", walker(1), walker(2, "2021-03-21", 1e5))
    assert sizes(read(jumping)) == {"501": N, "508": N}
    seasons = joined("who", walker(1), walker(2, "2021-09-01", 5e3))
    with pytest.raises(ModelError, match=r"id='who'.*id=False"):
        read(seasons)
    assert len(sizes(read(seasons, id=False))) == 1
    assert len(sizes(read(seasons.rename(columns={"who": "collar_nr"})))) == 2
    for name in ("burst", "burst_id", "Season"):
        assert sizes(read(seasons.rename(columns={"who": name}))) == {"fixes": 2 * N}


@pytest.mark.parametrize("seed", range(8))
def test_what_one_animal_does_and_meets_does_not_split_it(read, seed):
    table = walker(seed)
    assert sizes(read(table.assign(habitat_id=table["c"] * 1))) == {"fixes": N}


@pytest.mark.parametrize("column", ["a", "c", "e", "f"])
def test_an_id_of_something_else_does_not_split_one_collar(read, column):
    table = walker(1).rename(columns={column: "observer_id"})
    assert sizes(read(table)) == {"fixes": N}
    assert sizes(read(table.assign(name="Ada").sort_values("b", kind="stable"))) == {"Ada": N}


def test_two_of_a_pack_that_are_fixed_in_turn_stay_two(read):
    one = walker(1)
    other = one.assign(time=one["time"] + pd.Timedelta("2h"), x=one["x"] + 20)
    assert sizes(read(joined("wolf_id", one, other))) == {"501": N, "508": N}


def test_a_column_that_is_the_same_for_all_hides_no_animals(read):
    table = joined("who", walker(1), walker(2, "2021-03-01 01:00", 3e4))
    assert len(sizes(read(table.assign(name="Lynx lynx", project_id=3)))) == 2
    assert len(sizes(read(table.rename(columns={"who": "study animal"})))) == 2


def test_bursts_in_two_places_at_once_are_refused(read):
    with pytest.raises(ModelError, match="id='burst'"):
        read(joined("burst", walker(1), walker(2, "2021-03-01 00:01", 3e4)))


def test_fixes_of_a_tag_on_no_animal_are_dropped_and_counted(read):
    tags = {"tag-local-identifier": [5, 5, 5, 5, 6], "individual-local-identifier": list(" AA  ")}
    table = walker(1)[:5].assign(**tags).replace(" ", "")
    tracks = read(table)
    assert (sizes(tracks), tracks.attrs["dropped"]["undeployed"]) == ({"A": 2}, 3)
    assert sizes(read(table, id="tag-local-identifier")) == {"5": 4, "6": 1}
    table.iloc[-1, -1] = "NA"
    with pytest.raises(ModelError, match="not_missing"):
        read(table)


def test_a_name_that_stands_for_the_rows_below_is_not_taken_for_undeployed(read):
    with pytest.raises(ModelError, match="this fix has no animal"):
        read(walker(1)[:4].assign(collar=[1, 1, 2, 2], animal=["A", "", "B", ""]))


def test_a_column_that_cuts_the_tracks_of_unnamed_animals_does_not_name_them(read):
    with pytest.raises(ModelError, match="id="):
        read(pd.concat([walker(1), walker(2, east=3e4)]))


def test_a_file_with_no_fix_left_is_refused(read):
    with pytest.raises(ModelError, match=f"no fix left: {N} failed"):
        read(walker(1).assign(y=np.nan))
