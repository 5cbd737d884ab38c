"""Experiments on models, and the statistics of their results."""

from typing import TYPE_CHECKING

from supersim._exports import export_lazily

if TYPE_CHECKING:
    from ._branches import branch
    from ._half_step import half_step
    from ._repeat import repeat
    from ._statistics import paired_difference, quasi_extinction

export_lazily(__name__)
