"""Whatever is combined, budgets close, nothing turns negative, and nobody leaves the mask."""

import re
from dataclasses import replace

import numpy as np
import pytest
from catalogue import USES, world
from pytest import approx

import supersim as ss

MOVES_A_FIELD = {"a.advection", "a.diffusion", "a.dispersal", "a.taxis"}
#: Two processes may want one name, come in a wrong order, or undo each other's choice of habitat.
CLASHES = r"both have a parameter|twice|needs deer\.home|before it|moves the same animals"
SCALED = (
    "east",
    "north",
    "diffusivity",
    "distance",
    "attraction",
    "appetite",
    "loss",
    "rate",
    "stride",
    "search",
)


def random_model(rng):
    """Not by Hypothesis, whose draws depend on the modules that other tests have imported."""
    mask = rng.random((5, 6)) >= rng.choice([0, 0.1, 0.3])
    uses = [USES[k] for k in rng.choice(len(USES), rng.integers(4, 11), replace=False)]
    model = world([], mask)
    for use in uses:
        try:
            model = world(list(dict.fromkeys([*model.processes[1:], *use])), mask)
        except ss.ModelError as error:
            assert re.search(CLASHES, str(error))
    values = {
        name: str(replace(p, value=p.value * float(rng.choice([0, 0.1, 1, 30]))))
        for name, p in model.parameters.items()
        if name.endswith(SCALED) and not isinstance(p.value, str) and name != "deer.crossing.stride"
    }
    return model.with_params(values)


@pytest.mark.parametrize("seed", range(15))
def test_a_random_model_keeps_its_books_and_its_bounds(seed):
    model = random_model(np.random.default_rng(seed))
    budgets = [name for name in model._recordable if name.endswith(".budget")]
    result = ss.run(
        model, "8 day", replicates=2, seed=seed, record=[*budgets, "a", "b", "c", "deer.tracks"]
    )
    assert not result.failed.any()
    for name in model.state:
        if f"{name}.budget" in budgets:
            total, summed = (
                result[f"{name}.total"].values,
                result[f"{name}.budget"].sum(f"{name}.process"),
            )
            assert summed.values == approx(total - total[:, :1], abs=1e-9 * abs(total).max())
    for process in MOVES_A_FIELD & set(result["a.process"].values):
        assert result["a.budget"].sel({"a.process": process}).values == approx(
            0, abs=1e-9 * result["a.total"].max().item()
        )
    if "a_to_b" in result["a.process"]:
        lost, gained = (result[f"{n}.budget"].sel({f"{n}.process": "a_to_b"}).values for n in "ab")
        assert gained == approx(-lost, abs=1e-6)
    assert all((result[name].values[..., model.grid.mask] >= 0).all() for name in "abc")
    y, x = (result[f"deer.tracks.{axis}"].values // 100 for axis in "yx")
    assert model.grid.mask[y.astype(int), x.astype(int)].all()
