"""Take a chunk's records as their times come: in Python, or many at a time in the driver."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from supersim.compiler import bind
from supersim.engine.backends._operations import Operation, When
from supersim.engine.loop._observer import Observer
from supersim.engine.output._recorder import Recorder
from supersim.engine.output._stores import Chunk
from supersim.engine.state._batch import Batch
from supersim.engine.state._measure import as_map, statistic

_BUFFER_WORDS = 2**17
_FEW_RECORDS = 16  # are not worth the kernels that would take them


def record_observer(recorder: Recorder, batch: Batch, chunk: Chunk) -> "RecordObserver":
    """It has already taken the record that is due now, if one is."""
    plain = RecordObserver(recorder, chunk)
    plain.look(batch)
    outputs = recorder.outputs.values()
    words = batch.size * (1 + sum(math.prod(size for _, size in o.dims) for o in outputs))
    room = min(len(recorder.times) - chunk.records, _BUFFER_WORDS // words)
    is_simple = all(output.statistic in ("total", "mean", "values") for output in outputs)
    if is_simple and room > _FEW_RECORDS and batch.model._dt and not batch.backend.is_fine_grained:
        return _Buffered(recorder, batch, chunk, room)
    return plain


class RecordObserver(Observer):
    def __init__(self, recorder: Recorder, chunk: Chunk) -> None:
        self._recorder, self._chunk = recorder, chunk
        self.due = recorder.times.item(chunk.records)

    def look(self, batch: Batch) -> bool:
        times, chunk = self._recorder.times, self._chunk
        while self.due <= batch.time:
            self._recorder.take(batch, chunk)
            self.due = times.item(chunk.records) if chunk.records < len(times) else math.inf
        return False

    def flush(self, batch: Batch) -> None:
        """Hand the store whatever it still holds."""


class _Buffered(RecordObserver):
    def __init__(self, recorder: Recorder, batch: Batch, chunk: Chunk, room: int) -> None:
        super().__init__(recorder, chunk)
        steps, self.due, self._room = batch.model._steps, math.inf, room
        #: The steps after which it records, and then one that never comes.
        self._steps = np.r_[steps.numbers(recorder.times[chunk.records :]), -1]
        self._taken, self._held, self._is_due, self._is_full = np.zeros((4, 1), np.int64)
        self._failed = np.zeros((room, batch.size), np.int64)
        self._buffers: dict[str, np.ndarray] = {}

    def operations(self, batch: Batch) -> Iterator[Operation]:
        counts = {"taken": self._taken, "held": self._held, "room": self._room}
        flags = {"is_due": self._is_due, "is_full": self._is_full}
        yield bind(_is_due, step=batch.driver.step, steps=self._steps, **counts, **flags)
        taking: list[Operation] = [self._keeping(self._failed, batch.failed)]
        for name, output in self._recorder.outputs.items():
            is_map = output.statistic == "values"
            values, summing = (
                (batch.fields[output.source], []) if is_map else statistic(batch, output)
            )
            if name not in self._buffers:
                self._buffers[name] = np.zeros((self._room, *values.shape))
            taking += summing, self._keeping(self._buffers[name], values)
        yield When(self._is_due, [taking, When(self._is_full, lambda: self.flush(batch))])

    def _keeping(self, buffer: np.ndarray, values: np.ndarray) -> Operation:
        to, source = buffer.view(np.int64), values.view(np.int64)
        return bind(_keep, to=to, source=source, size=values.size, held=self._held)

    def flush(self, batch: Batch) -> None:
        held, self._held[0] = self._held.item(), 0
        for name, buffer in self._buffers.items() if held else ():
            values, output = buffer[:held], self._recorder.outputs[name]
            if output.statistic == "values":
                maps = as_map(batch, output, values.reshape(-1, *values.shape[2:]))
                values = maps.reshape(values.shape)
            failed = self._failed[:held] if batch.reasons else None
            self._recorder.put(name, self._chunk, values, failed)
        self._chunk.records += held


def _is_due(k: Any, first: int, last: int) -> int:
    if k.step[0] + 1 == k.steps[k.taken[0]]:
        k.taken[0], k.held[0] = k.taken[0] + 1, k.held[0] + 1
        k.is_due[0], k.is_full[0] = 1, k.held[0] == k.room
    return 0


def _keep(k: Any, first: int, last: int) -> int:
    begin = (k.held[0] - 1) * k.size
    for i in range(k.size):
        k.to[begin + i] = k.source[i]
    return 0
