"""Rate laws, and their solvers."""

from typing import TYPE_CHECKING

from supersim._exports import export_lazily

if TYPE_CHECKING:
    from ._rates import Rates, rates
    from ._terms import RatesInTerms, Subtotal, Term

export_lazily(__name__)
