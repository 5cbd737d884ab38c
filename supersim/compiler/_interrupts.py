"""Let Ctrl-C, and the end of a run, stop a compiled loop.

Python handles a signal only between its own instructions. So a loop watches one word of memory,
which a timer changes ten times a second, and calls `poll` when it has changed.
"""

from __future__ import annotations

import ctypes
import itertools
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from llvmlite import binding, ir
from numba.core import cgutils, types

from supersim.compiler._lowering import WORD, in_place, is_cuda

_SECONDS = 0.1
_SHORT_RANGE = 32  # is not watched, so that a rule which goes through one can still be vectorised
_CHECKS: ContextVar[tuple[Callable[[], object], ...]] = ContextVar("checks", default=())
#: The number of the timer that is running, or 0.
_timer, _numbers = ctypes.c_int64(), itertools.count(1)


class Abandoned(BaseException):
    """A loop was left because another thread has ended the work, and has the reason."""


@contextmanager
def stopped_by(check: Callable[[], object]) -> Iterator[None]:
    """Long loops within call `check` now and then, and end with whatever it raises."""
    token = _CHECKS.set((*_CHECKS.get(), check))
    try:
        yield
    finally:
        _CHECKS.reset(token)


def abandon_if(event: threading.Event) -> Any:
    def check() -> None:
        if event.is_set():
            raise Abandoned

    return stopped_by(check)


def poll() -> int:
    """A long loop in Python may call this too. Returns the word, which `timer` reads."""
    for check in _CHECKS.get():
        check()
    if not _timer.value:
        try:
            _timer.value = next(_numbers)
            threading.Timer(_SECONDS, _expire).start()
        except BaseException:  # Ctrl-C may come just here
            _expire()
            raise
    return _timer.value


def _expire() -> None:
    _timer.value = 0


# By name, since cached code cannot hold an address.
binding.add_symbol("supersim_timer", ctypes.addressof(_timer))
binding.add_symbol("supersim_poll", id(poll))
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_expire)


def _symbol(builder: Any, name: str, kind: Any) -> Any:
    return builder.module.globals.get(name) or ir.GlobalVariable(builder.module, kind, name)


@in_place(lambda: types.int64)
def timer(context: Any, builder: Any, signature: Any = None, args: Any = ()) -> Any:
    """`seen = timer()`, with which a compiled function begins."""
    if is_cuda(builder):
        return WORD(0)
    now = builder.load(_symbol(builder, "supersim_timer", WORD))
    return builder.select(cgutils.is_null(builder, now), WORD(-1), now)


@in_place(lambda seen, iterator: types.int64)
def watch(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """At the head of a compiled loop: `seen = watch(seen, iterator)`, with None for a `while`."""
    kind, is_long = signature.args[1], cgutils.true_bit
    is_finite = kind != types.none and "range" not in kind.name
    if is_finite or is_cuda(builder):
        return args[0]
    if isinstance(kind, types.RangeIteratorType):
        left = builder.load(context.make_helper(builder, kind, args[1]).count)
        is_long = builder.icmp_unsigned(">", left, left.type(_SHORT_RANGE))
    seen = cgutils.alloca_once_value(builder, args[0])
    with builder.if_then(is_long):
        now = builder.load_atomic(_symbol(builder, "supersim_timer", WORD), "monotonic", 8)
        with builder.if_then(builder.icmp_signed("!=", now, args[0]), likely=False):
            python = context.get_python_api(builder)
            lock = python.gil_ensure()
            poll = _symbol(builder, "supersim_poll", ir.IntType(8))
            result = python.call_function_objargs(builder.bitcast(poll, python.pyobj), ())
            python.decref(result)
            python.gil_release(lock)
            with builder.if_then(cgutils.is_null(builder, result)):
                context.call_conv.return_exc(builder)
            builder.store(timer(context, builder), seen)
    return builder.load(seen)
