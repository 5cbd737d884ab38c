"""Train the network of a student of fields, on its own rollouts along its teacher's paths."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from supersim.core._errors import ModelError
from supersim.core.model._state import bounds
from supersim.learned.students.fields._faces import Faces
from supersim.learned.students.fields._flux_network import FluxNetwork
from supersim.learned.students.fields._student import inputs_of, untrained
from supersim.learned.students.fields._training_data import STRETCH, Lessons, TrainingConfig
from supersim.learned.training._trainer import Trainer

# All chosen.
_UPDATES, _CELLS, _RATE = 25, 3200, 6e-3  # updates in an episode, and cells in an update
_NOISE = 0.1  # the most that is added to a map in training, as a share of its own sd


def trained(
    card: Mapping[str, Any], syllabus: TrainingConfig, lessons: Lessons, trainer: Trainer
) -> FluxNetwork:
    grid, inputs = syllabus.model.grid, inputs_of(card).values()
    assert grid
    faces = Faces(np.ones(grid.shape, bool) if grid.mask is None else grid.mask, grid.boundary)
    scales = np.array([[about["scale"]] for about in inputs])
    # Of shape (times, inputs, stretches, cells).
    maps = torch.tensor(lessons.maps / scales, dtype=torch.float32).permute(1, 2, 0, 3)
    limits = np.array([bounds(syllabus.model.state[n]) for n in syllabus.writes])  # type: ignore[arg-type]
    limits = limits.clip(-1e30 * scales[: len(limits)], 1e30 * scales[: len(limits)])
    low, high = torch.tensor(limits / scales[: len(limits)]).float().T[..., None, None]

    network = untrained(card, trainer.seed_of("weights"))
    ends = torch.tensor(np.array([about["cells"] for about in inputs]) / scales)
    network.least[:], network.most[:] = ends.T[..., None, None]
    network.centre[:, 0, 0] = maps.sum((0, 2, 3)) / (maps[:, 0, :, 0].numel() * faces.inside.sum())
    before, after = maps[:2, : network.fields, :: 1 + maps.shape[2] // 64]
    network.begin_from(before, after, faces)
    optimisers = _optimisers(network)
    size = min(max(1, _CELLS // grid.size), 32)
    for episode in trainer.loop(network, optimisers, _RATE):
        # Single leaps are learned soonest. Longer rollouts teach it to mend its own errors.
        length, errors = 1 + STRETCH * episode**2 // trainer.episodes**2, []
        for _ in range(_UPDATES):
            first = torch.randint(STRETCH + 1 - length, (size,), generator=trainer.generator)
            chosen = torch.randint(maps.shape[2], (size,), generator=trainer.generator)
            path = maps[first + torch.arange(length + 1)[:, None], :, chosen].transpose(1, 2)
            error = _error(network, faces, path, low, high)
            network.zero_grad()
            error.backward()
            if torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0).isfinite():
                for optimiser in optimisers:
                    optimiser.step()
                errors.append(error.item())
        if not errors:
            raise ModelError("The student's training diverged. Give it a shorter step.")
        trainer.log("error", float(np.mean(errors)))
    return network


def _optimisers(network: FluxNetwork) -> list[torch.optim.Optimizer]:
    matrices = [w for w in network.blocks.parameters() if w.ndim == 2]
    others = [w for w in network.parameters() if not any(w is matrix for matrix in matrices)]
    return [
        torch.optim.Muon(matrices, weight_decay=0.01, adjust_lr_fn="match_rms_adamw"),
        torch.optim.Adam(others, betas=(0.9, 0.99), fused=True),
    ]


def _error(network: FluxNetwork, faces: Faces, path: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """The mean of each map's root-mean-square error. The root lets quiet worlds count."""
    count, change, errors = network.fields, network.on(faces), []
    fields = path[0, :count]
    # The teacher's maps are smooth, so without this nothing would teach it to damp a ripple.
    spread = fields.std(2, correction=0, keepdim=True)
    noise = _NOISE * torch.rand_like(spread) ** 2 * spread
    fields = (fields + noise * torch.randn_like(fields)).clamp(low, high) * faces.inside
    for wanted in path[1:, :count]:
        fields = fields + change(torch.cat([fields, path[0, count:]]))
        errors.append((((fields - wanted) ** 2).sum(2) / faces.inside.sum() + 1e-10).sqrt())
        fields = fields.clamp(low, high) * faces.inside
    return torch.stack(errors).mean()
