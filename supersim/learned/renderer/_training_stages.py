"""The three courses of a renderer: its sketch, its detail, and its student."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from supersim.engine.loop._progress import Shown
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


class RendererTraining:
    """Every episode is filmed afresh, so nothing is seen often enough to be learned by heart."""

    def __init__(
        self,
        clips: ModelClips | ImageClips,
        width: int,
        seed: int | None,
        checkpoint: str | Path | None,
        progress: Shown,
    ) -> None:
        self._clips, self._width, self._seed = clips, width, seed
        self._checkpoint, self._progress = checkpoint and Path(checkpoint), progress
        self._courses: list[dict[str, Any]] = []

    def sketch(self, episodes: int) -> None:
        def examples(seed: int) -> list[Tensor]:
            takes = self._clips.clip(seed, 32, 12, is_smooth=False)
            return _joined([(layouts(scene, shots), _frames(true)) for scene, shots, true in takes])

        def loss(coarse: Tensor, frames: Tensor) -> Tensor:
            return ((self._network.sketcher(coarse).colours - frames) ** 2).mean() / GRAIN**2

        trainer = self._course("sketch", episodes)
        with trainer.session():
            first = examples(trainer.seed_of("first"))
            self._sizes = {"channels": first[0].shape[1], "width": self._width, "depth": _DEPTH}
            self._network = RendererNetwork(**self._sizes)
            self._network.sketcher.calibrate(*first)
        self._teach(trainer, self._network.sketcher, examples, loss, 0.004)

    def detail(self, episodes: int, has_noise: bool) -> None:
        network = self._network

        def loss(colours: Tensor, features: Tensor, sources: Tensor, detail: Tensor) -> Tensor:
            sources, level = _spoiled(sources, CONTEXT_NOISE * has_noise)
            mean, sd, seen = network.recaller(Sketch(colours, features), sources, level)
            errors = detail - mean
            surprise = (errors.detach() / sd) ** 2 / 2 + (sd / GRAIN).log()
            # The mean is held hardest where it is surest, so that a good source is copied closely.
            miss = errors**2 / (GRAIN * sd.detach()) / 2
            clean = mixed((errors / sd).detach(), network.recaller.mixing.inverse()).clamp(-6, 6)
            return (surprise + miss).mean() + network.denoiser.loss(clean, seen)

        trainer = self._course("detail", episodes, context_noise=has_noise)
        with trainer.session():
            network.recaller.calibrate(self._played(trainer.seed_of("first"), False)[3])
        learners = nn.ModuleList([network.recaller, network.denoiser])
        self._teach(trainer, learners, lambda seed: self._played(seed, False), loss, 0.004)

    def student(self, episodes: int) -> None:
        """In the states that it reaches itself, it learns what four steps make of its noise."""
        network = self._network

        def loss(colours: Tensor, features: Tensor, sources: Tensor, _: Tensor) -> Tensor:
            noise = torch.randn_like(colours)
            with torch.no_grad():
                _, sd, seen = network.recaller(
                    Sketch(colours, features), sources, 0 * noise[:, 0, 0, 0]
                )
                wanted = network.drawn(noise, seen, 4)
            return ((network.drawn(noise, seen, 1) - wanted) ** 2 * sd / GRAIN).mean()

        network.student.load_state_dict(network.denoiser.state_dict())
        trainer = self._course("student", episodes)
        self._teach(trainer, network.student, lambda seed: self._played(seed, True), loss, 0.005)

    def renderer(self) -> Renderer:
        about = {"model": self._clips.name, "sizes": self._sizes, "courses": self._courses}
        shown = sorted(self._clips.shown)
        network = self._network.requires_grad_(False)
        return Renderer._of(network, self._clips.about | about | {"shown": shown})

    def _played(self, seed: int, is_own: bool) -> list[Tensor]:
        """Sketches, sources and true detail. The past is the truth's, or else the student's own."""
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

    def _course(self, name: str, episodes: int, **settings: Any) -> Trainer:
        clips, path = self._clips, self._checkpoint
        if path and name != "sketch":
            path = path.with_suffix(f".{name}.safetensors")
        material = clips.material, clips.about, self._width, self._courses
        trainer = Trainer(
            name, clips.name, material, episodes, self._seed, path, self._progress, **settings
        )
        self._seed = trainer.seed
        return trainer

    def _teach(
        self, trainer: Trainer, learner: nn.Module, examples: Examples, loss: Loss, rate: float
    ) -> None:
        optimiser = torch.optim.Adam(learner.parameters(), betas=(0.9, 0.98), foreach=True)
        with trainer.session():
            for episode in trainer.loop(learner, [optimiser], rate):
                losses, full = [], optimiser.param_groups[0]["lr"]
                for number, batch in enumerate(_batches(examples(trainer.seed_of(episode)))):
                    warmth = 1 if episode else min((number + 1) / 30, 1)
                    optimiser.param_groups[0]["lr"] = full * warmth
                    losses.append(gradient_step(optimiser, loss(*batch), 1.0))
                trainer.log("loss", sum(losses) / len(losses))
        self._courses.append(trainer.summary(curve=trainer.curves["loss"]))


def _frames(true: Any) -> Tensor:
    return torch.from_numpy(true).permute(0, 3, 1, 2).clamp(0, 1)


def _joined(examples: Sequence[Sequence[Tensor]]) -> list[Tensor]:
    return [torch.cat(parts) for parts in zip(*examples, strict=True)]


def _batches(examples: Sequence[Tensor]) -> Iterator[list[Tensor]]:
    for _ in range(2):
        for rows in torch.randperm(len(examples[0])).split(_BATCH):
            yield [part[rows] for part in examples]


def _spoiled(sources: Tensor, most: float) -> tuple[Tensor, Tensor]:
    """Some sources are withheld, and half of the frames get noise, both fine and blotchy."""
    count, _, _, rows, columns = sources.shape
    sources = sources * (torch.rand(count, SOURCES, 1, 1, 1) > 0.2)
    level = most * (2 * torch.rand(count) - 1).clamp(min=0)
    blotches = enlarged(torch.randn(count, SOURCES, rows // 4, columns // 4))[:, :, None]
    noise = blotches + 0.7 * torch.randn(count, SOURCES, 3, rows, columns)
    sources[:, :, :3] += level.reshape(-1, 1, 1, 1, 1) * noise * (sources[:, :, 4:] > 0)
    return sources, level
