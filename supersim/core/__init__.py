"""Descriptions of models: grids, state, units, time and processes. Nothing here runs a world."""

from typing import TYPE_CHECKING

from supersim._exports import export_lazily

if TYPE_CHECKING:
    from ._colours import COLOURS, rgb
    from ._errors import (
        MemoryLimitError,
        ModelError,
        check_format,
        chosen_seed,
        listed,
        need_extra,
        suggest,
        whole_number,
    )
    from ._functions import MISSING, code_objects, is_library, look_up, package_of
    from ._plurals import plural
    from ._version import version

export_lazily(__name__)
