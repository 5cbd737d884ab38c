"""The rows of a table after births and deaths, against the same worked out one row at a time."""

import numpy as np
import pytest

import supersim as ss
from supersim.engine.backends._threads import ThreadedBackend
from supersim.engine.state import apply_births_and_deaths, release

TRAITS = {"genes": ss.Trait(size=7, inherit=True), "age": ss.Trait(initial=-1)}


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("per_record", [1, 4])
@pytest.mark.parametrize(
    ("death", "birth", "litter"),
    [(0.3, 0, 1), (0, 0.4, 1), (0.2, 0.2, 1), (0.01, 0.01, 9), (0.8, 0.9, 9), (1, 0, 1)],
)
def test_the_living_keep_their_order_and_the_young_follow_their_mothers(
    death, birth, litter, per_record, threads, set_thresholds
):
    set_thresholds(rows_to_split=1)
    vole = ss.Species("vole", traits=TRAITS, per_record=per_record)
    (batch,) = ss.Simulation(ss.Model(step="1 day", state=[vole]), replicates=7)._batches
    release(batch, "vole", per_record * np.array([0, 64, 0, 701, 3, 64, 0]), "test", {})
    table, rng = batch.tables["vole"], np.random.default_rng(1)
    batch.values["vole.age.initial"][:] = -np.arange(7)
    batch.unbind()
    table["genes"][:], table["age"][:] = rng.random((table.size, 7)), 1 + np.arange(table.size)
    table["count"][rng.random(table.size) < death] = 0
    table["_young"][:] = (rng.random(table.size) < birth) * rng.integers(1, litter + 1, table.size)

    expected = []
    columns = (table[name].tolist() for name in ("id", "count", "_young", "age", "genes"))
    for world, own, count, young, age, genes in zip(table.worlds(), *columns, strict=True):
        expected += [(world, 0, count, age, genes)] * (count > 0)
        groups = np.array_split(range(young), -(-young // per_record)) if young else []
        expected += [(world, own, len(group), -world, genes) for group in reversed(groups)]
    with ThreadedBackend(threads) as batch.backend:
        apply_births_and_deaths(batch, "vole")
    columns = (table[name].tolist() for name in ("parent", "count", "age", "genes"))
    assert list(zip(table.worlds(), *columns, strict=True)) == expected
    assert len(set(table["id"])) == table.size and not table.storage("_young").any()
