"""The one trainer: seeds, episodes, the learning rate, progress and checkpoints."""

import hashlib
import json
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from supersim import ModelError, Process
from supersim.compiler.verbs import name_key
from supersim.core import chosen_seed, whole_number
from supersim.core.files import reserved, writing
from supersim.core.model import edited, fingerprints
from supersim.core.units import with_tons
from supersim.engine.loop import Progress, ShowProgress
from supersim.engine.stages import one_torch_thread
from supersim.learned.training._weights import file_kind, packed, read_file, seeded, unpacked

_TRAINING_SEEDS = 2**62  # training draws its seeds from here up, apart from those of ordinary runs
_CHECKPOINT = "training checkpoint"


class Trainer:
    """Every episode is seeded by itself, so resumed training gives the same bits.

    A checkpoint is refused unless the method, `data`, `settings` and the user's own code match.

    Args:
        method: Its name, which is part of every seed.
        name: Of the model.
        data: Plain values that identify the training data.
        own: Processes whose code is checked, if the user wrote them.
        **settings: Leave a new one out while it has its default, or older checkpoints are refused.
    """

    def __init__(
        self,
        method: str,
        name: str,
        data: Any,
        episodes: int,
        seed: int | None,
        checkpoint: str | Path | None,
        progress: ShowProgress,
        own: Sequence[Process] = (),
        **settings: Any,
    ) -> None:
        self.episodes = whole_number(episodes, "episodes", 1)
        self._path, self._shown = checkpoint and Path(checkpoint).expanduser(), progress
        self.about = {"method": method, "model": name, "episodes": self.episodes, **settings}
        text = json.dumps([self.about, data], sort_keys=True, default=str)
        text = json.dumps(json.loads(text, object_hook=_without_fits))
        digests = [hashlib.sha256(t.encode()).hexdigest() for t in (text, with_tons(text))]
        self._identity = {"digest": digests[0], "code": fingerprints(own)}
        if self._path and self._path.suffix != ".safetensors":
            raise ModelError(f"A checkpoint of training is a .safetensors file, not {self._path}.")
        self._saved = read_checkpoint(self._path) if self._path and self._path.exists() else None
        if self._saved:
            card = self._saved[1]
            is_same = card["digest"] in digests and not edited(card.get("code", {}), own)
            # The digest of 0.1.0 took in the user's code in a form that cannot be made again.
            is_unknown = self._identity["code"] and "code" not in card
            if not (is_same or is_unknown) or seed not in (None, card["seed"]):
                raise ModelError(
                    f"{self._path} is from other training: the model or data, the seed or a "
                    "setting differs. Remove it, or choose another name."
                )
            if is_unknown:
                warnings.warn(
                    f"{self._path} is from SuperSim 0.1.0, so it cannot be checked against your "
                    "model. Training goes on from it. If anything has changed, remove it.",
                    stacklevel=2,
                )
            seed = card["seed"]
        self.seed = chosen_seed(seed)
        #: Training curves by name, each with a value for each episode.
        self.curves: dict[str, list[float]] = {}
        self.generator = torch.Generator()

    def seed_of(self, label: object) -> int:
        return _TRAINING_SEEDS + name_key(f"{self.about['method']} {self.seed} {label}") // 4

    def summary(self, **results: Any) -> dict[str, Any]:
        """What a card records of this training."""
        return self.about | {"seed": self.seed} | results

    @contextmanager
    def session(self) -> Iterator[None]:
        """Lock the checkpoint, and run torch on one thread with its generator seeded."""
        held = reserved(self._path, file_kind(_CHECKPOINT)) if self._path else nullcontext()
        with held, one_torch_thread(), seeded(self.seed_of("start")), torch.enable_grad():
            yield

    def loop(self, module: nn.Module, optimisers: list[Optimizer], rate: float) -> Iterator[int]:
        """Yield each remaining episode. The learning rate falls linearly from `rate` toward 0."""
        done = self._restore(module, optimisers) if self._saved else 0
        title = f"Training in {self.about['model']}"
        with Progress(title, self.episodes, self._shown, done) as self._bar:
            for episode in range(done, self.episodes):
                self.generator.manual_seed(self.seed_of(episode))
                torch.manual_seed(self.seed_of(episode))
                for group in (group for o in optimisers for group in o.param_groups):
                    group["lr"] = rate * (1 - episode / self.episodes)
                self._has_reported = False
                yield episode
                if not self._has_reported:
                    self.report(1)
                self._bar.say(", ".join(f"{n} {curve[-1]:.4g}" for n, curve in self.curves.items()))
                if self._path:
                    self._save(self._path, module, optimisers, episode + 1)

    def minimise(self, name: str, optimiser: Optimizer, losses: Iterable[Tensor]) -> None:
        """Take a gradient step on each loss as it is computed, and log their mean."""
        values = [gradient_step(optimiser, loss) for loss in losses]
        self.log(name, sum(values) / max(len(values), 1))

    def log(self, name: str, value: float) -> None:
        self.curves.setdefault(name, []).append(float(f"{value:.5g}"))

    def report(self, share: float) -> None:
        """Advance the progress bar by a share of an episode, and not all at its end."""
        self._has_reported = True
        self._bar.add(share)

    def _save(self, path: Path, module: nn.Module, optimisers: list[Optimizer], done: int) -> None:
        tensors = {f"weights/{name}": values for name, values in module.state_dict().items()}
        for k, optimiser in enumerate(optimisers):
            for n, state in optimiser.state_dict()["state"].items():
                tensors |= {f"optimiser/{k}/{n}/{key}": values for key, values in state.items()}
        card = {**self._identity, "seed": self.seed, "done": done, "curves": self.curves}
        with writing(path, file_kind(_CHECKPOINT)) as draft:
            draft.write_bytes(packed(tensors | self._extra_state(), card | {"kind": _CHECKPOINT}))

    def _restore(self, module: nn.Module, optimisers: list[Optimizer]) -> int:
        assert self._saved
        tensors, card = self._saved
        module.load_state_dict(_under(tensors, "weights/"))
        for k, optimiser in enumerate(optimisers):
            state: dict[int, dict[str, Any]] = {}
            for name, values in _under(tensors, f"optimiser/{k}/").items():
                n, _, key = name.partition("/")
                state.setdefault(int(n), {})[key] = values
            optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
        self._load_extra_state(tensors)
        self.curves = card["curves"]
        return card["done"]

    def _extra_state(self) -> dict[str, Tensor]:
        """What else a checkpoint holds."""
        return {}

    def _load_extra_state(self, tensors: Mapping[str, Tensor]) -> None:
        pass


def gradient_step(optimiser: Optimizer, loss: Tensor, max_norm: float | None = 0.5) -> float:
    """Each parameter group's gradient is clipped to `max_norm`. Returns the loss."""
    optimiser.zero_grad()
    loss.backward()
    if max_norm is not None:
        for group in optimiser.param_groups:
            nn.utils.clip_grad_norm_(group["params"], max_norm)
    optimiser.step()
    return loss.item()


def read_checkpoint(path: str | Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    return unpacked(read_file(path), path, _CHECKPOINT)


def _under(tensors: Mapping[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {n.removeprefix(prefix): t for n, t in tensors.items() if n.startswith(prefix)}


def _without_fits(table: dict[str, Any]) -> dict[str, Any]:
    """What a model remembers of its fits has no bearing on what is learned from it."""
    return {key: item for key, item in table.items() if key != "fitted_to"}
