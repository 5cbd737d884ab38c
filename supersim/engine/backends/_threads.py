"""Threads that share the rows of one large batch.

Waking a thread takes as long as a pass over ten thousand rows. So after a pass each worker watches
its *slot* of memory for a while, in compiled code, and sleeps only if no other pass comes.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from contextvars import copy_context
from functools import cached_property, partial
from queue import SimpleQueue
from typing import Any

import numpy as np

from supersim.compiler import Kernel, abandon_if, acquire, bind, call_kernel, jitable, release, take
from supersim.engine.backends._backend import Backend

_ROWS_TO_SPLIT = 8_000  # fewer gain less than moving them between the cores' caches costs
_LOOKS = 20_000  # at a slot before sleeping, which is about half a millisecond
_SLOT = 16  # words, so that no two slots share a line of the cache
_STATE, _FUNCTION, _FRAME, _FIRST, _LAST, _IS_AWAKE = range(6)
_POSTED, _FREE, _TAKEN, _RECALLED = -1, 0, 1, 2
_BEGIN, _WAIT, _GIVE_UP = range(3)


class ThreadedBackend(Backend):
    """Use it in a `with`. Its threads start when first needed, and each keeps to its own rows."""

    def __init__(self, threads: int) -> None:
        self._size, self.rows_to_share = threads, _ROWS_TO_SPLIT
        self._slots = np.zeros((threads, _SLOT), np.int64)  # the first is the caller's
        self._has_failed, self._errors = threading.Event(), list[BaseException]()
        self._workers: list[tuple[threading.Thread, SimpleQueue[Any]]] = []

    def __enter__(self) -> ThreadedBackend:
        return self

    def __exit__(self, *exception: object) -> None:
        self._size, self.rows_to_share, self._slots[:, _STATE] = 1, Backend.rows_to_share, _RECALLED
        for thread, jobs in self._workers:
            jobs.put(None)
            thread.join()

    def threads_for(self, rows: int) -> int:
        return min(self._size, 1 + rows // _ROWS_TO_SPLIT)

    def launch(
        self, kernel: Callable[[int, int], int], rows: int, grain: int = 1, cost: int = 1
    ) -> None:
        grains = -(-rows // grain)
        if (parts := min(self.threads_for(rows * cost), grains)) <= 1:
            kernel(0, rows)
            return
        while len(self._workers) < parts - 1:
            self._start_worker()
        cuts = [min(rows, grains * k // parts * grain) for k in range(parts + 1)]
        try:
            if isinstance(kernel, Kernel) and kernel.frame_address:
                self._share_compiled((kernel.function.address, kernel.frame_address), cuts)
            else:
                self._share_function(kernel, cuts)
        finally:
            errors, self._errors = self._errors, []
        for error in errors:
            raise error

    def _share_compiled(self, addresses: tuple[int, int], cuts: list[int]) -> None:
        slots, parts, (lead, work) = self._slots, len(cuts) - 1, self._kernels
        for k in range(parts):
            slots[k, _FUNCTION : _LAST + 1] = *addresses, cuts[k], cuts[k + 1]
            if k and not slots[k, _IS_AWAKE]:
                slots[k, _IS_AWAKE] = 1
                self._workers[k - 1][1].put(partial(self._watch, work, k))
        try:
            stage = _BEGIN
            while not lead(stage, parts):
                time.sleep(1e-4)
                stage = _WAIT
        except BaseException:
            self._has_failed.set()
            while not lead(_GIVE_UP, parts):
                time.sleep(1e-3)
            self._has_failed.clear()
            raise

    def _watch(self, work: Kernel, k: int) -> None:
        try:
            work(k)
        except BaseException as error:
            self._errors.append(error)
            self._slots[k, _STATE] = _FREE
        self._slots[k, _IS_AWAKE] = 0

    @cached_property
    def _kernels(self) -> list[Kernel]:
        return [bind(body, slots=self._slots) for body in (_lead, _work)]

    def _share_function(self, function: Callable[[int, int], int], cuts: list[int]) -> None:
        done = SimpleQueue[None]()

        def part(k: int) -> None:
            try:
                function(cuts[k], cuts[k + 1])
            except BaseException as error:
                self._errors.append(error)
            done.put(None)

        self._slots[:, _STATE] = _RECALLED
        for k in range(1, len(cuts) - 1):
            self._workers[k - 1][1].put(partial(part, k))
        try:
            function(0, cuts[1])
        except BaseException:
            self._has_failed.set()
            raise
        finally:
            for _ in cuts[2:]:
                done.get()
            self._has_failed.clear()

    def _start_worker(self) -> None:
        def work() -> None:
            with abandon_if(self._has_failed):
                for job in iter(jobs.get, None):
                    job()

        jobs = SimpleQueue[Any]()
        context = copy_context()
        thread = threading.Thread(target=context.run, args=(work,), name="supersim", daemon=True)
        thread.start()
        self._workers.append((thread, jobs))


@jitable
def _do(k: Any, slot: int) -> None:
    job = k.slots
    call_kernel(job[slot + _FUNCTION], job[slot + _FRAME], job[slot + _FIRST], job[slot + _LAST])


def _lead(k: Any, stage: int, parts: int) -> int:
    """Do the first part and any that no worker has begun, and wait a while for the others.

    Returns whether all are done.
    """
    if stage == _BEGIN:
        for part in range(1, parts):
            release(k.slots, part * _SLOT, _POSTED)
        _do(k, 0)
    for part in range(1, parts):
        if take(k.slots, part * _SLOT, _FREE) and stage != _GIVE_UP:
            _do(k, part * _SLOT)
    looks = 0
    for part in range(1, parts):
        while acquire(k.slots, part * _SLOT) == _TAKEN:
            looks += 1
            if looks > _LOOKS:
                return 0
    return 1


def _work(k: Any, part: int, last: int) -> int:
    slot, looks = part * _SLOT, 0
    while looks < _LOOKS:
        state = acquire(k.slots, slot)
        looks += _LOOKS if state == _RECALLED else 1
        if state == _POSTED and take(k.slots, slot, _TAKEN):
            _do(k, slot)
            release(k.slots, slot, _FREE)
            looks = 0
    return 0
