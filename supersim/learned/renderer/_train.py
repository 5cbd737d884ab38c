"""`train`: teach a diffusion renderer, and then its student."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import xarray as xr

from supersim.core._errors import ModelError, whole_number
from supersim.core.model._model import Model
from supersim.drawing._camera import check_view
from supersim.drawing._scenery import Scenery
from supersim.engine.loop._progress import Shown
from supersim.learned.renderer._renderer import Renderer


def train(
    source: Model | xr.Dataset | xr.DataArray,
    images: Any = None,
    *,
    view: str = "top",
    episodes: int = 120,
    size: int = 64,
    width: int = 64,
    context_noise: bool = True,
    scenery: Scenery | None = None,
    seed: int | None = None,
    checkpoint: str | Path | None = None,
    progress: Shown = None,
) -> Renderer:
    """A renderer of one view, with its one-step student.

    Args:
        source: A model, whose animals it watches through the classical renderer. Or maps along y
            and x, named as the fields of the models that it will draw, with any other dimensions.
        images: With maps, one for each: an array of (..., rows, columns, 3) with north at the top,
            or a DataArray along y and x. Each covers the same ground as its maps.
        view: "top" or "first-person".
        scenery: With a model, which of its fields are drawn as what.
        episodes: Of the sketch. The detail gets a third as many, and the student a twelfth.
        size, width: The pixels along a side of a frame, and the features of the network.
        context_noise: Whether past frames are shown with noise, so that it learns to mend them.
        checkpoint: A .safetensors file, beside which it saves. The same call then resumes.
        seed, progress: As in `ss.run`. Each of the three courses reports its own progress.
    """
    from supersim.learned.renderer._training_clips import ImageClips, ModelClips
    from supersim.learned.renderer._training_stages import RendererTraining

    check_view(view)
    size, width = whole_number(size, "size", 16, 256), whole_number(width, "width", 4, 512)
    if size % 4:
        raise ModelError(f"size must be a multiple of 4, but got {size}.")
    clips: ModelClips | ImageClips
    if isinstance(source, xr.DataArray) and source.name is not None:
        source = source.to_dataset()
    if isinstance(source, Model) and images is None:
        clips = ModelClips(source, view, size, scenery)
    elif not isinstance(source, xr.Dataset) or images is None:
        raise ModelError("train takes a model alone, or named maps (a Dataset) and their images.")
    elif view != "top" or scenery is not None:
        raise ModelError("Maps and images teach only the view from above, and take no scenery.")
    else:
        clips = ImageClips(source, images, size)
    training = RendererTraining(clips, width, seed, checkpoint, progress)
    episodes = whole_number(episodes, "episodes", 1)
    training.sketch(episodes)
    training.detail(max(episodes // 3, 1), bool(context_noise))
    training.student(max(episodes // 12, 1))
    return training.renderer()
