"""The diffusion renderers of `foraging` against the classical one: docs/rendering.md.

python -m verification.renderer [--view VIEW] [--seed S] [--only PART]... [--pictures DIR]
"""

from __future__ import annotations

import argparse
import math
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from scipy import ndimage
from torch.nn import functional

import supersim as ss
from supersim.drawing._classical import VIEWS, Shots, land, picture
from supersim.drawing._scene import Scene
from supersim.learned.renderer._layout import aligned, layouts
from supersim.learned.renderer._network import COARSE, RendererNetwork
from supersim.learned.renderer._score import classical_twin, psnr
from supersim.learned.renderer._train import RendererTraining
from supersim.learned.renderer._training_clips import ModelClips
from supersim.render import Camera, Renderer
from supersim.viz.plots._video import write_film

SAMPLERS = {"four steps": 4, "student": 1}
Errors = dict[str, list[float]]


def camera_on(live: ss.Simulation, renderer: Renderer, **options: object) -> Camera:
    return Camera(live, renderer.view, follow="forager", renderer=renderer, **options)


def worlds(seed: int, count: int) -> ss.Simulation:
    return ss.Simulation(ss.scenarios.load("foraging"), replicates=count, seed=seed, threads=1)


def note(errors: Errors, name: str, frames: np.ndarray, truth: np.ndarray) -> None:
    errors[name] += list(((frames.astype(float) - truth) ** 2).mean((1, 2, 3)))


def finished(colours: torch.Tensor, true: np.ndarray, scene: Scene, shots: Shots) -> np.ndarray:
    """A baseline gets the true animals too."""
    image = true.copy()
    image[..., :3] = colours.permute(0, 2, 3, 1).numpy()
    return picture(scene, shots, image)


def baselines(renderer: Renderer, scene: Scene, shots: Shots) -> dict[str, np.ndarray]:
    true = land(scene, shots)
    own = torch.from_numpy(true[..., :3]).permute(0, 3, 1, 2)
    small = functional.avg_pool2d(own, COARSE)
    found = {
        "truth": own,
        "layout upscaled": renderer._network.sketcher.upscaled(layouts(scene, shots)),
        "true frame shrunk and upscaled": functional.interpolate(
            small, scale_factor=COARSE, mode="bicubic"
        ),
    }
    return {name: finished(colours, true, scene, shots) for name, colours in found.items()}


def one_step(renderer: Renderer, seed: int) -> Errors:
    """Its past is the classical renderer's. Half the clips have 1 frame a step, and half 4."""
    errors: Errors = defaultdict(list)
    for per_step in (1, 4):
        live = worlds(seed + per_step, 8)
        live.step(20)
        camera, before = camera_on(live, renderer), None
        for number in range(41):
            if number % per_step == 0:
                live.step()
            scene = camera._scene((number % per_step + 1) / per_step)
            shots = camera._shots(scene)
            on_lattice = aligned(shots) if shots.is_above else shots
            true, drawn = land(scene, on_lattice), defaultdict(list)
            own = torch.from_numpy(true[..., :3]).permute(0, 3, 1, 2)

            def detail_of(n, sketch, sources, own=own, drawn=drawn, session=camera._session):  # type: ignore[no-untyped-def]
                for name, session.steps in SAMPLERS.items():
                    drawn[name].append(sketch.colours + session.draw(n, sketch, sources))
                return own[n : n + 1] - sketch.colours

            image = camera._session.draw_shots(scene, on_lattice, detail_of)
            others = baselines(renderer, scene, on_lattice)
            truth, now = others.pop("truth"), land(scene, shots)
            if before is not None:
                for name, parts in drawn.items():
                    others[name] = finished(torch.cat(parts), image, scene, on_lattice)
                for name, frames in others.items():
                    note(errors, name, frames, truth)
                plain = (torch.from_numpy(a[..., :3]).permute(0, 3, 1, 2) for a in (before, now))
                note(errors, "last frame", *(finished(c, now, scene, shots) for c in plain))
            before = now
    return errors


def animals_in(frame: np.ndarray) -> list[np.ndarray]:
    """The pixels that have a forager's blue, and a fox's orange."""
    red, green, blue = frame.astype(int).transpose(2, 0, 1)
    return [(red < 90) & (blue > red + 50) & (blue > green), (red > green + 70) & (blue < 90)]


def unmatched(these: np.ndarray, those: np.ndarray) -> bool:
    """Whether a patch of two pixels or more in one frame has none within a pixel in the other."""
    for own, other in zip(animals_in(these), animals_in(those), strict=True):
        patches, count = ndimage.label(own, np.ones((3, 3)))
        near = ndimage.binary_dilation(other, np.ones((3, 3)))
        if any(
            (patches == n).sum() > 1 and not near[patches == n].any() for n in range(1, count + 1)
        ):
            return True
    return False


def has_others(frame: np.ndarray) -> bool:
    """Whether it shows any animal but one in its middle, where a view from above has its viewer."""
    found = np.any(animals_in(frame), axis=0)
    found[28:36, 28:36] = False
    return bool(found.any())


