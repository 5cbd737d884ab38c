"""All that overrides Numba, or leans on its private parts. Read it first when Numba is upgraded.

Nothing here changes how another library's functions are compiled. Each part says why it is needed,
and has a test in `tests/compiler/test_numba_internals.py`.
"""

from __future__ import annotations

import gc
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from types import CodeType, ModuleType, SimpleNamespace
from typing import Any

import llvmlite.binding
import llvmlite.ir
import numba
from numba.core import analysis, compiler, typed_passes, types, untyped_passes
from numba.core.caching import NullCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.compiler_machinery import AnalysisPass, register_pass
from numba.core.serialize import dumps
from numba.core.targetconfig import ConfigStack
from numba.core.typing import templates
from numba.np.ufunc.dufunc import DUFunc

from supersim.compiler._cache import read_kernel, write_kernel

# Reference counting would make rules more than twice as slow, and CUDA has none.
OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
#: Our passes over a function's intermediate representation (IR), by when they run. Each takes the
#: state of Numba's compiler, for a CPU or for CUDA.
PASSES: dict[str, list[Callable[[Any], None]]] = {"before-inference": [], "after-inference": []}
_REWRITE_MODULES = "numba.core.rewrites.registry", "numba.cuda.core.rewrites.registry"
_signatures: dict[Any, Any] = {}


def make_callable(function: Any, options: dict[str, Any]) -> None:
    """As Numba's `register_jitable`, but the function and all that it calls get our passes."""
    options = options | {"no_cpython_wrapper": True}
    base = templates.make_overload_template(
        function, lambda *args, **keywords: function, options, strict=False, inline="never"
    )

    class Template(base):  # type: ignore[misc, valid-type]
        def generic(self, args: Any, keywords: Any) -> Any:
            with compiling():
                return super().generic(args, keywords)

    templates.infer_global(function, types.Function(Template))


@contextmanager
def compiling() -> Iterator[None]:
    """Our overrides hold only within this, when Numba's lock keeps other threads from compiling.

    The passes join Numba's rewrites because a pipeline of our own would reach neither CUDA nor a
    function that is defined within a rule.
    """
    with global_compiler_lock, ExitStack() as undo:
        if types.Function.get_call_type is not _remembered_call_type:
            types.Function.get_call_type = _remembered_call_type
            undo.callback(delattr, types.Function, "get_call_type")
            for module in filter(None, map(sys.modules.get, _REWRITE_MODULES)):
                for stage in PASSES:
                    rewrites = module.rewrite_registry.rewrites[stage]
                    rewrites.append(_as_rewrite(stage))
                    undo.callback(rewrites.remove, rewrites[-1])
            if gc.isenabled():  # Python would look for garbage a hundred times a kernel
                gc.disable()
                undo.callback(gc.enable)
        yield


def _as_rewrite(stage: str) -> Callable[[Any], Any]:
    def run(state: Any) -> Any:
        # An inner function on its way to being inlined has no `args`, and is treated there.
        for each in PASSES[stage] if getattr(state, "args", None) is not None else ():
            each(state)
        return SimpleNamespace(match=lambda *block: False)

    return run


def _remembered_call_type(self: Any, context: Any, args: Any, keywords: Any) -> Any:
    """Numba tries every template of `+` in turn at each use, and in each round of inference."""
    resolve, flags = types.functions.BaseFunction.get_call_type, ConfigStack.top_or_none()
    if keywords or not flags or not all(kind.is_precise() for kind in args):
        return resolve(self, context, args, keywords)
    key = self, context, tuple(args), str(flags._values)
    if key not in _signatures:
        signature = resolve(self, context, args, keywords)
        _signatures[key] = signature, self._impl_keys[signature.args]
    signature, self._impl_keys[signature.args] = _signatures[key]
    return signature


def ir_classes(function: Any) -> ModuleType:
    """The module that defines a function's IR. CUDA has its own."""
    return sys.modules[type(function).__module__]


def definition(function: Any, variable: Any) -> Any:
    """What is assigned to a variable of the IR, or None if it is assigned to more than once."""
    try:
        return function.get_definition(variable)
    except KeyError:
        return None


def note_changes(function: Any) -> None:
    """A pass that changes assignments must call this, or later passes would see the old ones."""
    function._definitions.clear()
    for block in function.blocks.values():
        for statement in block.find_insts(ir_classes(function).Assign):
            function._definitions.setdefault(statement.target.name, []).append(statement.value)


def loop_heads(function: Any) -> set[int]:
    return set(analysis.compute_cfg_from_blocks(function.blocks).loops())


def untyped_blocks(function: Any) -> list[tuple[int, list[Any], list[int], set[str]]]:
    """Each block's label, statements, predecessors and live variables, in the order of the flow."""
    blocks = compiler.run_frontend(function).blocks
    graph = analysis.compute_cfg_from_blocks(blocks)
    live = analysis.compute_live_map(graph, blocks, *analysis.compute_use_defs(blocks))
    return [
        (k, blocks[k].body, sorted(way for way, _ in graph.predecessors(k)), live[k])
        for k in graph.topo_order()
    ]


