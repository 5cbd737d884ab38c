"""`NeuralTerm`: a rate law that is a small network."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from supersim import Field, Grid, ModelError
from supersim.compiler import from_source
from supersim.core import whole_number
from supersim.core.model import Declaration, State, StudentProcess
from supersim.core.units import parse_unit, seconds
from supersim.engine.ode import Rates
from supersim.learned.students.terms._network import TermNetwork

if TYPE_CHECKING:
    import xarray as xr

START_FACTOR = 2.0  # chosen: in `distil`, worlds start within this factor of the model's start
_MARGIN = 0.2  # chosen: the share of its width by which an input may pass its training range
_WIDEST = 64  # each weight is a number in the compiled law, and a column in the fit
_MOST_PLOTTED, _POINTS = 100_000, 50  # in all, and along one input


class NeuralTerm(StudentProcess, Rates):
    """An unknown part of the equations, as a network g: du/dt = u * g(inputs) for each field u.

    It adds up with the rate laws next to it. It adds nothing until `ss.surrogates.fit_term` has
    fitted it, and afterwards warns where an input is far outside the range of the data.

    Args:
        changes: The fields whose rates it adds to. Each has a network of its own.
        inputs: The fields that it may depend on. By default, those that it changes.
        per_capita: The changed fields whose term is u * g. By default, all whose lower bound is
            zero. Any other's is g itself, which can fill an empty cell, and whose losses fade
            away at the lower bound.
        width: The hidden units of each network.
        weights: Those of a fitted term, as the file that its `save` wrote.
        outside: With "warn" it runs even where the report of `distil` failed it.

    Attributes:
        changes, inputs: The names of those fields.
    """

    def __init__(
        self,
        changes: str | Iterable[str],
        inputs: str | Iterable[str] | None = None,
        *,
        per_capita: str | Iterable[str] | None = None,
        width: int = 6,
        weights: Any = None,
        outside: Literal["warn"] | None = None,
        name: str = "neural_term",
        when: str | None = None,
    ) -> None:
        self.changes = _names(changes, f"{name}'s changes")
        self.inputs = self.changes if inputs is None else _names(inputs, f"{name}'s inputs")
        self._per_capita = None
        if per_capita is not None:
            self._per_capita = _names(per_capita, f"{name}'s per_capita", 0)
        for other in sorted(set(self._per_capita or ()) - set(self.changes)):
            raise ModelError(f"{name} does not change {other!r}. Take it out of per_capita.")
        self._width = whole_number(width, f"{name}'s width", 1)
        if self._width > _WIDEST:
            raise ModelError(f"{name}'s width must be {_WIDEST} or less, but got {width}.")
        self._network = network = self._checked(weights, name)
        self._follow_report(network, outside)
        self._watched = self.inputs if network else ()
        fields = dict.fromkeys([*self.changes, *self.inputs])
        roles = {f"f{k}": field for k, field in enumerate(fields)}
        self.law = network.law() if network else _zero_law(len(self.changes), len(fields))
        super().__init__(roles=roles, name=name, when=when)
        given: dict[str, Any] = {"inputs": self.inputs, "per_capita": self._per_capita}
        given["outside"] = outside
        given |= {"width": self._width, "weights": network, "name": name, "when": when}
        self._arguments = (self.changes,), {k: v for k, v in given.items() if v is not None}

    @property
    def card(self) -> dict[str, Any]:
        """How it was fitted, its scores, and each input's training range in its own unit."""
        network = self._fitted()
        ranges = {
            name: tuple(float(parse_unit(network.units[name]).from_si(end)) for end in ends)
            for name, *ends in zip(self.inputs, network.low, network.high, strict=True)
        }
        return {"units": dict(network.units), "range": ranges, **network.training}

    def rates(self, values: Any = None, *, unit: str = "year") -> xr.Dataset:
        """What it adds to each field, as NAME.change, in the field's unit per `unit` of time.

        Args:
            values: A dict, table or Dataset with each field that it uses, in the units of the
                model that it was fitted in. By default, a grid over the training range.
            unit: Of time, such as "day".
        """
        import xarray as xr

        network, span = self._fitted(), seconds(f"1 {unit}", "unit")
        units = {name: parse_unit(text) for name, text in network.units.items()}
        values = self._training_grid() if values is None else values
        if not hasattr(values, "keys") or any(name not in values for name in network.fields):
            example = dict.fromkeys(network.fields, 1.0)
            raise ModelError(f"{self.name} needs a value for each of its fields, as in {example}.")
        try:
            arrays = xr.broadcast(*(_labelled(values[name]) for name in network.fields))
        except (TypeError, ValueError):
            raise ModelError(
                f"{self.name} needs numbers, lists of one length, or DataArrays that broadcast."
            ) from None
        given = dict(zip(network.fields, arrays, strict=True))
        in_si = {name: units[name].to_si(array.values) for name, array in given.items()}
        for name in self.inputs:
            if (known := in_si[name][~np.isnan(in_si[name])]).size:
                self._watch(name, known.min(), known.max())
        found = xr.Dataset(coords=arrays[0].coords)
        for name, rate in zip(self.changes, network.rates(in_si), strict=True):
            about = {"units": f"{units[name].change}/{unit}"}
            found[f"{name}.change"] = arrays[0].dims, rate * span / units[name].scale, about
        return found

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write its weights as a .safetensors file, to give to another term as `weights`.

        Args:
            overwrite: Whether to replace a file that does not hold a term's weights.
        """
        self._fitted().save(path, overwrite=overwrite)

    def _training_grid(self) -> dict[str, xr.DataArray]:
        import xarray as xr

        if lacking := [name for name in self.changes if name not in self.inputs]:
            raise ModelError(
                f"{lacking[0]} is no input of {self.name}, so it has no training range. Give "
                "values for each field."
            )
        points = max(2, min(_POINTS, int(_MOST_PLOTTED ** (1 / len(self.inputs)))))
        ranges = self.card["range"].items()
        axes = {name: np.unique(np.linspace(low, high, points)) for name, (low, high) in ranges}
        return {name: xr.DataArray(axis, {name: axis}) for name, axis in axes.items()}

    def _checked(self, weights: Any, name: str) -> TermNetwork | None:
        if weights is None:
            return None
        weights = TermNetwork._argument(weights, name, "weights", f"The file of {name}'s weights")
        is_same = self._per_capita is None or set(self._per_capita) == set(weights.per_capita)
        if (weights.changes, weights.inputs) != (self.changes, self.inputs) or not is_same:
            raise ModelError(
                f"{name}'s weights are for changes={list(weights.changes)}, inputs="
                f"{list(weights.inputs)} and per_capita={list(weights.per_capita)}. Give it those, "
                "or fit it again."
            )
        self._width = weights.inner.shape[1]
        return weights

    def _fitted(self) -> TermNetwork:
        if self._network is None:
            raise ModelError(f"{self.name} is not fitted. Fit it with ss.surrogates.fit_term.")
        return self._network

    def _with(self, network: TermNetwork) -> NeuralTerm:
        keywords: dict[str, Any] = self._arguments[1] | {"weights": network}
        return NeuralTerm(self.changes, **keywords)

    _has_units = False  # its weights carry none, so the fields' are held to those of the fit

    def declare_use(self, state: State, grid: Grid | None) -> Declaration:
        declared = super().declare_use(state, grid)
        for name, old in self._network.units.items() if self._network else ():
            new = self.find_in_state(state, name, Field).unit
            if not parse_unit(old).fits(parse_unit(new)):
                raise ModelError(
                    f"{self.name} was fitted with {name} in {old}, but here that is in {new}. "
                    "Fit it again in this model."
                )
        for name in self._per_capita or ():
            item = self.find_in_state(state, name, Field)
            if item.low is None or parse_unit(item.unit).to_si(item.low) != 0:
                raise ModelError(
                    f"{self.name}: a rate per capita needs a field whose lower bound is zero, "
                    f"unlike {name}'s. Take it out of per_capita."
                )
        return replace(declared, net=declared.writes)

    def check_in_model(self, model: Any, end: float) -> None:
        if end and self._network is None:
            warnings.warn(
                f"{self.name} is not fitted, so it adds nothing. See ss.surrogates.fit_term.",
                stacklevel=1,
            )

    def _trained_ranges(self, model: Any) -> dict[str, list[float]]:
        """Its parameters are the starting values of the teacher's runs."""
        network, found = self._network, {}
        if network is None or network.training.get("method") != "distillation":
            return {}
        for field, low, high in zip(self.inputs, network.low, network.high, strict=True):
            if field in self.changes and (name := f"{field}.initial") in model.parameters:
                start = model._unit(name).to_si(model.parameters[name].value)
                found[name] = [max(low, start / START_FACTOR), min(high, start * START_FACTOR)]
        return {name: ends for name, ends in found.items() if ends[0] < ends[1]}

    def _watch(self, field: str, least: float, most: float) -> None:
        network, k = self._fitted(), self.inputs.index(field)
        low, high = network.low[k], network.high[k]
        margin = _MARGIN * (high - low) or 1e-9 * abs(high)
        if least < low - margin or most > high + margin:
            ends = " to ".join(f"{end:.4g}" for end in self.card["range"][field])
            unit = f" {network.units[field]}".removesuffix(" 1")
            warnings.warn(
                f"{self.name} reads {field} far outside its training range, {ends}{unit}. It "
                "only extrapolates there: fit it to data that cover these values.",
                stacklevel=1,
            )


def _names(given: Any, what: str, fewest: int = 1) -> tuple[str, ...]:
    names = tuple([given] if isinstance(given, str) or not isinstance(given, Iterable) else given)
    if not all(isinstance(n, str) for n in names) or not fewest <= len(names) == len(set(names)):
        raise ModelError(
            f"{what} are names of fields, each once, such as ['hare', 'lynx'], not {given!r:.60}."
        )
    return names


def _zero_law(changes: int, fields: int) -> Any:
    """A law that uses the same fields as the fitted one will."""
    summed = " + ".join(f"u.f{k}" for k in range(fields))
    lines = [f"    du.f{i} += 0.0 * ({summed})" for i in range(changes)]
    return from_source(["def neural_term(du, u, p):", *lines])


def _labelled(values: Any) -> xr.DataArray:
    import xarray as xr

    if isinstance(values, xr.DataArray):
        return values.astype(float)
    array = np.asarray(values, float)
    return xr.DataArray(array, dims=("point",) if array.ndim else ())
