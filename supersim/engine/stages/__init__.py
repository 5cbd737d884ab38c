"""A stage is a process made ready to advance batches."""

from typing import TYPE_CHECKING

from supersim._exports import export_lazily

if TYPE_CHECKING:
    from ._kernel_stage import KernelProcess, as_parameter, keyed_uniforms, row_uniforms
    from ._selection import chosen, selection
    from ._tensor_stage import Worlds, one_torch_thread

export_lazily(__name__)
