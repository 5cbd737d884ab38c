"""What every built-in process promises."""

import json

import numpy as np
import pytest
import xarray as xr
from catalogue import USES, world

import supersim as ss
from supersim._registry import built_in_names, class_named
from supersim.core.model._describe import reads_of
from supersim.engine.output._batch_arrays import arrays_of, fill
from supersim.engine.stages._stage import Stage


@pytest.fixture(params=USES, ids=lambda use: type(use[-1]).__name__)
def model(request):
    return world(request.param)


def run(model, **options):
    """Everything that can be seen of the worlds, every day."""
    spanning = ("budget", "events", "pedigree", "tracks")
    seen = [name for name, o in model._recordable.items() if o.statistic not in spanning]
    return ss.run(model, "6 day", record=seen, **{"seed": 1, "replicates": 2} | options)


def test_the_catalogue_holds_every_built_in_process():
    assert {type(use[-1]) for use in USES} == set(map(class_named, built_in_names()))


def snapshot(batch):
    """Each field, species and trait. Records are in order of id, as (ids, values)."""
    found = {name: (np.arange(len(values)), values.copy()) for name, values in batch.fields.items()}
    for name, table in batch.tables.items():
        order = table["id"].argsort()
        found[name] = (
            table["id"][order],
            np.stack([table[c] for c in ("count", "x", "y")], 1)[order],
        )
        found |= {
            f"{name}.{t}": (table["id"][order], table[t][order]) for t in table.species.traits
        }
    return found


def is_same(name, one, other):
    if "." not in name:
        return all(map(np.array_equal, one, other))
    _, here, there = np.intersect1d(one[0], other[0], return_indices=True)
    return np.array_equal(one[1][here], other[1][there])


def test_declared_reads_and_writes_are_true(model, monkeypatch):
    """Each act is repeated with everything that it did not declare scrambled."""
    process, changed = model.processes[-1], set()
    writes = model._declarations[process.name].writes
    declared = reads_of(model, process) | writes

    def acting(stage, batch, *arguments, real=Stage.acting):
        def act():
            batch.run(lambda batch: real(stage, batch, *arguments))

        def audit():
            saved = {key: values.copy() for key, values in arrays_of(batch).items()}
            for name in snapshot(batch).keys() - declared - batch.tables.keys():
                owner, _, trait = name.partition(".")
                values = batch.tables[owner][trait] if trait else batch.fields[name]
                values[...] = values == 0 if values.dtype != float else values * 0.37 + 0.11
            for name in batch.tables.keys() - declared:
                batch.tables[name]["x"][:], batch.tables[name]["count"][:] = 1, 1
                batch.tables[name].stale[:] = 1
            act()
            scrambled = snapshot(batch)
            fill(batch, saved)
            for table in batch.tables.values():
                table.stale[:] = 1
            before = snapshot(batch)
            act()
            after = snapshot(batch)
            changed.update(name for name in after if not is_same(name, before[name], after[name]))
            assert [
                name for name in writes if not is_same(name, scrambled[name], after[name])
            ] == []

        return audit if stage.name == process.name else real(stage, batch, *arguments)

    monkeypatch.setattr(Stage, "acting", acting)
    ss.run(model, "6 day", seed=1, replicates=4)
    assert changed and changed <= writes


def test_an_empty_world_works(model):
    empty = dict.fromkeys(
        ["a.initial", "b.initial", "c.initial", "deer.initial", "vole.initial"], 0
    )
    result = run(model.replace({"roughen": None}).with_params(empty))
    assert not result.failed.any()
    assert all(np.isfinite(result[f"{name}.total"]).all() for name in model.state)


def test_worlds_do_not_leak_into_each_other(model):
    others = {"deer.initial": [0, 60, 200], "vole.initial": [9000, 3000], "a.initial": [500, 30]}
    crowd = run(model, replicates=3, sweep=others)
    same = {"deer.initial": 60, "vole.initial": 3000, "a.initial": 30, "replicate": [0, 1]}
    xr.testing.assert_equal(crowd.sel(same, drop=True), run(model))


def test_a_seed_repeats_and_another_does_not(model):
    first = run(model)
    assert not first.failed.any()
    xr.testing.assert_identical(run(model), first)
    assert not run(model, seed=2).equals(first)


def test_it_survives_a_round_trip_through_its_description(model, tmp_path):
    model = model.with_params({"a.initial": "0.04 t/ha"})
    restored = ss.Model.from_dict(json.loads(json.dumps(model.to_dict(), allow_nan=False)))
    ss.scenarios.save(model, tmp_path / "model.toml")
    expected = run(model)
    for again in (restored, ss.scenarios.load(tmp_path / "model.toml")):
        xr.testing.assert_identical(run(again), expected)
    assert model.processes[-1].doc in restored.odd()


def test_plain_python_gives_the_compiled_result(model):
    small = model.replace(solver=ss.Solver(rtol=1e-4))
    xr.testing.assert_allclose(
        run(small, debug=True, replicates=1), run(small, replicates=1), rtol=1e-9
    )
