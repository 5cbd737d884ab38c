"""Plots, films and reports."""

from typing import TYPE_CHECKING

from supersim._exports import export_lazily

if TYPE_CHECKING:
    from ._figure import BLUE, GREEN, GREY, ORANGE, area, bands, dots, framed, joined_dots, line
    from ._page import REPORT, write_page

export_lazily(__name__)
