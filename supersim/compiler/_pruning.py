"""Keep the branches that a view's yes-or-no constants rule out from being compiled at all.

The optimiser would drop them in the end, but only after Numba had typed and compiled every
function that they call, such as the tracing of paths on a grid that has no barriers.
"""

from __future__ import annotations

from typing import Any

from numba.core import ir
from numba.core.ir_utils import get_definition, guard
from numba.core.rewrites import Rewrite, register_rewrite

from supersim.compiler._lowering import ViewType
from supersim.compiler._views import Entry, Layout


@register_rewrite("before-inference")
class _FoldFlags(Rewrite):
    """Put its value in place of `argument.part.flag`. Numba's own pruning does the rest."""

    def __init__(self, state: Any) -> None:
        arguments = enumerate(getattr(state, "args", None) or ())
        self._layouts = {k: kind.layout for k, kind in arguments if isinstance(kind, ViewType)}

    def match(self, function: Any, block: Any, typemap: Any, calltypes: Any) -> bool:
        if not self._layouts:  # every function that Numba compiles comes by here
            return False
        self._function, self._block = function, block
        self._flags = [
            (statement, entry.detail)
            for statement in block.find_insts(ir.Assign)
            if (entry := self._entry(statement.value))
            and (entry.kind, entry.dtype) == ("constant", "bool")
        ]
        return bool(self._flags)

    def apply(self) -> Any:
        for statement, value in self._flags:
            definitions = self._function._definitions[statement.target.name]
            definitions.remove(statement.value)
            statement.value = ir.Const(bool(value), statement.loc)
            definitions.append(statement.value)
        return self._block

    def _entry(self, expression: Any) -> Entry | None:
        if not (isinstance(expression, ir.Expr) and expression.op == "getattr"):
            return None
        owner = guard(get_definition, self._function, expression.value)  # None if it has several
        if isinstance(owner, ir.Arg):
            layout = self._layouts.get(owner.index)
        else:
            layout = (outer := self._entry(owner)) and outer.detail
        entries = layout.entries if isinstance(layout, Layout) else ()
        return next((entry for entry in entries if entry.name == expression.attr), None)
