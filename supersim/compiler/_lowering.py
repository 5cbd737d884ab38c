"""The Numba type of a view, and the compiled form of each operation in `_proxy`.

Nothing here allocates or counts references, so all of it also compiles for CUDA.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, TypeVar

import numpy as np
from llvmlite import ir
from numba.core import cgutils, errors, types
from numba.core.imputils import lower_builtin, lower_getattr_generic, lower_setattr_generic
from numba.core.ir import SetAttr, SetItem, StaticSetItem
from numba.core.rewrites import Rewrite, register_rewrite
from numba.core.typing import templates
from numba.extending import intrinsic, models, overload, register_model, type_callable

from supersim.compiler import _proxy
from supersim.compiler._helper_pipeline import HelperPipeline
from supersim.compiler._proxy import marker
from supersim.compiler._views import Entry, Layout, digest

# Reference counting would make rules more than twice as slow, and CUDA has none.
OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
# Inlined, a view's frame and locals never leave registers and the stack.
INLINE = OPTIONS | {"forceinline": True}

F = TypeVar("F", bound=Callable[..., Any])
#: SuperSim's own compilable functions, which `_bytecode` need not look into.
LIBRARY: set[Callable[..., Any]] = set()


def jitable(function: F, options: dict[str, Any] = INLINE) -> F:
    """Let compiled code call a plain function, which stays callable from Python."""
    if function not in LIBRARY:
        if str(function.__module__).startswith("supersim."):  # a user's own may print
            options = options | {"pipeline_class": HelperPipeline}
        overload(function, jit_options=options, strict=False)(lambda *args, **keywords: function)
        LIBRARY.add(function)
    return function


def outlined(function: F) -> F:
    """As `jitable`, for a long function of plain numbers that is better called than inlined."""
    return jitable(function, OPTIONS)


class ViewType(types.Type):
    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.entries = {entry.name: entry for entry in layout.entries}
        super().__init__(f"View[{layout.role}|{digest(layout)}]")


@register_model(ViewType)
class _ViewModel(models.StructModel):
    def __init__(self, manager: Any, view_type: ViewType) -> None:
        words = types.CPointer(types.int64)
        members = [
            ("frame", words),
            ("world", types.int64),
            ("row", types.int64),
            ("locals", words),
        ]
        super().__init__(manager, view_type, members)


def _type_of(entry: Entry) -> types.Type:
    if entry.kind == "view":
        return ViewType(entry.detail)
    scalar = types.boolean if entry.dtype == "bool" else getattr(types, entry.dtype)
    return types.CPointer(scalar) if entry.kind == "array" else scalar


def _entry(view: ViewType, name: str) -> Entry:
    if name not in view.entries:
        raise errors.TypingError(marker("missing", view.layout.role, name))
    return view.entries[name]


@templates.infer_getattr
class _Members(templates.AttributeTemplate):
    key = ViewType

    def generic_resolve(self, view: ViewType, name: str) -> types.Type:
        return types.int64 if name in ("_world", "_row") else _type_of(_entry(view, name))

    def resolve_setattr(self, view: ViewType, name: str, value: types.Type) -> Any:
        return templates.signature(types.none, view, _type_of(_entry(view, name)))


WORD = ir.IntType(64)


def _word(builder: Any, pointer: Any, index: Any) -> Any:
    return builder.gep(pointer, [WORD(index) if isinstance(index, int) else index], inbounds=True)


def _element(builder: Any, view: Any, entry: Entry, cell: Any = None) -> Any:
    """The address of a value in its array."""
    base = builder.inttoptr(builder.load(_word(builder, view.frame, entry.slot)), WORD.as_pointer())
    index = {"row": view.row, "world": view.world, "cell": cell, "all": 0}[entry.detail]
    return _word(builder, base, index)


def _from_word(builder: Any, word: Any, dtype: str) -> Any:
    if dtype == "bool":
        return builder.icmp_signed("!=", word, WORD(0))
    return builder.bitcast(word, ir.DoubleType()) if dtype == "float64" else word


def fields_of(context: Any, builder: Any, view_type: Any, value: Any = None) -> Any:
    return context.make_helper(builder, view_type, value=value)


def call(context: Any, builder: Any, function: Any, argument: types.Type, value: Any) -> Any:
    typing = context.typing_context
    function_type = typing.resolve_value_type(function)
    signature = function_type.get_call_type(typing, (argument,), {})
    return context.get_function(function_type, signature)(builder, (value,)), signature.return_type


def _child(context: Any, builder: Any, view_type: ViewType, value: Any, entry: Entry) -> Any:
    view = fields_of(context, builder, view_type, value)
    view.frame = _word(builder, view.frame, entry.slot)
    view.locals = builder.gep(view.locals, [WORD(entry.local)])
    return view


def _held(context: Any, builder: Any, view_type: ViewType, value: Any) -> Iterator[Any]:
    """Each value and local of a loaded view and of those within it, with the view it is in."""
    for entry in view_type.layout.entries:
        if entry.kind in ("value", "local"):
            yield fields_of(context, builder, view_type, value), entry, view_type.layout.role
        elif entry.kind == "view" and entry.detail.loaded:
            child = _child(context, builder, view_type, value, entry)._getvalue()
            yield from _held(context, builder, ViewType(entry.detail), child)


def _unaliased(builder: Any, access: Any, role: str, entry: Entry) -> Any:
    """Tell the optimiser which arrays cannot overlap, so that it can vectorise a loop over rows."""
    if role != "p":  # a parameter may name what the rule sets
        module = builder.module
        name = f"{role}.{entry.name}" if entry.writable else "read-only"
        kind = module.add_metadata([name, module.add_metadata(["supersim"]), WORD(0)])
        access.set_metadata("tbaa", module.add_metadata([kind, kind, WORD(0)]))
    return access


@lower_getattr_generic(ViewType)
def _get_member(context: Any, builder: Any, view_type: ViewType, value: Any, name: str) -> Any:
    view = fields_of(context, builder, view_type, value)
    if name in ("_world", "_row"):
        return getattr(view, name[1:])
    entry = view_type.entries[name]
    member_type = _type_of(entry)
    if entry.kind == "view":
        return _child(context, builder, view_type, value, entry)._getvalue()
    if entry.kind == "constant":
        return context.get_constant(member_type, entry.detail)
    if entry.kind == "computed":
        result, result_type = call(context, builder, entry.detail, view_type, value)
        return context.cast(builder, result, result_type, member_type)
    if entry.kind in ("array", "number"):
        word = builder.load(_word(builder, view.frame, entry.slot))
        if entry.kind == "array":
            return builder.inttoptr(word, context.get_value_type(member_type))
    elif view_type.layout.loaded:
        word = builder.load(_word(builder, view.locals, entry.local))
    else:
        word = builder.load(_element(builder, view, entry))
    return _from_word(builder, word, entry.dtype)


@register_rewrite("after-inference")
class _CheckAssignments(Rewrite):
    """Numba would round a float on its way to a whole-numbered member, before lowering sees it."""

    def match(self, function: Any, block: Any, typemap: Any, calltypes: Any) -> bool:
        for statement in block.find_insts((SetAttr, SetItem, StaticSetItem)):
            view, name = typemap[statement.target.name], getattr(statement, "attr", "")
            if not isinstance(view, ViewType):
                continue
            entry, value = view.entries[name or "_data"], typemap[statement.value.name]
            is_float = isinstance(getattr(value, "type", value), types.Float)  # or optionally so
            is_writable = entry.writable or not name
            if not is_writable or (is_float and entry.dtype != "float64"):
                problem = "fraction" if is_writable else "read-only"
                raise errors.TypingError(marker(problem, view.layout.role, name), statement.loc)
        return False


@lower_setattr_generic(ViewType)
def _set_member(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    view_type, value_type = signature.args
    entry = view_type.entries[name]
    value = context.cast(builder, args[1], value_type, _type_of(entry))
    word = builder.zext(value, WORD) if entry.dtype == "bool" else builder.bitcast(value, WORD)
    view = fields_of(context, builder, view_type, args[0])
    builder.store(word, _word(builder, view.locals, entry.local))


def _method(operation: Any, name: str, arity: int) -> None:
    def select(view: Any) -> Any:
        if not isinstance(view, ViewType):
            return None
        if (method := getattr(view.layout, name)) is None:
            raise errors.TypingError(marker(f"no-{name}", view.layout.role, ""))
        return method

    # Numba hands each of these exactly the operation's own arguments.
    selectors = (lambda v: select(v), lambda v, i: select(v), lambda v, i, x: select(v))
    overload(operation, jit_options=INLINE, strict=False)(selectors[arity - 1])


_method(len, "length", 1)
_method(operator.getitem, "get", 2)
_method(operator.setitem, "set", 3)


# These are lowered in place, not called: what they put on the stack must be the caller's.


def _own_frame(builder: Any, words: Any, layout: Layout) -> Any:
    frame = cgutils.alloca_once(builder, WORD, size=layout.slots + 1)
    for slot in range(layout.slots):
        builder.store(builder.load(_word(builder, words, slot)), _word(builder, frame, slot))
    return frame


@type_callable(_proxy.with_own_frame)
def _type_apart(context: Any) -> Any:
    return lambda view: view


@lower_builtin(_proxy.with_own_frame, ViewType)
def _set_apart(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Numba optimises a function before inlining it, and would unroll what it cannot vectorise."""
    view = fields_of(context, builder, signature.args[0], args[0])
    view.frame = _own_frame(builder, view.frame, signature.args[0].layout)
    return view._getvalue()


