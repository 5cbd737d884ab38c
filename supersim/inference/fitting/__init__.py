"""Posteriors and point estimates of parameters."""

from typing import TYPE_CHECKING

from supersim._exports import export_lazily

if TYPE_CHECKING:
    from ._posterior import FIT

export_lazily(__name__)
