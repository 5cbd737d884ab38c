"""The field data that ship with SuperSim."""

from pathlib import Path
from typing import Any

from supersim.core import ModelError, suggest
from supersim.io.rasters._read import read_raster
from supersim.io.tables import read_table

# A wheel holds the folder inside the package. A checkout holds it alongside.
_IN_WHEEL, _IN_CHECKOUT = (Path(__file__).parents[up] / "datasets" for up in (1, 2))
_FOLDER = _IN_WHEEL if _IN_WHEEL.is_dir() else _IN_CHECKOUT


def dataset(name: str, *, as_path: bool = False) -> Any:
    """A table or a map that ships with SuperSim, such as "hudson_bay_pelts".

    A table comes as from `read_table`, and a map as from `read_raster`. `datasets/README.md` lists
    them, with their sources.

    Args:
        as_path: Give its file instead, as for `read_tracks`.
    """
    known = {path.stem: path for path in _FOLDER.glob("*.*") if path.suffix != ".md"}
    if name == "blowflies" and name not in known:
        raise ModelError(
            "The blowflies are under the GPL, so they are not installed with SuperSim. Take "
            "datasets/blowflies.csv from its source, and read that with ss.io.read_table."
        )
    if name not in known:
        raise ModelError(f"There is no dataset {name!r}. {suggest(name, known)}")
    if as_path:
        return known[name]
    return (read_table if known[name].suffix == ".csv" else read_raster)(known[name])
