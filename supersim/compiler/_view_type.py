"""The Numba type of a view, and the compiled form of each operation in `_proxy`.

Nothing here allocates or counts references, so all of it also compiles for CUDA.
"""

from __future__ import annotations

import operator
from collections.abc import Iterator
from functools import cache
from typing import Any

from llvmlite import ir
from numba import extending
from numba.core import cgutils, errors, types
from numba.core.typing import templates

from supersim.compiler import _numba_internals as internals, _proxy
from supersim.compiler._lowering import WORD, by_type, call, in_place, is_cuda
from supersim.compiler._proxy import marker
from supersim.compiler._views import Entry, Layout, digest

_FRAME, _WORLD, _ROW, _LOCALS = range(4)
_POSITION = {"_world": _WORLD, "_row": _ROW}
_FLOAT, _FLOATS = ir.DoubleType(), types.CPointer(types.float64)


class ViewType(types.Type):
    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.entries = {entry.name: entry for entry in layout.entries}
        super().__init__(f"View[{layout.role}|{digest(layout)}]")


@extending.register_model(ViewType)
class _ViewModel(extending.models.StructModel):
    def __init__(self, manager: Any, view_type: ViewType) -> None:
        words, whole = types.CPointer(types.int64), types.int64
        parts = [("frame", words), ("world", whole), ("row", whole), ("locals", words)]
        super().__init__(manager, view_type, parts)


def _type_of(entry: Entry) -> types.Type:
    if entry.kind == "view":
        return ViewType(entry.detail)
    if (entry.kind, entry.dtype) == ("value", "int32"):
        return types.int64
    scalar = types.boolean if entry.dtype == "bool" else getattr(types, entry.dtype)
    return types.CPointer(scalar) if entry.kind == "array" else scalar


@templates.infer_getattr
class _Members(templates.AttributeTemplate):
    key = ViewType

    def generic_resolve(self, view: ViewType, name: str) -> types.Type:
        if name not in view.entries and name not in _POSITION:
            raise errors.TypingError(marker("missing", view.layout.role, name))
        return types.int64 if name in _POSITION else _type_of(view.entries[name])


def _fold_flags(state: Any) -> None:
    """Put its value in place of `argument.part.flag`, so that Numba prunes the other branch.

    The optimiser would drop that in the end, but only after Numba had compiled every function that
    it calls, such as the tracing of paths on a grid that has no barriers.
    """
    function, nodes = state.func_ir, internals.ir_classes(state.func_ir)
    layouts = {k: kind.layout for k, kind in enumerate(state.args) if isinstance(kind, ViewType)}

    def member(value: Any) -> Entry | None:
        if not (isinstance(value, nodes.Expr) and value.op == "getattr"):
            return None
        if isinstance(owner := internals.definition(function, value.value), nodes.Arg):
            layout = layouts.get(owner.index)
        else:
            layout = (outer := member(owner)) and outer.detail
        entries = layout.entries if isinstance(layout, Layout) else ()
        return next((entry for entry in entries if entry.name == value.attr), None)

    if layouts:
        for statement in (s for b in function.blocks.values() for s in b.find_insts(nodes.Assign)):
            entry = member(statement.value)
            if entry and (entry.kind, entry.dtype) == ("constant", "bool"):
                statement.value = nodes.Const(bool(entry.detail), statement.loc)
        internals.note_changes(function)


def _check_assignments(state: Any) -> None:
    """Numba would round a float on its way to a whole-numbered member, before lowering sees it."""
    nodes = internals.ir_classes(state.func_ir)
    for block in state.func_ir.blocks.values():
        for statement in block.find_insts((nodes.SetAttr, nodes.SetItem, nodes.StaticSetItem)):
            view, name = state.typemap[statement.target.name], getattr(statement, "attr", "")
            if not isinstance(view, ViewType):
                continue
            entry, value = view.entries[name or "_data"], state.typemap[statement.value.name]
            is_float = isinstance(getattr(value, "type", value), types.Float)  # or optionally so
            is_writable = entry.writable or not name
            if not is_writable or (is_float and entry.dtype != "float64"):
                problem = "fraction" if is_writable else "read-only"
                raise errors.TypingError(marker(problem, view.layout.role, name), statement.loc)


internals.PASSES["before-inference"].append(_fold_flags)
internals.PASSES["after-inference"].append(_check_assignments)


def _slot(builder: Any, view: Any, index: int) -> Any:
    """The address of a word of the frame."""
    return builder.gep(builder.extract_value(view, _FRAME), [WORD(index)], inbounds=True)


def local(builder: Any, view: Any, entry: Entry) -> Any:
    """The address of a loaded view's copy of a value."""
    return builder.gep(builder.extract_value(view, _LOCALS), [WORD(entry.local)], inbounds=True)


