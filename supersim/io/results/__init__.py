"""Results as NetCDF, Zarr and CSV."""

from typing import TYPE_CHECKING

from supersim._exports import export_lazily

if TYPE_CHECKING:
    from ._hdf5_file import DeferredErrorFile
    from ._seal import SEALED, has_seal, seal
    from ._store import (
        FORMAT_VERSION,
        RESULT,
        TABLES,
        check_result_name,
        open_result,
        stored_attributes,
        write_result,
    )

export_lazily(__name__)
