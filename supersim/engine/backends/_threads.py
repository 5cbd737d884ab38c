"""Threads that share the rows of one large batch."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextvars import copy_context
from queue import SimpleQueue
from typing import Any

from supersim.compiler import abandon_if
from supersim.engine.backends._backend import Backend

_ROWS_TO_SPLIT = 30_000  # fewer are done before another thread has woken


class ThreadedBackend(Backend):
    """Use it in a `with`. Its threads start when first needed, and each keeps to its own rows."""

    def __init__(self, threads: int) -> None:
        self._size, self._done = threads, SimpleQueue[BaseException | None]()
        self._has_failed, self.rows_to_share = threading.Event(), _ROWS_TO_SPLIT
        self._workers: list[tuple[threading.Thread, SimpleQueue[Any]]] = []

    def __enter__(self) -> ThreadedBackend:
        return self

    def __exit__(self, *exception: object) -> None:
        self._size, self.rows_to_share = 1, Backend.rows_to_share
        for thread, jobs in self._workers:
            jobs.put(None)
            thread.join()

    def threads_for(self, rows: int) -> int:
        return min(self._size, 1 + rows // _ROWS_TO_SPLIT)

    def launch(
        self, kernel: Callable[[int, int], int], rows: int, grain: int = 1, cost: int = 1
    ) -> None:
        grains = -(-rows // grain)
        parts = max(1, min(self.threads_for(rows * cost), grains))
        while len(self._workers) < parts - 1:
            jobs = SimpleQueue[Any]()
            thread = threading.Thread(
                target=copy_context().run, args=(self._work, jobs), name="supersim", daemon=True
            )
            thread.start()
            self._workers.append((thread, jobs))
        cuts = [min(rows, grains * k // parts * grain) for k in range(parts + 1)]
        self._has_failed.clear()
        for k in range(1, parts):
            self._workers[k - 1][1].put((kernel, cuts[k], cuts[k + 1]))
        try:
            kernel(0, cuts[1])
        except BaseException:
            self._has_failed.set()
            raise
        finally:
            errors = [self._done.get() for _ in range(1, parts)]
        for error in filter(None, errors):
            raise error

    def _work(self, jobs: SimpleQueue[Any]) -> None:
        with abandon_if(self._has_failed):
            for kernel, first, last in iter(jobs.get, None):
                try:
                    kernel(first, last)
                except BaseException as error:
                    self._done.put(error)
                else:
                    self._done.put(None)
