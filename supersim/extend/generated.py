"""For a rule or a law whose code is written out from its arguments, as that of `FoodWeb` is."""

from supersim.compiler._generated import from_source
from supersim.engine.ode._terms import RatesInTerms, Subtotal, Term
from supersim.extend._matrix import entries

__all__ = ["RatesInTerms", "Subtotal", "Term", "entries", "from_source"]
