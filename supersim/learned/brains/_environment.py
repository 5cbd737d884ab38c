"""A model as a PettingZoo parallel environment."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from supersim import Model
from supersim.core import chosen_seed, need_extra

if TYPE_CHECKING:
    from pettingzoo import ParallelEnv


def environment(
    model: Model,
    reward: str | Mapping[str, str],
    *,
    death: Any = 0,
    duration: str | None = None,
    births: int = 0,
) -> ParallelEnv:
    """One world, in which each animal of the rewarded species is an agent, such as "hare_0".

    An observation holds its brain's `inputs`, in SI or °C. An action indexes its `actions`.
    `reward`, `death` and `duration` are as for `reinforce`. It needs the extra `pettingzoo`.

    Args:
        births: How many of each species' young become agents too. Later ones follow the brain.
    """
    need_extra("pettingzoo", "An environment", "pettingzoo", "gymnasium")
    from supersim.learned.brains._parallel import PettingZooEnv

    return PettingZooEnv(model, reward, death, duration, births, chosen_seed(None))
