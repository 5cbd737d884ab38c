"""LLVM's half of a compilation: link a kernel's texts, optimise them, and make an object file.

It takes a thread of its own, since it needs no interpreter's lock. So Numba can meanwhile go on to
the next kernel.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

from llvmlite import binding
from numba import config

from supersim.compiler._lane_calls import VARIANT

T = TypeVar("T")
_NAME = r'@"?([^"(, ]+)'
#: The work that was begun last, if any.
_latest: list[Future[Any]] = []


class ObjectFile(NamedTuple):
    code: bytes
    #: The symbols that the process must define, and those of the environments that it reads.
    imports: list[str]
    environments: list[str]


def object_file(symbol: str, texts: Sequence[str], machine: Any) -> ObjectFile:
    module = optimised(symbol, texts, machine)
    text = str(module)
    for name in re.findall(rf"^define linkonce_odr .*?{_NAME}", text, re.M):
        module.get_function(name).linkage = "internal"  # another process may have used its name
    imports = re.findall(rf"^declare .*?{_NAME}", text, re.M)
    imports += re.findall(rf'^{_NAME}"? = external ', text, re.M)
    return ObjectFile(
        machine.emit_object(module),
        [name for name in imports if not name.startswith("llvm.")],
        sorted(set(re.findall(r"load ptr, ptr @(_ZN08NumbaEnv\w+)", text))),
    )


def has_addresses(texts: Sequence[str]) -> bool:
    """Whether they hold addresses in this process, as of a large array, and so cannot be kept."""
    return any("numba.dynamic.globals" in text or ".numba.unresolved" in text for text in texts)


def optimised(symbol: str, texts: Sequence[str], machine: Any) -> Any:
    """By the passes that Numba uses. Without the first round, rules ran up to twice as slowly."""
    module = linked(texts, machine)
    module.get_function(symbol).linkage = "external"
    builder = _pass_builder(machine, 0)
    passes = builder.getModulePassManager()  # which only inlines
    passes.add_loop_rotate_pass()
    passes.add_instruction_combine_pass()
    passes.add_jump_threading_pass()
    passes.run(module, builder)
    builder = _pass_builder(machine, config.OPT)
    builder.getModulePassManager().run(module, builder)
    if variants := [function for function in module.functions if function.name.endswith(VARIANT)]:
        for function in variants:
            function.linkage = "internal"
        passes = binding.create_new_module_pass_manager()
        passes.add_always_inliner_pass()
        passes.add_global_dead_code_eliminate_pass()
        passes.run(module, _pass_builder(machine, 0))
    return module


def linked(texts: Sequence[str], machine: Any) -> Any:
    """Each text must come after one that calls it."""
    module = _simplified(texts[0], machine).clone()
    for text in texts[1:]:
        module.link_in(_simplified(text, machine), preserve=True)
    return module


@lru_cache(256)
def _simplified(text: str, machine: Any) -> Any:
    module = binding.parse_assembly(text)
    module.verify()
    for name in re.findall(rf"^define .*?{_NAME}", text, re.M):
        builder = _pass_builder(machine, config.OPT)  # which serves only one run
        builder.getFunctionPassManager().run(module.get_function(name), builder)
    return module


def _pass_builder(machine: Any, level: int) -> Any:
    options = binding.create_pipeline_tuning_options(speed_level=int(level))
    options.loop_vectorization = bool(level and config.LOOP_VECTORIZE)
    options.slp_vectorization = bool(level and config.SLP_VECTORIZE)
    return binding.create_pass_builder(machine, options)


def in_background(work: Callable[..., T], *arguments: Any) -> Callable[[], T]:
    """Begin work on a thread that ends with it. Returns a function that waits for the result."""

    def in_turn(earlier: list[Future[Any]]) -> T:
        wait(earlier)
        return work(*arguments)

    pool = ThreadPoolExecutor(1, "supersim-llvm")
    try:
        _latest[:] = [future := pool.submit(in_turn, _latest.copy())]
    except RuntimeError:  # Python is ending, or the system has no thread to spare
        result = work(*arguments)
        return lambda: result
    finally:
        pool.shutdown(wait=False)
    return future.result


if hasattr(os, "register_at_fork"):  # a child has none of its parent's threads
    os.register_at_fork(before=lambda: wait(_latest))
