"""Rate laws that are small networks."""

from typing import TYPE_CHECKING

from supersim._exports import export_lazily

if TYPE_CHECKING:
    from ._distil import distil_term
    from ._fit_term import fit_term
    from ._neural_term import NeuralTerm

export_lazily(__name__)
