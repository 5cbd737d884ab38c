"""Shorter ways through Numba's passes, for functions that are only linked into kernels.

They lean on its private parts.
"""

from __future__ import annotations

import copy
import inspect
import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import CodeType
from typing import Any, ClassVar

from numba.core import (
    analysis,
    compiler,
    ir as numba_ir,
    ir_utils,
    rewrites,
    ssa,
    transforms,
    typed_passes,
    types,
    untyped_passes,
)
from numba.core.compiler_machinery import LoweringPass, PassManager, register_pass

from supersim.compiler import _llvm
from supersim.compiler._cache import read_kernel, write_kernel
from supersim.compiler._numba_lowering import Unlinked, lower_to_text, offer
from supersim.compiler._views import Layout

#: Our passes over a function's intermediate representation (IR), by when they run. Each takes the
#: state of Numba's compiler, for a CPU or for CUDA. Of a view, one before inference may look only
#: at the members that the function names.
PASSES: dict[str, list[Callable[[Any], None]]] = {"before-inference": [], "after-inference": []}
_NEED_ALL_PASSES = {"isinstance", "hasattr", "literally", "literal_unroll"}
_untyped_forms: dict[Any, Any] = {}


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

    #: Where a function's text is kept on disk, given the compiler's state. `_kernels` knows.
    path_of: ClassVar[Callable[[Any], Path | None]]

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
        lower_to_text(state, in_registers=False)
        return True


@register_pass(mutates_CFG=True, analysis_only=False)
class _ShortWay(_ToText):
    _name = "supersim_short_way"

    def run_pass(self, state: Any) -> bool:
        path = HelperPipeline.path_of(state)
        if path and (stored := read_kernel(path)):
            _load(state, stored)
        else:
            with _untyped(state) as state.func_ir:
                typed_passes.NopythonTypeInference().run_pass(state)
                for each in PASSES["after-inference"]:
                    each(state)
                lower_to_text(state, in_registers=True)
            if path:
                _save(state, path)
        return typed_passes.NoPythonBackend().run_pass(state)


@contextmanager
def _untyped(state: Any) -> Iterator[Any]:
    """A helper's IR, which also serves other layouts, and other functions in its closure."""
    code, plain = state.func_id.code, state.func_id.func
    cells = [cell.cell_contents for cell in plain.__closure__ or ()]
    held = [Callable if _is_function(value) else id(value) for value in cells]
    named = [_named(getattr(kind, "layout", kind), code.co_names) for kind in state.args]
    key = id(code), id(plain.__globals__), *held, *named
    function, _ = _untyped_forms.pop(key, None) or (_translate(state), None)
    function.func_id = state.func_id
    for block in function.blocks.values() if cells else ():
        for step in block.find_insts(numba_ir.Assign):
            if isinstance(step.value, numba_ir.FreeVar):
                step.value.value = cells[step.value.index]
    yield function
    if not function.compares_functions:  # by which a branch may have been pruned
        _untyped_forms[key] = function, cells  # which keeps their ids from being used again


def _is_function(value: Any) -> bool:
    return callable(value) and not isinstance(value, type)


def _named(layout: Any, names: tuple[str, ...]) -> Any:
    """What a function can know of a layout before it is typed."""
    if not isinstance(layout, Layout):
        return layout
    entries = (entry for entry in layout.entries if entry.name in names)
    return tuple((own.name, own.kind, own.dtype, _named(own.detail, names)) for own in entries)


def _translate(state: Any) -> Any:
    untyped_passes.TranslateByteCode().run_pass(state)
    function = state.func_ir
    operands = (
        ir_utils.guard(ir_utils.get_definition, function, side)
        for block in function.blocks.values()
        for pair in block.find_exprs("binop")
        for side in (pair.lhs, pair.rhs)
    )
    held = (own.value for own in operands if isinstance(own, numba_ir.FreeVar))
    function.compares_functions = any(map(_is_function, held))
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
    function._definitions, function.assigns_once = ir_utils.build_definitions(function.blocks), True
    _prune(state)
    return function


def _save(state: Any, path: Path) -> None:
    described, texts = copy.copy(state.cr.fndesc), state.library.texts()
    described.typemap = described.calltypes = described.argtypes = None
    if plain_name(described.restype) and not _llvm.has_addresses(texts):
        write_kernel(path, pickle.dumps((described, texts, state.library.may_raise)))


def _load(state: Any, stored: bytes) -> None:
    library = Unlinked(state.targetctx)
    described, library.own_texts, library.may_raise = pickle.loads(stored)
    described.argtypes, state.return_type = tuple(state.args), described.restype
    offer(state, described, library)


def plain_name(kind: Any) -> str | None:
    """Of a type of numbers that means the same in every process. None for any other."""
    if isinstance(kind, types.BaseAnonymousTuple):
        return str(kind) if all(map(plain_name, kind)) else None
    plain = types.Number, types.Boolean, types.NoneType, types.CPointer
    return str(kind) if isinstance(kind, plain) else None


def _prune(state: Any) -> None:
    if len(state.func_ir.blocks) > 1:
        analysis.dead_branch_prune(state.func_ir, state.args)
