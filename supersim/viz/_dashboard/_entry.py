"""`ss.viz.dashboard`."""

import sys
from collections.abc import Mapping, Sequence

import panel as pn
import xarray as xr

from supersim import Model, ModelError
from supersim.core import whole_number
from supersim.core.model import check_model
from supersim.render import Renderer
from supersim.viz._dashboard._server import Dashboard
from supersim.viz._dashboard.controls._session import Limits

_NOTEBOOK = Limits(upload=7e6, worlds=100_000, memory="4 GB", minutes=600)  # Jupyter passes 10 MB


def dashboard(
    model: Model,
    *,
    result: xr.Dataset | None = None,
    rivals: Mapping[str, Model] | None = None,
    renderers: Sequence[Renderer] = (),
    seed: int = 1,
) -> Dashboard:
    """A page on which to watch, change, fork and experiment with a model.

    In JupyterLab, end a cell with it. In a script, call its `show()`, or `servable()` for
    `panel serve`. `show(port=5006)` serves it to this machine's browser, until Ctrl-C.

    Args:
        result: One to scrub through, under "Saved result".
        rivals: Models to compare this one with, under "Fidelity", by name.
        renderers: Those that you trained, for "Take over".
        seed: That of the watched world, and of experiments, until it is changed on the page.
    """
    check_model(model)
    if not isinstance(result, xr.Dataset | None):
        raise ModelError(f"result is an xarray.Dataset, but got a {type(result).__name__}.")
    rivals = rivals or {}
    if not (isinstance(rivals, Mapping) and all(isinstance(r, Model) for r in rivals.values())):
        raise ModelError("rivals holds models by name, such as {'teacher': model}.")
    if not (isinstance(renderers, Sequence) and all(isinstance(r, Renderer) for r in renderers)):
        raise ModelError("renderers is a list of what ss.render.train returns.")
    is_notebook = "ipykernel" in sys.modules and pn.state.curdoc is None
    if is_notebook:
        pn.extension(inline=True)  # so that it needs no network
    limits = _NOTEBOOK if is_notebook else Limits()
    return Dashboard(model, result, whole_number(seed, "seed", 0), limits, rivals, renderers)
