"""Where work runs: threads, a CUDA device, or a Dask cluster."""

from typing import TYPE_CHECKING

from supersim._exports import export_lazily

if TYPE_CHECKING:
    from ._dask import Cluster, check_visible, connected
    from ._fusion import Sweep
    from ._operations import Launch, Operation, Store, When

export_lazily(__name__)
