"""The threads among which the chunks of a run are divided."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from contextvars import copy_context
from typing import Any, TypeVar

from supersim.compiler import Abandoned, abandon_if
from supersim.core import whole_number
from supersim.engine.backends._backend import Backend
from supersim.engine.backends._threads import ThreadedBackend
from supersim.engine.stages._tensor_stage import one_torch_thread

T = TypeVar("T")


def thread_count(threads: Any) -> int:
    """By default, one for each core."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return (cores or 1) if threads is None else whole_number(threads, "threads", 1)


class Workers:
    def __init__(self, threads: int, backend: Backend, *, uses_torch: bool) -> None:
        self.threads, self.uses_torch = threads, uses_torch
        #: For the batches at hand. That of a lone chunk shares its rows among the idle threads.
        self.backend = backend
        #: Set when the work is abandoned, so that every thread returns at its next step,
        #: or from within a long loop.
        self.stop = threading.Event()
        self._own = threading.local()

    @property
    def free(self) -> int:
        """The threads that `each` would use. Within its own work, that is only the caller's."""
        return 1 if vars(self._own) else self.threads

    def each(self, work: Callable[[T], object], items: Sequence[T]) -> None:
        """Call `work(item)` for every item. The first error ends them all."""

        if vars(self._own):
            for item in items:
                work(item)
            return

        def guarded(item: T) -> None:
            try:
                self._own.is_busy = True
                if not self.stop.is_set():
                    work(item)
            except Abandoned:
                pass
            except BaseException:
                self.stop.set()
                raise
            finally:
                vars(self._own).clear()

        self.stop.clear()
        with ExitStack() as held:
            held.enter_context(abandon_if(self.stop))
            if self.uses_torch:
                held.enter_context(one_torch_thread())
            if len(items) == 1 < self.threads:
                held.callback(setattr, self, "backend", self.backend)
                self.backend = held.enter_context(ThreadedBackend(self.threads))
            if self.threads == 1 or len(items) == 1:
                for item in items:
                    guarded(item)
                return
            pool = held.enter_context(ThreadPoolExecutor(self.threads, "supersim"))
            held.callback(self.stop.set)  # after Ctrl-C, before the pool waits for its threads
            for done in [pool.submit(copy_context().run, guarded, item) for item in items]:
                done.result()
        self.stop.clear()
