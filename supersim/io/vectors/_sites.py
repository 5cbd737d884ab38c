"""The features of a vector map as named sites."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from supersim.core import ModelError
from supersim.core.space import Grid, as_frame, as_shapes
from supersim.io.tables._names import first_known

SITE_COLUMNS = "site siteid sitename plot station location"


def site_places(given: Any, grid: Grid | None, labels: Iterable[Any] = ()) -> dict[Any, np.ndarray]:
    """The map coordinates (x, y) of each feature, by its name. A line or polygon has its middle.

    The names are in the attribute that holds all of `labels`. Without any, they are in one that
    is called `site` or the like. Failing that, they are the index.
    """
    shapes = as_shapes(frame := as_frame(given))
    if grid is None:
        raise ModelError(f"{shapes.what} are sites on a map, but the model has no grid.")
    table = pd.DataFrame(index=range(shapes.rows.max() + 1))
    if hasattr(frame, "crs"):
        table = pd.DataFrame(frame).select_dtypes(exclude="geometry")
    usual, wanted = first_known(f"{SITE_COLUMNS} name id", table), set(map(str, labels))
    candidates = ([usual] if usual else []) + (list(table) if wanted else [])
    options = [table[column].convert_dtypes() for column in candidates]
    options = [names for names in options if wanted <= set(map(str, names))]
    if len(options) > 1 and options[0].name != usual:
        raise ModelError(
            f"{shapes.what} have the names of the sites both in {options[0].name!r} and in "
            f"{options[1].name!r}. Rename the right one to 'site'."
        )
    # Where no attribute has them all, the caller names a site that the usual one lacks.
    names = options[0] if options else table[usual] if usual else table.index
    places = pd.DataFrame(shapes.points(grid), np.asarray(names)[shapes.rows])
    places = places[~pd.Index(shapes.rows).duplicated()]
    distinct = places.groupby(level=0, dropna=False).transform("nunique").max(axis=1)
    for name in places.index[distinct > 1]:
        raise ModelError(
            f"{shapes.what} have the site {str(name)!r} at several places. Give each feature a "
            "name of its own, in an attribute 'site'."
        )
    return dict(zip(places.index.tolist(), places.to_numpy(), strict=True))
