"""Score a world model's ensembles against what happened, beside forecasts that know less."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from supersim.core._errors import ModelError, chosen_seed, whole_number
from supersim.engine.loop._progress import Progress, Shown
from supersim.learned.networks._maps import pooled
from supersim.learned.world_model._ensembles import drawing
from supersim.learned.world_model._forecast import roll_out
from supersim.learned.world_model._layers import spans
from supersim.learned.world_model._predictor import Predictor
from supersim.learned.world_model._stacks import opened
from supersim.surveys._scores import crps

_CLIMATE = 40  # frames in the ensemble of climatology


def skill(
    world: Predictor,
    data: Any,
    leads: Iterable[int],
    block: int,
    cases: int,
    members: int,
    seed: int | None,
    progress: Shown,
) -> pd.DataFrame:
    several = leads if isinstance(leads, Iterable) else [leads]
    ahead = torch.tensor(sorted({whole_number(lead, "Each lead", 1) for lead in several} or {1}))
    block, members = whole_number(block, "block", 1), whole_number(members, "members", 2)
    cases, random = whole_number(cases, "cases", 1), np.random.default_rng(chosen_seed(seed))
    frames, longest = world.frames(opened(data)), int(ahead[-1])
    is_seen = frames.is_known.flatten(2).any(2)
    possible = (is_seen[:, :-longest] & is_seen[:, longest:]).nonzero()
    if not len(possible):
        raise ModelError(
            f"No two frames of these maps are {longest} steps apart. Use shorter leads."
        )
    starts = possible[random.permutation(len(possible))[:cases]].tolist()
    actions = [frames.actions[w, t : t + longest].float() for w, t in starts]
    has_actions, inside, sums = any(a.any() for a in actions), frames.space.inside, []
    with drawing(), Progress("Scoring", len(starts) * members * (1 + has_actions), progress) as bar:
        for k, (w, t) in enumerate(starts):
            given, seeds = frames.given[w, t : t + longest], random.integers(2**63, size=members)
            drawn = roll_out(world, frames, w, t, actions[k], given, seeds, bar)[:, ahead - 1]
            shuffled = drawn.clone()
            for member in shuffled:
                member[:, inside] = member[:, inside][:, random.permutation(frames.space.cells)]
            usual = is_seen.nonzero()[random.integers(int(is_seen.sum()), size=_CLIMATE)]
            forecasts = {
                "model": drawn,
                "persistence": frames.maps[w, t][None, None],
                "climatology": frames.maps[tuple(usual.T)][:, None],
                "shuffled": shuffled,
            }
            if has_actions:
                other = roll_out(world, frames, w, t, actions[k - 1], given, seeds, bar)
                forecasts["shuffled actions"] = other[:, ahead - 1]
            is_known = frames.is_known[w, t + ahead]
            truth = _blocks(frames.maps[w, t + ahead][None], is_known, block)[0]
            blocks = [_blocks(maps, is_known, block) for maps in forecasts.values()]
            scores = [torch.from_numpy(crps(own.numpy(), truth.numpy())) for own in blocks]
            scores += [blocks[0].var(0) * (1 + 1 / members), (blocks[0].mean(0) - truth) ** 2]
            sums.append(torch.stack([*scores, pooled(is_known.double(), block) > 0]).sum(2))
    total, rows = torch.stack(sums).sum(0), {}
    for name, at in spans(world.drawn).items():
        for lead, own in zip(ahead.tolist(), total[..., at].sum(2).T, strict=True):
            rows[name, lead] = [*(own[:-3] / own[-1]).tolist(), float((own[-3] / own[-2]).sqrt())]
    index = pd.MultiIndex.from_tuples(list(rows), names=["layer", "lead"])
    return pd.DataFrame(list(rows.values()), index, [*forecasts, "spread/skill"])


def _blocks(maps: Tensor, is_known: Tensor, side: int) -> Tensor:
    """Sums over the known cells of each square, as (members, leads, squares, channels)."""
    return torch.stack([pooled(member.double() * is_known, side) for member in maps])
