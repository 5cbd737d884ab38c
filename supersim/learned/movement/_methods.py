"""Fit a model of movement by any method, and open a saved one."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

import numpy as np

from supersim import ModelError
from supersim.core import chosen_seed, suggest
from supersim.core.units import convert, parse_unit
from supersim.engine.loop import ShowProgress
from supersim.learned.movement._covariates import Covariates, named, working_crs
from supersim.learned.movement._fit import MovementFit, checked_fixes
from supersim.learned.movement._learned import LEVELS, LearnedMovement
from supersim.learned.movement._responses import CURVES
from supersim.learned.movement._step_selection import StepSelection
from supersim.learned.movement._terms import TAKEN
from supersim.learned.training._track_steps import TrackSteps, steps_of

_MOST_STEPS = 1_000_000


def fit(
    tracks: Any,
    covariates: Any = None,
    *,
    method: Literal["step-selection", "learned"] = "step-selection",
    step: str | None = None,
    terms: Iterable[str] | None = None,
    classes: Iterable[str] | None = None,
    levels: Iterable[str] | None = None,
    seed: int | None = None,
    progress: ShowProgress = None,
) -> Any:
    """A `StepSelection` or a `LearnedMovement`, fitted to the regular steps of some tracks.

    Args:
        tracks: A file of fixes, or a table as `ss.io.read_tracks` gives it.
        covariates: By name, maps, shapes or the files of either, in any CRS. Shapes stand for the
            distance to them.
        step: Such as "2 hour". By default, the usual time between fixes. A step is a pair of fixes
            that far apart, within a fifth, and a gap ends a burst.
        terms: Of step selection, such as ["...", "forest:log_length", "day:length", "memory"].
            "..." stands for the usual ones: each covariate, `length`, `log_length` and `cos_turn`.
            `day` and `season` stand for those of their harmonics that the fixes' times tell apart.
        classes: The covariates whose numbers stand for classes, such as those of land cover.
        levels: Of the learned model: "slow" or "fast" alone, to see what the other adds.
    """
    kinds = MovementFit._kinds
    if not isinstance(method, str) or method not in kinds:
        raise ModelError(f"There is no method {method!r}. {suggest(method, kinds)}")
    is_learned = method == "learned"
    if (terms if is_learned else levels) is not None:
        raise ModelError(f"method={method!r} takes no {'terms' if is_learned else 'levels'}.")
    chosen = LEVELS if levels is None else (levels,) if isinstance(levels, str) else tuple(levels)
    if not chosen or {*chosen} - {*LEVELS}:
        raise ModelError(f"levels are 'slow', 'fast' or both, but got {levels!r}.")
    seconds = None if step is None else convert(step, parse_unit("s"), "step")
    if seconds is not None and not seconds > 0:
        raise ModelError(f"step is a time such as '2 hour', but got {step!r}.")
    layers, fixes = named(covariates), checked_fixes(tracks)
    for name in sorted(layers.keys() & {*TAKEN, *CURVES}):
        raise ModelError(
            f"{name!r} cannot name a covariate, since SuperSim uses it. Choose another."
        )
    steps = steps_of(fixes, seconds, crs := working_crs(fixes, layers))
    if len(steps.nth) > _MOST_STEPS:
        raise ModelError(
            f"The tracks hold over {_MOST_STEPS:,} steps. Fit some, or a longer step=."
        )
    if not steps.moves.any():
        raise ModelError("No animal in the tracks ever moves. Check their x and y.")
    maps = Covariates.of(layers, steps, crs, classes)
    _refuse_constant(maps, steps)
    begun: Any = kinds[method]._begun(steps, maps, crs, chosen_seed(seed))
    if is_learned:
        return LearnedMovement._fitted(begun, steps, chosen, progress)
    return StepSelection._fitted(begun, steps, terms)


def _refuse_constant(maps: Covariates, steps: TrackSteps) -> None:
    for name, values in zip(maps.names, maps.around(steps), strict=True):
        if np.nanmin(values) == np.nanmax(values):
            raise ModelError(
                f"The covariate {name} is {np.nanmin(values):g} wherever the animals went or could "
                "have gone, so nothing can be learned of it. Leave it out, or check its map."
            )


def load(path: str | Path) -> Any:
    """Open a fit that `save` wrote. A damaged file is refused, and nothing in one is run."""
    return MovementFit.load(path)
