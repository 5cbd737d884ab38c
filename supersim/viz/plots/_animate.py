"""`animate`: a recorded map as PNG frames, a GIF or a video."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import xarray as xr
from PIL import Image, ImageDraw, ImageFont

from supersim import ModelError
from supersim.core import rgb, whole_number
from supersim.engine.loop import ShowProgress
from supersim.viz.plots._maps import edges, first_world, frame, limits, tracked
from supersim.viz.plots._style import MASKED, label, moment, palette_of, ramp, variable
from supersim.viz.plots._video import reserved_film, with_progress, write_film

_CAPTION = 52


def animate(
    result: xr.Dataset,
    name: str,
    path: str | Path,
    *,
    fps: int = 12,
    size: int = 512,
    progress: ShowProgress = None,
    overwrite: bool = False,
) -> None:
    """Film a map of a result's first world, with every species whose tracks were recorded.

    Choose another world, a depth or a span of time with `result.sel(...)`. To draw a world as a
    landscape while it runs, see `film`.

    Args:
        name: A field, or a species whose density was recorded.
        path: A .gif; an .mp4, with the extra `video`; a .png, for the last frame alone; or a
            folder, for frame-00000.png and on.
        fps: Frames a second.
        size: The map's longer side, in pixels.
        overwrite: Whether to replace a file that is not from an earlier film.
    """
    fps, size = whole_number(fps, "fps", 1, 50), whole_number(size, "size", 160, 4000)
    values = variable(result, name, "time", "y", "x")
    if "z" in values.dims:
        raise ModelError(f"{name} has depth. Choose one, as in result.isel(z=0).")
    values = values.isel({dim: 0 for dim in values.dims if dim not in ("time", "y", "x")})
    frames = values.sizes["time"]
    with reserved_film(path, frames, overwrite) as path:
        images = with_progress(_frames(result, values, size), name, frames, progress)
        write_film(images, path, fps, overwrite)


def _frames(result: xr.Dataset, values: xr.DataArray, size: int) -> Iterator[Image.Image]:
    values, palette = values.transpose("time", "y", "x"), palette_of(result)
    values = values.sortby("y", ascending=False)
    animals = {n: dict(list(first_world(result, n).groupby("time"))) for n in tracked(result)}
    colours = np.array([rgb(c) for c in ramp(palette[str(values.name)], 0.5 if animals else 1.45)])
    low, high = limits(np.array([[one.min(), one.max()] for one in values], float))
    (west, east), (south, north) = edges(values.x), edges(values.y)
    width, height = (side // 2 * 2 for side in frame(east - west, north - south, size))
    font, dot = ImageFont.load_default(13), max(1.5, size / 240)
    key = Image.fromarray(colours[None].astype(np.uint8)).resize((70, 10))
    scale = f"{low:.3g} to {high:.3g}: {label(values)}".replace("²", "^2").replace("³", "^3")
    for time, one in zip(values.indexes["time"], values, strict=True):
        levels = np.nan_to_num((one.values - low) / (high - low)).clip(0, 1)
        is_open = one.notnull().values[..., None]
        pixels = np.where(is_open, colours[(levels * 255).astype(int)], rgb(MASKED))
        cells = Image.fromarray(pixels.astype(np.uint8))
        image = Image.new("RGB", (max(width, 320), height + _CAPTION), "white")
        image.paste(cells.resize((width, height), Image.Resampling.NEAREST))
        pen, left = ImageDraw.Draw(image), 130.0
        for name, by_time in animals.items():
            for x, y in by_time[time][["x", "y"]].values if time in by_time else ():
                at = (x - west) / (east - west) * width, (north - y) / (north - south) * height
                pen.circle(at, dot, palette[name])
            pen.circle((left, height + 15), 4, palette[name])
            pen.text((left + 8, height + 7), name, "black", font)
            left += 28 + pen.textlength(name, font)
        pen.text((6, height + 7), moment(one.time), "black", font)
        image.paste(key, (6, height + 32))
        pen.text((82, height + 29), scale, "black", font)
        yield image
