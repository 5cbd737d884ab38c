"""`ss.viz.dashboard`."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import panel as pn
import xarray as xr

from supersim.core._errors import ModelError, whole_number
from supersim.core.model._model import Model
from supersim.learned.renderer._renderer import Renderer
from supersim.viz._dashboard._page import page
from supersim.viz._dashboard._session import Limits, Session

_NOTEBOOK = Limits(upload=7e6, worlds=100_000, memory="4 GB", minutes=600)  # Jupyter passes 10 MB


class Dashboard(pn.viewable.Viewer):
    """Each time that it is shown or visited, it has a page and a world of its own."""

    def __init__(
        self,
        model: Model,
        result: xr.Dataset | None,
        seed: int,
        limits: Limits,
        rivals: Mapping[str, Model] | None = None,
        renderers: Sequence[Renderer] = (),
    ) -> None:
        super().__init__()
        self._renderers = {renderer.view: renderer for renderer in renderers}
        self._rivals = dict(rivals or {})
        self._model, self._result, self._seed, self._limits = model, result, seed, limits
        #: The visits that are still open.
        self._visits: list[Session] = []

    def __panel__(self) -> pn.Column:
        visit = Session(self._model, self._seed, self._limits)
        visit.rivals, visit.renderers = self._rivals, self._renderers

        def leave(*_: Any) -> None:
            visit.close()
            if visit in self._visits:
                self._visits.remove(visit)

        try:
            root = page(visit, self._result)
        except BaseException:
            visit.close()  # or its timer would hold the document for good
            raise
        self._visits.append(visit)
        if pn.state.curdoc and pn.state.curdoc.session_context:
            pn.state.on_session_destroyed(leave)
        visit.on_removal = leave
        return root

    def show(self, *, port: int = 5006) -> None:  # type: ignore[override]
        """Serve it to this machine's browser, until Ctrl-C."""
        from supersim.viz._dashboard._server import serve

        serve({self._model.name: self}, port=port, show=True)


def dashboard(
    model: Model,
    *,
    result: xr.Dataset | None = None,
    rivals: Mapping[str, Model] | None = None,
    renderers: Sequence[Renderer] = (),
    seed: int = 1,
) -> Dashboard:
    """A page on which to watch, poke, fork and experiment with a model.

    In JupyterLab, end a cell with it. In a script, call its `show()`, or `servable()` for
    `panel serve`. `show(port=5006)` serves it to this machine's browser, until Ctrl-C.

    Args:
        result: One to scrub through, under "Saved result".
        rivals: Models to hold this one to, under "Fidelity", by name.
        renderers: Those that you trained, for "Take over".
        seed: That of the watched world, and of experiments, until it is changed on the page.
    """
    if not isinstance(model, Model):
        raise ModelError(f"Expected an ss.Model, but got {model!r:.60}. See ss.scenarios.load.")
    if not isinstance(result, xr.Dataset | None):
        raise ModelError(f"result is an xarray.Dataset, but got a {type(result).__name__}.")
    if not isinstance(rivals := rivals or {}, Mapping) or not all(
        isinstance(r, Model) for r in rivals.values()
    ):
        raise ModelError("rivals holds models by name, such as {'teacher': model}.")
    if not (isinstance(renderers, Sequence) and all(isinstance(r, Renderer) for r in renderers)):
        raise ModelError("renderers is a list of what ss.render.train returns.")
    is_notebook = "ipykernel" in sys.modules and pn.state.curdoc is None
    if is_notebook:
        pn.extension(inline=True)  # so that it needs no network
    limits = _NOTEBOOK if is_notebook else Limits()
    return Dashboard(model, result, whole_number(seed, "seed", 0), limits, rivals, renderers)
