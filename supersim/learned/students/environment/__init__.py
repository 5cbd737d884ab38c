"""A small network for each process of a model but its brains."""

from typing import TYPE_CHECKING

from supersim._exports import export_lazily

if TYPE_CHECKING:
    from ._student import EnvironmentStudent
    from ._training import collect_examples, train_environment

export_lazily(__name__)
