"""Write a typed function as LLVM's text, and no further. This leans on Numba's private parts.

Numba would optimise every function several times and make machine code of it, though the kernel
into which it is linked does all that again. Nothing here calls LLVM, which may be busy with the
kernel before.
"""

from __future__ import annotations

import uuid
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from llvmlite import ir
from numba.core import (
    analysis,
    cgutils,
    compiler,
    funcdesc,
    ir as numba_ir,
    ir_utils,
    lowering,
    types,
)
from numba.core.callconv import RETCODE_OK
from numba.core.environment import Environment
from numba.core.runtime import rtsys

from supersim.compiler import _llvm
from supersim.compiler._lane_calls import lane_calls, plain_name_of


def lower_to_text(state: Any, in_registers: bool) -> None:
    """In place of Numba's `NativeLowering`."""
    kind = _LowerInRegisters if in_registers else _Lower
    context, flags, library = state.targetctx, state.flags, Unlinked(state.targetctx)
    described = funcdesc.PythonFunctionDescriptor.from_specialized_function(
        *(state.func_ir, state.typemap, state.return_type, state.calltypes),
        mangler=context.mangler,
        inline=flags.forceinline,
        noalias=flags.noalias,
        abi_tags=[uuid.uuid4().hex[:12]],  # its text may meet that of another process
    )
    with context.push_code_library(library):
        lower = kind(context, library, described, state.func_ir, metadata=state.metadata)
        lower.lower()
    ends = (block.terminator for block in lower.function.blocks)
    codes = (end.return_value for end in ends if isinstance(end, ir.Ret))
    library.may_raise = bool(lower.genlower) or any(code != RETCODE_OK for code in codes)
    if not library.may_raise and _is_plain(described):
        result, *arguments = (str(context.get_value_type(kind)) for kind in _kinds(described))
        library.own_texts.insert(0, lane_calls(described.mangled_name, result, arguments))
    offer(state, described, library)


def _kinds(described: Any) -> tuple[types.Type, ...]:
    return described.restype, *described.argtypes


def _is_plain(described: Any) -> bool:
    """Whether it is ours, is not inlined, and makes a number from numbers alone."""
    is_outlined = described.modname.startswith("supersim.") and not described.inline
    return is_outlined and all(isinstance(kind, types.Number) for kind in _kinds(described))


def offer(state: Any, described: Any, library: Unlinked) -> None:
    """Let other functions call this one."""
    context, environment = state.targetctx, Environment.from_fndesc(described)
    handle = context.get_executable(library, described, environment)
    if library.may_raise:
        context.insert_user_function(handle, described, [library])
    else:
        context._defns[handle].append(_unchecked_call(described, library), described.argtypes)
    state.library, state.cr = library, compiler._LowerResult(described, None, handle, environment)


def _unchecked_call(described: Any, library: Unlinked) -> Callable[..., Any]:
    """Of a function that cannot raise. Numba's test of the status takes twenty instructions."""

    def call(context: Any, builder: Any, signature: Any, args: Any, loc: Any = None) -> Any:
        context.add_linking_libs([library])
        if _is_plain(described):
            result, *arguments = map(context.get_value_type, _kinds(described))
            kind, name = ir.FunctionType(result, arguments), plain_name_of(described.mangled_name)
            return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)
        if (callee := builder.module.globals.get(described.mangled_name)) is None:
            callee = context.declare_function(builder.module, described)
        result_type, error_type, *_ = callee.function_type.args
        result = cgutils.alloca_once(builder, result_type.pointee)
        packed = context.get_arg_packer(described.argtypes).as_arguments(builder, args)
        builder.call(callee, [result, error_type(None), *packed])
        value = context.get_returned_value(builder, described.restype, builder.load(result))
        if isinstance(described.restype, types.Optional):
            return context.make_optional_value(builder, described.restype.type, value)
        return value

    return call


class _Lower(lowering.Lower):
    """Numba's own asks LLVM for the size of each variable, which only a debugger needs."""

    def alloca_lltype(self, name: str, lltype: ir.Type, datamodel: Any = None) -> Any:
        return cgutils.alloca_once(self.builder, lltype)

    def storevar(self, value: Any, name: str, argidx: int | None = None) -> None:
        super().storevar(value, name)

    def emit_environment_object(self) -> None:
        """It is declared where it is used, as by `print`."""


