"""Tell a NetCDF file that SuperSim wrote from a copy, which has the same attributes.

The file ends in a few bytes that HDF5 ignores. It drops them in any edit, and no copy that
xarray writes has them.
"""

import os
from pathlib import Path
from typing import IO

_SEAL = b"\nAs SuperSim wrote it.\n"
#: The attribute of a result or a fit whose file should have them. Those of 0.1.0 lack it.
SEALED = {"sealed": "SuperSim ends its file with a seal, which a copy or an edit lacks."}


def seal(file: IO[bytes]) -> None:
    file.seek(0, os.SEEK_END)
    file.write(_SEAL)


def has_seal(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(-len(_SEAL), os.SEEK_END)
        return file.read() == _SEAL
