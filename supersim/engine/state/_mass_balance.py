"""Budgets and events: what each process has added to a total, or taken from it, so far."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from supersim.core.model import EventSource, Output, Process
from supersim.engine.backends._operations import Operation
from supersim.engine.state._batch import Batch
from supersim.engine.state._measure import measure


class MassBalance:
    """Totals are read only around the processes that declare that they write them.

    So a budget closes only if those declarations are true.
    """

    def __init__(self, batch: Batch, outputs: Mapping[str, Output]) -> None:
        self._batch, self.outputs = batch, outputs
        self.entries = {
            name: np.zeros((batch.size, *(size for _, size in output.dims)))
            for name, output in outputs.items()
        }
        #: For each process, the totals to read around it, and the flows that it adds to entries.
        self._totals: dict[str, dict[str, Output]] = defaultdict(dict)
        self._flows: dict[str, list[tuple[str, EventSource]]] = defaultdict(list)
        for name, output in outputs.items():
            for label in output.labels:
                self._totals[label][_subject(output)] = replace(output, statistic="total")
            for flow in output.flows:
                self._flows[flow.process].append((name, flow))
                for source in flow.sources if _follows_total(flow) else ():
                    budget = batch.model._recordable[f"{source}.budget"]
                    self._totals[flow.process][source] = replace(budget, statistic="total")
        #: Left by rate laws that are integrated together: by law and field, the change in SI.
        self.fluxes: dict[tuple[str, str], np.ndarray] = {}
        self._born: dict[tuple[str, str], np.ndarray | int] = {}
        #: From before the acting process: totals, and the animals whose traits it could switch.
        self._before: dict[str, np.ndarray] = {}
        self._switchable: dict[EventSource, np.ndarray] = {}

    def watches(self, processes: Sequence[str]) -> bool:
        return any(self._totals.get(process) for process in processes)

    def book(self, source: str, event: str, change: np.ndarray) -> None:
        """Enter a change in the sum of a field's SI values, or in a head count, by its name."""
        for name, total in self.outputs.items():
            if total.labels and _subject(total) == source:
                amount = change * total.measure / total.unit.scale
                self.entries[name][:, total.labels.index(event)] += amount

    def wants(self, flow: EventSource) -> bool:
        return any(flow == wanted for _, wanted in self._flows.get(flow.process, ()))

    def count(self, flow: EventSource, events: np.ndarray) -> None:
        """Enter events that no total shows."""
        for name, wanted in self._flows.get(flow.process, ()):
            if wanted == flow:
                self.entries[name] += events

    def counts_for(self, process: str) -> bool:
        return bool(self._flows.get(process))

    def begin(self, processes: Sequence[str]) -> None:
        totals = self._totals_of(processes).items()
        self._before = {source: measure(self._batch, total) for source, total in totals}
        self.fluxes.clear()
        self._born.clear()

    def _totals_of(self, processes: Sequence[str]) -> dict[str, Output]:
        return {s: total for p in processes for s, total in self._totals.get(p, {}).items()}

    def end(self, processes: Sequence[str]) -> None:
        totals, before = self._totals_of(processes), self._before
        changes: dict[tuple[str, str], np.ndarray] = {}
        for source, total in totals.items():
            writers = [label for label in total.labels if label in processes]
            shares = np.zeros((self._batch.size, len(writers)))
            for column, writer in enumerate(writers):
                if (flux := self.fluxes.get((writer, total.source))) is not None:
                    shares[:, column] += flux * total.measure / total.unit.scale
            # What the fluxes leave over is rounding. It goes to the largest.
            rest = measure(self._batch, total) - before[source] - shares.sum(axis=1)
            shares[np.arange(len(shares)), abs(shares).argmax(axis=1)] += rest
            changes |= {(writer, source): shares[:, k] for k, writer in enumerate(writers)}
            for name, output in self.outputs.items():
                if output.labels and _subject(output) == source:
                    self.entries[name][:, [*map(output.labels.index, writers)]] += shares
        for name, flow in (item for p in processes for item in self._flows.get(p, ())):
            born = self._born.get((flow.process, flow.sources[0]), 0)
            if _follows_total(flow):
                net = sum(changes[flow.process, source] for source in flow.sources)
                self.entries[name] += np.maximum(net if flow.kind == "gains" else born - net, 0)
            elif flow.kind == "births":
                self.entries[name] += born

    def note_traits(self, process: Process) -> None:
        """Before a process acts: in each record, the animals whose trait it could switch."""
        found = self._switchable = {}
        for _, flow in self._flows.get(process.name, ()):
            species, _, trait = flow.sources[0].partition(".")
            if trait:
                table = self._batch.tables[species]
                found[flow] = table["count"] * (table[trait] == (flow.kind == "losses"))

    def count_rows(self, process: Process) -> None:
        """After it has acted, while the records are still in their places."""
        self._batch.backend.wait()
        for flow, animals in self._switchable.items():
            species, _, trait = flow.sources[0].partition(".")
            if (table := self._batch.tables[species]).size == len(animals):  # or it is a release
                self.count(flow, table.sums(animals * (table[trait] == (flow.kind == "gains"))))
        flows = (flow for _, flow in self._flows.get(process.name, ()))
        for species in {flow.sources[0] for flow in flows if flow.kind in ("births", "deaths")}:
            born = process._births(self._batch, species) if hasattr(process, "_births") else 0
            self._born[process.name, species] = self._born.get((process.name, species), 0) + born


def track_mass_balance(batch: Batch, outputs: Mapping[str, Output]) -> None:
    """From now on, besides whatever the batch tracks already."""
    old = batch.mass_balance
    if outputs.keys() - (old.outputs if old else {}).keys():
        batch.mass_balance = MassBalance(batch, {**(old.outputs if old else {}), **outputs})
        batch.mass_balance.entries |= old.entries if old else {}
        batch.unbind()


def watching(batch: Batch, processes: Sequence[str], operations: Operation) -> Operation:
    """The operations of these processes, between those that enter their changes."""
    balance = batch.mass_balance
    if not (balance and (balance.watches(processes) or any(map(balance.counts_for, processes)))):
        return operations
    return [partial(balance.begin, processes), operations, partial(balance.end, processes)]


def counting_rows(batch: Batch, process: Process, operations: Operation) -> Operation:
    """As `watching`, for the events that are read from rows before any are added or removed."""
    if not ((balance := batch.mass_balance) and balance.counts_for(process.name)):
        return operations
    return [partial(balance.note_traits, process), operations, partial(balance.count_rows, process)]


def _subject(total: Output) -> str:
    return f"{total.source}.{total.trait}" if total.trait else total.source


def _follows_total(flow: EventSource) -> bool:
    return flow.kind in ("gains", "losses", "deaths") and "." not in flow.sources[0]