def long_run(renderer: Renderer, seed: int, samplers: dict[str, int], count: int = 2) -> Errors:
    """Frames 1,001 to 1,100 of its own, at 1 and at 4 frames a step. Animals count throughout."""
    errors: Errors = defaultdict(list)
    for per_step in (1, 4):
        live = worlds(seed + per_step, count)
        cameras = {name: camera_on(live, renderer, steps=n) for name, n in samplers.items()}
        teacher, before = classical_twin(next(iter(cameras.values()))), None
        for number, true in enumerate(teacher.frames(1100, per_step=per_step)):
            share = ((number - 1) % per_step + 1) / per_step
            for name, camera in cameras.items():
                frames = camera.frame(share=share).values
                if number >= 1000:
                    note(errors, name, frames, true.values)
                if number % 5 == 0:
                    errors[f"animals right, {name}"] += [
                        not (unmatched(own, other) or unmatched(other, own))
                        for own, other in zip(frames, true.values, strict=True)
                        if has_others(own) or has_others(other)
                    ]
            if number >= 1000:
                scene = teacher._scene(share)
                shots = teacher._shots(scene)
                others = baselines(renderer, scene, aligned(shots) if shots.is_above else shots)
                truth = others.pop("truth")
                for name, frames in others.items():
                    note(errors, name, frames, truth)
                note(errors, "last frame", picture(scene, shots, before), true.values)
            if number >= 999:
                scene = teacher._scene(share)
                before = land(scene, teacher._shots(scene))
    return errors


def returns(renderer: Renderer, seed: int, samplers: dict[str, int], count: int = 6) -> Errors:
    """Round a circle of 130 m across in a paused world: the last view against the first."""
    errors: Errors = defaultdict(list)
    live = worlds(seed, count)
    live.step(20)
    for name, steps in samplers.items():
        for memory in (True, False):
            camera = camera_on(live, renderer, steps=steps, memory=memory)
            turns = np.linspace(0, 2 * math.pi, 201)
            path = [
                (160 + 65 * math.sin(t), 160 - 65 * math.cos(t), math.degrees(t)) for t in turns
            ]
            word = f"{name}, {'with' if memory else 'without'} memory"
            first, *_, last = (camera.frame(at=pose).values for pose in path)
            note(errors, word, last, first)
    return errors


def context_noise(renderer: Renderer, seed: int) -> Errors:
    """The shipped sketch, with its detail trained afresh for 10 episodes in each way."""
    errors: Errors = {}
    for has_noise in (True, False):
        clips = ModelClips(ss.scenarios.load("foraging", brain="student"), renderer.view, 64, None)
        training = RendererTraining(clips, 64, 1, None, False)
        torch.manual_seed(1)
        training._sizes = renderer.card["sizes"]
        training._network = RendererNetwork(**training._sizes)
        training._network.sketcher.load_state_dict(renderer._network.sketcher.state_dict())
        training.detail(10, has_noise)
        own, word = training.renderer(), "with noise" if has_noise else "without noise"
        errors[f"{word}: after 1,000 frames"] = long_run(own, seed, {"own": 4}, 1)["own"]
        errors |= {f"{word}: on return, {k}": v for k, v in returns(own, seed, {"4": 4}, 4).items()}
    return errors


def pictures(folder: Path, seed: int) -> None:
    """Columns of the classical renderer, four steps and the student, as a clip and a still."""
    live, rows = worlds(seed, 1), []
    live.step(20)
    for view in VIEWS:
        renderer = ss.scenarios.renderer(live.model, view)
        options = {"follow": "forager", "size": 288, "span": "120 m" if view == "top" else None}
        rows.append([Camera(live, view, **options)])
        rows[-1] += [Camera(live, view, renderer=renderer, steps=n, **options) for n in (4, 1)]
    clip = []
    for number in range(32):
        if number % 4 == 0:
            live.step()
        frames = [[c.frame(share=(number % 4 + 1) / 4).values[0] for c in row] for row in rows]
        framed = [
            [np.pad(f, ((2, 2), (2, 2), (0, 0)), constant_values=255) for f in r] for r in frames
        ]
        clip.append(Image.fromarray(np.vstack([np.hstack(row) for row in framed])))
    clip[20].save(folder / "renderers.png", optimize=True)
    write_film(iter(clip), folder / "renderers.gif", 12, overwrite=True)


def main() -> None:
    parts = {
        "one-step": one_step,
        "long-run": lambda renderer, seed: long_run(renderer, seed, SAMPLERS),
        "return": lambda renderer, seed: returns(renderer, seed, SAMPLERS),
        "context-noise": context_noise,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--view", choices=VIEWS)
    parser.add_argument("--seed", type=int, default=2026)
    parser.add_argument("--only", action="append", choices=parts)
    parser.add_argument("--pictures", type=Path, help="only draw the renderers side by side, here")
    given = parser.parse_args()
    if given.pictures:
        pictures(given.pictures, given.seed)
        return
    for view in [given.view] if given.view else VIEWS:
        renderer = ss.scenarios.renderer(ss.scenarios.load("foraging"), view)
        for part in given.only or parts:
            for name, values in parts[part](renderer, given.seed).items():
                found = f"{np.mean(values):.1%}"
                if not name.startswith("animals"):
                    found = f"{psnr(values):.1f} dB (median frame {psnr(np.median(values)):.1f})"
                print(f"{view}, {part}, {name}: {found}, of {len(values)} frames", flush=True)


if __name__ == "__main__":
    main()
