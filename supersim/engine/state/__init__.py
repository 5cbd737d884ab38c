"""The live state of a batch of worlds."""

from typing import TYPE_CHECKING

from supersim._exports import export_lazily

if TYPE_CHECKING:
    from ._batch import ONE_CELL, Batch
    from ._births_and_deaths import apply_births_and_deaths
    from ._bounds import is_constant
    from ._edits import release_columns
    from ._indexes import index
    from ._initialisation import clear_masked, release
    from ._measure import cells_under, measure
    from ._memory import BLOCK, MemoryLimit, blocks, in_bytes, in_words
    from ._passes import Passes
    from ._step_means import MIDDLE
    from ._table import Table
    from ._words import as_numbers, copy_words, fill_words, flag_any

export_lazily(__name__)
