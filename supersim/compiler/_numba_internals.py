"""With the other `_numba` modules, all that overrides Numba or leans on its private parts.

Read them first when Numba is upgraded. Nothing in them changes how another library's functions are
compiled. Each part says why it is needed, and has a test in `test_numba_internals.py`.
"""

from __future__ import annotations

import ctypes
import gc
import pickle
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache, partial
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import llvmlite.binding
import llvmlite.ir
import numba
from numba.core import analysis, base, compiler, types
from numba.core.caching import NullCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.environment import lookup_environment
from numba.core.registry import cpu_target
from numba.core.serialize import dumps
from numba.core.typing import templates
from numba.np.ufunc.dufunc import DUFunc

from supersim.compiler import _numba_typing
from supersim.compiler._cache import kernel_path, read_kernel, write_kernel
from supersim.compiler._numba_pipeline import PASSES, HelperPipeline, LinkedPipeline

# Reference counting would make rules more than twice as slow, and CUDA has none.
OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
#: Of every kernel: (frame, first, last).
SIGNATURE = types.int64(types.int64[::1], types.int64, types.int64)
#: Seconds that LLVM's thread waits for the interpreter's lock after each call. Python's is 0.005.
_SWITCH_INTERVAL = 0.0003
_REWRITE_MODULES = "numba.core.rewrites.registry", "numba.cuda.core.rewrites.registry"


def make_callable(function: Any, options: dict[str, Any]) -> None:
    """As Numba's `register_jitable`, but the function and all that it calls get our passes."""
    options = {"no_cpython_wrapper": True, "pipeline_class": LinkedPipeline} | options
    overload = templates.make_overload_template(
        function, lambda *args, **keywords: function, options, strict=False, inline="never"
    )

    class Template(overload):  # type: ignore[misc, valid-type]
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
        if "get_call_type" not in vars(types.Function):
            for owner, name, ours in _OVERRIDES:
                undo.enter_context(_overridden(owner, name, ours))
            undo.callback(sys.setswitchinterval, interval := sys.getswitchinterval())
            sys.setswitchinterval(min(interval, _SWITCH_INTERVAL))
            for module in filter(None, map(sys.modules.get, _REWRITE_MODULES)):
                for stage in PASSES:
                    rewrites = module.rewrite_registry.rewrites[stage]
                    rewrites.append(_as_rewrite(stage))
                    undo.callback(rewrites.remove, rewrites[-1])
            if gc.isenabled():  # Python would look for garbage a hundred times a kernel
                gc.disable()
                undo.callback(gc.enable)
        yield


