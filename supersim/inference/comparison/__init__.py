"""Whether one model gives the same ecology as another."""

from typing import TYPE_CHECKING

from supersim._exports import export_lazily

if TYPE_CHECKING:
    from ._fidelity import fidelity
    from ._fidelity_report import Fidelity

export_lazily(__name__)
