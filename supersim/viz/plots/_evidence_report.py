"""One page that says how well a model meets the data."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from supersim import ModelError
from supersim.core.files import check_writable
from supersim.inference import Fidelity, Fit, Hindcast, Validation
from supersim.viz.plots._evidence import figures
from supersim.viz.plots._page import REPORT, write_page

Evidence = Fit | Validation | Hindcast | Fidelity


def report(
    results: Evidence | Sequence[Evidence],
    path: str | Path,
    *,
    title: str | None = None,
    overwrite: bool = False,
) -> None:
    """Write results of `ss.inference`, in order, as an HTML page that opens offline.

    Args:
        results: A `Fit`, `Validation`, `Hindcast` or `Fidelity`, or a list of them.
        path: A name that ends in .html.
        title: The page's heading. By default it names the model.
        overwrite: Whether to replace a file that is not an earlier report.
    """
    results = results if isinstance(results, Sequence) else [results]
    if not results or not all(isinstance(r, Evidence) for r in results):
        raise ModelError(
            "A report takes a result of fit, validate, hindcast or fidelity, or a list of them, "
            "and then its path."
        )
    check_writable(path := Path(path).expanduser(), REPORT, overwrite)
    plots: dict[str, Any] = {}
    sections = []
    for k, result in enumerate(results):
        section: dict[str, Any] = {"kind": type(result).__name__, "result": result}
        for part, drawn in figures(result).items():
            section[part] = {name: f"{k} {part} {name}" for name in drawn}
            plots |= {section[part][name]: figure for name, figure in drawn.items()}
        sections.append(section)
    name = results[0].model.name if isinstance(results[0], Fit) else results[0].name
    other = "another model" if isinstance(results[0], Fidelity) else "the data"
    title, template = title or f"{name} against {other}", Path(__file__).with_name("evidence.html")
    write_page(path, template, plots, overwrite, title=title, sections=sections)
