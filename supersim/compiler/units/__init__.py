"""Infers the dimension of every value in a rule or a rate law, when a model is built."""

from typing import TYPE_CHECKING

from supersim._exports import export_lazily

if TYPE_CHECKING:
    from ._agreement import agree, check_argument, check_id, check_row
    from ._inference import Refusal, first_refusal
    from ._operators import multiply
    from ._values import (
        ABSOLUTE,
        COLDEST,
        EITHER,
        LENGTH,
        PLAIN,
        TIME,
        Axis,
        Declared,
        Number,
        ViewUnits,
        built_in,
        declared,
        literal,
    )

export_lazily(__name__)