@contextmanager
def _overridden(owner: Any, name: str, value: Any) -> Iterator[None]:
    original = vars(owner).get(name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        delattr(owner, name) if original is None else setattr(owner, name, original)


def _as_rewrite(stage: str) -> Callable[[Any], Any]:
    def run(state: Any) -> Any:
        # An inner function on its way to being inlined has no `args`, and is treated there.
        for each in PASSES[stage] if getattr(state, "args", None) is not None else ():
            each(state)
        return SimpleNamespace(match=lambda *block: False)

    return run


def _jit_for_linking(self: Any) -> Any:
    """Numba writes `min`, `int` and the like in Python, and would make machine code of each."""
    jit, is_numbas = _numbas_jit(self), str(self._overload_func.__module__).startswith("numba.")
    if is_numbas and self.context is cpu_target.typing_context:
        return partial(jit, pipeline_class=LinkedPipeline)
    return jit


_numbas_jit = templates._OverloadFunctionTemplate._get_jit_decorator
_OVERRIDES: list[tuple[Any, str, Any]] = [
    *_numba_typing.OVERRIDES,
    (templates._OverloadFunctionTemplate, "_get_jit_decorator", _jit_for_linking),
    # It reads an implementation's signature at each use.
    (base, "_has_loc", lru_cache(1024)(base._has_loc)),
    # It asks LLVM, which may be busy, for each new module.
    (llvmlite.binding, "get_process_triple", cache(llvmlite.binding.get_process_triple)),
]


def ir_classes(function: Any) -> ModuleType:
    """The module that defines a function's IR. CUDA has its own."""
    return sys.modules[type(function).__module__]


def definition(function: Any, variable: Any) -> Any:
    """What is assigned to a variable of the IR, or None if it is assigned to more than once."""
    try:
        return function.get_definition(variable)
    except KeyError:
        return None


def definitions(function: Any, variable: Any) -> list[Any]:
    """All that is assigned to a variable of the IR."""
    return function._definitions.get(variable.name, [])


def constant(function: Any, variable: Any) -> Any:
    """The value of a constant, a global or a module's attribute. Otherwise None."""
    ir, found = ir_classes(function), definition(function, variable)
    if isinstance(found, ir.Expr) and found.op == "getattr":
        owner = constant(function, found.value)
        return getattr(owner, found.attr, None) if isinstance(owner, ModuleType) else None
    return found.value if isinstance(found, ir.Const | ir.Global | ir.FreeVar) else None


def note_changes(function: Any) -> None:
    """A pass that changes assignments must call this, or later passes would see the old ones."""
    function._definitions.clear()
    for block in function.blocks.values():
        for statement in block.find_insts(ir_classes(function).Assign):
            function._definitions.setdefault(statement.target.name, []).append(statement.value)


def loops(function: Any) -> dict[int, set[int]]:
    """The labels of the blocks in each loop, by that of its head."""
    found = analysis.compute_cfg_from_blocks(function.blocks).loops()
    return {head: loop.body for head, loop in found.items()}


def in_every_turn(function: Any, head: int) -> set[int]:
    """The labels of the blocks that a loop is sure to pass before it comes back to its head."""
    graph = analysis.compute_cfg_from_blocks(function.blocks)
    ends = graph.loops()[head].body.intersection(label for label, _ in graph.predecessors(head))
    return set.intersection(*(graph.dominators()[label] for label in ends))


def in_every_call(function: Any) -> set[int]:
    """The labels of the blocks that a function is sure to pass, if each of its loops turns."""
    graph = analysis.compute_cfg_from_blocks(function.blocks)
    ends = [graph.dominators()[label] for label in graph.exit_points()]
    sure: set[int] = set.intersection(*ends) if ends else set()
    for head in graph.topo_order():
        if head in sure and head in graph.loops():
            sure |= in_every_turn(function, head)
    return sure


def untyped_blocks(function: Any) -> list[tuple[int, list[Any], list[int], set[str]]]:
    """Each block's label, statements, predecessors and live variables, in the order of the flow."""
    blocks = compiler.run_frontend(function).blocks
    graph = analysis.compute_cfg_from_blocks(blocks)
    live = analysis.compute_live_map(graph, blocks, *analysis.compute_use_defs(blocks))
    return [
        (k, blocks[k].body, sorted(way for way, _ in graph.predecessors(k)), live[k])
        for k in graph.topo_order()
    ]


def hint_next_loop(builder: Any, name: str, *values: int) -> None:
    """LLVM reads such a hint from a loop's jump back, which must be the next that Numba writes."""
    module = builder.module

    def jump_back(target: Any) -> Any:
        del builder.branch
        loop = llvmlite.ir.MDValue(module, [], str(len(module.metadata)))
        loop.operands = loop, module.add_metadata([name, *map(llvmlite.ir.IntType(32), values)])
        jump = builder.branch(target)
        jump.set_metadata("llvm.loop", loop)
        return jump

    builder.branch = jump_back


def llvm_texts(function: Callable[..., int]) -> tuple[str, list[str]]:
    """The symbol of a kernel's function, and LLVM's texts of it and of all that it calls."""
    options = OPTIONS | {"no_cpython_wrapper": True, "pipeline_class": HelperPipeline}
    context = cpu_target.target_context
    with compiling(), ExitStack() as undo:
        context.refresh()
        for own in context, context.typing_context:
            undo.enter_context(_overridden(type(own), "load_additional_registries", _read_again))
        dispatcher = numba.njit(SIGNATURE, **options)(function)
        (result,) = dispatcher.overloads.values()
        return result.fndesc.mangled_name, result.library.texts()


def _read_again(context: Any) -> None:
    """Before each function, Numba would run thirty imports in search of more registries."""
    for registry in list(context._registries):
        context.install_registry(registry)


def target_machine() -> Any:
    return cpu_target.target_context.codegen()._tm


@cache
def processor() -> str:
    return str(cpu_target.target_context.codegen().magic_tuple())


def environments(names: Iterable[str]) -> list[Any]:
    """The Python objects that compiled code needs in order to print."""
    return [found for found in map(lookup_environment, names) if found is not None]


def load_object(code: bytes, symbol: str, imports: Iterable[str], needed: Iterable[Any]) -> int:
    """Give Numba's linker an object file and its `environments`. Returns a symbol's address."""
    with global_compiler_lock:
        context = cpu_target.target_context
        _define(imports, context)
        engine = context.codegen()._engine
        engine._ee.add_object_file(llvmlite.binding.ObjectFileRef.from_data(code))
        with _plain_mathematics():
            engine.finalize_object()
        for environment in needed:
            context.codegen().set_env(environment.env_name, environment)
        return engine.get_function_address(symbol)


@contextmanager
def _plain_mathematics() -> Iterator[None]:
    """On Linux, Numba reaches these through glibc's oldest wrappers, which double their time."""
    with ExitStack() as undo:
        for name in ("exp", "log", "pow") if sys.platform == "linux" else ():
            if own := getattr(ctypes.CDLL(None), name, None):
                numbas = llvmlite.binding.address_of_symbol(name)
                undo.callback(llvmlite.binding.add_symbol, name, numbas)
                llvmlite.binding.add_symbol(name, ctypes.cast(own, ctypes.c_void_p).value)
        yield


def _define(symbols: Iterable[str], context: Any) -> None:
    if not all(map(llvmlite.binding.address_of_symbol, symbols)):
        context.refresh()  # which is slow, since it imports all that Numba can compile


def use_kernel_cache(dispatcher: Any, key: str) -> None:
    """Numba's own cache needs a source file, misses changes in others, and has no checksum.

    `key` must identify the jitted function and all that it depends on.
    """
    dispatcher._cache = _KernelCache(key)


@dataclass
class _KernelCache(NullCache):
    key: str

    def load_overload(self, signature: Any, context: Any) -> Any:
        if (stored := read_kernel(self._path(signature))) is None:
            return None
        symbols, parts = pickle.loads(stored)
        _define(symbols, context)
        return compiler.CompileResult._rebuild(context, *parts)

    def save_overload(self, signature: Any, result: Any) -> None:
        if not result.library.has_dynamic_globals:  # addresses, as of a large array
            module = result.library._final_module
            external = (
                v for v in (*module.functions, *module.global_variables) if v.is_declaration
            )
            symbols = [value.name for value in external if not value.name.startswith("llvm.")]
            write_kernel(self._path(signature), dumps((symbols, result._reduce())))

    def _path(self, signature: Any) -> Path:
        return kernel_path(f"{self.key}|{signature}|{processor()}")


def python_function(value: Any) -> Any:
    """The function behind a user's `numba.njit` or `numba.vectorize`, or else the value itself.

    It is compiled again from that, since the original keeps the globals that it first saw.
    """
    return getattr(value._dispatcher if isinstance(value, DUFunc) else value, "py_func", value)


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
