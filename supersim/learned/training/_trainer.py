"""What every way of training shares: episodes in order, progress, and a checkpoint."""

from __future__ import annotations

import hashlib
import json
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import torch
from torch import nn

from supersim.compiler.verbs._random import name_key
from supersim.core._errors import ModelError, chosen_seed, whole_number
from supersim.core.files._overwriting import reserved, writing
from supersim.core.model._fingerprint import edited, fingerprints
from supersim.core.model._process import Process
from supersim.core.units._tons import with_tons
from supersim.engine.loop._progress import Progress, Shown
from supersim.engine.stages._tensor_stage import one_torch_thread
from supersim.learned.training import _weights

_TRAINING_SEEDS = 2**62  # and above, where no run's seed is unless it is asked for
_KIND = _weights.file_kind("training checkpoint")


class Trainer:
    """Every episode has random numbers of its own, so a resumed course gives the same bits.

    `material` identifies what is learned from, so that another's checkpoint is refused. So do the
    `settings`: leave a new one out while it has its default, or earlier checkpoints will not open.
    So does the code of those processes in `own` that the user wrote.
    """

    def __init__(
        self,
        method: str,
        name: str,
        material: Any,
        episodes: int,
        seed: int | None,
        checkpoint: str | Path | None,
        progress: Shown,
        own: Sequence[Process] = (),
        **settings: Any,
    ) -> None:
        self.episodes = whole_number(episodes, "episodes", 1)
        self._path, self._shown = checkpoint and Path(checkpoint).expanduser(), progress
        self.about = {"method": method, "model": name, "episodes": self.episodes, **settings}
        text = json.dumps([self.about, material], sort_keys=True, default=str)
        text = json.dumps(json.loads(text, object_hook=_without_fits))
        digests = [hashlib.sha256(t.encode()).hexdigest() for t in (text, with_tons(text))]
        self._known_by, self._saved = {"digest": digests[0], "code": fingerprints(own)}, None
        if self._path and self._path.suffix != ".safetensors":
            raise ModelError(f"A checkpoint of training is a .safetensors file, not {self._path}.")
        if self._path and self._path.exists():
            self._saved = _weights.unpacked(
                _weights.read(self._path), self._path, "training checkpoint"
            )
            card = self._saved[1]
            is_same = card["digest"] in digests and not edited(card.get("code", {}), own)
            # The digest of 0.1.0 took in the user's code in a form that cannot be made again.
            is_unknown = self._known_by["code"] and "code" not in card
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
        #: For each learner, a score for each episode.
        self.curves: dict[str, list[float]] = {}
        self.generator = torch.Generator()

    def seed_of(self, occasion: object) -> int:
        return _TRAINING_SEEDS + name_key(f"{self.about['method']} {self.seed} {occasion}") // 4

    @contextmanager
    def working(self) -> Iterator[None]:
        """On one thread, and with torch's own generator seeded and then put back.

        Other runs are kept from the checkpoint meanwhile.
        """
        held = reserved(self._path, _KIND) if self._path else nullcontext()
        with held, one_torch_thread(), torch.random.fork_rng([]), torch.enable_grad():
            torch.manual_seed(self.seed_of("start"))
            yield

    def run(
        self, learners: nn.Module, optimisers: list[torch.optim.Optimizer], rate: float
    ) -> Iterator[int]:
        """Each episode that is left. The rate of learning falls steadily toward zero."""
        done = self._restore(learners, optimisers) if self._saved else 0
        with Progress(
            f"Training in {self.about['model']}", self.episodes, self._shown, done
        ) as self.bar:
            for episode in range(done, self.episodes):
                self.generator.manual_seed(self.seed_of(episode))
                torch.manual_seed(self.seed_of(episode))
                for group in (group for o in optimisers for group in o.param_groups):
                    group["lr"] = rate * (1 - episode / self.episodes)
                yield episode
                self.bar.say(", ".join(f"{n} {curve[-1]:.4g}" for n, curve in self.curves.items()))
                if self._path:
                    self._save(learners, optimisers, episode + 1)

    def score(self, learner: str, value: float) -> None:
        self.curves.setdefault(learner, []).append(float(f"{value:.5g}"))

    def _save(
        self, learners: nn.Module, optimisers: list[torch.optim.Optimizer], done: int
    ) -> None:
        tensors = {f"weights/{name}": values for name, values in learners.state_dict().items()}
        for k, optimiser in enumerate(optimisers):
            for n, state in optimiser.state_dict()["state"].items():
                tensors |= {f"optimiser/{k}/{n}/{key}": values for key, values in state.items()}
        tensors |= self._notes()
        card = {**self._known_by, "seed": self.seed, "done": done, "curves": self.curves}
        assert self._path
        with writing(self._path, _KIND) as draft:
            draft.write_bytes(_weights.packed(tensors, card | {"kind": "training checkpoint"}))

    def _restore(self, learners: nn.Module, optimisers: list[torch.optim.Optimizer]) -> int:
        assert self._saved
        tensors, card = self._saved
        learners.load_state_dict(_under(tensors, "weights/"))
        for k, optimiser in enumerate(optimisers):
            state: dict[int, dict[str, Any]] = {}
            for name, values in _under(tensors, f"optimiser/{k}/").items():
                n, _, key = name.partition("/")
                state.setdefault(int(n), {})[key] = values
            optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
        self._take_notes(tensors)
        self.curves = card["curves"]
        return card["done"]

    def _notes(self) -> dict[str, torch.Tensor]:
        """What else a checkpoint holds."""
        return {}

    def _take_notes(self, tensors: Mapping[str, torch.Tensor]) -> None:
        pass


def _under(tensors: Mapping[str, torch.Tensor], prefix: str) -> dict[str, torch.Tensor]:
    return {n.removeprefix(prefix): t for n, t in tensors.items() if n.startswith(prefix)}


def _without_fits(table: dict[str, Any]) -> dict[str, Any]:
    """What a model remembers of its fits has no bearing on what is learned from it."""
    return {key: item for key, item in table.items() if key != "fitted_to"}
