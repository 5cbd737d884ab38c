"""Budgets: how much each process has added to a total since the first record."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace

import numpy as np

from supersim.core._outputs import Output
from supersim.engine._batch import Batch
from supersim.engine._measure import measure

_NOBODY = nullcontext()


class Ledger:
    """Totals are read only around the processes that declare that they write them.

    So a budget closes only if those declarations are true.
    """

    def __init__(self, batch: Batch, budgets: Mapping[str, Output]) -> None:
        self._batch = batch
        self._totals = {name: replace(o, statistic="total") for name, o in budgets.items()}
        self.entries = {name: np.zeros((batch.size, len(o.labels))) for name, o in budgets.items()}
        #: Left by rate laws that are integrated together: by law and field, the change in SI.
        self.fluxes: dict[tuple[str, str], np.ndarray] = {}

    def book(self, source: str, event: str, change: np.ndarray) -> None:
        """Enter a change in the sum of a field's SI values, or in a head count, by its name."""
        for name, total in self._totals.items():
            if total.source == source and total.trait is None:
                amount = change * total.measure / total.unit.scale
                self.entries[name][:, total.labels.index(event)] += amount

    @contextmanager
    def watching(self, processes: Sequence[str]) -> Iterator[None]:
        acting = set(processes)
        watched = {n: o for n, o in self._totals.items() if not acting.isdisjoint(o.labels)}
        before = {name: measure(self._batch, total) for name, total in watched.items()}
        self.fluxes.clear()
        yield
        for name, total in watched.items():
            writers = [k for k, label in enumerate(total.labels) if label in acting]
            shares = np.zeros((self._batch.size, len(writers)))
            for column, k in enumerate(writers):
                if (flux := self.fluxes.get((total.labels[k], total.source))) is not None:
                    shares[:, column] += flux * total.measure / total.unit.scale
            # What the fluxes leave over is rounding. It goes to the largest.
            rest = measure(self._batch, total) - before[name] - shares.sum(axis=1)
            shares[np.arange(len(shares)), abs(shares).argmax(axis=1)] += rest
            self.entries[name][:, writers] += shares


def watching(batch: Batch, processes: Sequence[str]) -> AbstractContextManager[None]:
    return batch.ledger.watching(processes) if batch.ledger else _NOBODY
