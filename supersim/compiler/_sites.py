"""The calls that `_checks` puts in a user's function. They exist only in compiled code.

`noted` points to the function's first fault, or is None if the function raises its faults.
"""

import math
import operator
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from supersim.compiler._arithmetic import Operation
from supersim.compiler._lowering import WORD, in_place
from supersim.compiler._proxy import FLOAT_BY_ZERO, OVERFLOW, PLACES, Fault
from supersim.compiler._view_type import ViewType, local


class Site(types.Dummy):
    """A place in a function, with its operation, or the name of the member that it sets.

    It is a type, so that it is known while the call is compiled. `has_while` is whether the rule or
    law has such a loop, which going on with 0 could keep from ending.
    """

    def __init__(self, operation: Any, number: int, is_law: bool, has_while: bool) -> None:
        self.operation, self.number = operation, number
        self.is_law, self.has_while = is_law, has_while
        super().__init__(f"Site{operation, number, is_law, has_while}")


@in_place(lambda: types.CPointer(types.int64))
def begin(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`noted = begin()`."""
    return cgutils.alloca_once_value(builder, WORD(0))


@in_place(lambda noted: types.int64)
def end(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`fault = end(noted)`."""
    return builder.load(args[0])


@in_place(lambda noted, pair: pair[0])
def take(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`result = take(noted, helper(...))`."""
    _note(builder, args[0], builder.extract_value(args[1], 1))
    return builder.extract_value(args[1], 0)


@in_place(lambda site, noted, result, *operands: result)
def check(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`result = check(site, noted, result, *operands)`, or `check(site, noted, value, owner)`."""
    site = signature.args[0].instance_type
    (kind, result), *operands = zip(signature.args[2:], args[2:], strict=True)
    if context.enable_nrt:
        context.nrt.incref(builder, kind, result)
    if isinstance(site.operation, str):
        member = getattr(operands[0][0], "entries", {}).get(site.operation)
        is_narrowed = member and member.dtype == "int64" and kind == types.uint64
        faults = [(cgutils.is_neg_int(builder, result), OVERFLOW)] if is_narrowed else []
        raises = False
    else:
        present = [
            (own.type, context.cast(builder, x, own, own.type))
            if isinstance(own, types.Optional)
            else (own, x)
            for own, x in operands
        ]
        operation = Operation(context, builder, (kind, result), present)
        faults, result = list(operation.faults(site.operation, site.is_law)), operation.result
        # A solver tries states that it then rejects, so a law's floats may be NaN or infinite.
        raises = site.is_law and not operation.has_floats
    for is_wrong, code in faults:
        is_endless, code = site.has_while and code != FLOAT_BY_ZERO, code + site.number
        if raises or is_endless or signature.args[1] == types.none:
            with builder.if_then(is_wrong, likely=False):
                convention = getattr(context.fndesc, "call_conv", None) or context.call_conv
                convention.return_user_exc(builder, Fault, (code,))
            continue
        if isinstance(kind, types.Integer) and site.operation in (operator.add, operator.sub):
            # A count in a loop. The branch costs less than `select`, and vectorises as well.
            kept = cgutils.alloca_once_value(builder, result)
            with builder.if_then(is_wrong, likely=False):
                _note(builder, args[1], WORD(1 if site.is_law else code))
                builder.store(result.type(0), kept)
            result = builder.load(kept)
            continue
        _note(builder, args[1], builder.select(is_wrong, WORD(1 if site.is_law else code), WORD(0)))
        if isinstance(kind, types.Integer):  # to LLVM it is undefined, and would undo the check
            result = builder.select(is_wrong, result.type(0), result)
    return result


@in_place(lambda noted, subject: types.none)
def report(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`report(noted, me)` hands a rule's fault on, and `report(noted, du)` makes the rates NaN."""
    subject: ViewType = signature.args[1]
    fault, is_rule = builder.load(args[0]), "_fault" in subject.entries
    for entry in [subject.entries["_fault"]] if is_rule else subject.layout.entries:
        word = local(builder, args[1], entry)
        old, new = builder.load(word), fault if is_rule else ir.DoubleType()(math.nan).bitcast(WORD)
        is_kept = cgutils.is_null(builder, fault)
        if is_rule:  # a verb's fault ends the run, so it outranks one that ends only a world
            is_minor = builder.icmp_signed("<", fault, WORD(PLACES))
            is_outranked = builder.and_(is_minor, cgutils.is_not_null(builder, old))
            is_kept = builder.or_(is_kept, is_outranked)
        builder.store(builder.select(is_kept, old, new), word)
    return context.get_dummy_value()


def _note(builder: Any, noted: Any, fault: Any) -> None:
    earlier = builder.load(noted)
    builder.store(builder.select(cgutils.is_null(builder, earlier), fault, earlier), noted)
