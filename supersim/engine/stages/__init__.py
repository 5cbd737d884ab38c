"""A stage is a process made ready to advance batches."""

from typing import TYPE_CHECKING

from supersim._exports import export_lazily

if TYPE_CHECKING:
    from ._chosen_rows import cell_of_row, on_chosen_rows, uniform_of_row
    from ._kernel_stage import Barrier, KernelProcess, as_parameter, keyed_uniforms
    from ._selection import chosen, selection
    from ._tensor_stage import Worlds, one_torch_thread

export_lazily(__name__)
