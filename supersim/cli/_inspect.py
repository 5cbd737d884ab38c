"""`supersim inspect`: how a data file is read."""

from pathlib import Path
from typing import Annotated

from supersim.cli._flags import Reading, argument, flag, typed_pairs


def inspect(
    file: Annotated[Path, argument("A table, map, vector map, track file or result.")],
    kind: Annotated[
        str | None, flag("Read it as a table, counts, tracks, raster or vector.", "KIND", "--as")
    ] = None,
    read: Reading = None,
) -> None:
    """Say how a data file is read, and every guess that was made."""
    from supersim.cli._file_summary import inspected

    print(inspected(file, kind, typed_pairs(read, "--read")))
