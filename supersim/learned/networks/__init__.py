"""The building blocks that networks share."""

from typing import TYPE_CHECKING

from supersim._exports import export_lazily

if TYPE_CHECKING:
    from ._policies import perceptron

export_lazily(__name__)
