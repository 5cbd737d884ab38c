"""The processes that act once for each new record."""

from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from supersim.core.model import IS_NEW
from supersim.core.time import Tick
from supersim.engine.backends._operations import Operation, When
from supersim.engine.stages._stage import Stage
from supersim.engine.state._batch import Batch
from supersim.engine.state._initialisation import restore_given
from supersim.engine.state._mass_balance import watching
from supersim.engine.state._measure import note_births
from supersim.engine.state._words import fill_words, flag_any


@dataclass(eq=False)
class BirthRules:
    #: By species, in the model's order.
    stages: dict[str, list[Stage]] = field(default_factory=dict)

    def set_up(self, batch: Batch, tick: Tick, done: Container[str]) -> None:
        """Everyone is new to a process that has not been `done` before."""
        for name, stages in self.stages.items():
            for stage in stages:
                stage.prepare(batch)
            batch.tables[name][IS_NEW][:] = True
            batch.run(_acting, tick, name, tuple(s for s in stages if s.name not in done), True)

    def run_for_new(self, batch: Batch, tick: Tick, species: Iterable[str]) -> None:
        """Between steps."""
        batch.driver.start(tick)
        batch.run(self.for_new, tick._replace(time=0.0), tuple(species), True)

    def for_new(
        self, batch: Batch, tick: Tick, species: Iterable[str], are_released: bool
    ) -> Iterator[Operation]:
        for name in sorted(self.stages.keys() & species):
            flag, check = batch.bound(("any new", name), _any_new, name)
            yield [check, When(flag, _acting(batch, tick, name, self.stages[name], are_released))]


def _any_new(batch: Batch, name: str) -> tuple[np.ndarray, Operation]:
    table, flag = batch.tables[name], batch.zeros(1, np.int64)
    return flag, flag_any(flag, table.storage(IS_NEW), table.starts)


def _acting(
    batch: Batch, tick: Tick, name: str, stages: Sequence[Stage], are_released: bool
) -> Iterator[Operation]:
    table = batch.tables[name]

    def restore() -> None:
        if given := batch.given.get(name):
            restore_given(table, given)

    for stage in stages:
        yield watching(
            batch, stage.processes, [stage.acting(batch, tick, 0.0), [restore] * are_released]
        )
    if are_released:
        yield partial(batch.given.pop, name, None)
    if name in batch.births:
        yield lambda: note_births(
            batch, name, table[IS_NEW], batch.driver.time + tick.time + tick.dt
        )
    yield batch.bound(
        ("none new", name), lambda _: fill_words(table.storage(IS_NEW), 0, table.starts)
    )
