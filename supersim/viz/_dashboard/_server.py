"""Serve one dashboard, or a gallery of several."""

from __future__ import annotations

import html
import inspect
import ipaddress
import json
import logging
import secrets
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import panel as pn
import xarray as xr
from bokeh.server.util import create_hosts_allowlist
from panel.io.resources import get_dist_path

from supersim import Model, ModelError
from supersim.core import suggest
from supersim.render import Renderer
from supersim.viz._dashboard._page import FONT, page
from supersim.viz._dashboard.controls import ui
from supersim.viz._dashboard.controls._session import Limits, Session

_CARD = (
    "display:block;padding:14px 16px;border-radius:8px;background:#F5F6F7;color:#555;"
    "text-decoration:none;font-size:13px"
)


class Dashboard(pn.viewable.Viewer):
    """Each time that it is shown or visited, it has a page and a world of its own."""

    def __init__(
        self,
        model: Model,
        result: xr.Dataset | None,
        seed: int,
        limits: Limits,
        references: Mapping[str, Model] | None = None,
        renderers: Sequence[Renderer] = (),
    ) -> None:
        super().__init__()
        self._renderers = {renderer.view: renderer for renderer in renderers}
        self._references = dict(references or {})
        self._model, self._result, self._seed, self._limits = model, result, seed, limits
        #: The sessions that are still open.
        self._sessions: list[Session] = []

    def __panel__(self) -> pn.Column:
        session = Session(self._model, self._seed, self._limits)
        session.references, session.renderers = self._references, self._renderers

        def leave(*_: Any) -> None:
            session.close()
            if session in self._sessions:
                self._sessions.remove(session)

        try:
            root = page(session, self._result)
        except BaseException:
            session.close()  # or its timer would hold the document for good
            raise
        self._sessions.append(session)
        if pn.state.curdoc and pn.state.curdoc.session_context:
            pn.state.on_session_destroyed(leave)
        session.on_removal = leave
        return root

    def show(self, *, port: int = 5006) -> None:  # type: ignore[override]
        """Serve it to this machine's browser, until Ctrl-C."""
        serve({self._model.name: self}, port=port, show=True)


def serve(
    dashboards: Mapping[str, Dashboard],
    *,
    port: int = 5006,
    address: str = "127.0.0.1",
    origins: list[str] | None = None,
    visitors: int = 20,
    show: bool = False,
    **authentication: Any,
) -> None:
    """Until Ctrl-C. `authentication` goes to Panel as it is."""
    first = next(iter(dashboards.values()))
    if authentication.get("basic_auth") == "":
        raise ModelError("The password is empty, and would guard nothing. Give one.")
    given = {key: value for key, value in authentication.items() if value}
    if given:
        given.setdefault("cookie_secret", secrets.token_urlsafe(32))
    if not given.keys() & {"basic_auth", "oauth_provider"} and not _is_loopback(address):
        warnings.warn(
            f"Anyone who can reach {address} can use this. See --basic-auth.", stacklevel=2
        )

    def open_page(dashboard: Dashboard) -> Any:
        if sum(len(other._sessions) for other in dashboards.values()) >= visitors:
            return ui.text(
                f"This server has its {visitors} visitors. Try again in a while.", margin=40
            )
        # Or a page that reconnects would ask a CDN for its styles.
        pn.state.curdoc.template_variables.setdefault("dist_url", get_dist_path(cdn=False))  # type: ignore[union-attr]
        try:
            return dashboard.__panel__()
        except Exception:  # which Panel would show to the visitor, with the server's paths
            logging.getLogger("supersim").exception("A page could not be made.")
            return ui.text("This page could not be made. The server's log says why.", margin=40)

    pages: dict[str, Any] = {"/": lambda: open_page(first)}  # Panel calls only plain functions
    if len(dashboards) > 1:
        pages = {name: lambda own=own: open_page(own) for name, own in dashboards.items()}
        pages = {"/": lambda: _gallery(dashboards)} | pages
    hosts = ["localhost", "127.0.0.1", *[address] * (":" not in address)]  # Bokeh takes no IPv6
    origins = list(dict.fromkeys([*(f"{host}:{port}" for host in hosts if port), *(origins or ())]))
    try:
        create_hosts_allowlist(origins, port)
    except ValueError as error:
        raise ModelError(
            f"{error}. Give an origin as HOST or HOST:PORT, with no http://."
        ) from None
    server: Any = pn.io.server.get_server(
        pages,
        port=port,
        address=address,
        websocket_origin=origins or None,
        title="SuperSim",
        websocket_max_message_size=int(1.4 * first._limits.upload + 1e6),
        check_unused_sessions_milliseconds=1000,
        unused_session_lifetime_milliseconds=10_000,
        **given,
    )
    host = "localhost" if _is_loopback(address) else address
    print(f"Serving at http://{host}:{server.port}. Stop with Ctrl-C.", flush=True)
    server.start()
    if show:
        server.io_loop.add_callback(server.show, "/")
    try:
        server.io_loop.start()
    except KeyboardInterrupt:
        pass
    finally:
        for session in (s for dashboard in dashboards.values() for s in dashboard._sessions):
            session.close()


def oauth_options(given: Mapping[str, str]) -> dict[str, Any]:
    """Panel's keywords, from names such as "redirect-uri". A list, table or flag is JSON."""
    keywords = inspect.signature(pn.io.server.get_server).parameters
    known, found = [name for name in keywords if "oauth" in name], {}
    for key, value in given.items():
        if (name := f"oauth_{key.replace('-', '_')}") not in known:
            hint = suggest(key, (name.removeprefix("oauth_") for name in known))
            raise ModelError(f"Panel has no OAuth option {key!r}. {hint}")
        is_json = value[0] in "[{" or value in ("true", "false")
        try:
            found[name] = json.loads(value) if is_json else value
        except ValueError:
            raise ModelError(f"--oauth {key} is not valid JSON.") from None
    return found


def _gallery(dashboards: Mapping[str, Dashboard]) -> pn.pane.HTML:
    cards = "".join(
        f'<a href="./{name}" style="{_CARD}"><b style="font-size:16px;color:#0072B2">{name}</b>'
        f"<br>{html.escape(dashboard._model.doc)}</a>"
        for name, dashboard in dashboards.items()
    )
    return pn.pane.HTML(
        '<h1 style="margin-bottom:0">SuperSim</h1>'
        '<p style="font-size:14px">Choose a world to watch, '
        'change and experiment with.</p><div style="display:grid;gap:14px;grid-template-columns:'
        f'repeat(auto-fill,minmax(280px,1fr))">{cards}</div>',
        styles=FONT,
        sizing_mode="stretch_width",
        margin=(20, 60),
    )


def _is_loopback(address: str) -> bool:
    try:
        return ipaddress.ip_address(address).is_loopback
    except ValueError:
        return address == "localhost"
