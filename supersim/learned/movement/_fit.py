"""What the fitted models of movement share.

In each, the density of a step is that of a *kernel*, which can be drawn from, times a *weight* of
where the step ends, divided by the mean weight of the kernel's draws.
"""

from __future__ import annotations

import copy
import json
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from supersim import Grid, Model, ModelError, Process, Species
from supersim._registry import provided
from supersim.core import suggest
from supersim.core.model import check_model
from supersim.learned.movement._covariates import Covariate, Covariates
from supersim.learned.movement._memory import memories
from supersim.learned.training import Trained
from supersim.learned.training._track_steps import TrackSteps, fixes_of, steps_of

if TYPE_CHECKING:
    from torch import Tensor

_CANDIDATES_AT_ONCE = 2**18
#: A run draws candidates until all but this share of steps follow the fit exactly.
_UNSETTLED, MOST_CANDIDATES = 0.01, 1024


class StepBlock(NamedTuple):
    """Some of the steps, and the memory with which each began."""

    steps: TrackSteps
    rows: np.ndarray
    memory: np.ndarray

    def __getattr__(self, name: str) -> np.ndarray:
        return getattr(self.steps, name)[self.rows]


class MovementFit(Trained):
    """A model of movement, fitted to tracks by `fit`. It never changes."""

    _holds = "movement fit"
    _method: ClassVar[str]
    _kinds: ClassVar[dict[str, type[MovementFit]]] = {}
    #: The kernel's draws that give the mean weight, in a score.
    _draws: ClassVar[int]
    _about: dict[str, Any]
    _maps: Covariates | None

    def __init__(self) -> None:
        raise ModelError("Make a fit with ss.movement.fit, or open one with ss.movement.load.")

    def __init_subclass__(cls) -> None:
        cls._kinds[cls._method] = cls

    @classmethod
    def _begun(cls, steps: TrackSteps, maps: Covariates, crs: str | None, seed: int) -> Self:
        """With all that is known of the steps before any fitting."""
        made, lengths = cls.__new__(cls), abs(steps.moves)
        met = maps.at(steps.places + steps.moves)
        least = [np.nanmin(own, where=own > 0, initial=np.inf) for own in maps.values]
        spans = pd.Series(steps.times).groupby(steps.labels).agg(["min", "max"])
        made._maps, made._about = maps, {
            "method": cls._method,
            "seed": seed,
            "steps": len(lengths),
            "animals": len(spans),
            # For each animal, when its first step and its last began.
            "spans": dict(zip(spans.index, spans.values.tolist(), strict=True)),
            "seconds": float(steps.seconds),
            "crs": crs,
            "mean_length": float(lengths.mean()),
            "median_length": float(np.median(lengths)),
            "shortest": float(lengths[lengths > 0].min() / 2),
            "longest": float(lengths.max()),
            "covariates": [asdict(own) for own in maps.about],
            "typical": [
                own.classes[0] if own.classes else float(np.nanmean(values))
                for own, values in zip(maps.about, met.T, strict=True)
            ],
            "ranges": [np.nanquantile(values, [0.005, 0.995]).tolist() for values in met.T],
            # Below these a logarithm goes no further. Within a cell, a distance is not known.
            "floors": [
                min(maps.grid.cell) / 2 if own.is_distance else float(min(low, 1e30)) / 2
                for own, low in zip(maps.about, least, strict=True)
            ],
            "places": 0,
            "off_map": 0.0,
        }  # fmt: skip
        return made

    @property
    def card(self) -> dict[str, Any]:
        """How it was fitted, and all its numbers but for maps and a network's weights."""
        return json.loads(json.dumps(self._about))

    @property
    def step(self) -> float:
        """The time that a step takes, in seconds."""
        return self._about["seconds"]

    @property
    def crs(self) -> str | None:
        """The reference system in which it works, or None for plain metres."""
        return self._about["crs"]

    def log_score(self, tracks: Any, start: Any = None) -> float:
        """The mean negative log density of each regular step, per m². Less is better.

        Each step is judged given all the earlier fixes of its animal.

        Args:
            tracks: A file or a table of fixes.
            start: If given, only the steps that begin at this time or later are judged.
        """
        steps = self._steps_of(tracks)
        return float(-self._log_densities(steps, rows_from(steps, start)).mean())

    def process(self, species: str, **keywords: Any) -> Process:
        """The process `Move`, by which a species moves as fitted. `keywords` go to that."""
        return provided("movement.Move")(species, self, **keywords)

    def added_to(
        self, model: Model, species: str, *, covariates: Any = None, **keywords: Any
    ) -> Model:
        """A model with the `process` last, and with a field for each covariate that it lacks.

        Args:
            covariates: Maps or shapes by name, in place of those of the fit: a changed landscape.
        """
        check_model(model)
        if model.grid is None:
            raise ModelError(f"{model.name} needs a grid, for animals to move on.")
        process = self.process(species, **keywords)
        names, state = process._fields, dict(model.state)  # type: ignore[attr-defined]
        wanted = {name for name, field in names.items() if field == name} - state.keys()
        if wanted or covariates is not None:
            for field in self._landscape().fields(model.grid, wanted, covariates, names):
                state[field.name] = field
        return model.replace(state=state.values(), processes=[*model.processes, process])

    def model(
        self,
        species: str = "animal",
        number: int = 100,
        *,
        covariates: Any = None,
        start: Any = None,
    ) -> Model:
        """A model in which animals only move, on the fit's own maps and at its step.

        Args:
            number: Of animals, which begin at random places and remember none.
            covariates: As in `added_to`.
            start: The model's date and time, which sets the time of day and the season. Without a
                zone it is in UTC.
        """
        if getattr(start, "tzinfo", None):
            start = pd.Timestamp(start).tz_convert(None)
        model = Model(
            grid=self._landscape().habitable(),
            step=f"{self.step!r} s",
            start=start,
            state=[Species(species, initial=number)],
            name=self._method,
        )
        return self.added_to(model, species, covariates=covariates)

    @property
    def responses(self) -> dict[str, pd.DataFrame]:
        """Curves of what it has found, by the name of what varies. `ss.viz.responses` draws them.

        For a covariate, `selection` is the weight of a place, relative to one of the typical value.
        """
        raise NotImplementedError

    # What each method supplies.

    def _candidates(self, block: StepBlock, number: int) -> tuple[np.ndarray, np.ndarray]:
        """The kernel's log density of each step, and the log weights of it and of some draws."""
        raise NotImplementedError

    def _rule(self) -> Callable[..., None]:
        raise NotImplementedError

    def _members(self) -> dict[str, Any]:
        """What its rule needs of it."""
        raise NotImplementedError

    def _coefficients(self) -> dict[str, float]:
        """Those that are parameters of its process."""
        return {}

    # What they share.

    @cached_property
    def _covariates(self) -> tuple[Covariate, ...]:
        own = self._about["covariates"]
        return tuple(Covariate(**each | {"classes": tuple(each["classes"])}) for each in own)

    def _landscape(self) -> Covariates:
        if self._maps is None:
            raise ModelError(
                "This fit was stored within a model, and so without its maps. Use the fit itself, "
                "which `save` keeps whole."
            )
        return self._maps

    def _steps_of(self, tracks: Any) -> TrackSteps:
        return steps_of(checked_fixes(tracks), self.step, self.crs, fewest=1)

    def _blocks(self, steps: TrackSteps, rows: np.ndarray, candidates: int) -> Iterator[StepBlock]:
        size = max(1, _CANDIDATES_AT_ONCE // candidates)
        for part, found in memories(steps, rows, self._about["places"], self._about["mean_length"]):
            for first in range(0, len(found), size):
                yield StepBlock(
                    steps, rows[part][first : first + size], found[first : first + size]
                )

    def _values_at(self, places: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
        """Each covariate, which is typical where it has no data, and whether any has none."""
        if not self._covariates:
            return [], np.zeros(places.shape, bool)
        found = self._landscape().at(places)
        values = np.where(np.isnan(found), self._about["typical"], found)
        return [*np.moveaxis(values, -1, 0)], np.isnan(found).any(axis=-1)

    def _log_densities(self, steps: TrackSteps, rows: np.ndarray) -> np.ndarray:
        if (off := self._values_at((steps.places + steps.moves)[rows])[1].mean()) > 0.5:
            raise ModelError(f"{off:.0%} of these steps end off the fit's maps. Check their CRS.")
        found = []
        for block in self._blocks(steps, rows, self._draws):
            kernel, weights = self._candidates(block, self._draws)
            mean = logsumexp(weights[:, 1:], axis=1) - np.log(max(weights.shape[1] - 1, 1))
            found.append(kernel + weights[:, 0] - mean)
        return np.concatenate(found)

    def _note_off_map(self, is_off: np.ndarray) -> None:
        """From each step and its candidates. A score gives no-data the weight that it had here."""
        if lost := int(is_off[:, 0].sum()):
            warnings.warn(
                f"{lost:,} of {len(is_off):,} steps end where a covariate has no data, and so tell "
                "nothing of habitat. Use maps that cover the tracks.",
                stacklevel=4,
            )
        self._about["off_map"] = float(np.log((lost + 0.5) / (is_off[:, 1:].mean(1).sum() + 0.5)))

    def _note_candidates(self, weights: np.ndarray, fewest: int) -> None:
        """A run takes a chain of Metropolis steps among candidates, which must be long enough to
        reach the places that animals chose. `weights` are as `_candidates` gives them."""
        refusal = 1 - np.exp(np.minimum(weights[:, 1:] - weights[:, :1], 0)).mean(axis=1)
        enough = (n for n in range(fewest, MOST_CANDIDATES, 4) if np.mean(refusal**n) < _UNSETTLED)
        self._about["candidates"] = next(enough, MOST_CANDIDATES)

    # Its file.

    @cached_property
    def _without_maps(self) -> Self:
        """For a process, since a model has fields of its own."""
        made = copy.copy(self)
        made._maps = made._file = None
        made._about = {key: item for key, item in self._about.items() if key != "grid"}
        vars(made).pop("_as_bytes", None)
        return made

    def _finished(self) -> Self:
        grid = self._landscape().grid
        self._about["grid"] = {"shape": grid.shape, "cell": grid.cell, "origin": grid.origin}
        self._about = self.card
        return self

    @property
    def _history(self) -> Any:
        return self._about

    @property
    def _tensors(self) -> Mapping[str, Tensor]:
        import torch

        if self._maps is None:
            return {}
        values = torch.from_numpy(self._maps.values)
        return {"maps": values.nan_to_num(), "has_data": values.isfinite()}

    @classmethod
    def _restored(cls, tensors: Mapping[str, Tensor], card: dict[str, Any], name: object) -> Any:
        kind = cls._kinds[card["method"]]
        made = kind.__new__(kind)
        made._about, made._maps = {k: v for k, v in card.items() if k != "kind"}, None
        if "grid" in card:
            grid = Grid(**{key: tuple(own) for key, own in card["grid"].items()}, crs=card["crs"])
            values = np.where(tensors["has_data"].numpy(), tensors["maps"].numpy(), np.nan)
            shape = len(made._covariates), *grid.shape
            made._maps = Covariates(made._covariates, grid, values.reshape(shape))
        made._take(tensors)
        return made

    def _take(self, tensors: Mapping[str, Tensor]) -> None:
        """Finish what `_restored` began, and raise an error if the card does not hold together."""


def checked_fixes(tracks: Any) -> pd.DataFrame:
    """A table without a CRS is taken to be in metres, unless that is implausible."""
    fixes = fixes_of(tracks)
    if fixes.attrs.get("crs"):
        return fixes
    x, y = (pd.to_numeric(fixes[axis], errors="coerce") for axis in "xy")
    could_be_degrees = x.abs().max() <= 360 and y.abs().max() <= 90
    if (
        could_be_degrees
        and 0 < np.hypot(x.diff(), y.diff()).mean() < 0.2
        and "crs" not in fixes.attrs
    ):
        raise ModelError(
            "The tracks have no CRS, and their x and y look like degrees. If they are, set "
            "tracks.attrs['crs'] = 'EPSG:4326'. If they are metres, set it to None."
        )
    return fixes


def rows_from(steps: TrackSteps, start: Any) -> np.ndarray:
    """The steps that begin at a time or later. A date with no zone is in that of the fixes."""
    if start is None:
        return np.arange(len(steps.times))
    if not len(rows := np.flatnonzero(steps.times >= steps.time_of(start) - 1e-3)):
        last = steps.fixes["time"].iloc[steps.rows[steps.times.argmax()]]
        raise ModelError(f"No step begins at {start} or later. The last begins at {last}.")
    return rows


def unknown(name: str, known: Any, what: str) -> ModelError:
    return ModelError(f"The fit has no {what} {name!r}. {suggest(name, known)}")
