"""`film`: a live run through a camera, as PNG frames, a GIF or a video."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from supersim import Model, ModelError, Simulation
from supersim.core import COLOURS, suggest, whole_number
from supersim.core.model import check_model
from supersim.core.units import time_unit
from supersim.drawing import check_view, species_in
from supersim.engine.loop import ShowProgress, with_a_step
from supersim.render import Camera, Renderer, Scenery
from supersim.scenarios import renderer as shipped_renderer
from supersim.viz.plots._style import moment
from supersim.viz.plots._video import reserved_film, with_progress, write_film

#: For each way to draw, the steps of its sampler and the label of its pictures.
RENDERERS = {
    "classical": (0, ""),
    "diffusion": (4, "Generated picture: diffusion renderer"),
    "student": (1, "Generated picture: one-step student"),
}
_LINE = 18  # pixels


def film(
    model: Model,
    path: str | Path,
    *,
    view: str = "top",
    renderer: str = "classical",
    weights: Renderer | str | Path | None = None,
    frames: int = 100,
    per_step: int | None = None,
    fps: int = 12,
    size: int = 512,
    follow: str | None = None,
    span: str | None = None,
    scenery: Scenery | None = None,
    seed: int | None = None,
    progress: ShowProgress = None,
    overwrite: bool = False,
) -> int:
    """Run one world and film it, over a caption with its time and its counts. Returns its seed.

    To film a map that a run has already recorded, see `animate`.

    Args:
        path: A .gif; an .mp4, with the extra `video`; a .png, for the last frame alone; or a
            folder, for frame-00000.png and on.
        renderer: "classical", "diffusion", or "student" for the latter's one-step student. If the
            model has no weights for those, it warns and draws with the first.
        weights: Of a renderer that you trained.
        per_step: Frames in each of the model's steps. More make a walk smooth. By default 1, or 4
            when the camera goes with an animal.
        fps: Frames a second.
        view: "top", or "first-person" for an animal's own eyes.
        size: The picture's longer side, in pixels.
        follow: A species, with one of which the camera goes.
        span: The length across the view from above, such as "200 m".
        scenery: Which fields to draw as what. By default, guessed from their names.
        overwrite: Whether to replace a file that is not from an earlier film.
    """
    check_model(model)
    frames, fps = whole_number(frames, "frames", 1), whole_number(fps, "fps", 1, 50)
    check_view(view)
    if renderer not in RENDERERS:
        raise ModelError(f"There is no renderer {renderer!r}. {suggest(renderer, RENDERERS)}")
    if weights is not None and renderer == "classical":
        raise ModelError("The classical renderer has no weights. Choose diffusion or student.")
    learned = Renderer.load(weights) if isinstance(weights, str | Path) else weights
    if learned is None and renderer != "classical":
        learned = shipped(model, view, lambda text: warnings.warn(text, stacklevel=4))
        renderer = renderer if learned else "classical"
    options: dict[str, Any] = {"follow": follow, "size": size, "span": span, "scenery": scenery}
    if per_step is None:
        per_step = 1 if view == "top" and follow is None else 4
    with reserved_film(path, frames, overwrite) as path:
        (steps, label), live = RENDERERS[renderer], Simulation(with_a_step(model), seed=seed)
        camera = Camera(live, view, renderer=learned, steps=steps or 1, **options)
        shots = camera.frames(frames, per_step=per_step)
        images = (_captioned(shot.values[0], camera, label) for shot in shots)
        write_film(with_progress(images, model.name, frames, progress), path, fps, overwrite)
    return live.seed


def shipped(model: Model, view: str, warn: Callable[[str], None]) -> Renderer | None:
    """The renderer that comes with a scenario. If there is none, it warns."""
    try:
        return shipped_renderer(model, view)
    except ModelError as lack:
        warn(f"{lack} The classical renderer draws it meanwhile.")
        return None


def counters(camera: Camera) -> list[tuple[str, str]]:
    """The time and each species' head count in the first world, with a colour for each."""
    live, green = camera._simulation, camera.scenery.vegetation
    now = live.look().isel(replicate=0)
    counts = [
        (f"{name} {float(now[f'{name}.total']):,.0f}", COLOURS[number % len(COLOURS)])
        for number, name in enumerate(species_in(live.model))
    ]
    notes = [f"green: {green}"] * bool(green and not camera._maps)
    notes += ["no map: places are for show"] * (live.model.grid is None)
    time = moment(now.time)
    if live.model.start is None:  # in the unit of the step, since a frame shows no more than that
        unit = time_unit(live.model.step)
        time = f"{unit.text} {live.time / unit.scale:,.6g}"
    return [(time, "#222222"), *counts, *((note, "#555555") for note in notes)]


def _captioned(pixels: np.ndarray, camera: Camera, label: str) -> Image.Image:
    rows, columns = pixels.shape[:2]
    # A video needs even sides.
    size = max(columns + columns % 2, 256), rows + rows % 2 + 2 * _LINE
    image = Image.new("RGB", size, "white")
    image.paste(Image.fromarray(pixels))
    pen, font, left = ImageDraw.Draw(image), ImageFont.load_default(13), 5.0
    for words, colour in counters(camera):
        pen.text((left, rows + 2), words, colour, font)
        left += 14 + pen.textlength(words, font)
    pen.text((5, rows + _LINE), label or "Classical renderer", "#7A2E00" if label else "#555", font)
    return image