class _LowerInRegisters(_Lower):
    """Each variable is assigned once, so it can be a value of LLVM's, with no place in memory."""

    def init(self) -> None:
        self._values: dict[str, Any] = {}

    def lower_function_body(self) -> Any:
        order = analysis.compute_cfg_from_blocks(self.func_ir.blocks).topo_order()
        self.blkmap = {k: self.function.append_basic_block(f"B{k}") for k in sorted(order)}
        self.pre_lower()
        entry = self.builder.block
        self._phis: dict[int, list[Any]] = {label: [] for label in order}
        for label in order:
            self.builder.position_at_end(self.blkmap[label])
            for step in filter(_is_phi, self.blocks[label].body):
                kind = self.typeof(step.target.name)
                phi = self.builder.phi(self.context.get_value_type(kind))
                ways = zip(step.value.incoming_blocks, step.value.incoming_values, strict=True)
                self._phis[label].append((phi, kind, dict(ways)))
                self._values[step.target.name] = phi
        for label in order:
            self.builder.position_at_end(self.blkmap[label])
            self._lower_steps(label)
        self.post_lower()
        return entry

    def _lower_steps(self, label: int) -> None:
        *steps, last = self.blocks[label].body
        for step in steps:
            self.loc = step.loc
            if not isinstance(step, numba_ir.Assign):
                self.lower_inst(step)
            elif not _is_phi(step):
                self._values[step.target.name] = self._value(self.typeof(step.target.name), step)
        self.loc = last.loc
        handed_on = [
            (phi, self._as(kind, ways[label]))
            for target in last.get_targets()
            for phi, kind, ways in self._phis[target]
        ]
        self.lower_inst(last)
        for phi, value in handed_on:
            phi.add_incoming(value, self.builder.block)

    def _value(self, kind: types.Type, step: Any) -> Any:
        """As `lower_assign`, with short cuts for what is most common."""
        value, context, builder = step.value, self.context, self.builder
        if not isinstance(value, numba_ir.Expr):
            is_name = isinstance(kind, types.Function | types.Module)
            return context.get_dummy_value() if is_name else self.lower_assign(kind, step)
        if value.op in ("binop", "inplace_binop") and value.static_rhs is numba_ir.UNDEFINED:
            signature, typing = self.fndesc.calltypes[value], context.typing_context
            is_pure = value.op == "inplace_binop" and not self.typeof(value.lhs.name).mutable
            function = typing.resolve_value_type(value.immutable_fn if is_pure else value.fn)
            write = context.get_function(
                function, function.get_call_type(typing, signature.args, {})
            )
            result = write(builder, tuple(map(self._as, signature.args, (value.lhs, value.rhs))))
            return context.cast(builder, result, signature.return_type, kind)
        if value.op == "getiter" and kind == types.range_iter64_type and self._steps_by_1(value):
            start, stop, one = cgutils.unpack_tuple(builder, self.loadvar(value.value.name), 3)
            length, zero = builder.sub(stop, start), one.type(0)
            count = builder.select(builder.icmp_signed(">", length, zero), length, zero)
            place, left = (cgutils.alloca_once_value(builder, own) for own in (start, count))
            return cgutils.pack_struct(builder, [place, stop, one, left])
        return self.lower_expr(kind, value)

    def _steps_by_1(self, getiter: Any) -> bool:
        """Whether it is of such a `range`. Numba would divide by the step, and might raise."""
        call = ir_utils.guard(ir_utils.get_definition, self.func_ir, getiter.value)
        if getattr(call, "op", None) != "call" or call.vararg or len(call.args) > 2:
            return False
        return getattr(self.typeof(call.func.name), "typing_key", None) is range

    def _as(self, kind: types.Type, variable: Any) -> Any:
        if variable is numba_ir.UNDEFINED:
            return self.context.get_constant_null(kind)
        own = self.typeof(variable.name)
        return self.context.cast(self.builder, self._values[variable.name], own, kind)

    def loadvar(self, name: str) -> Any:
        return self._values[name]

    def delvar(self, name: str) -> None:
        pass


def _is_phi(step: Any) -> bool:
    value = getattr(step, "value", None)
    return isinstance(value, numba_ir.Expr) and value.op == "phi"


class Unlinked:
    """In place of Numba's `CodeLibrary`: a function as LLVM's text, and those that it calls."""

    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def __init__(self, context: Any) -> None:
        self._context, self.create_ir_module = context, context.create_module
        self._reload_init: set[Any] = set()
        self.own_texts: list[str] = []
        self.may_raise = True
        self._callees: dict[Any, None] = {}

    def add_ir_module(self, module: ir.Module) -> None:
        for function in module.functions:
            if function.blocks and not function.linkage:
                function.linkage = "linkonce_odr"  # so that it is dropped once it is inlined
        self.own_texts.append(cgutils.normalize_ir_text(str(module)))

    def add_linking_library(self, library: Any) -> None:
        self._callees[library] = None

    def texts(self) -> list[str]:
        """Of this function and all that it may call, each after its callers."""
        reached: dict[Any, list[str]] = {}

        def visit(library: Any) -> None:
            if not isinstance(library, Unlinked):
                reached[library] = [str(library._get_module_for_linking())]
                return
            for callee in library._callees:
                if callee not in reached and callee is not rtsys.library:
                    visit(callee)
            reached[library] = library.own_texts

        visit(self)
        texts = [*dict.fromkeys(text for own in reached.values() for text in own[::-1])][::-1]
        if any("NRT_" in text for text in texts):
            texts.append(str(rtsys.library._get_module_for_linking()))
        return texts

    def get_pointer_to_function(self, name: str) -> int:
        return 0

    # For a caller that takes Numba's usual way, as a function within a rule does.

    def _ensure_finalized(self) -> None:
        pass

    def _get_module_for_linking(self) -> Any:
        return _llvm.linked(self.texts(), self._context.codegen()._tm)