def hint_next_loop(builder: Any, name: str, value: int) -> None:
    """LLVM reads such a hint from a loop's jump back, which must be the next that Numba writes."""
    module = builder.module

    def jump_back(target: Any) -> Any:
        del builder.branch
        loop = llvmlite.ir.MDValue(module, [], str(len(module.metadata)))
        loop.operands = loop, module.add_metadata([name, llvmlite.ir.IntType(32)(value)])
        jump = builder.branch(target)
        jump.set_metadata("llvm.loop", loop)
        return jump

    builder.branch = jump_back


@register_pass(mutates_CFG=False, analysis_only=True)
class _AfterInference(AnalysisPass):
    """Our passes alone, in place of all Numba's rewrites."""

    _name = "supersim_after_inference"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        _as_rewrite("after-inference")(state)
        return False


class HelperPipeline(compiler.Compiler):
    """For a function that is only ever linked into kernels. It cannot print or make arrays.

    Numba would optimise it and make machine code of it, though the kernel does all that again. It
    would also look for array expressions to fuse, and for inner functions to inline.
    """

    def define_pipelines(self) -> list[Any]:
        self.state.library = _ForLinking(self.state.targetctx.codegen(), "helper")
        (pipeline,) = super().define_pipelines()
        dropped = [typed_passes.AnnotateTypes]
        if not any(isinstance(c, CodeType) for c in self.state.func_id.code.co_consts):
            dropped.append(untyped_passes.InlineClosureLikes)
        pipeline.passes = [
            (_AfterInference if each is typed_passes.NopythonRewrites else each, description)
            for each, description in pipeline.passes
            if each not in dropped
        ]
        pipeline.finalize()
        return [pipeline]


class _ForLinking(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        # Numba would build a whole pipeline of passes for each declaration too.
        defined = [function for function in module.functions if not function.is_declaration]
        super()._optimize_functions(SimpleNamespace(functions=defined))

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0

    @property
    def codegen(self) -> Any:
        return SimpleNamespace(set_env=lambda *given: None) if self._finalized else self._codegen


def use_kernel_cache(dispatcher: Any, key: str) -> None:
    """Numba's own cache needs a source file, misses changes in others, and has no checksum.

    `key` must identify the jitted function and all that it depends on.
    """
    dispatcher._cache = _KernelCache(key)


@dataclass
class _KernelCache(NullCache):
    key: str

    def load_overload(self, signature: Any, context: Any) -> Any:
        if (stored := read_kernel(self._full_key(signature, context))) is None:
            return None
        symbols, parts = pickle.loads(stored)
        if not all(map(llvmlite.binding.address_of_symbol, symbols)):
            context.refresh()  # which is slow, since it imports all that Numba can compile
        return compiler.CompileResult._rebuild(context, *parts)

    def save_overload(self, signature: Any, result: Any) -> None:
        if not result.library.has_dynamic_globals:  # addresses, as of a large array
            module = result.library._final_module
            external = (
                v for v in (*module.functions, *module.global_variables) if v.is_declaration
            )
            symbols = [value.name for value in external if not value.name.startswith("llvm.")]
            key = self._full_key(signature, result.target_context)
            write_kernel(key, dumps((symbols, result._reduce())))

    def _full_key(self, signature: Any, context: Any) -> str:
        return f"{self.key}|{signature}|{context.codegen().magic_tuple()}"


def python_function(value: Any) -> Any:
    """The function behind a user's `numba.njit` or `numba.vectorize`, or else the value itself.

    It is compiled again from that, since the original keeps the globals that it first saw.
    """
    return getattr(value._dispatcher if isinstance(value, DUFunc) else value, "py_func", value)


def native_address(dispatcher: Any) -> int:
    """Of a compiled function's one form, which takes its arguments in Numba's own way."""
    (result,) = dispatcher.overloads.values()
    return result.library.get_pointer_to_function(result.fndesc.llvm_func_name)


def has_fixed_signatures(dispatcher: Any) -> bool:
    return not dispatcher._can_compile


def ufunc_signatures(value: Any) -> tuple[Any, ...] | None:
    """Those that were given to `numba.vectorize`, or None if the value did not come from it."""
    if not isinstance(value, DUFunc):
        return None
    return tuple(value._dispatcher.overloads) if value._frozen else ()


@dataclass(eq=False)
class LazyUfunc:
    """`numba.vectorize`, put off until a kernel is compiled, which a cached one never is."""

    function: Any
    signatures: tuple[Any, ...]

    @cached_property
    def _numba_type_(self) -> Any:
        ufunc = self._ufunc = numba.vectorize(list(self.signatures))(self.function)
        return ufunc._dispatcher.targetdescr.typing_context.resolve_value_type(ufunc)
