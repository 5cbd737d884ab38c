"""How a rule over cells reads its neighbours from maps that have a halo.

A halo is a few more lines, and in 3-D layers, around a map. They hold the cells across a periodic
edge, or else NaN. A near neighbour is then a fixed distance away in memory, so cells can be read as
vectors. There is no halo along x, which would cut a small map into short loops: at the end of a
line, a second vector is blended in.

`beside` gives a cell's number, which is not at a fixed distance. So a pass over Numba's form of a
function keeps the cell's *place* next to that number, and indexes fields by the place.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numba.core import cgutils, types

from supersim.compiler import _numba_internals as internals
from supersim.compiler._lowering import by_type, in_place, jitable
from supersim.compiler._proxy import unchanging
from supersim.compiler._view_type import ViewType, loaded_entries, local
from supersim.compiler.verbs._space import Place, beside, item_at, place_beside, place_in_halo
from supersim.compiler.verbs._unrolling import keep_slow_branches, unroll_short_loops


def value_in_halo(field: Any, where: Any) -> float:
    """`field[where]`, in compiled code alone. `field._strays` tells that it may lie anywhere."""
    raise NotImplementedError


@by_type(value_in_halo)
def _value_in_halo(field: Any, where: Any) -> Any:
    if _has_halo(where):
        return lambda field, where: _at_place(field, place_beside(where, 0, 0, 0))
    if isinstance(where, ViewType):
        return lambda field, where: _in_cell(field, where.cell)
    if where == _PLACE:
        return lambda field, where: _at_place(field, where)
    if isinstance(where, types.Integer):
        return lambda field, where: _in_cell(field, np.int64(where))


_PLACE = types.Tuple((types.int64,) * 2 + (types.boolean,) * 3)


@jitable
def read_with_halo(field: Any, where: Any) -> float:
    return value_in_halo(field, where)


@jitable
def _at_place(field: Any, where: Place) -> float:
    field._strays |= where[4]
    return item_at(field._padded, field._origin, where, math.nan)


@jitable
def _in_cell(field: Any, cell: Any) -> float:
    grid = field._grid
    if not 0 <= cell < grid.cells:
        return math.nan
    if not field._is_set or (grid.masked and not unchanging(grid.inside, cell)):
        return unchanging(field._data, field._world * grid.cells + cell)
    field._strays = True
    layer = cell // (grid.x.n * grid.y.n) if grid.deep else 0
    return unchanging(field._padded, field._origin + place_in_halo(grid, cell, layer))


@in_place(lambda world: types.boolean)
def has_strayed(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`has_strayed(world)`: whether a field was read beyond the halo's width from the row."""
    found = cgutils.false_bit
    for part, entry, _ in loaded_entries(builder, args[0], signature.args[0].layout):
        if entry.name == "_strays":
            word = builder.load(local(builder, part, entry))
            found = builder.or_(found, cgutils.is_not_null(builder, word))
    return found


@in_place(lambda flag: types.boolean)
def is_never(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`is_never(flag)`: whether the optimiser has proved it false, whatever the data."""
    kind = cgutils.ir.FunctionType(args[0].type, [args[0].type])
    is_constant = cgutils.get_or_insert_function(builder.module, kind, "llvm.is.constant.i1")
    return builder.and_(builder.call(is_constant, args), builder.not_(args[0]))


def _has_halo(kind: Any) -> bool:
    """Whether it is the `me` of a cell whose rule has halos."""
    grid = kind.entries["_grid"] if isinstance(kind, ViewType) and "_i" in kind.entries else None
    return bool(grid and any(entry.name == "numbers" for entry in grid.detail.entries))


def _takes_place(owner: Any) -> bool:
    return isinstance(owner, ViewType) and "_padded" in owner.entries


@in_place(lambda owner, cell, place: place if _takes_place(owner) else cell)
def _index_for(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`owner[_index_for(owner, cell, place)]`."""
    return args[2 if _takes_place(signature.args[0]) else 1]


def _index_by_place(state: Any) -> None:
    """Give a second variable, for its place, to each that holds only results of `beside`."""
    if not any(map(_has_halo, state.args)):
        return
    function, ir = state.func_ir, internals.ir_classes(state.func_ir)
    scope = function.blocks[min(function.blocks)].scope
    keep_slow_branches(function, any("_skips" in me.entries for me in state.args if _has_halo(me)))

    def is_cell(value: Any, within: tuple[str, ...] = ()) -> bool:
        if isinstance(value, ir.Var):
            sources = internals.definitions(function, value) * (value.name not in within)
            return bool(sources) and all(is_cell(one, (*within, value.name)) for one in sources)
        if not (isinstance(value, ir.Expr) and value.op == "call" and value.args):
            return False
        me = internals.definition(function, value.args[0])
        is_mine = isinstance(me, ir.Arg) and _has_halo(state.args[me.index])
        return is_mine and internals.constant(function, value.func) is beside

    def place_of(cell: Any) -> Any:
        return scope.get_or_define(f"$place_of_{cell.name}", cell.loc)

    def assigned(value: Any, target: Any = None) -> Any:
        body.append(ir.Assign(value, target or scope.redefine("$halo", loc), loc))
        return body[-1].target

    def call(callee: Any, *arguments: Any) -> Any:
        return ir.Expr.call(assigned(ir.Global("halo", callee, loc)), *arguments)

    for block in function.blocks.values():
        body: list[Any] = []
        for statement in block.body:
            loc, value = statement.loc, vars(statement).get("value", statement)
            if isinstance(statement, ir.Assign) and is_cell(statement.target):
                if isinstance(value, ir.Var):
                    place = place_of(value)
                else:
                    place = call(place_beside, value.args, value.kws, loc, value.vararg)
                assigned(place, place_of(statement.target))
            elif isinstance(value, ir.Expr) and value.op == "getitem" and is_cell(value.index):
                given = value.value, value.index, place_of(value.index)
                value.index = assigned(call(_index_for, given, (), loc))
            body.append(statement)
        block.body = body
    internals.note_changes(function)


# Before the checks of arithmetic, which hide the constants in a range.
internals.PASSES["before-inference"][:0] = unroll_short_loops, _index_by_place
