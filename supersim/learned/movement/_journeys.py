"""Journeys to far, remembered places, whose goal the slow level holds from step to step.

They are so rare that the likelihood of single steps hardly feels them, yet they set the size of a
home range. So they are counted in the tracks, not trained. Lengths are in units of the mean step.
"""

import math
from collections.abc import Iterable, Sequence

import numpy as np
import torch

from supersim.learned.movement._network import Seen, log_step
from supersim.learned.movement._two_level import CUES, FAR, GIVES_UP, LEAST_SPREAD, NEAR
from supersim.learned.training._track_steps import TrackSteps

#: The most steps that a journey takes in the tracks, and the straightest that it is taken to be.
_LONGEST, _STRAIGHTEST = 12, 0.95  # chosen


def journeys_in(
    steps: TrackSteps, rows: np.ndarray, seen: Seen, unit: float
) -> tuple[list[float], np.ndarray]:
    """The chance of setting out at a step, the share of steps on the way that are of travel, and
    the numbers of those for `log_step`. And for each row, whether it is a step of travel."""
    places, offsets = steps.places / unit, torch.view_as_complex(seen.offsets).numpy()
    later = np.minimum(rows + _LONGEST, len(places) - 1)
    is_soon = steps.times[later] - steps.times[rows] < 1.5 * _LONGEST * steps.seconds
    later = np.where(is_soon & (steps.animals[later] == steps.animals[rows]), later, rows)
    is_far = seen.is_place.numpy() & (abs(offsets) > FAR)
    gone = places[later] - places[rows]
    leaves = (abs(gone) > FAR) & (is_far & (abs(offsets - gone[:, None]) < NEAR)).any(1)
    firsts = np.flatnonzero(leaves)
    firsts = firsts[np.diff(rows[firsts], prepend=-2 * _LONGEST) > _LONGEST]
    lasts = np.flatnonzero(leaves & ~np.r_[leaves[1:], False])
    on_way = rows[lasts, None] + np.arange(_LONGEST)
    on_way = np.minimum(on_way, later[lasts, None])
    moves, ahead = steps.moves[on_way] / unit, places[later[lasts], None] - places[on_way]
    is_on_way = abs(ahead) > NEAR
    is_travel = is_on_way & (abs(moves) > 1)
    if is_travel.sum() < 3:
        return [0.0] * 5, np.zeros(len(rows), bool)
    moves, logs = moves[is_travel], np.log(abs(moves[is_travel]))
    cosine = np.clip(np.cos(np.angle(moves / ahead[is_travel])).mean(), 0, _STRAIGHTEST)
    spread = math.log(max(logs.std(), 0.2) - LEAST_SPREAD) + 0.5
    chance = len(firsts) / max(is_far.any(1).sum(), _LONGEST * len(firsts))
    share, pull = len(moves) / is_on_way.sum(), cosine / math.sqrt(1 - cosine**2)
    own = steps.moves[rows] / unit
    sets_out = leaves & (abs(own) > 1) & (abs(np.angle(own * gone.conj())) < np.pi / 4)
    numbers = [float(own) for own in (chance, share, logs.mean(), spread, pull)]
    return numbers, sets_out | np.isin(rows, on_way[is_travel])


def with_journeys(
    journey: Sequence[float], parts: Iterable[Seen], usual: np.ndarray, follows: np.ndarray
) -> np.ndarray:
    """The log density of each step, by the forward algorithm over the goal of a journey, or none.

    Args:
        usual: The log density of each step if the animal is on no journey.
        follows: Whether each step follows the one before.
    """
    (chance, share, *numbers), found, n = journey, usual.copy(), 0
    mean, spread, pull = torch.tensor(numbers, dtype=torch.float64)
    goals = np.zeros(1)  # the chance of each, given the earlier steps
    for seen in parts:
        offsets = torch.view_as_complex(seen.offsets.double())
        move = torch.view_as_complex(seen.move.double())[:, None]
        cosine = (offsets.sgn() * move.sgn().conj()).real
        on_way = log_step(move.abs().clamp(min=1e-9), mean, spread, pull * cosine, pull**2).numpy()
        weights = seen.cues[..., CUES.index("visits")].exp() * (
            seen.is_place & (offsets.abs() > FAR)
        )
        starts = (chance * weights / weights.sum(1, keepdim=True)).nan_to_num().double().numpy()
        stays = ((offsets.abs() > NEAR) * (1 - GIVES_UP)).numpy()
        for logs, start, stay in zip(on_way, starts, stays, strict=True):
            goals = goals * follows[n]
            ratios = 1 - share + share * np.exp(np.minimum(logs - usual[n], 600))
            goals = goals * stay + (1 - goals.sum()) * start
            goals, none = goals * ratios, 1 - goals.sum()
            total = none + goals.sum()
            goals, found[n], n = goals / total, usual[n] + math.log(total), n + 1
    return found
