"""Ready models, a file each, written with the public API alone."""

from typing import TYPE_CHECKING

from supersim._exports import export_lazily

if TYPE_CHECKING:
    from supersim.io.models import save as save

    from ._catalogue import built_in, choices, load as load, names as names, options as options
    from ._renderers import renderer as renderer
    from ._shipped import shipped

export_lazily(__name__)
