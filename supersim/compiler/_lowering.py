"""Make functions callable from compiled code: plain ones, and those that write LLVM themselves."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing import templates
from numba.extending import lower_builtin, overload

from supersim.compiler._numba_internals import OPTIONS, make_callable
from supersim.compiler._numba_pipeline import HelperPipeline
from supersim.core.units import magnitude, parse_unit, unit

# Inlined, a view's frame and locals never leave registers and the stack.
INLINE = OPTIONS | {"forceinline": True}
_HELPER = {"pipeline_class": HelperPipeline}
WORD = ir.IntType(64)

F = TypeVar("F", bound=Callable[..., Any])
#: SuperSim's own compilable functions, which `analyse` need not look into.
LIBRARY: set[Callable[..., Any]] = {unit, magnitude}


def jitable(function: F, options: dict[str, Any] = INLINE) -> F:
    """Let compiled code call a plain function, which stays callable from Python."""
    if function not in LIBRARY:
        is_ours = str(function.__module__).startswith("supersim.")  # a user's own may print
        make_callable(function, options | _HELPER if is_ours else options)
        LIBRARY.add(function)
    return function


def outlined(function: F) -> F:
    """As `jitable`, for a long function of plain numbers that is better called than inlined."""
    return jitable(function, OPTIONS | {"forceinline": False})  # or it would inherit its caller's


def by_type(function: Any, **options: Any) -> Callable[[Any], Any]:
    """Numba's `overload`: given the types of a call, the decorated function returns its code."""
    return overload(function, jit_options=INLINE | _HELPER, strict=False, **options)


def in_place(result: Callable[..., Any], function: Any = None, *kinds: Any) -> Callable[[Any], Any]:
    """Have the decorated function write a call's LLVM into the caller, whose stack it may use.

    Args:
        result: Gives the call's type from the types of its arguments.
        function: What compiled code calls, if not the decorated function itself.
        kinds: The types that it takes, if not any.
    """

    def define(write: Any) -> Any:
        class Typing(templates.AbstractTemplate):
            key = function or write

            def generic(self, args: Any, keywords: Any) -> Any:
                return templates.signature(result(*args), *args)

        LIBRARY.add(function or write)
        templates.infer_global(function or write, types.Function(Typing))
        return lower_builtin(function or write, *kinds or [types.VarArg(types.Any)])(write)

    return define


def call(context: Any, builder: Any, function: Any, argument: types.Type, value: Any) -> Any:
    """Write a call of a `jitable` function of one argument. Returns its result, and its type."""
    typing = context.typing_context
    function_type = typing.resolve_value_type(function)
    signature = function_type.get_call_type(typing, (argument,), {})
    return context.get_function(function_type, signature)(builder, (value,)), signature.return_type


def is_cuda(builder: Any) -> bool:
    return builder.module.triple.startswith("nvptx")


def lowest_bit(bits: int) -> int:
    """Its place, from 0, in an int64 that is not zero."""
    return int(bits & -bits).bit_length() - 1


@in_place(lambda bits: types.int64, lowest_bit)
def _lowest_bit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.cttz(args[0], cgutils.true_bit)


def _hint(chance: float) -> Callable[[Any], Any]:
    def hinted(condition: Any) -> Any:
        return condition

    @in_place(lambda condition: types.boolean, hinted, types.Boolean)
    def write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if is_cuda(builder):
            return args[0]
        given = args[0], cgutils.true_bit, ir.DoubleType()(chance)
        kind = ir.FunctionType(args[0].type, [value.type for value in given])
        name = "llvm.expect.with.probability.i1"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), given)

    return hinted


#: `if rarely(condition)` tells the compiler which branch should have the registers.
rarely, seldom = _hint(0.001), _hint(0.1)


def either(condition: bool, yes: Any, no: Any) -> Any:
    """`yes if condition else no`, of one type, with both worked out first and no branch."""
    return yes if condition else no


@in_place(lambda condition, yes, no: types.unliteral(yes), either)
def _either(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    both = zip(args[1:], signature.args[1:], strict=True)
    return builder.select(
        args[0], *(context.cast(builder, *own, signature.return_type) for own in both)
    )


def floor(x: float) -> float:
    """As a float. CUDA has no `np.floor`, and on a CPU `math.floor` converts to an int."""
    return np.floor(x)


@in_place(lambda x: types.float64, floor, types.Float)
def _floor(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    x = context.cast(builder, args[0], signature.args[0], types.float64)
    return builder.call(builder.module.declare_intrinsic("llvm.floor", [x.type]), [x])


# The text that `ss.unit` and `ss.magnitude` take is read once, when the kernel is compiled.


@by_type(unit, prefer_literal=True)
def _unit(text: Any) -> Any:
    if isinstance(text, types.StringLiteral):
        value = float(unit(text.literal_value))
        return lambda text: value


@by_type(magnitude, prefer_literal=True)
def _magnitude(value: Any, unit: Any) -> Any:
    if isinstance(unit, types.StringLiteral):
        named = parse_unit(unit.literal_value)
        offset, scale = named.offset, named.scale
        return lambda value, unit: (value - offset) / scale
