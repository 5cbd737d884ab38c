"""A small network that chooses as a language model did."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from supersim import ModelError
from supersim.core import whole_number
from supersim.learned.training import TrainedNetwork, seeded
from supersim.people._voice_menus import INPUTS, Menus

if TYPE_CHECKING:
    from torch import nn


class VoiceStudent(TrainedNetwork["nn.Module"]):
    """Scores each choice that is open to a person, as the `mind` of a `Voice`.

    Made by `ss.surrogates.distil`, and returned by `load`. It never changes.
    """

    _holds, _made_by = "student of a voice", "ss.surrogates.distil"

    @property
    def card(self) -> dict[str, Any]:
        """Its inputs, its teacher and training, and its `agreement` on people that it never saw."""
        return super().card | {"weights": self._size}

    def __repr__(self) -> str:
        return f"<VoiceStudent of {self._about.get('teacher', 'nobody')}, {self._size:,} weights>"

    @classmethod
    def _untrained(cls, width: int, seed: int = 0) -> VoiceStudent:
        card = {"inputs": list(INPUTS), "width": width}
        with seeded(seed):
            return cls._of(cls._blank(card), card)

    @classmethod
    def _blank(cls, card: Mapping[str, Any]) -> nn.Module:
        from supersim.learned.networks import perceptron

        if card["inputs"] != list(INPUTS):
            raise ModelError("This student has other inputs than people have. Distil it again.")
        return perceptron(len(INPUTS), whole_number(card["width"], "width", 1, 2048), 1, 0.01)

    def _scores(self, inputs: np.ndarray, is_open: np.ndarray) -> np.ndarray:
        """Logits by person and place in the menu."""
        from supersim.learned.language import logits

        return logits(self._network, inputs, is_open).detach().numpy()

    def _draw(self, menus: Menus, uniforms: np.ndarray) -> np.ndarray:
        """A code for each person, by the Gumbel-max trick, to keep the teacher's variety."""
        scores = self._scores(menus.inputs, menus.codes > 0) - np.log(-np.log(uniforms))
        return menus.codes[np.arange(len(uniforms)), scores.argmax(1)]
