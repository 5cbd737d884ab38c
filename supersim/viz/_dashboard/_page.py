"""The whole page, for one visitor."""

from __future__ import annotations

import html
from typing import Any

import panel as pn
import xarray as xr

from supersim.viz._dashboard._session import Session
from supersim.viz._dashboard._widgets import WIDE
from supersim.viz._dashboard.views._compare import Compare
from supersim.viz._dashboard.views._downloads import TakeHome
from supersim.viz._dashboard.views._experiment import Experiment
from supersim.viz._dashboard.views._fidelity import Fidelity
from supersim.viz._dashboard.views._fitting import Fitting
from supersim.viz._dashboard.views._mind import Mind
from supersim.viz._dashboard.views._people import People
from supersim.viz._dashboard.views._replay import Replay
from supersim.viz._dashboard.views._side_by_side import SideBySide
from supersim.viz._dashboard.views._take_over import TakeOver
from supersim.viz._dashboard.views._watch import Watch

#: A view is made from a `Session`, and has a `title` and a `panel`. It may have `start()`, for when
#: the page has loaded, `shown()` and `hidden()`, for when its tab is chosen and left, and
#: `suits(model)`.
VIEWS = (
    Watch,
    TakeOver,
    Mind,
    People,
    Experiment,
    Compare,
    Fitting,
    Fidelity,
    SideBySide,
    Replay,
    TakeHome,
)
FONT = {"font-family": "system-ui, sans-serif", "color": "#222", "background": "white"}


class _Page(pn.Column):
    _visit: Session

    def _cleanup(self, root: Any = None) -> None:
        """Panel calls this when a notebook's output is cleared."""
        super()._cleanup(root)
        self._visit.on_removal()


def page(visit: Session, result: xr.Dataset | None = None) -> pn.Column:
    kinds = [kind for kind in VIEWS if getattr(kind, "suits", bool)(visit.model)]
    views: list[Any] = [kind(visit) for kind in kinds]
    tabs = pn.Tabs(*((view.title, view.panel) for view in views), margin=(0, 10), **WIDE)
    tabs.param.watch(lambda event: getattr(views[event.old], "hidden", list)(), "active")
    tabs.param.watch(lambda event: getattr(views[event.new], "shown", list)(), "active")
    name, doc = html.escape(visit.model.name), html.escape(visit.model.doc)
    title = pn.pane.HTML(
        '<div style="white-space:nowrap;overflow:hidden;text-overflow:ellipsis">'
        f'<span style="font-size:20px;font-weight:600">{name}</span>&emsp;'
        f'<span style="color:#555;font-size:13px">{doc}</span></div>',
        margin=(8, 20, 0, 20),
        **WIDE,
    )
    visit.root = _Page(title, visit.notice, tabs, styles=FONT, **WIDE)
    visit.root._visit = visit

    def start() -> None:
        for view in views:
            getattr(view, "start", list)()
        if result is not None:
            tabs.active = kinds.index(Replay)
            visit.offers["replay"](result)

    pn.state.onload(lambda: visit.soon(start))
    return visit.root
