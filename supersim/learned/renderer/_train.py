"""Train a diffusion renderer in three stages: its sketch, its detail, and its student."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
import xarray as xr
from torch import Tensor, nn

from supersim import Model, ModelError
from supersim.core import whole_number
from supersim.drawing import Scenery, check_view
from supersim.engine.loop import ShowProgress
from supersim.learned.renderer._layout import layouts
from supersim.learned.renderer._network import (
    CONTEXT_NOISE,
    GRAIN,
    SOURCES,
    RendererNetwork,
    Sketch,
    enlarged,
    mixed,
)
from supersim.learned.renderer._renderer import Renderer
from supersim.learned.renderer._session import RendererSession
from supersim.learned.renderer._training_clips import ImageClips, ModelClips
from supersim.learned.training._trainer import Trainer, gradient_step

_BATCH, _DEPTH = 8, 3
#: Makes an episode's examples from its seed.
Examples = Callable[[int], Sequence[Tensor]]
Loss = Callable[..., Tensor]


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
    progress: ShowProgress = None,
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
        seed, progress: As in `ss.run`. Each of the three stages reports its own progress.
    """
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


class RendererTraining:
    """Every episode has new clips, so that it cannot overfit them."""

    def __init__(
        self,
        clips: ModelClips | ImageClips,
        width: int,
        seed: int | None,
        checkpoint: str | Path | None,
        progress: ShowProgress,
    ) -> None:
        self._clips, self._width, self._seed = clips, width, seed
        self._checkpoint, self._progress = checkpoint and Path(checkpoint), progress
        self._summaries: list[dict[str, Any]] = []

    def sketch(self, episodes: int) -> None:
        def examples(seed: int) -> list[Tensor]:
            clip = self._clips.clip(seed, 32, 12, is_smooth=False)
            return _joined([(layouts(scene, shots), _frames(true)) for scene, shots, true in clip])

        def loss(coarse: Tensor, frames: Tensor) -> Tensor:
            return ((self._network.sketcher(coarse).colours - frames) ** 2).mean() / GRAIN**2

        trainer = self._trainer("sketch", episodes)
        with trainer.session():
            first = examples(trainer.seed_of("first"))
            self._sizes = {"channels": first[0].shape[1], "width": self._width, "depth": _DEPTH}
            self._network = RendererNetwork(**self._sizes)
            self._network.sketcher.calibrate(*first)
        self._fit(trainer, self._network.sketcher, examples, loss, 0.004)

    def detail(self, episodes: int, has_noise: bool) -> None:
        network = self._network

        def loss(colours: Tensor, features: Tensor, sources: Tensor, detail: Tensor) -> Tensor:
            sources, level = _corrupted(sources, CONTEXT_NOISE * has_noise)
            mean, sd, seen = network.recaller(Sketch(colours, features), sources, level)
            errors = detail - mean
            nll = (errors.detach() / sd) ** 2 / 2 + (sd / GRAIN).log()
            # The mean's error weighs most where sd is small, so a good source is copied closely.
            squared = errors**2 / (GRAIN * sd.detach()) / 2
            clean = mixed((errors / sd).detach(), network.recaller.mixing.inverse()).clamp(-6, 6)
            return (nll + squared).mean() + network.denoiser.loss(clean, seen)

        trainer = self._trainer("detail", episodes, context_noise=has_noise)
        with trainer.session():
            network.recaller.calibrate(self._rollouts(trainer.seed_of("first"), False)[3])
        modules = nn.ModuleList([network.recaller, network.denoiser])
        self._fit(trainer, modules, lambda seed: self._rollouts(seed, False), loss, 0.004)

    def student(self, episodes: int) -> None:
        """On its own rollouts, it learns what four steps of the sampler make of its noise."""
        network = self._network

        def loss(colours: Tensor, features: Tensor, sources: Tensor, _: Tensor) -> Tensor:
            noise = torch.randn_like(colours)
            with torch.no_grad():
                sketch = Sketch(colours, features)
                _, sd, seen = network.recaller(sketch, sources, 0 * noise[:, 0, 0, 0])
                wanted = network.drawn(noise, seen, 4)
            return ((network.drawn(noise, seen, 1) - wanted) ** 2 * sd / GRAIN).mean()

        network.student.load_state_dict(network.denoiser.state_dict())
        trainer = self._trainer("student", episodes)
        self._fit(trainer, network.student, lambda seed: self._rollouts(seed, True), loss, 0.005)

    def renderer(self) -> Renderer:
        about = {"model": self._clips.name, "sizes": self._sizes, "courses": self._summaries}
        shown = sorted(self._clips.shown)
        network = self._network.requires_grad_(False)
        return Renderer._of(network, self._clips.about | about | {"shown": shown})

    def _rollouts(self, seed: int, is_own: bool) -> list[Tensor]:
        """Sketches, sources and true detail. Past frames are true, or else the student's own."""
        found = []
        for part in range(2):
            session = RendererSession(self._network, 1, True, seed)
            for scene, shots, true in self._clips.clip(seed + part, 8, 20, is_smooth=True):

                def detail_of(n: int, sketch: Sketch, sources: Tensor) -> Tensor:
                    detail = _frames(true[n : n + 1]) - sketch.colours  # noqa: B023
                    found.append((*sketch, sources, detail))
                    return session.draw(shots.worlds[n], sketch, sources) if is_own else detail  # noqa: B023

                session.draw_shots(scene, shots, detail_of)
        return _joined(found)

    def _trainer(self, name: str, episodes: int, **settings: Any) -> Trainer:
        clips, path = self._clips, self._checkpoint
        if path and name != "sketch":
            path = path.with_suffix(f".{name}.safetensors")
        identity = clips.identity, clips.about, self._width, self._summaries
        trainer = Trainer(
            name, clips.name, identity, episodes, self._seed, path, self._progress, **settings
        )
        self._seed = trainer.seed
        return trainer

    def _fit(
        self, trainer: Trainer, module: nn.Module, examples: Examples, loss: Loss, rate: float
    ) -> None:
        optimiser = torch.optim.Adam(module.parameters(), betas=(0.9, 0.98), foreach=True)
        with trainer.session():
            for episode in trainer.loop(module, [optimiser], rate):
                losses, full = [], optimiser.param_groups[0]["lr"]
                for number, batch in enumerate(_batches(examples(trainer.seed_of(episode)))):
                    warm_up = 1 if episode else min((number + 1) / 30, 1)
                    optimiser.param_groups[0]["lr"] = full * warm_up
                    losses.append(gradient_step(optimiser, loss(*batch), 1.0))
                trainer.log("loss", sum(losses) / len(losses))
        self._summaries.append(trainer.summary(curve=trainer.curves["loss"]))


def _frames(true: Any) -> Tensor:
    return torch.from_numpy(true).permute(0, 3, 1, 2).clamp(0, 1)


def _joined(examples: Sequence[Sequence[Tensor]]) -> list[Tensor]:
    return [torch.cat(parts) for parts in zip(*examples, strict=True)]


def _batches(examples: Sequence[Tensor]) -> Iterator[list[Tensor]]:
    for _ in range(2):
        for rows in torch.randperm(len(examples[0])).split(_BATCH):
            yield [part[rows] for part in examples]


def _corrupted(sources: Tensor, most: float) -> tuple[Tensor, Tensor]:
    """Some sources are withheld, and half of the frames get noise, both fine and blotchy."""
    count, _, _, rows, columns = sources.shape
    sources = sources * (torch.rand(count, SOURCES, 1, 1, 1) > 0.2)
    level = most * (2 * torch.rand(count) - 1).clamp(min=0)
    blotches = enlarged(torch.randn(count, SOURCES, rows // 4, columns // 4))[:, :, None]
    noise = blotches + 0.7 * torch.randn(count, SOURCES, 3, rows, columns)
    sources[:, :, :3] += level.reshape(-1, 1, 1, 1, 1) * noise * (sources[:, :, 4:] > 0)
    return sources, level
