"""A trained network with what its card says: it checks given maps, and labels drawn ones."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
import xarray as xr
from torch import Tensor

from supersim import ModelError
from supersim.engine.stages import one_torch_thread
from supersim.learned.networks._maps import Space
from supersim.learned.world_model._frames import Frames, frames_of
from supersim.learned.world_model._layers import Layer, layers_in, of_each_channel, spans
from supersim.learned.world_model._network import WorldNetwork
from supersim.learned.world_model._stacks import cell_of, check_step, evenly

_MARGIN = 0.1  # of a training range, by which state may leave it unremarked
#: The relative difference within which a value counts as the one in training.
ROUNDING = 1e-5
_CELLS_AT_ONCE = 2 * 64**2  # of members that are drawn together, whose features stay in the cache


class Predictor:
    """What a `WorldModel` holds. Runs, forecasts, scores and filled maps all work from this."""

    def __init__(self, network: WorldNetwork, about: Mapping[str, Any]) -> None:
        self.network, self.about, self.channels = network, about, network.shape.channels
        self.drawn, self.given = layers_in(about, "drawn"), layers_in(about, "given")
        self.sampler_steps = int(about["sampler_steps"])

    def frames(self, data: xr.Dataset) -> Frames:
        """Of maps, which are refused unless they suit it."""
        self.check_cells(data)
        check_step(data, self.about)
        frames = frames_of(evenly(data), self.about)
        check_known(self.drawn, frames.is_known, "data")
        for layer in self.given:
            check_known([layer], torch.tensor([[bool(data[layer.name].notnull().any())]]), "data")
        for maps, is_known in zip(frames.maps, frames.is_known, strict=True):
            self.check_values(maps, is_known)
        return frames

    def check_cells(self, data: xr.Dataset) -> None:
        trained, here = self.about["cell"], cell_of(data)
        if trained and here and not np.allclose(trained, here, rtol=0.02):
            raise ModelError(
                f"The world model was trained on cells of {trained[0]:g} x {trained[1]:g}, but "
                f"these are {here[0]:g} x {here[1]:g}. Bring them to that size with ss.io.resample."
            )
        if any(a.is_mapped for a in self.drawn) and not {"y", "x"} <= set(data.dims):
            raise ModelError(f"Maps need the dimensions y and x, but have {tuple(data.dims)}.")

    def check_values(self, maps: Tensor, is_known: Tensor) -> None:
        """The floor of observed maps was a guess, so values below it are raised to it in `maps`."""
        for c, layer in enumerate(of_each_channel(self.drawn)):
            channel, own = self.channels[c], maps[..., c]
            if not (self.about["replaces"] or channel.is_whole) and (own < channel.low).any():
                warnings.warn(
                    f"{layer.name} was never negative in training, so its negative values count "
                    "as 0.",
                    stacklevel=1,
                )
                own.clamp_(min=0)
            values = own[is_known[..., c]].float()
            is_wrong = (values < channel.low) | (values > channel.high)
            for value in values[is_wrong | (values != values.round()) & channel.is_whole][:1]:
                raise ModelError(
                    f"{layer.name} holds {value:g}, but the world model knows it as "
                    f"{'whole ' * channel.is_whole}numbers from {channel.low:g} to "
                    f"{channel.high:g}. "
                    + "A species is given as heads in each cell. " * (layer.kind == "species")
                    + "Mark gaps with NaN."
                )

    def warn_if_outside(self, who: str, means: Tensor, parameters: Tensor) -> None:
        """`means` are of each drawn or given channel over each world."""
        layers = of_each_channel([*self.drawn, *self.given])
        names = [f"the mean of {a.name} in a cell" for a in layers]
        names += [p["name"] for p in self.about["parameters"]]
        ranges = [*self.about["ranges"], *(p["trained"] for p in self.about["parameters"])]
        low, high = torch.tensor(ranges, dtype=torch.float64).T
        slack = _MARGIN * (high - low) * (torch.arange(len(low)) < len(layers))
        slack += ROUNDING * low.abs().maximum(high.abs())
        values = torch.cat([means, parameters], 1)
        for k in ((values < low - slack) | (values > high + slack)).any(0).nonzero()[:, 0]:
            trained = f"{low[k]:.4g}" + f" to {high[k]:.4g}" * bool(high[k] > low[k])
            warnings.warn(
                f"{who} is outside its training range: {names[k]} was {trained} in training. Its "
                "results may be wrong. Train it on a wider range, or use the teacher.",
                stacklevel=1,
            )

    def labelled(
        self, maps: Tensor, lead: tuple[str, ...], like: xr.Dataset, space: Space
    ) -> xr.Dataset:
        """Drawn maps of (*lead, y, x, channels), with the coordinates of `like`."""
        found = {}
        for layer, at in zip(self.drawn, spans(self.drawn).values(), strict=True):
            values = maps[..., at].where(space.inside[..., None], torch.nan).double().numpy()
            parts = ("z", f"{layer.name}.component")
            values = values.reshape(*values.shape[:-1], layer.depth, layer.size)
            array = xr.DataArray(values, dims=(*lead, "y", "x", *parts))
            array = array.squeeze([dim for dim in parts if array.sizes[dim] == 1])
            array = array if layer.is_mapped else array.mean(("y", "x"))
            own = like[layer.name].dims if layer.name in like else ()
            if layer.size > 1 and len(others := {*own} - {"replicate", "time", *"zyx"}) == 1:
                array = array.rename({parts[1]: others.pop()})
            array = array.transpose(*lead, "z", "y", "x", ..., missing_dims="ignore")
            found[layer.name] = array.assign_attrs(units=layer.unit)
        dims = {dim for array in found.values() for dim in array.dims}
        coords = {name: coord for name, coord in like.coords.items() if {*coord.dims} <= dims}
        return xr.Dataset(found, coords)


@contextmanager
def drawing() -> Iterator[None]:
    with one_torch_thread(), torch.no_grad():
        yield


def seeds_of(seed: int, members: int) -> np.ndarray:
    return np.random.SeedSequence(seed).generate_state(members, np.uint64)


def in_groups(seeds: np.ndarray, space: Space) -> list[np.ndarray]:
    together = max(_CELLS_AT_ONCE // space.inside.numel(), 1)
    return np.split(seeds, range(together, len(seeds), together))


def check_known(layers: Sequence[Layer], is_known: Tensor, what: str) -> None:
    for name, at in spans(layers).items():
        if not is_known[..., at].any():
            raise ModelError(f"In the {what}, {name} is nothing but gaps.")
