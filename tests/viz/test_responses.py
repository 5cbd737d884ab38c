import geopandas
import holoviews as hv
import numpy as np
import pytest
import shapely
from pytest import approx

import supersim as ss


@pytest.fixture(scope="module")
def track():
    return ss.io.read_tracks(ss.io.dataset("buffalo_track", as_path=True), crs="EPSG:3112")[:400]


@pytest.fixture(scope="module")
def maps():
    ndvi = ss.io.dataset("buffalo_ndvi")
    return {"ndvi": ndvi, "cover": ndvi.copy(data=10.0 * np.digitize(ndvi, [0.3, 0.38]) + 10)}


def panels(fit):
    """By the label across."""
    return {hv.render(panel).xaxis.axis_label: panel for panel in ss.viz.responses(fit)}


def parts(panel, kind):
    return panel.traverse(specs=[lambda part: type(part) is kind])


def test_selection_and_its_interval_are_drawn_as_the_coefficients_imply(track, maps):
    road = geopandas.GeoSeries([shapely.LineString([(41e3, -143e4), (41e3, -144e4)])], crs=3112)
    fit = ss.movement.fit(track, maps | {"road": road}, classes=["cover"], seed=1)
    drawn, terms = panels(fit), fit.coefficients
    assert [*drawn] == ["ndvi", "cover", "distance to road (m)"]

    (curve,), (band,) = parts(drawn["ndvi"], hv.Curve), parts(drawn["ndvi"], hv.Area)
    rise = curve["x"][-1] - fit.card["typical"][0]
    ends = curve["y"][-1], band["y"][-1], band["upper"][-1]
    assert np.log(ends) / rise == approx(terms.loc["ndvi", ["estimate", "low", "high"]].values)

    (points,), bars = parts(drawn["cover"], hv.Scatter), parts(drawn["cover"], hv.Curve)
    places = {code: n for n, code in hv.render(drawn["cover"]).xaxis.major_label_overrides.items()}
    assert [*places] == ["10", "20", "30"]
    for term, row in terms.filter(like="cover=", axis=0).iterrows():
        n = int(places[term.removeprefix("cover=")])
        assert np.log([points["y"][n], *bars[n]["y"]]) == approx([row.estimate, row.low, row.high])


def test_a_learned_model_shows_both_levels_and_claims_no_interval(track, maps):
    drawn = panels(ss.movement.fit(track, maps, method="learned", classes=["cover"], seed=1))
    assert {"ndvi", "cover", "last step (m)", "days since its last visit"} <= drawn.keys()
    assert not parts(drawn["ndvi"], hv.Area) and not parts(drawn["cover"], hv.Curve)
    is_hourly = track.time.diff(-1).dt.total_seconds().between(-4320, -2880)
    lengths = np.hypot(track.x.diff(-1), track.y.diff(-1))[is_hourly]
    by_hour = lengths.groupby(track.time.dt.round("h").dt.hour).mean()
    (observed,) = parts(drawn["hour (UTC)"], hv.Scatter)
    assert observed["y"] == approx(by_hour[observed["x"].astype(int)].values)


def test_what_has_no_curve_is_refused_with_the_way_out(track):
    with pytest.raises(ss.ModelError, match="Give it a covariate"):
        ss.viz.responses(ss.movement.fit(track, seed=1))
    with pytest.raises(ss.ModelError, match="Expected a fit"):
        ss.viz.responses(track)
