"""A pass over Numba's form of a user's function, which checks its arithmetic and watches its loops.

A checked function raises a `Fault`. But a loop over rows that can raise is never vectorised, so a
rule or a law is compiled as a *noting* variant, which only notes the fault and goes on with 0, as
do the helpers that it calls by name. Such a helper returns (its result, its fault).
"""

from __future__ import annotations

import dis
import inspect
import operator
import traceback
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from types import CodeType, FunctionType
from typing import Any

from supersim.compiler import _interrupts, _numba_internals as internals, _sites
from supersim.compiler._arithmetic import OPERATIONS
from supersim.compiler._bytecode import Analysis
from supersim.compiler._lowering import INLINE
from supersim.compiler._proxy import FLOAT_BY_ZERO, PLACES, is_users

_NAME = "__checks__"  # among a function's globals, which the functions made within it share


def places(codes: Sequence[CodeType], fingerprint: str) -> Iterator[tuple[int, tuple[str, int]]]:
    """A number for each instruction, with its file and line.

    Cached code holds the number, because a line moves when a comment is added above it.
    """
    steps = ((code, step) for code in codes for step in dis.get_instructions(code))
    for k, (code, step) in enumerate(steps):
        if step.positions and step.positions.lineno:
            number = zlib.crc32(f"{fingerprint} {k}".encode()) % (PLACES - 1) + 1
            yield number, (code.co_filename, step.positions.lineno)


def checked_rule(function: Any, codes: Sequence[CodeType], fingerprint: str) -> Any:
    """A rule for the debug switch. As when compiled, it notes a division of floats by zero."""
    function = getattr(function, "py_func", function)

    def rule(me: Any, *others: Any) -> None:
        try:
            function(me, *others)
        except ZeroDivisionError as error:
            last = traceback.extract_tb(error.__traceback__)[-1]
            numbers = {place: number for number, place in places(codes, fingerprint)}
            if "float" not in str(error) or (last.filename, last.lineno) not in numbers:
                raise
            me._fault = FLOAT_BY_ZERO + numbers[last.filename, last.lineno or 0]

    return rule


def register(analysis: Analysis) -> Any:
    """The analysed function as compiled code can call it, with its arithmetic checked."""
    entry = next(iter(analysis.copies.values()))
    analysis.checks = analysis.checks or _Checks(analysis)
    return analysis.checks.noting(entry, is_entry=True) or entry


class _Checks:
    """Of one rule or law, and its helpers."""

    def __init__(self, found: Analysis) -> None:
        self._options = INLINE | {"boundscheck": True} if found.has_arrays else INLINE
        self._variants: dict[tuple[Any, bool], Any] = {}
        self.numbers = {place: number for number, place in places(found.codes, found.fingerprint)}
        self._checked = [copy for own, copy in found.copies.items() if is_users(own.__globals__)]
        self.has_while = any(map(_has_while, found.codes))
        self._has_try = any(code.co_exceptiontable for code in found.codes)
        #: Numba drops what a ufunc raises, and takes its result for 0.
        self.may_raise = not found.has_ufuncs
        #: Known once the entry's arguments are.
        self.is_law = False
        for copy in found.copies.values():
            internals.make_callable(copy, self._options)
        for copy in self._checked:
            copy.__globals__[_NAME] = self

    def noting(self, function: Any, is_entry: bool = False) -> Any:
        """The variant that notes its faults, or None if the function has to raise them."""
        is_checked = any(function is copy for copy in self._checked)
        if not is_checked or self._has_try or inspect.isgeneratorfunction(function):
            return None
        if (function, is_entry) not in self._variants:
            code, scope, closure = function.__code__, function.__globals__, function.__closure__
            variant: Any = FunctionType(code, scope, None, function.__defaults__, closure)
            variant.__kwdefaults__, variant.is_entry = function.__kwdefaults__, is_entry
            variant.__qualname__ = f"{function.__qualname__}_{'entry' if is_entry else 'noting'}"
            internals.make_callable(variant, self._options)
            self._variants[function, is_entry] = variant
        return self._variants[function, is_entry]


def _has_while(code: CodeType) -> bool:
    steps = {step.offset: step for step in dis.get_instructions(code)}
    targets = (steps[step.argval] for step in steps.values() if "JUMP_BACKWARD" in step.opname)
    return any(target.opname != "FOR_ITER" for target in targets)