def _item(entry: Entry) -> Any:
    """The type of a value in its array. A cast to the type that something has does nothing."""
    return ir.IntType(32) if entry.dtype == "int32" else WORD


def _element(builder: Any, view: Any, entry: Entry, cell: Any = None) -> Any:
    """The address of a value in its array."""
    base = builder.inttoptr(
        builder.load(_slot(builder, view, entry.slot)), _item(entry).as_pointer()
    )
    index = cell if entry.detail == "cell" else WORD(0)
    if entry.detail in ("row", "world"):
        index = builder.extract_value(view, _POSITION[f"_{entry.detail}"])
    return builder.gep(base, [index], inbounds=True)


def _child(builder: Any, view: Any, entry: Entry) -> Any:
    words = builder.gep(builder.extract_value(view, _LOCALS), [WORD(entry.local)])  # may be null
    view = builder.insert_value(view, _slot(builder, view, entry.slot), _FRAME)
    return builder.insert_value(view, words, _LOCALS)


def loaded_entries(builder: Any, view: Any, layout: Layout) -> Iterator[tuple[Any, Entry, str]]:
    """Each value and local of a loaded view and of those within it, with its view and role."""
    for entry in layout.entries:
        if entry.kind in ("value", "local"):
            yield view, entry, layout.role
        elif entry.kind == "view" and entry.detail.loaded:
            yield from loaded_entries(builder, _child(builder, view, entry), entry.detail)


def _unaliased(builder: Any, access: Any, role: str = "", entry: Entry | None = None) -> Any:
    """Tell the optimiser which arrays cannot overlap, so that it can vectorise a loop over rows."""
    if not (entry and entry.may_overlap):
        module = builder.module
        name = f"{role}.{entry.name}" if entry and entry.writable else "read-only"
        kind = module.add_metadata([name, module.add_metadata(["supersim"]), WORD(0)])
        access.set_metadata("tbaa", module.add_metadata([kind, kind, WORD(0)]))
    return access


