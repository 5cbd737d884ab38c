"""Plots of results, films, and the live dashboard."""

from typing import TYPE_CHECKING

from supersim._exports import export_lazily

if TYPE_CHECKING:
    from ._dashboard._entry import dashboard as dashboard
    from ._dashboard._server import Dashboard, oauth_options, serve
    from ._dashboard.controls._session import Limits
    from ._web._export import NoPageError, export as export
    from .plots._animate import animate as animate
    from .plots._evidence import evidence as evidence
    from .plots._evidence_report import report as report
    from .plots._film import film as film
    from .plots._maps import map as map, tracks as tracks
    from .plots._responses import responses as responses
    from .plots._series import phase_plane as phase_plane, series as series, spectrum as spectrum

export_lazily(__name__)
