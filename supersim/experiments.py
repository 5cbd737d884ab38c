"""Experiments on models, and the statistics of their results."""

from typing import TYPE_CHECKING

from supersim._exports import export_lazily

if TYPE_CHECKING:
    from supersim.inference.experiments import (
        branch as branch,
        half_step as half_step,
        paired_difference as paired_difference,
        quasi_extinction as quasi_extinction,
        repeat as repeat,
    )

export_lazily(__name__)
