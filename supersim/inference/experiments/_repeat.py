"""Run again what a result records."""

import json
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import xarray as xr

from supersim import ModelError, Process, run
from supersim.core import version
from supersim.core.files import restored
from supersim.engine.loop import restated
from supersim.io.models import edited_since, models_of
from supersim.io.results import open_result


def repeat(
    result: xr.Dataset | str | Path,
    *,
    processes: Iterable[Process] = (),
    trust: bool = False,
    **changes: Any,
) -> xr.Dataset:
    """Run again the experiment of `ss.run` that gave a result, or a .nc or .zarr file.

    Args:
        processes: Those of the model that you wrote, since a result holds no code. One that
            has been edited since is refused.
        trust: Whether its model may read any file outside the result's folder.
        **changes: Arguments of `ss.run` to give or to change, such as `record` or `out`.
    """
    result = open_result(result) if isinstance(result, str | Path) else result
    models = models_of(result, processes, trust)
    if "run" not in result.attrs:
        raise ModelError(
            "This result came from a live Simulation, whose edits it does not record. Only a "
            "result of ss.run can be repeated."
        )
    if part := edited_since(result, models):
        raise ModelError(
            f"This result cannot be repeated: {part}, or a value that it reads, has changed since. "
            "Pass the process as it was. To run the new code, give ss.run your model, or "
            "ss.scenarios.load(path, processes=[...])."
        )
    if (then := result.attrs.get("version")) != (now := version()):
        warnings.warn(
            f"The result is from SuperSim {then}, and this is {now}: the numbers may differ.",
            stacklevel=2,
        )
    saved = json.loads(result.attrs["run"])
    if drawn := saved.get("draws"):
        saved["draws"] = {n: restored(v) if isinstance(v, dict) else v for n, v in drawn.items()}
    for model in models.values() if isinstance(models, dict) else [models]:
        saved |= {key: restated(model, saved[key]) for key in ("sweep", "draws") if saved.get(key)}
    known = ("duration", "every", "replicates", "seed", "sweep", "draws", "record")
    return run(models, **{key: saved.get(key) for key in known} | changes)
