"""For a rule or a law whose code is written out from its arguments, as that of `FoodWeb` is."""

from typing import TYPE_CHECKING

from supersim._exports import export_lazily

if TYPE_CHECKING:
    from supersim.compiler import from_source as from_source
    from supersim.engine.ode import RatesInTerms as RatesInTerms, Subtotal as Subtotal, Term as Term
    from supersim.extend._matrix import entries as entries

export_lazily(__name__)