def _add_checks(state: Any) -> None:
    function = state.func_ir.func_id.func
    checks, is_entry = function.__globals__.get(_NAME), getattr(function, "is_entry", None)
    if checks and (checks.may_raise or is_entry is not None):
        first = getattr(next(iter(state.args), None), "layout", None)
        checks.is_law |= bool(first and first.role == "du")
        _Pass(state.func_ir, checks, is_entry).run()
        state.typingctx.refresh()  # for the variants that it made


internals.PASSES["before-inference"].append(_add_checks)


@dataclass
class _Pass:
    function: Any
    checks: _Checks
    #: None if it raises its faults.
    is_entry: bool | None

    def run(self) -> None:
        blocks = self.function.blocks
        self._ir = ir = internals.ir_classes(self.function)
        heads, first = internals.loops(self.function), min(blocks)
        self._scope, self._loc = blocks[first].scope, blocks[first].loc
        self._body: list[Any] = []
        self._noted = self._constant(None) if self.is_entry is None else self._call(_sites.begin)
        seen = self._call(_interrupts.timer) if heads else None
        if self.is_entry:
            self._subject = self._assign(ir.Arg(self.function.arg_names[0], 0, self._loc))
        for label in sorted(blocks):
            block = blocks[label]
            self._body = self._body if label == first else []
            if label in heads:
                steps = [step.value for step in block.find_exprs("iternext")]
                iterator = steps[0] if steps else self._constant(None)
                self._assign(self._call(_interrupts.watch, seen, iterator), seen)
            for statement in block.body:
                self._loc = statement.loc
                self._rewrite(statement)
            block.body = self._body
        internals.note_changes(self.function)

    def _rewrite(self, statement: Any) -> None:
        ir = self._ir
        if isinstance(statement, ir.Assign) and isinstance(statement.value, ir.Expr):
            statement.value = self._expression(statement.value)
        elif isinstance(statement, ir.SetAttr | ir.SetItem | ir.StaticSetItem):
            site = self._site(getattr(statement, "attr", "_data"))
            self._call(_sites.check, site, self._noted, statement.value, statement.target)
        elif isinstance(statement, ir.Return) and self.is_entry:
            self._call(_sites.report, self._noted, self._subject)
        elif isinstance(statement, ir.Return) and self.is_entry is not None:
            fault = self._call(_sites.end, self._noted)
            pair = ir.Expr.build_tuple([statement.value, fault], self._loc)
            statement.value = self._assign(ir.Expr.cast(self._assign(pair), self._loc))
        self._body.append(statement)

    def _expression(self, expression: Any) -> Any:
        if expression.op in ("binop", "inplace_binop"):
            function, operands = expression.fn, [expression.lhs, expression.rhs]
        elif expression.op == "unary":
            function, operands = expression.fn, [expression.value]
        elif expression.op == "call":
            function, operands = self._value(expression.func), list(expression.args)
            if self.is_entry is not None and (variant := self.checks.noting(function)):
                expression.func = self._constant(variant)
                return self._call(_sites.take, self._noted, self._assign(expression))
            if expression.vararg or expression.kws or not operands:
                return expression
        else:
            return expression
        if (operation := next((o for f, o in OPERATIONS.items() if f is function), None)) is None:
            return expression
        if function in (operator.pow, operator.ipow, pow) and self._is_negative(operands[-1]):
            product = self._ir.Expr.binop(operator.mul, operands[0], self._constant(1.0), self._loc)
            operands[0] = self._assign(product)
            expression = self._ir.Expr.binop(operator.pow, *operands[:2], self._loc)
        result = self._assign(expression)
        return self._call(_sites.check, self._site(operation), self._noted, result, *operands)

    def _is_negative(self, exponent: Any) -> bool:
        """As written. A power's type must be known before its value."""
        found, value = internals.definition(self.function, exponent), self._value(exponent)
        if isinstance(found, self._ir.Expr) and found.op == "unary":
            return found.fn is operator.neg
        return isinstance(value, int) and value < 0

    def _value(self, variable: Any) -> Any:
        return internals.constant(self.function, variable)

    def _site(self, operation: Any) -> Any:
        number = self.checks.numbers.get((self._loc.filename, self._loc.line), 1)
        site = _sites.Site(operation, number, self.checks.is_law, self.checks.has_while)
        return self._constant(site)

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return self._assign(self._ir.Expr.call(self._constant(function), arguments, (), self._loc))

    def _constant(self, value: Any) -> Any:
        return self._assign(self._ir.Global("check", value, self._loc))

    def _assign(self, value: Any, target: Any = None) -> Any:
        target = target or self._scope.redefine("$check", self._loc)
        self._body.append(self._ir.Assign(value, target, self._loc))
        return target
