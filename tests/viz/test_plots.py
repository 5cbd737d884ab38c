import sys

import av
import holoviews as hv
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from bokeh.models import GlyphRenderer
from PIL import Image
from pytest import approx

import supersim as ss
from supersim.viz.plots._maps import first_world


@pytest.fixture(scope="module")
def result():
    model = ss.scenarios.load("wolf-sheep", size=30)
    record = ["grass", "wolf.tracks", "wolf.density"]
    return ss.run(
        model, "20 day", replicates=9, seed=1, sweep={"wolf.gain": [8, 13]}, record=record
    )


def colours(plot):
    return {
        hv.render(curve).renderers[0].glyph.line_color
        for curve in plot.traverse(specs=[lambda part: type(part) is hv.Curve])
    }


def test_a_series_has_a_median_and_bands_for_each_swept_value(result):
    plot, wolves = ss.viz.series(result, "wolf"), result["wolf.total"][1]
    curve, band = (
        plot.traverse(specs=[lambda part: type(part) is hv.Curve])[1],
        plot.traverse(specs=[hv.Area])[2],
    )
    assert curve.label == "wolf.gain = 13"
    np.testing.assert_allclose(curve["number of wolf"], wolves.median("replicate"))
    np.testing.assert_allclose(band.dimension_values(2), wolves.quantile(0.95, "replicate"))
    assert hv.render(plot).xaxis.axis_label == "time (day)"


def test_a_species_keeps_its_colour_in_a_part_of_a_result(result):
    one = result.sel({"wolf.gain": 13})
    wolf = colours(ss.viz.series(one, "wolf"))
    assert wolf == colours(ss.viz.spectrum(one[["wolf.total"]], "wolf"))
    assert wolf != colours(ss.viz.series(one, "sheep"))


def test_a_spectrum_peaks_at_the_period_of_a_cycle():
    years = np.arange(200.0)
    values = xr.DataArray(50 + years + 9 * np.sin(2 * np.pi * years / 10), {"time": years})
    (curve,) = ss.viz.spectrum(xr.Dataset({"hare.total": values}), "hare").traverse(
        specs=[lambda part: type(part) is hv.Curve]
    )
    periods, shares = curve.array().T
    assert periods[shares.argmax()] == approx(10) and shares.max() > 0.95


def test_a_map_puts_each_cell_at_its_coordinates():
    grid = ss.Grid((2, 3), cell="30 m", origin=(340_620, 3_917_730))
    model = ss.Model(grid=grid, state=[ss.Field("moss", initial=[[1, 2, 3], [4, 5, 6]])])
    image = ss.viz.map(ss.run(model, "1 day", record="moss"), "moss")
    assert (image[340_635, 3_917_745], image[340_695, 3_917_775]) == (1, 6)


def test_tracks_and_the_phase_plane_follow_the_first_worlds(result):
    path = ss.viz.tracks(result, animals=1).traverse(specs=[hv.Path])[0].dimension_values("x")
    first = (result["wolf.tracks.replicate"] == 0) & (result["wolf.tracks.wolf.gain"] == 8)
    assert len(path) >= 21 and set(path[~np.isnan(path)]) <= set(
        result["wolf.tracks.x"][first].values
    )
    curve = ss.viz.phase_plane(result, "sheep", "wolf", replicates=1).traverse(
        specs=[lambda part: type(part) is hv.Curve]
    )[0]
    np.testing.assert_array_equal(curve["number of wolf"][:-1], result["wolf.total"][0, 0])


@pytest.mark.parametrize("calendar", ["standard", "360_day"])
def test_every_plot_takes_dates(calendar):
    model = ss.scenarios.load("wolf-sheep", size=12).replace(start="2001-01-01", calendar=calendar)
    dated = ss.run({"a": model, "b": model}, "10 day", replicates=2, seed=1, record="grass")
    for plot in (ss.viz.series(dated), ss.viz.map(dated, "grass"), ss.viz.spectrum(dated, "sheep")):
        assert len(list(hv.render(plot).select({"type": GlyphRenderer}))) >= 2


def test_a_run_is_filmed_frame_for_frame(result, tmp_path):
    for name in ("a.gif", "a.mp4"):
        ss.viz.animate(result, "grass", tmp_path / name, size=300)
    with Image.open(tmp_path / "a.gif") as gif, av.open(tmp_path / "a.mp4") as video:
        assert gif.n_frames == len(list(video.decode())) == 21
        pixels = np.array(gif.convert("RGB"))[295::-10, 5:300:10, 0]
    assert ((pixels < 200) == result["grass"][0, 0, 0]).mean() > 0.95


def test_a_map_is_animated_to_wherever_a_film_can_go(result, tmp_path, monkeypatch):
    shares, brief = [], result.isel(time=slice(4))
    ss.viz.animate(brief, "grass", tmp_path / "frames", size=160, progress=shares.append)
    assert len(list((tmp_path / "frames").iterdir())) == 4 and shares == [0.25, 0.5, 0.75, 1]
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(ss.ModelError, match=r"supersim\[video\]"):
        ss.viz.animate(brief, "grass", tmp_path / "a.mp4")


def test_plots_side_by_side_keep_their_own_axes(result):
    plots = [ss.viz.series(result, "wolf"), ss.viz.spectrum(result, "wolf")]
    plots += [ss.viz.map(result.isel({"wolf.gain": 0}), "grass")]
    series, spectrum, grass = (part[0] for part in hv.render(hv.Layout(plots)).children)
    assert series.x_range.end == 20 and spectrum.y_range.end < 1.2 and grass.y_range.end == 30


def test_counts_are_drawn_or_refused_but_never_left_out(result):
    sites = pd.MultiIndex.from_product([[0, 5], ["a"]], names=["time", "site"])
    counts = pd.DataFrame({"Wolf": [3.0, 4.0]}, sites)
    (dots,) = ss.viz.series(result, "wolf", observed=counts).traverse(specs=[hv.Scatter])
    assert dots.array().tolist() == [[0, 3], [5, 4]]
    with pytest.raises(ss.ModelError, match="no column for sheep"):
        ss.viz.series(result, "sheep", observed=counts)
    with pytest.raises(ss.ModelError, match="Index them"):
        ss.viz.series(result, "wolf", observed=pd.Series([1], pd.to_datetime(["2001"])))


def test_animals_are_drawn_only_at_the_times_and_the_depth_selected():
    lake = ss.run(ss.scenarios.load("lake"), "2 day", seed=1, record=["algae", "fish.tracks"])
    fixes = first_world(lake.sel(z=-1, time=slice(0, 1)), "fish")
    wanted = (lake["fish.tracks.z"] >= -2) & (lake["fish.tracks.time"] <= 1)
    assert 0 < len(fixes) == wanted.sum()
    with pytest.raises(ss.ModelError, match="Nothing of algae is left"):
        ss.viz.map(lake.sel(time=slice(5, 6)), "algae")


def test_what_was_not_recorded_is_named(result):
    with pytest.raises(ss.ModelError, match=r"no map 'sheep'.*record="):
        ss.viz.map(result, "sheep")
    with pytest.raises(ss.ModelError, match=r"record='hare.tracks'.* wolf"):
        ss.viz.tracks(result, "sheep")
