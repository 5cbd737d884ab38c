"""How near a renderer's frames are to the classical one's."""

import copy
import math
from typing import Any

import numpy as np

from supersim import Model, Simulation
from supersim.drawing import Camera, Geometry, species_in
from supersim.engine.loop import usual_steps, with_a_step
from supersim.learned.renderer._renderer import Renderer


def psnr(squared_errors: object) -> float:
    """Of the mean of some squared errors in colours from 0 to 255, in dB."""
    return 10 * math.log10(255**2 / max(float(np.mean(np.asarray(squared_errors))), 1e-9))


def classical_twin(camera: Camera) -> Camera:
    """A classical camera that takes the same shots as one with a learned renderer."""
    twin = copy.copy(camera)
    twin._session, twin._viewers = None, copy.deepcopy(camera._viewers)
    return twin


def rollout_psnr(renderer: Renderer, model: Model, seed: int) -> dict[str, float]:
    """Over up to 100 frames in each of four worlds, conditioned only on its own frames."""
    live = Simulation(with_a_step(model), replicates=4, seed=seed)
    about, follow = renderer._about, next(iter(species_in(model)), None)
    span = about["size"] * about["pixel"] * Geometry.of(model.grid).unit_length
    options: dict[str, Any] = {"follow": follow, "span": span if renderer.view == "top" else None}
    cameras = {
        name: Camera(live, renderer.view, renderer=renderer, steps=steps, **options)
        for name, steps in (("four steps", 4), ("the student", 1))
    }
    errors: dict[str, list[float]] = {name: [] for name in cameras}
    for true in classical_twin(cameras["four steps"]).frames(min(usual_steps(live.model) + 1, 100)):
        for name, camera in cameras.items():
            errors[name].append(np.mean((camera.frame().values - true.values.astype(float)) ** 2))
    return {name: psnr(own) for name, own in errors.items()}
