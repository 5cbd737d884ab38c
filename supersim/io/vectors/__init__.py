"""Points, lines and polygons, and their rasterization."""

from typing import TYPE_CHECKING

from supersim._exports import export_lazily

if TYPE_CHECKING:
    from ._rasterize import occupied
    from ._read import attribute, holds_shapes, layers_of
    from ._sites import SITE_COLUMNS, site_places

export_lazily(__name__)
