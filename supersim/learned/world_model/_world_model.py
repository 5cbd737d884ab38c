"""`WorldModel`: trained networks, and the card that says what they stand for."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from functools import cached_property
from typing import TYPE_CHECKING, Any

from supersim.core.model._model import Model
from supersim.engine.loop._progress import Shown
from supersim.learned.training._trained import TrainedNetwork
from supersim.learned.world_model._layers import Layer

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from torch import Tensor

    from supersim.learned.world_model._network import World

_SAMPLER_STEPS = 10


class WorldModel(TrainedNetwork["World"]):
    """Draws the next maps, given the past ones, the actions, the forcing and the parameters.

    Returned by `ss.surrogates.train` and by `load`. It never changes, and `Emulate` runs it.
    """

    _holds, _made_by = "world model", "ss.surrogates.train"

    @property
    def card(self) -> dict[str, Any]:
        """What it draws and is given, its training range, and how and how well it was trained."""
        return super().card

    def stand_in(self, model: Model, **options: Any) -> Model:
        """The model with `Emulate` in place of the processes that this was trained to replace.

        `options` are those of `Emulate`.
        """
        from supersim.learned.world_model._emulate import standing_in

        return standing_in(self, model, options)

    def forecast(
        self,
        history: Any,
        steps: int,
        *,
        future: xr.Dataset | None = None,
        members: int = 20,
        seed: int | None = None,
        progress: Shown = None,
    ) -> xr.Dataset:
        """An ensemble of maps along `member` and `lead`, which go on from the last of `history`.

        Args:
            history: Maps along time, as `train` takes them. The longer, the more it remembers.
            steps: How many of its steps to look ahead.
            future: For each step from the last time of `history` on: what the model is given, and
                any NAME.intervention, a change to a map that is made before the step.
            members: The number of forecasts.
        """
        from supersim.learned.world_model._forecast import forecast

        return forecast(self, history, steps, future, members, seed, progress)

    def skill(
        self,
        data: Any,
        *,
        leads: Iterable[int] = (1, 5, 10),
        block: int = 1,
        cases: int = 20,
        members: int = 10,
        seed: int | None = None,
        progress: Shown = None,
    ) -> pd.DataFrame:
        """Fair CRPS of forecasts of maps that it was not trained on, by layer and lead.

        Lower is better. Beside the `model` stand `persistence`, `climatology`, its own maps with
        their cells `shuffled`, and its forecasts from the actions of other cases. `spread/skill`
        is 1 for an ensemble that is as wide as it should be.

        Args:
            data: Rollouts or observed maps, as `train` takes them.
            leads: The numbers of steps ahead that are scored.
            block: Sums over squares of so many cells a side are scored.
            cases: The number of starting points, which are drawn at random.
            members: The number of forecasts from each.
        """
        from supersim.learned.world_model._skill import skill

        return skill(self, data, leads, block, cases, members, seed, progress)

    def fill(
        self, survey: Any, *, members: int = 20, seed: int | None = None, progress: Shown = None
    ) -> xr.Dataset:
        """Whole maps, along `member`, that agree with every surveyed cell.

        Args:
            survey: Maps with NaN where nobody looked, and whatever the model is given. A layer that
                was not surveyed at all may be left out. Every cell is filled, unless a
                variable `mask` is 0 there.
            members: The number of sets of maps.
        """
        from supersim.learned.world_model._fill import fill

        return fill(self, survey, members, seed, progress)

    def __repr__(self) -> str:
        drawn = ", ".join(layer.name for layer in self._drawn)
        return (
            f"<WorldModel of {self._about['model']}: draws {drawn} "
            f"in {self._steps} sampler step{'s' * (self._steps > 1)}, {self._size:,} weights>"
        )

    @classmethod
    def _of(cls, network: World, about: Mapping[str, Any]) -> WorldModel:
        shape = json.loads(json.dumps(asdict(network.shape)), parse_constant=lambda _: None)
        usual = {"kind": cls._holds, "sampler_steps": _SAMPLER_STEPS}
        return super()._of(network, {**usual, **about, "network": shape})

    @classmethod
    def _blank(cls, card: Mapping[str, Any]) -> World:
        from supersim.learned.world_model._event_network import Event
        from supersim.learned.world_model._map_diffusion import Channel
        from supersim.learned.world_model._network import Shape, World

        shape = dict(card["network"])
        endless: dict[str, Any] = {"low": -math.inf, "high": math.inf}
        shape["channels"] = [
            Channel(**{key: endless[key] if value is None else value for key, value in c.items()})
            for c in shape["channels"]
        ]
        shape["events"] = [Event(**event) for event in shape["events"]]
        return World(Shape(**shape))

    @cached_property
    def _drawn(self) -> list[Layer]:
        return [Layer(**layer) for layer in self._about["drawn"]]

    @cached_property
    def _given(self) -> list[Layer]:
        return [Layer(**layer) for layer in self._about["given"]]

    @property
    def _steps(self) -> int:
        return int(self._about["sampler_steps"])


def scaled_parameters(about: Mapping[str, Any], values: Tensor) -> Tensor:
    """Those of (worlds, parameters) that varied in training, from -1 to 1 over that range."""
    low, high = values.new_tensor([p["trained"] for p in about["parameters"]]).reshape(-1, 2).T
    return (2 * (values - low) / (high - low) - 1)[:, high > low].float()
