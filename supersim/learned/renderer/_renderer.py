"""`Renderer`: the weights of a diffusion renderer and of its one-step student."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from supersim import Field, ModelError, Simulation
from supersim.core import suggest, whole_number
from supersim.core.units import parse_unit
from supersim.drawing import LandRenderer, LandSession
from supersim.learned.training._weights import TrainedNetwork

if TYPE_CHECKING:
    from supersim.learned.renderer._network import RendererNetwork


class Renderer(TrainedNetwork["RendererNetwork"], LandRenderer):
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

    def _start(self, simulation: Simulation, view: str, steps: int, memory: bool) -> LandSession:
        from supersim.learned.renderer._session import RendererSession

        model = simulation.model
        if self.view != view:
            raise ModelError(f"This renderer draws the {self.view} view, and not the {view} one.")
        fields = {n: f for n, f in model.state.items() if isinstance(f, Field) and not f.size}
        for name, unit in self._about["maps"].items():
            if name not in fields:
                raise ModelError(
                    f"This renderer draws a map {name!r}, but {model.name} has no such scalar "
                    f"field. {suggest(name, fields)}"
                )
            if unit and not parse_unit(unit).fits(parse_unit(own := fields[name].unit)):
                raise ModelError(
                    f"This renderer learned {name} in {unit}, but here it is in {own}."
                )
        steps = whole_number(steps, "steps", 1, 4)
        return RendererSession(self._network, steps, memory, simulation.seed)

    @classmethod
    def _blank(cls, card: Mapping[str, Any]) -> RendererNetwork:
        from supersim.learned.renderer._network import RendererNetwork

        return RendererNetwork(**card["sizes"]).requires_grad_(False)
