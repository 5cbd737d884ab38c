"""How the shipped weights are trained and scored."""

from typing import TYPE_CHECKING

from supersim._exports import export_lazily

if TYPE_CHECKING:
    from ._rebuild import follow, rebuild
    from ._recipes import renderer_recipe

export_lazily(__name__)
