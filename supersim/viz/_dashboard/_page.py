"""The whole page, for one visitor."""

from __future__ import annotations

import html
from typing import Any

import panel as pn
import xarray as xr

from supersim.viz._dashboard.controls import ui
from supersim.viz._dashboard.controls._session import Session
from supersim.viz._dashboard.views._compare import CompareView
from supersim.viz._dashboard.views._decision import DecisionView
from supersim.viz._dashboard.views._downloads import DownloadsView
from supersim.viz._dashboard.views._experiment import ExperimentView
from supersim.viz._dashboard.views._fidelity import FidelityView
from supersim.viz._dashboard.views._fitting import FitView
from supersim.viz._dashboard.views._people import PeopleView
from supersim.viz._dashboard.views._replay import ReplayView
from supersim.viz._dashboard.views._side_by_side import SideBySideView
from supersim.viz._dashboard.views._take_over import TakeOverView
from supersim.viz._dashboard.views._watch import WatchView

#: A view is made from a `Session`, and has a `title` and a `panel`. It may have `start()`, for when
#: the page has loaded, `shown()` and `hidden()`, for when its tab is chosen and left, and
#: `suits(model)`.
VIEWS = (
    WatchView,
    TakeOverView,
    DecisionView,
    PeopleView,
    ExperimentView,
    CompareView,
    FitView,
    FidelityView,
    SideBySideView,
    ReplayView,
    DownloadsView,
)
FONT = {"font-family": "system-ui, sans-serif", "color": "#222", "background": "white"}


class _Page(pn.Column):
    _session: Session
    _panels: list[pn.viewable.Viewable]

    def _cleanup(self, root: Any = None) -> None:
        """Panel calls this when a notebook's output is cleared."""
        super()._cleanup(root)
        self._session.on_removal()


def page(session: Session, result: xr.Dataset | None = None) -> pn.Column:
    kinds = [kind for kind in VIEWS if getattr(kind, "suits", bool)(session.model)]
    views: list[Any] = [kind(session) for kind in kinds]
    # A tab is sent when it is first chosen. Laying them all out makes the page slow to open.
    holders = [pn.Column(**ui.WIDE) for _ in views]
    holders[0].append(views[0].panel)
    titles = (view.title for view in views)
    tabs = pn.Tabs(*zip(titles, holders, strict=True), margin=(0, 10), **ui.WIDE)

    def turn(event: Any) -> None:
        getattr(views[event.old], "hidden", list)()
        if not holders[event.new].objects:
            holders[event.new].append(views[event.new].panel)
        getattr(views[event.new], "shown", list)()

    tabs.param.watch(turn, "active")
    name, doc = html.escape(session.model.name), html.escape(session.model.doc)
    title = pn.pane.HTML(
        '<div style="white-space:nowrap;overflow:hidden;text-overflow:ellipsis">'
        f'<span style="font-size:20px;font-weight:600">{name}</span>&emsp;'
        f'<span style="color:#555;font-size:13px">{doc}</span></div>',
        margin=(8, 20, 0, 20),
        **ui.WIDE,
    )
    session.root = _Page(title, session.notice, tabs, styles=FONT, **ui.WIDE)
    session.root._session, session.root._panels = session, [view.panel for view in views]

    def start() -> None:
        for view in views:
            getattr(view, "start", list)()
        if result is not None:
            tabs.active = kinds.index(ReplayView)
            session.shared["replay"](result)

    pn.state.onload(lambda: session.call_soon(start))
    return session.root
