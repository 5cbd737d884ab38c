"""Writing files safely, and arrays as plain data."""

from typing import TYPE_CHECKING

from supersim._exports import export_lazily

if TYPE_CHECKING:
    from ._atomic import (
        explaining_no_room,
        flush,
        held_by_one_run,
        replacing,
        unused_name,
        workspace,
    )
    from ._overwriting import FileKind, check_folder, check_writable, marked_by, reserved, writing
    from ._plain_arrays import embedded, restored

export_lazily(__name__)
