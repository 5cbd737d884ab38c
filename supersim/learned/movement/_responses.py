"""What a learned model has found, as curves that an ecologist can read."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import torch

from supersim.core.units import DAY
from supersim.learned.movement._memory import RADIUS, rough_log
from supersim.learned.movement._network import Seen
from supersim.learned.movement._two_level import CUES
from supersim.learned.training._track_steps import TrackSteps

#: What the curves of any fit may vary, besides covariates, with the label of its axis.
CURVES = {
    "hour": "hour (UTC)",
    "last_step": "last step (m)",
    "goal_visits": "visits to a place",
    "goal_age": "days since its last visit",
    "goal_distance": "distance to it (m)",
}
_STEPS, _GOAL_STEPS, _POINTS = 4000, 200, 16
Curve = tuple[str, Any, dict[str, Any]]


def learned_responses(fit: Any, steps: TrackSteps, rows: np.ndarray, seen: Seen) -> dict[str, Any]:
    """As plain data. `seen` is of these rows of the steps."""
    some = np.sort(np.random.default_rng(0).permutation(len(rows))[:_STEPS])
    few = seen.of(some[:: max(1, len(some) // _GOAL_STEPS)])
    with torch.no_grad():
        curves = [*_of_habitat(fit, few), *_of_steps(fit, steps, rows[some]), *_of_goals(fit, few)]
    return {
        name: {key: np.asarray(own, float).tolist() for key, own in {name: values, **lines}.items()}
        for name, values, lines in curves
    }


def _of_habitat(fit: Any, seen: Seen) -> Iterator[Curve]:
    """Each covariate is varied with the others typical, and the log weight is averaged."""
    typical = fit._about["typical"]
    for n, (own, limits) in enumerate(zip(fit._covariates, fit._about["ranges"], strict=True)):
        values = np.r_[own.values_between(*limits), typical[n]]
        habitat = fit._habitat([*typical[:n], values, *typical[n + 1 :]], values.shape)
        there = torch.from_numpy(habitat).float().expand(len(seen.move), -1, -1)
        lengths = seen.move.norm(dim=1)[:, None].expand(-1, len(values))
        weights = fit._network.log_weight(seen.context, there, lengths).mean(0)
        yield own.name, values[:-1], {"selection": (weights[:-1] - weights[-1]).exp()}


def _of_steps(fit: Any, steps: TrackSteps, rows: np.ndarray) -> Iterator[Curve]:
    """The mean length of the steps that it draws where the animals were, and of their own."""
    drawn = [
        abs(fit._replayed(block, 16)["moves"]).mean(1) for block in fit._blocks(steps, rows, 256)
    ]
    table = pd.DataFrame({"step": np.concatenate(drawn), "observed": abs(steps.moves[rows])})
    if fit._about["has_days"]:
        by_hour = table.groupby(np.round(steps.times[rows] % DAY / 3600) % 24)
        means = by_hour.mean()[by_hour.size() >= by_hour.size().max() / 5]
        yield "hour", means.index, dict(means)
    last = pd.Series(np.where(steps.nth[rows] > 0, abs(steps.moves[rows - 1]), np.nan))
    if last.count() >= _POINTS:
        tenths = np.ceil(last.rank(pct=True) * 10)
        yield "last_step", last.groupby(tenths).mean(), dict(table.groupby(tenths).mean())


def _of_goals(fit: Any, seen: Seen) -> Iterator[Curve]:
    """The odds of a place as a goal when one cue is varied, relative to their geometric mean."""
    about, network = fit._about, fit._network
    others = seen.is_place & (seen.cues[..., CUES.index("is_here")] == 0)
    if not others.any():
        return
    shares = torch.where(others, network.outputs(seen)[1][:2].logsumexp(0), -math.inf)
    shares = shares.softmax(1).nan_to_num() / others.any(1).sum()
    cues = {
        "visits": (1.0, about["most_visits"], 1.0, lambda n: rough_log(n + 1e-3)),
        "age": (1.0, about["oldest"], fit.step / DAY, lambda n: rough_log(1 + n) / 2 - 2),
        "distance": (RADIUS, 10.0, about["mean_length"], lambda d: rough_log(d * d) / 2),
    }
    for name, (low, high, unit, as_cue) in cues.items():
        values, found, changed = np.geomspace(low, max(high, low), _POINTS), [], seen.cues.clone()
        for value in values:
            changed[..., CUES.index(name)] = as_cue(value)
            odds = network.outputs(seen._replace(cues=changed))[1][:2].logsumexp(0)
            found.append(float((odds * shares).sum()))
        yield f"goal_{name}", values * unit, {"selection": np.exp(np.array(found) - np.mean(found))}
