"""Shorter ways through Numba, from a function to LLVM's text. They lean on its private parts.

Numba would optimise every function several times and make machine code of it, though the kernel
into which it is linked does all that again. Here a function ends as text, which `_llvm` takes on.
Nothing here calls LLVM, which may be busy with the kernel before.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from types import CodeType, SimpleNamespace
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
    rewrites,
    ssa,
    transforms,
    typed_passes,
    types,
    untyped_passes,
)
from numba.core.callconv import RETCODE_OK
from numba.core.compiler_machinery import LoweringPass, PassManager, register_pass
from numba.core.runtime import rtsys

from supersim.compiler import _llvm

#: Our passes over a function's intermediate representation (IR), by when they run. Each takes the
#: state of Numba's compiler, for a CPU or for CUDA.
PASSES: dict[str, list[Callable[[Any], None]]] = {"before-inference": [], "after-inference": []}
_NEED_ALL_PASSES = {"isinstance", "hasattr", "literally", "literal_unroll"}


class LinkedPipeline(compiler.Compiler):
    """All Numba's passes, for a function that is only ever linked into others."""

    def define_pipelines(self) -> list[Any]:
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [
            (_ToText if each is typed_passes.NativeLowering else each, description)
            for each, description in pipeline.passes
            if each is not typed_passes.AnnotateTypes
        ]
        pipeline.finalize()
        return [pipeline]


class HelperPipeline(LinkedPipeline):
    """For SuperSim's own functions, which neither make arrays nor count references.

    Most of Numba's passes look for what these never hold, or find where each variable dies.
    """

    def define_pipelines(self) -> list[Any]:
        code = self.state.func_id.code
        if (
            any(isinstance(constant, CodeType) for constant in code.co_consts)
            or code.co_exceptiontable
            or code.co_flags & inspect.CO_GENERATOR
            or _NEED_ALL_PASSES.intersection(code.co_names)
        ):
            return super().define_pipelines()
        pipeline = PassManager("nopython")
        pipeline.add_pass(_ShortWay, "helper")
        pipeline.finalize()
        return [pipeline]


@register_pass(mutates_CFG=True, analysis_only=False)
class _ToText(LoweringPass):
    _name = "supersim_to_text"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        _lower(state, _Lower)
        return True


@register_pass(mutates_CFG=True, analysis_only=False)
class _ShortWay(_ToText):
    _name = "supersim_short_way"

    def run_pass(self, state: Any) -> bool:
        untyped_passes.TranslateByteCode().run_pass(state)
        function = state.func_ir
        function.blocks = transforms.canonicalize_cfg(function.blocks)
        analysis.rewrite_semantic_constants(function, state.args)
        _prune(state)
        for kind in rewrites.rewrite_registry.rewrites["before-inference"]:
            rewrite = kind(state)
            for label in function.blocks:
                while rewrite.match(function, function.blocks[label], None, None):
                    function.blocks[label] = rewrite.apply()
        untyped_passes.RewriteDynamicRaises().run_pass(state)
        _prune(state)
        ssa.reconstruct_ssa(function)
        function._definitions = ir_utils.build_definitions(function.blocks)
        _prune(state)
        typed_passes.NopythonTypeInference().run_pass(state)
        for each in PASSES["after-inference"]:
            each(state)
        _lower(state, _LowerInRegisters)
        return typed_passes.NoPythonBackend().run_pass(state)


def _prune(state: Any) -> None:
    if len(state.func_ir.blocks) > 1:
        analysis.dead_branch_prune(state.func_ir, state.args)


def _lower(state: Any, kind: type[_Lower]) -> None:
    context, flags, library = state.targetctx, state.flags, Unlinked(state.targetctx)
    described = funcdesc.PythonFunctionDescriptor.from_specialized_function(
        *(state.func_ir, state.typemap, state.return_type, state.calltypes),
        mangler=context.mangler,
        inline=flags.forceinline,
        noalias=flags.noalias,
        abi_tags=[flags.get_mangle_string()],
    )
    with context.push_code_library(library):
        lower = kind(context, library, described, state.func_ir, metadata=state.metadata)
        lower.lower()
    handle = context.get_executable(library, described, lower.env)
    ends = (block.terminator for block in lower.function.blocks)
    if lower.genlower or any(isinstance(e, ir.Ret) and e.return_value != RETCODE_OK for e in ends):
        context.insert_user_function(handle, described, [library])
    else:
        context._defns[handle].append(_unchecked_call(described, library), described.argtypes)
    state.library = library
    state.cr = compiler._LowerResult(described, lower.call_helper, handle, lower.env)


def _unchecked_call(described: Any, library: Unlinked) -> Callable[..., Any]:
    """Of a function that cannot raise. Numba's test of the status takes twenty instructions."""

    def call(context: Any, builder: Any, signature: Any, args: Any, loc: Any = None) -> Any:
        if (callee := builder.module.globals.get(described.mangled_name)) is None:
            callee = context.declare_function(builder.module, described)
        result_type, error_type, *_ = callee.function_type.args
        result = cgutils.alloca_once(builder, result_type.pointee)
        packed = context.get_arg_packer(described.argtypes).as_arguments(builder, args)
        builder.call(callee, [result, error_type(None), *packed])
        context.add_linking_libs([library])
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
        entry, self._phis = self.builder.block, {label: [] for label in order}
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
                name = step.target.name
                self._values[name] = self.lower_assign(self.typeof(name), step)
        self.loc = last.loc
        handed_on = [
            (phi, self._as(kind, ways[label]))
            for target in last.get_targets()
            for phi, kind, ways in self._phis[target]
        ]
        self.lower_inst(last)
        for phi, value in handed_on:
            phi.add_incoming(value, self.builder.block)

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
        self._texts: list[str] = []
        self._callees: dict[Any, None] = {}

    def add_ir_module(self, module: ir.Module) -> None:
        for function in module.functions:
            if function.blocks and not function.linkage:
                function.linkage = "linkonce_odr"  # so that it is dropped once it is inlined
        self._texts.append(cgutils.normalize_ir_text(str(module)))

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
            reached[library] = library._texts

        visit(self)
        texts = [text for own in reversed(reached.values()) for text in own]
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
