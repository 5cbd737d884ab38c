"""One HTML file that holds its plots and their scripts, and so opens without a network."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import holoviews as hv
import jinja2
from bokeh.embed import components
from bokeh.resources import Resources
from markupsafe import Markup

from supersim.core import version
from supersim.core.files import FileKind, marked_by, writing
from supersim.viz.plots._style import number

REPORT = FileKind("an earlier report", (".html",), marked_by(b"<footer>", b">Made by SuperSim "))


def write_page(
    path: Path, template: Path, plots: Mapping[str, Any], overwrite: bool = False, **values: Any
) -> None:
    """Fill a Jinja template, which extends page.html and places each `plots[name]`."""
    figures = {name: hv.render(plot, backend="bokeh") for name, plot in plots.items()}
    for figure in figures.values():
        figure.output_backend = "canvas"  # needs no WebGL, and prints
    script, places = components(figures)
    # `render_js` would add a link to a script of Panel's, which HoloViews imports.
    sources = Resources(mode="inline", components=["bokeh"]).js_raw
    library = "".join(f"<script>{source}</script>\n" for source in sources)
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader([template.parent, Path(__file__).parent]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    page = templates.get_template(template.name).render(
        plots={name: Markup(place) for name, place in places.items()},
        scripts=Markup(library + script),
        number=number,
        version=version(),
        **values,
    )
    with writing(path, REPORT, overwrite) as draft:
        draft.write_text(page, encoding="utf-8")
