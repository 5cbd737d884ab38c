"""Independent runs of sequential Monte Carlo, which go on until they agree.

A run has random numbers of its own, and never sees another's points. It pools sets of particles
that took the data in different orders. Convergence is judged on the runs, before they are pooled.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np

from supersim.inference.fitting._diagnostics import MOST_R_HAT, highest_r_hat
from supersim.inference.fitting._smc import Likelihood, ParticleSet, Path, Sampler, run_batched

#: For each path the number of new particles, as a share of its run's.
SearchRound = Mapping[Path, float]
# All of these are chosen. A run makes its next search only if the runs disagree.
_EXACT: tuple[SearchRound, ...] = (
    {"forward": 0.4, "tempered": 0.4, "backward": 0.3},
    {"forward": 0.5, "tempered": 2, "backward": 0.8},
    {"forward": 2, "tempered": 8, "backward": 2},
)
_ESTIMATED: tuple[SearchRound, ...] = ({"tempered": 1}, {"tempered": 3})
_RUNS = 4
_FEWEST, _FEWEST_EACH = 200, 20  # points in a run, and for each parameter
_BEHIND, _BEHIND_ESTIMATED = 0.4, 2.0  # in log evidence, beyond its own error
#: Times that runs move for longer, if each brings them closer. With a filter they mix slowly.
_MOVES, _MOVES_ESTIMATED = 1, 8


def sample(
    likelihood: Likelihood,
    shape: tuple[int, int],
    rng: np.random.Generator,
    on_progress: Callable[[float], None],
    *,
    is_exact: bool,
) -> tuple[ParticleSet, np.ndarray]:
    """The pooled particles, and the points of each run."""
    draws, d = shape
    count = _RUNS if is_exact or draws >= _RUNS * _FEWEST_EACH * d else 2
    size = max(draws // count, _FEWEST, _FEWEST_EACH * d) if is_exact else draws // count
    first, *further = _EXACT if is_exact else _ESTIMATED
    samplers, every = [Sampler(own, is_exact) for own in rng.spawn(count)], [*range(count)]
    runs: dict[int, ParticleSet] = {}

    def extend(chosen: list[int], search: SearchRound) -> None:
        """With no search, they only move."""
        sets, errors = {k: [runs[k]] if k in runs else [] for k in chosen}, []
        # From the end suits few models, so at first one run alone looks there.
        plan = [(k, p) for p in search for k in chosen if runs or p != "backward" or not k]
        worth = 0 if runs else 0.9 / len(plan)
        for is_forward in True, False:  # apart, since worlds on that path need not run to the end
            part = [(k, path) for k, path in plan if (path == "forward") == is_forward]
            tasks = [
                samplers[k].sample((round(search[path] * size), d), path, on_progress, worth)
                for k, path in part
            ]
            for (k, _), found in zip(part, run_batched(tasks, likelihood), strict=True):
                if isinstance(found, ParticleSet):
                    sets[k].append(found)
                else:
                    errors.append(found)
        lasted = [k for k in chosen if sets[k]]
        pools = run_batched([samplers[k].pooled(sets[k], size) for k in lasted], likelihood)
        runs.update(zip(lasted, pools, strict=True))
        if not runs:
            raise errors[0]

    def points() -> np.ndarray:
        """A run that found no support stands as the prior, which agrees with no other."""
        return np.array(
            [runs[k].points if k in runs else rng.standard_normal((size, d)) for k in every]
        )

    extend(every, first)
    moves, before = _MOVES if is_exact else _MOVES_ESTIMATED, np.inf
    while not (is_agreed := (r_hat := highest_r_hat(points())) <= MOST_R_HAT):
        levels = np.array([runs[k].log_evidence if k in runs else -np.inf for k in every])
        gaps = levels.max() - levels
        behind = np.flatnonzero(gaps > (_BEHIND if is_exact else _BEHIND_ESTIMATED)).tolist()
        if moves and not (behind or r_hat >= before):  # they may hold the same modes, unmixed
            extend(every, {})
            moves, before = moves - 1, r_hat
        elif further and (behind or is_exact):
            extend(behind or every, further.pop(0))
        else:
            break
    last = Sampler(rng, is_exact).pooled([*runs.values()], draws, is_mixed=is_agreed)
    (particles,) = run_batched([last], likelihood)
    on_progress(0.1)
    return particles, points()
