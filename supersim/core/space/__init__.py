"""Grids, coordinate systems and shapes."""

from typing import TYPE_CHECKING

from supersim._exports import export_lazily

if TYPE_CHECKING:
    from ._crs import (
        LOCAL,
        MAPPING,
        NAMES_A_FILE,
        axis_attrs,
        crs_of,
        crs_text,
        grid_mapping,
        is_in_metres,
        is_same_crs,
        parse_crs,
        transformer,
    )
    from ._feature_size import FEATURES, narrowness
    from ._grid import BOUNDARIES, Grid, cf_coords, on_grid
    from ._shapes import (
        KINDS,
        LINE,
        POINT,
        POLYGON,
        Shapes,
        as_frame,
        as_shapes,
        is_shapes,
        repaired,
    )

export_lazily(__name__)
