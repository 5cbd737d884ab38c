"""Small pieces of a page. Whatever comes from a model or a file is shown as text."""

from __future__ import annotations

import base64
import html
import secrets
import tempfile
import threading
from collections.abc import Callable, Container, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import holoviews as hv
import pandas as pd
import panel as pn
import param
from panel.reactive import ReactiveHTML

from supersim import Model
from supersim.engine.state import in_words
from supersim.viz._dashboard.controls._session import Session
from supersim.viz.plots._style import number

WIDE: dict[str, Any] = {"sizing_mode": "stretch_width"}
HALF: dict[str, Any] = {"width": 120, "margin": (2, 10)}
_SIDE = 284
_RENDERING = threading.Lock()  # HoloViews keeps one renderer for all threads


def text(words: str, style: str = "color:#555", **layout: Any) -> pn.pane.HTML:
    return pn.pane.HTML(f'<div style="{style}">{html.escape(words)}</div>', **WIDE | layout)


def heading(words: str) -> pn.pane.HTML:
    return text(words, "font-weight:600;font-size:13px", margin=(10, 10, 0, 10))


def table(frame: pd.DataFrame, marked: Container[Any] = ()) -> pn.pane.HTML:
    """With its index first. The rows that are `marked` stand out."""

    def row(tag: str, cells: Iterable[Any], look: str = "") -> str:
        shown = (number(c) if isinstance(c, float) else html.escape(str(c)) for c in cells)
        style = f"text-align:left;padding:2px 14px 2px 0;border-bottom:1px solid #E4E4E4;{look}"
        return "<tr>" + "".join(f'<{tag} style="{style}">{c}</{tag}>' for c in shown) + "</tr>"

    rows = [row("th", [frame.index.name or "", *frame.columns])]
    rows += [row("td", own, "color:#B03A00" * (own[0] in marked)) for own in frame.itertuples()]
    return pn.pane.HTML(f'<table style="border-collapse:collapse">{"".join(rows)}</table>', **WIDE)


def _layout(css: str, given: dict[str, Any]) -> dict[str, Any]:
    """A widget fills its column, unless it is given a width."""
    return {"css_classes": [css] * bool(css)} | ({} if "width" in given else WIDE) | given


def button(label: str, action: Callable[[], Any], *, is_main: bool = False, **layout: Any) -> Any:
    colour: Any = "primary" if is_main else "default"
    made = pn.widgets.Button(label=label, color=colour, **_layout("", layout))
    made.on_click(lambda _: action())
    return made


def select(label: str, options: Any, css: str = "", **layout: Any) -> Any:
    return pn.widgets.Select(label=label, options=options, **_layout(css, layout))


def integer(label: str, value: int, css: str = "", **layout: Any) -> Any:
    return pn.widgets.IntInput(label=label, value=value, **_layout(css, layout))


def duration(model: Model, css: str) -> Any:
    value = model.duration or "10 year"
    return pn.widgets.TextInput(label="Duration", value=value, **_layout(css, {}))


def results(introduction: str, css: str) -> pn.Column:
    """The place for a view's results, which says what the view does until there are some."""
    return pn.Column(text(introduction), css_classes=[css], **WIDE)


def on_change(action: Callable[[], Any], *widgets: Any) -> None:
    for widget in widgets:
        widget.param.watch(lambda _: action(), "value")


def beside(controls: list[Any], main: list[Any]) -> pn.Row:
    """The layout of a view: its controls on the left."""
    look = {
        "border": "1px solid #DDD",
        "border-radius": "8px",
        "overflow-y": "auto",
        "max-height": "max(560px, 100vh - 140px)",
    }
    side = pn.Column(*controls, width=_SIDE, styles=look, margin=(8, 8, 0, 0))
    return pn.Row(side, pn.Column(*main, **WIDE, margin=(8, 0, 0, 0)), **WIDE)


def plot(holoviews: Any) -> pn.pane.Bokeh:
    """Rendering takes a while, so call this within `Session.submit`."""
    with _RENDERING:
        return pn.pane.Bokeh(hv.render(holoviews, backend="bokeh"))


def tiles(figures: Mapping[str, Any], tile: int, **size: int) -> pn.FlexBox:
    """Figures under their titles, side by side, each with the `size` that is given or its own."""
    fixed = {"responsive": False, "toolbar": None} | size
    drawn = {name: plot(f.opts(**fixed) if size else f) for name, f in figures.items()}
    return pn.FlexBox(*(pn.Column(heading(n), p, width=tile) for n, p in drawn.items()), **WIDE)


class Upload(ReactiveHTML):
    """The browser checks the size, since a message that is too large would cut the connection."""

    limit = param.Number()
    label = param.String()
    sent = param.List()

    _template = """
    <label id="words" style="font-size:12px">{{ label }}<br/>
    <input id="chooser" type="file" style="width:100%" onchange="${script('send')}"/></label>
    """
    _scripts: ClassVar[Any] = {
        "send": """
        const file = chooser.files[0], reader = new FileReader()
        if (!file) return
        const send = (content) => {
          data.sent = [file.name, file.size, content, Date.now()]
          chooser.value = ""
        }
        if (file.size > data.limit) return send("")
        reader.onload = () => send(reader.result.split(",")[1] || "")
        reader.readAsDataURL(file)
        """
    }


def upload(session: Session, label: str, received: Callable[[str, bytes], Any]) -> Upload:
    chooser = Upload(label=label, limit=session.limits.upload, height=45, margin=(8, 10), **WIDE)

    def take(event: Any) -> None:
        if not event.new:
            return
        name, size, content, _ = event.new
        chooser.sent, data = [], base64.b64decode(content)
        if max(size, len(data)) > session.limits.upload:
            most = in_words(session.limits.upload)
            session.warn(f"{name} is {in_words(size)}, and an upload may be {most}.")
        else:
            received(str(name), data)

    chooser.param.watch(take, "sent")
    return chooser


class Sender(ReactiveHTML):
    """Hands the browser a file that was made in the background."""

    file = param.List()

    _template = '<a id="link" hidden></a>'
    _scripts: ClassVar[Any] = {
        "file": """
        const [name, content] = data.file
        if (!name) return
        const bytes = Uint8Array.from(atob(content), (c) => c.charCodeAt(0))
        URL.revokeObjectURL(link.href)
        link.href = URL.createObjectURL(new Blob([bytes])), link.download = name
        link.click()
        """
    }

    def send(self, name: str, data: bytes) -> None:
        self.file = [name, base64.b64encode(data).decode(), secrets.token_hex(4)]

    def deliver(self, session: Session, name: str, write: Callable[[Path], None]) -> None:
        """Write a file in the background, and send it."""
        session.submit(partial(written, name, write), partial(self.send, name), worker="plots")


def sender() -> Sender:
    return Sender(width=0, height=0, margin=0)


def written(name: str, write: Callable[[Path], None]) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        write(path := Path(folder, name))
        return path.read_bytes()
