"""Write pictures as a GIF, a video, or PNG files."""

import re
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from supersim import ModelError
from supersim.core import need_extra
from supersim.core.files import FileKind, check_writable, marked_by, reserved, writing
from supersim.engine.loop import Progress, ShowProgress

_MOST_GIF_FRAMES, _USUAL_COLOURS, _MAKER = 2000, 192, "SuperSim"
_NOTE = f"Filmed by {_MAKER}"


def _is_film(path: Path) -> bool:
    if path.suffix.lower() == ".png":
        return marked_by(f"Software\0{_MAKER}".encode(), first=200)(path)
    if path.suffix.lower() == ".gif":
        return marked_by(_NOTE.encode(), first=1000)(path)
    import av

    with av.open(str(path), format="mp4") as file:
        return file.metadata.get("comment") == _NOTE


_FILM = FileKind("from an earlier film", (".gif", ".mp4", ".png"), _is_film)


@contextmanager
def reserved_film(path: str | Path, frames: int, overwrite: bool) -> Iterator[Path]:
    """Refuse, before any work, what could not be written. A folder is held by its first frame."""
    if not isinstance(path, str | Path):
        raise ModelError(f"path is that of a file or a folder, but got {path!r:.60}.")
    path = Path(path).expanduser()
    if path.suffix.lower() not in (".gif", ".mp4", ".png", "") and not path.is_dir():
        raise ModelError(f"Cannot write {path}. Name a .gif, an .mp4, a .png or a folder.")
    if not path.suffix and path.exists() and not path.is_dir():
        raise ModelError(f"Cannot write frames in {path}, which is a file.")
    for frame in _frames_in(path) if path.is_dir() else ():
        check_writable(frame, _FILM, overwrite)
    if path.suffix.lower() == ".gif" and frames > _MOST_GIF_FRAMES:
        raise ModelError(f"A GIF may have {_MOST_GIF_FRAMES:,} frames. Take fewer, or write .mp4.")
    if path.suffix.lower() == ".mp4":
        need_extra("video", "A video", "av", otherwise="A .gif does not.")
    first = path / "frame-00000.png" if path.is_dir() or not path.suffix else path
    with reserved(first, _FILM, overwrite):
        yield path


def with_progress(
    frames: Iterator[Image.Image], name: str, total: int, progress: ShowProgress
) -> Iterator[Image.Image]:
    with Progress(f"Filming {name}", total, progress) as bar:
        for frame in frames:
            yield frame
            bar.add(1)


def write_film(frames: Iterator[Image.Image], path: Path, fps: int, overwrite: bool) -> None:
    mark = PngInfo()
    mark.add_text("Software", _MAKER)
    kind = "" if path.is_dir() else path.suffix.lower()
    if not kind:
        _write_frames(frames, path, mark, overwrite)
        return
    with writing(path, _FILM, overwrite) as draft:
        if kind == ".gif":
            frames = map(_in_256_colours, frames)
            next(frames).save(
                draft,
                save_all=True,
                append_images=frames,
                duration=1000 / fps,
                loop=0,
                comment=_NOTE,
            )
        elif kind == ".png":
            deque(frames, maxlen=1)[0].save(draft, pnginfo=mark)
        else:
            _write_video(frames, draft, fps)


def _in_256_colours(frame: Image.Image) -> Image.Image:
    """Some are kept for the pixels that the rest serve badly, or a lone fox would turn green."""
    usual, true = frame.quantize(_USUAL_COLOURS), np.asarray(frame)
    is_rare = np.abs(np.asarray(usual.convert("RGB"), int) - true).max(axis=2) > 24
    if not is_rare.any():
        return usual
    rare = Image.fromarray(true[is_rare][None])
    rare = rare.quantize(256 - _USUAL_COLOURS, Image.Quantize.MAXCOVERAGE)
    numbers, palette = np.array(usual), np.zeros((256, 3), np.uint8)
    numbers[is_rare] = np.asarray(rare)[0] + _USUAL_COLOURS
    for first, part in ((0, usual), (_USUAL_COLOURS, rare)):
        colours = np.reshape(part.getpalette() or [], (-1, 3))[: 256 - first]
        palette[first : first + len(colours)] = colours
    (whole := Image.fromarray(numbers)).putpalette(palette.tobytes())
    return whole


def _write_frames(
    frames: Iterator[Image.Image], folder: Path, mark: PngInfo, overwrite: bool
) -> None:
    """The frames of an earlier film go, lest they pass for this one's. Other files stay."""
    written = set()
    for number, image in enumerate(frames):
        written.add(path := folder / f"frame-{number:05}.png")
        with writing(path, _FILM, overwrite) as draft:
            image.save(draft, pnginfo=mark)
    for path in _frames_in(folder) - written:
        path.unlink()


def _frames_in(folder: Path) -> set[Path]:
    return {path for path in folder.iterdir() if re.fullmatch(r"frame-\d{5,}\.png", path.name)}


def _write_video(frames: Iterator[Image.Image], path: Path, fps: int) -> None:
    import av

    with av.open(str(path), "w") as file:
        file.metadata["comment"] = _NOTE
        stream: Any = file.add_stream("h264", rate=fps)
        for number, image in enumerate(frames):
            if number == 0:
                (stream.width, stream.height), stream.pix_fmt = image.size, "yuv420p"
            file.mux(stream.encode(av.VideoFrame.from_image(image)))
        file.mux(stream.encode())
