"""Does the step change the biology?"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from supersim import Model, ModelError, run
from supersim.core import whole_number
from supersim.engine.loop import ShowProgress
from supersim.inference.experiments._statistics import paired_difference

_RECORDS = 100
_COLUMNS = ["step", "half", "change", "low", "high", "verdict"]


def half_step(
    model: Model,
    duration: str | None = None,
    *,
    replicates: int = 32,
    tolerance: float = 0.02,
    record: str | Iterable[str] | None = None,
    seed: int | None = None,
    threads: int | None = None,
    device: str | None = None,
    scheduler: Any = None,
    progress: ShowProgress = None,
    memory: str | None = None,
) -> pd.DataFrame:
    """Run a model at its own step and at half of it, and report what moved.

    Each total is summarised in each world by its last value, and by its mean and standard deviation
    over time. The table has the mean of each at both steps, and the `change` as a share of the
    first, within an interval from `low` to `high`. All hold together with a chance of 95%.
    The `verdict` is "moved" if an interval lies wholly beyond the tolerance, "steady" if it lies
    within it, and otherwise "unclear", which more replicates would settle. The arguments that
    are not listed here are as in `ss.run`.

    Args:
        tolerance: The change that is too small to matter.
        record: Further outputs to compare, such as "deer.age.mean".
    """
    if not isinstance(model, Model) or model._dt is None:
        raise ModelError("half_step needs a model that has a step.")
    if (duration := duration or model.duration) is None:
        raise ModelError("Say how long to run, as in half_step(model, '10 year').")
    replicates = whole_number(replicates, "replicates", 2)
    steps = model._steps
    count = max(1, steps.number(steps.after(duration, "duration")))
    models = {"step": model, "half": model.replace(step=steps.text(steps.dt / 2))}
    length, every = (steps.text(n * steps.dt) for n in (count, -(-count // _RECORDS)))
    options: dict[str, Any] = {"record": record, "seed": seed, "progress": progress}
    options |= {"threads": threads, "device": device, "scheduler": scheduler, "memory": memory}
    result = run(models, length, every=every, replicates=replicates, **options)
    summaries = {}
    for name, values in ((str(key), values) for key, values in result.items()):
        if set(values.dims) == {"variant", "replicate", "time"}:
            summaries[name, "last"] = values.isel(time=-1, drop=True)
            summaries[name, "mean"] = values.mean("time", skipna=False)
            summaries[name, "sd"] = values.std("time", skipna=False)
    rows = {}
    for (name, statistic), values in summaries.items():
        found = paired_difference(values, "step", level=1 - 0.05 / len(summaries)).squeeze()
        step, half = values.to_pandas().mean(axis="columns")
        least = 1e-9 * abs(summaries[name, "mean"]).max().item()
        size = max(abs(step), least, np.finfo(float).tiny)
        change, low, high = (found[key].item() / size for key in ("difference", "low", "high"))
        is_steady, has_moved = -tolerance <= low <= high <= tolerance, max(low, -high) > tolerance
        verdict = "steady" if is_steady else "moved" if has_moved else "unclear"
        rows[name, statistic] = step, half, change, low, high, verdict
    index = pd.MultiIndex.from_tuples(list(rows), names=["output", "statistic"])
    table = pd.DataFrame(list(rows.values()), index, _COLUMNS)
    table.attrs["seed"] = result.attrs["seed"]
    return table
