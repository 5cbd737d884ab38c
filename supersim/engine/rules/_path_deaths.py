"""Count those who die on their way, as the kills of a `Crossing` or a `PathRisk`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from supersim.core._errors import ModelError
from supersim.core.model._outputs import EventSource
from supersim.core.model._state import PATH_RISK
from supersim.engine.rules._lines import line_processes
from supersim.engine.state._batch import Batch
from supersim.engine.state._table import Table


def path_deaths(batch: Batch, table: Table) -> tuple[dict[str, Any], Callable[[], None] | None]:
    """What `die_on_path` writes to, and if the mass balance wants any of it, what enters it there.

    Each record has a tally for each cause, so that threads share none. The first cause is the
    risk of the path, and the others are the kinds of line.
    """
    model, name, balance = batch.model, table.species.name, batch.mass_balance
    writers = (p for p in model.processes if name + PATH_RISK in model._declarations[p.name].writes)
    risks = [p.name for p in writers if "kills" in p._named_events()]
    causes = [[EventSource(process, "kills", (name,)) for process in risks]]
    for process in line_processes(model, name):
        causes += [
            [EventSource(process.name, word, (name,)) for word in process._words(kind)]
            for kind in process._lines
        ]
    flows = ((cause, flow) for cause, own in enumerate(causes) for flow in own)
    if not (balance and (wanted := [pair for pair in flows if balance.wants(pair[1])])):
        return {"causes": 0, "killed": np.zeros(1, np.int64)}, None
    if len(risks) > 1 and wanted[0][0] == 0:
        raise ModelError(
            f"{' and '.join(risks)} set one field, {name}{PATH_RISK}, so their kills cannot be "
            "told apart. Use one PathRisk."
        )
    killed = batch.scratch("killed", table.capacity * len(causes), np.int64)

    def enter() -> None:
        batch.backend.wait()
        tallies = killed[: table.size * len(causes)].reshape(-1, len(causes))
        sums, tallies[:] = table.sums(tallies), 0
        for cause, flow in wanted:
            balance.count(flow, sums[:, cause])

    return {"causes": len(causes), "killed": killed}, enter
