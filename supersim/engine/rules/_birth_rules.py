"""The processes that act once for each new record."""

from collections.abc import Container, Iterable
from dataclasses import dataclass, field

from supersim.core.model import IS_NEW
from supersim.core.time import Tick
from supersim.engine.stages._stage import Stage
from supersim.engine.state._batch import Batch
from supersim.engine.state._initialisation import restore_given
from supersim.engine.state._mass_balance import watching
from supersim.engine.state._measure import note_births


@dataclass
class BirthRules:
    #: By species, in the model's order.
    stages: dict[str, list[Stage]] = field(default_factory=dict)

    def set_up(self, batch: Batch, tick: Tick, done: Container[str]) -> None:
        """Everyone is new to a process that has not been `done` before."""
        for name, stages in self.stages.items():
            for stage in stages:
                stage.prepare(batch)
            batch.tables[name][IS_NEW][:] = True
            self._run(batch, tick, name, [stage for stage in stages if stage.name not in done])

    def run_for_new(self, batch: Batch, tick: Tick, species: Iterable[str]) -> None:
        for name in species:
            if name in self.stages and batch.backend.asarray(batch.tables[name][IS_NEW]).any():
                self._run(batch, tick, name, self.stages[name])

    def _run(self, batch: Batch, tick: Tick, name: str, stages: list[Stage]) -> None:
        table, given = batch.tables[name], batch.given.pop(name, None)
        for stage in stages:
            with watching(batch, stage.processes):
                stage.act_for(batch, tick, 0.0)
                if given:
                    restore_given(table, given)
        if name in batch.births:
            note_births(batch, name, table[IS_NEW], tick.time + tick.dt)
        batch.backend.fill(table[IS_NEW], False)
