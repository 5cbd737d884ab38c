"""The view from which results, the scenario file and the script are downloaded."""

from __future__ import annotations

import html
import re
import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import panel as pn
import xarray as xr

from supersim import ModelError
from supersim.io import write_result
from supersim.io.models import write_scenario
from supersim.viz._dashboard.controls import ui
from supersim.viz._dashboard.controls._session import Session
from supersim.viz._dashboard.world._script import script
from supersim.viz._dashboard.world._world import LiveWorld


class DownloadsView:
    title = "Take it home"

    def __init__(self, session: Session) -> None:
        self._session, self._sender = session, ui.sender()
        self._stem = re.sub(r"[^\w-]+", "-", session.model.name)[:40] or "model"
        self._preview = pn.pane.HTML(css_classes=["script"], **ui.WIDE)
        files = {
            "Script": (self._script, "Repeats the watched world, your changes and the experiment."),
            "Watched result": (self._watched, "Its totals after every step, as NetCDF."),
            "Experiment result": (self._experiment, "Every world of the last one, as NetCDF."),
            "Scenario file": (self._scenario, "The model, with the parameters as they now stand."),
        }
        controls: list[Any] = [ui.heading("Download")]
        for name, (make, about) in files.items():
            controls.append(ui.button(name, partial(self._send, make)))
            controls.append(ui.text(about, margin=(0, 10, 8, 10)))
        self.panel = ui.beside([*controls, self._sender], [ui.heading("The script"), self._preview])

    def shown(self) -> None:
        def show(code: str) -> None:
            lines = [line[:160] for line in code.splitlines()]
            lines = lines if len(lines) < 200 else [*lines[:30], "…", *lines[-160:]]
            look = "font-size:12px;max-height:max(480px,100vh - 220px);overflow:auto;margin:0"
            self._preview.object = f'<pre style="{look}">{html.escape(chr(10).join(lines))}</pre>'

        self._session.shared["player"].do(lambda world: self._script(world)[1].decode(), show)

    def _send(self, make: Callable[[LiveWorld], tuple[str, bytes]]) -> None:
        self._session.shared["player"].do(make, lambda file: self._sender.send(*file))

    def _script(self, world: LiveWorld) -> tuple[str, bytes]:
        return f"{self._stem}.py", script(world, self._session.shared.get("experiment")).encode()

    def _watched(self, world: LiveWorld) -> tuple[str, bytes]:
        return "watched.nc", _netcdf(world.result())

    def _experiment(self, world: LiveWorld) -> tuple[str, bytes]:
        if self._session.result is None:
            raise ModelError("There is no experiment yet. Run one under Experiment.")
        return "experiment.nc", _netcdf(self._session.result)

    def _scenario(self, world: LiveWorld) -> tuple[str, bytes]:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, self._stem, f"{self._stem}.toml")
            write_scenario(self._session.model, path, None, may_refer=False)
            if path.with_suffix(".data").exists():
                path = Path(shutil.make_archive(str(path.parent), "zip", path.parent))
            return path.name, path.read_bytes()


def _netcdf(result: xr.Dataset) -> bytes:
    return ui.written("result.nc", partial(write_result, result))
