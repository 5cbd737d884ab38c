"""The view that opens a saved result, and scrubs through its time."""

from __future__ import annotations

import io
from typing import Any

import holoviews as hv
import panel as pn
import xarray as xr
from bokeh.models.annotations import Span

from supersim import ModelError
from supersim.core import check_format
from supersim.io.results import FORMAT_VERSION
from supersim.viz._dashboard.controls import ui
from supersim.viz._dashboard.controls._session import Session
from supersim.viz.plots import _maps
from supersim.viz.plots._series import series, setting
from supersim.viz.plots._style import as_numbers, label, moment, time_axis

_MOST_GROWTH = 25  # times the limit on an upload, once it is decompressed
_MOST_CHOICES = 500
_INTRODUCTION = "Open a .nc file that SuperSim wrote, to move through its maps and series in time."


class ReplayView:
    title = "Saved result"

    def __init__(self, session: Session) -> None:
        self._session, self._is_filling = session, False
        self._result = xr.Dataset()
        self._map, self._series = ui.select("Map", []), ui.select("Series", [])
        self._others = pn.Column(**ui.WIDE)
        self._time = pn.widgets.IntSlider(
            start=0,
            end=1,
            show_value=False,
            tooltips=False,
            visible=False,
            css_classes=["scrubber"],
            **ui.WIDE,
        )
        self._words = pn.pane.HTML(css_classes=["moment"], **ui.WIDE)
        self._plots = pn.Row(ui.text(_INTRODUCTION), **ui.WIDE)
        self._live: dict[str, Any] = {}
        ui.on_change(self._draw, self._map, self._series)
        ui.on_change(self._scrub, self._time)
        chooser = ui.upload(session, "A result (.nc)", self._received)
        controls = [chooser, ui.heading("Show"), self._map, self._series, self._others]
        self.panel = ui.beside(controls, [self._words, self._time, self._plots])
        session.shared["replay"] = self.open

    def _received(self, name: str, data: bytes) -> None:
        most = _MOST_GROWTH * self._session.limits.upload

        def done(result: xr.Dataset) -> None:
            self.open(result)
            self._session.notify(f"Opened {name}.")

        self._session.submit(lambda: _opened(name, data, most), done, worker="plots")

    def open(self, result: xr.Dataset) -> None:
        numbers = {str(n): v for n, v in result.items() if v.dtype.kind in "iuf" and v.size}
        timed = {name: values for name, values in numbers.items() if "time" in values.dims}
        if not timed:
            raise ModelError("That file holds nothing along `time`.")
        self._result, self._is_filling = result, True
        maps = [name for name, values in timed.items() if {"y", "x"} <= set(values.dims)]
        lines = [name for name, values in timed.items() if not {"y", "x"} & set(values.dims)]
        for widget, names in ((self._map, maps), (self._series, lines)):
            widget.param.update(options=names, value=next(iter(names), None), visible=bool(names))
        dims = dict.fromkeys(dim for values in timed.values() for dim in values.dims)
        self._choices = {
            dim: ui.select("", {setting(c): k for k, c in enumerate(result[dim][:_MOST_CHOICES])})
            for dim in [dim for dim in dims if dim not in ("time", "y", "x")][:8]
        }
        ui.on_change(self._draw, *self._choices.values())
        self._others[:] = [widget for widget in self._choices.values() if len(widget.options) > 1]
        self._time.param.update(end=max(result.sizes["time"] - 1, 1), value=0, visible=True)
        self._is_filling = False
        self._draw()

    def _draw(self) -> None:
        if self._is_filling:
            return
        world = self._result.isel({dim: widget.value for dim, widget in self._choices.items()})
        names = self._map.value, self._series.value

        def job() -> dict[str, Any]:
            panes, (shown, line) = {}, names
            if shown:
                values = world[shown]
                sample = values.isel(time=slice(None, None, -(-values.sizes["time"] // 50)))
                image = _maps.map(world[[shown]].isel(time=0), shown)
                panes["map"] = ui.plot(image.opts(clim=_maps.limits(sample.values), title=""))
            if line:
                marker = hv.VLine(time_axis(world.time)[0][0]).opts(color="#555555", line_width=1)
                picture = series(world[[line]], line)
                options = picture.opts.get("plot").kwargs | {"height": 380}
                panes["series"] = ui.plot((picture * marker).opts(**options))
            return panes

        def done(panes: dict[str, Any]) -> None:
            self._plots[:] = list(panes.values())
            self._live = panes | {"world": world, "names": names}
            self._scrub()

        self._session.submit(job, done, worker="plots")

    def _scrub(self) -> None:
        if self._is_filling or not self._live:
            return
        world, (shown, line) = self._live["world"], self._live["names"]
        now = world.isel(time=min(self._time.value or 0, world.sizes["time"] - 1))
        words = moment(now.time) + (f", {label(now[line])} {float(now[line]):,.6g}" if line else "")
        self._words.object = ui.text(words, "font-weight:600").object
        if shown:
            image = now[shown].transpose("y", "x").sortby("y").values
            self._live["map"].object.renderers[0].data_source.data.update(image=[image])
        if line:
            at = float(as_numbers(time_axis(now.time.expand_dims("time"))[0])[0])
            self._live["series"].object.select_one({"type": Span}).location = at


def _opened(name: str, data: bytes, most: float) -> xr.Dataset:
    """HDF5 can point at other files, and a small one can unpack to any size. Both are refused."""
    import h5py

    try:
        with h5py.File(io.BytesIO(data)) as file:
            size = 0
            for key in file:
                item = file[key] if isinstance(file.get(key, getlink=True), h5py.HardLink) else None
                if not isinstance(item, h5py.Dataset) or item.external or item.is_virtual:
                    raise ModelError(
                        f"{name} has groups, or links to other files. A result has none."
                    )
                size += max(item.nbytes, 8 * item.size)
        if size > most:
            raise ModelError(
                f"{name} is too large once unpacked. Open it with `supersim serve FILE`."
            )
        result = xr.load_dataset(io.BytesIO(data), engine="h5netcdf", decode_timedelta=False)
    except ModelError:
        raise
    except (LookupError, OSError, OverflowError, RuntimeError, TypeError, ValueError):
        raise ModelError(f"{name} is damaged, or is not a result in NetCDF.") from None
    check_format(result.attrs.get("format_version", FORMAT_VERSION), FORMAT_VERSION, name)
    return result
