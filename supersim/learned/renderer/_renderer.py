"""`Renderer`: the weights of a diffusion renderer and of its one-step student."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from supersim.drawing._scenery import Scenery
from supersim.learned.training._trained import TrainedNetwork

if TYPE_CHECKING:
    from supersim.learned.renderer._network import RendererNetwork


class Renderer(TrainedNetwork["RendererNetwork"]):
    """Generates the land in one view, for a `Camera`.

    Returned by `ss.render.train`, `ss.scenarios.renderer` and `load`. It never changes.
    """

    _holds, _made_by = "renderer", "ss.render.train"

    @property
    def view(self) -> str:
        """The one that it draws: "top" or "first-person"."""
        return self._about["view"]

    @property
    def card(self) -> dict[str, Any]:
        """What it draws and at what scale, its sizes, and how and on what it was trained."""
        return super().card | {"weights": self._size}

    def __repr__(self) -> str:
        return f"<Renderer: {self.view} view of {self._about['model']}, {self._size:,} weights>"

    @property
    def _scenery(self) -> Scenery:
        return Scenery(**self._about["scenery"])

    @classmethod
    def _blank(cls, card: Mapping[str, Any]) -> RendererNetwork:
        from supersim.learned.renderer._network import RendererNetwork

        return RendererNetwork(**card["sizes"]).requires_grad_(False)