@type_callable(_proxy.interleave)
def _type_interleave(context: Any) -> Any:
    return lambda: types.none


@lower_builtin(_proxy.interleave)
def _interleave(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """LLVM reads such a hint from the loop's jump back, which is the next that Numba writes."""
    module = builder.module

    def jump_back(target: Any) -> Any:
        del builder.branch
        hint = module.add_metadata(["llvm.loop.interleave.count", ir.IntType(32)(4)])
        loop = ir.MDValue(module, [], str(len(module.metadata)))
        loop.operands = loop, hint
        jump = builder.branch(target)
        jump.set_metadata("llvm.loop", loop)
        return jump

    if not module.triple.startswith("nvptx"):
        builder.branch = jump_back
    return context.get_dummy_value()


@type_callable(_proxy.at)
def _type_at(context: Any) -> Any:
    return lambda view, world, row: view


@lower_builtin(_proxy.at, ViewType, types.Integer, types.Integer)
def _at(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    view = fields_of(context, builder, signature.args[0], args[0])
    view.world, view.row = (
        context.cast(builder, args[k], signature.args[k], types.int64) for k in (1, 2)
    )
    return view._getvalue()


@type_callable(_proxy.load)
def _type_load(context: Any) -> Any:
    return lambda view, world, row, cell: view


@lower_builtin(_proxy.load, ViewType, types.Integer, types.Integer, types.Integer)
def _load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    view_type = signature.args[0]
    view = fields_of(context, builder, view_type, _at(context, builder, signature, args))
    cell = context.cast(builder, args[3], signature.args[3], types.int64)
    view.locals = cgutils.alloca_once(builder, WORD, size=view_type.layout.locals + 1)
    return _fetch(context, builder, view_type, view._getvalue(), cell, ())


@type_callable(_proxy.reload)
def _type_reload(context: Any) -> Any:
    return lambda view, row, cell: view


@lower_builtin(_proxy.reload, ViewType, types.Integer, types.Integer)
def _reload(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    view = fields_of(context, builder, signature.args[0], args[0])
    view.row, cell = (
        context.cast(builder, args[k], signature.args[k], types.int64) for k in (1, 2)
    )
    return _fetch(context, builder, signature.args[0], view._getvalue(), cell, ("world", "all"))


def _fetch(context: Any, builder: Any, view_type: ViewType, view: Any, cell: Any, kept: Any) -> Any:
    for part, entry, role in _held(context, builder, view_type, view):
        if entry.detail in kept:
            continue
        word = WORD(0)
        if entry.kind == "value" and not entry.is_blank:
            word = _unaliased(
                builder, builder.load(_element(builder, part, entry, cell)), role, entry
            )
        builder.store(word, _word(builder, part.locals, entry.local))
    return view


@type_callable(_proxy.store)
def _type_store(context: Any) -> Any:
    return lambda view: types.boolean


@lower_builtin(_proxy.store, ViewType)
def _store(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    is_within = cgutils.true_bit
    for part, entry, role in _held(context, builder, signature.args[0], args[0]):
        if entry.kind != "value" or not entry.writable:
            continue
        word = builder.load(_word(builder, part.locals, entry.local))
        # An address is even, which the optimiser cannot know. So it cannot tell when the word is
        # unchanged, and store it only otherwise, under a mask that many processors are slow at.
        zero = builder.and_(builder.load(_word(builder, part.frame, entry.slot)), WORD(1))
        stored = builder.xor(word, zero)
        _unaliased(builder, builder.store(stored, _element(builder, part, entry)), role, entry)
        if entry.is_bounded:
            as_float = builder.bitcast if entry.dtype == "float64" else builder.sitofp
            for offset, comparison in (1, ">="), (2, "<="):
                bound = builder.load(_word(builder, part.frame, entry.slot + offset))
                number, limit = (
                    as_float(word, ir.DoubleType()),
                    _from_word(builder, bound, "float64"),
                )
                is_within = builder.and_(is_within, builder.fcmp_ordered(comparison, number, limit))
    return is_within


@overload(_proxy.require, jit_options=INLINE, strict=False)
def _require(me: Any, holds: Any, code: Any) -> Any:
    def note(me: Any, holds: bool, code: int) -> None:
        me._fault |= 0 if holds or me._fault else code

    return note


@type_callable(_proxy.numbers)
def _type_numbers(context: Any) -> Any:
    return lambda view: types.CPointer(types.float64)


@lower_builtin(_proxy.numbers, ViewType)
def _numbers(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    view = fields_of(context, builder, signature.args[0], args[0])
    return builder.bitcast(view.locals, ir.DoubleType().as_pointer())


@type_callable(_proxy.stack_array)
def _type_room(context: Any) -> Any:
    return lambda view: types.CPointer(types.float64)


@lower_builtin(_proxy.stack_array, ViewType)
def _room(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    size = signature.args[0].entries["stack_size"].detail
    return cgutils.alloca_once(builder, ir.DoubleType(), size=size)


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    """Its place, from 0, in an int64 that is not zero."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.true_bit)

    return types.int64(types.int64), generate


@cache
def entrance(layout: Layout) -> Any:
    """A compiled function that turns a frame into a view of this layout."""
    view_type = ViewType(layout)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        words = context.make_array(signature.args[0])(context, builder, args[0]).data
        view = fields_of(context, builder, view_type)
        view.frame = _own_frame(builder, words, layout)
        return view._getvalue()

    return intrinsic(lambda typing, frame: (view_type(frame), generate))


def cell_index(where: Any) -> int:
    """The cell of an individual or of a cell's `me`. A cell's number stands for itself."""
    return where.cell if isinstance(where, _proxy.Proxy) else operator.index(where)


@overload(cell_index, jit_options=INLINE, strict=False)
def _cell_index(where: Any) -> Any:
    if isinstance(where, ViewType):
        return lambda where: where.cell
    return (lambda where: where) if isinstance(where, types.Integer) else None


def floor(x: float) -> float:
    """As a float. CUDA has no `np.floor`, and on a CPU `math.floor` converts to an int."""
    return np.floor(x)


@type_callable(floor)
def _type_floor(context: Any) -> Any:
    return lambda x: types.float64


@lower_builtin(floor, types.Float)
def _floor(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    x = context.cast(builder, args[0], signature.args[0], types.float64)
    return builder.call(builder.module.declare_intrinsic("llvm.floor", [x.type]), [x])