@in_place(lambda array, index: array.dtype, _proxy.unchanging, types.Any, types.Integer)
def _unchanging(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    kind, items = signature.args[0], args[0]
    if not isinstance(kind, types.CPointer):
        items = context.make_array(kind)(context, builder, items).data
    address = builder.gep(items, _indexes(context, builder, signature, args), inbounds=True)
    return _unaliased(builder, builder.load(address))


@extending.lower_getattr_generic(ViewType)
def _get_member(context: Any, builder: Any, view_type: ViewType, view: Any, name: str) -> Any:
    if name in _POSITION:
        return builder.extract_value(view, _POSITION[name])
    entry = view_type.entries[name]
    if entry.kind == "view":
        return _child(builder, view, entry)
    if entry.kind == "alias":
        return _get_member(context, builder, view_type, view, entry.detail)
    if entry.kind == "constant":
        return context.get_constant(_type_of(entry), entry.detail)
    if entry.kind == "computed":
        result, result_type = call(context, builder, entry.detail, view_type, view)
        return context.cast(builder, result, result_type, _type_of(entry))
    if entry.kind in ("array", "number"):
        word = builder.load(_slot(builder, view, entry.slot))
    else:
        word = builder.load((local if view_type.layout.loaded else _element)(builder, view, entry))
        word = builder.sext(word, WORD)
    if entry.kind == "array":
        return builder.inttoptr(word, context.get_value_type(_type_of(entry)))
    if entry.dtype == "bool":
        return cgutils.is_not_null(builder, word)
    return builder.bitcast(word, _FLOAT) if entry.dtype == "float64" else word


@extending.lower_setattr_generic(ViewType)
def _set_member(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    entry = signature.args[0].entries[name]
    value = context.cast(builder, args[1], signature.args[1], _type_of(entry))
    word = builder.zext(value, WORD) if entry.dtype == "bool" else builder.bitcast(value, WORD)
    builder.store(word, local(builder, args[0], entry))


def _method(view: Any, name: str) -> Any:
    if not isinstance(view, ViewType):
        return None
    if (method := getattr(view.layout, name)) is None:
        raise errors.TypingError(marker(f"no-{name}", view.layout.role, ""))
    return method


by_type(len)(lambda view: _method(view, "length"))
by_type(operator.getitem)(lambda view, index: _method(view, "get"))
by_type(operator.setitem)(lambda view, index, value: _method(view, "set"))


def _with_copy(builder: Any, view: Any, frame: Any, layout: Layout) -> Any:
    """The view with a copy of this frame, on the stack."""
    copy = cgutils.alloca_once(builder, WORD, layout.slots + 1)
    whole = ir.ArrayType(WORD, layout.slots).as_pointer()
    builder.store(builder.load(builder.bitcast(frame, whole)), builder.bitcast(copy, whole))
    return builder.insert_value(view, copy, _FRAME)


@cache
def view_of_frame(layout: Layout) -> Any:
    """A compiled function that turns a frame into a view of this layout."""
    view_type = ViewType(layout)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        frame = context.make_array(signature.args[0])(context, builder, args[0]).data
        return _with_copy(builder, context.get_constant_null(view_type), frame, layout)

    return extending.intrinsic(lambda typing, frame: (view_type(frame), generate))


@in_place(lambda view: view, _proxy.with_own_frame, ViewType)
def _with_own_frame(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Numba optimises a function before inlining it, and would unroll what it cannot vectorise."""
    frame = builder.extract_value(args[0], _FRAME)
    return _with_copy(builder, args[0], frame, signature.args[0].layout)


@in_place(lambda vectors: types.none, _proxy.interleave)
def _interleave(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    if not is_cuda(builder):
        internals.hint_next_loop(builder, "llvm.loop.interleave.count", args[0].constant)
    return context.get_dummy_value()


def _indexes(context: Any, builder: Any, signature: Any, args: Any) -> list[Any]:
    """The arguments after the view, as int64."""
    given = zip(args[1:], signature.args[1:], strict=True)
    return [context.cast(builder, value, kind, types.int64) for value, kind in given]


@in_place(lambda view, world, row: view, _proxy.at, ViewType, *[types.Integer] * 2)
def _at(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    world, row, *_ = _indexes(context, builder, signature, args)
    return builder.insert_value(builder.insert_value(args[0], world, _WORLD), row, _ROW)


@in_place(lambda view, world, row, cell: view, _proxy.load, ViewType, *[types.Integer] * 3)
def _load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    layout, cell = signature.args[0].layout, _indexes(context, builder, signature, args)[-1]
    words = cgutils.alloca_once(builder, WORD, layout.locals + 1)
    view = builder.insert_value(_at(context, builder, signature, args), words, _LOCALS)
    return _fetch(builder, view, layout, cell, kept=())


@in_place(lambda view, row, cell: view, _proxy.reload, ViewType, *[types.Integer] * 2)
def _reload(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    row, cell = _indexes(context, builder, signature, args)
    view = builder.insert_value(args[0], row, _ROW)
    return _fetch(builder, view, signature.args[0].layout, cell, kept=("world", "all"))


def _fetch(builder: Any, view: Any, layout: Layout, cell: Any, kept: tuple[str, ...]) -> Any:
    for part, entry, role in loaded_entries(builder, view, layout):
        if entry.detail not in kept:
            word = WORD(entry.detail if entry.kind == "local" else 0)
            if entry.kind == "value" and not entry.is_blank:
                word = builder.load(_element(builder, part, entry, cell))
                _unaliased(builder, word, role, entry)
            builder.store(builder.sext(word, WORD), local(builder, part, entry))
    return view


@in_place(lambda view: types.boolean, _proxy.store, ViewType)
def _store(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    is_within = cgutils.true_bit
    for part, entry, role in loaded_entries(builder, args[0], signature.args[0].layout):
        if entry.kind != "value" or not entry.writable:
            continue
        word = builder.load(local(builder, part, entry))
        # An address is even, which the optimiser cannot know. So it cannot tell when the word is
        # unchanged, and store it only otherwise, under a mask that many processors are slow at.
        zero = builder.and_(builder.load(_slot(builder, part, entry.slot)), WORD(1))
        stored = builder.trunc(builder.xor(word, zero), _item(entry))
        _unaliased(builder, builder.store(stored, _element(builder, part, entry)), role, entry)
        for offset, comparison in ((1, ">="), (2, "<=")) if entry.is_bounded else ():
            bound = builder.load(_slot(builder, part, entry.slot + offset))
            number = (builder.bitcast if entry.dtype == "float64" else builder.sitofp)(word, _FLOAT)
            holds = builder.fcmp_ordered(comparison, number, builder.bitcast(bound, _FLOAT))
            is_within = builder.and_(is_within, holds)
    return is_within


@by_type(_proxy.require)
def _require(me: Any, holds: Any, code: Any) -> Any:
    def note(me: Any, holds: bool, code: int) -> None:
        me._fault |= 0 if holds or me._fault else code

    return note


@in_place(lambda view: _FLOATS, _proxy.numbers, ViewType)
def _numbers(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.bitcast(builder.extract_value(args[0], _LOCALS), _FLOAT.as_pointer())


@in_place(lambda view: _FLOATS, _proxy.stack_array, ViewType)
def _stack_array(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return cgutils.alloca_once(builder, _FLOAT, signature.args[0].entries["stack_size"].detail)


@by_type(_proxy.cell_index)
def _cell_index(where: Any) -> Any:
    if isinstance(where, ViewType):
        return lambda where: where.cell
    return (lambda where: where) if isinstance(where, types.Integer) else None
