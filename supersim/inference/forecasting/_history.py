"""What a filter knew at each count. It is kept as plain arrays, since labels are slow to make."""

from dataclasses import dataclass, field

import numpy as np
import xarray as xr

from supersim.core.time import ROUNDING
from supersim.surveys import Design


@dataclass
class _Part:
    """Some rows of one design."""

    design: Design
    #: Those of its series that were counted. The others are totals.
    counted: list[str]
    rows: list[int] = field(default_factory=list)
    states: list[np.ndarray] = field(default_factory=list)
    effective_sizes: list[float] = field(default_factory=list)

    def dataset(self) -> xr.Dataset:
        design, names, states = self.design.rows(self.rows), self.counted, np.hstack(self.states)
        states[np.isinf(states)] = np.nan
        seen = design.dataset(design.observed)[names].rename({n: f"{n}.observed" for n in names})
        totals = design.dataset(states, "replicate").drop_vars(names)
        return totals.merge(seen).assign(effective_worlds=("time", self.effective_sizes))


class History:
    def __init__(self) -> None:
        self._parts: list[_Part] = []

    def add(
        self, design: Design, counted: list[str], row: int, states: np.ndarray, size: float
    ) -> None:
        """`states` are of worlds of equal weight, and `size` is the effective number of those."""
        if not self._parts or self._parts[-1].design is not design:
            self._parts.append(_Part(design, counted))
        part = self._parts[-1]
        part.rows.append(row)
        part.states.append(states)
        part.effective_sizes.append(size)

    def dataset(self) -> xr.Dataset:
        pieces, reached = list[xr.Dataset](), -np.inf
        for part in self._parts:
            found, times = part.dataset(), part.design.times[part.rows]
            if times[0] <= reached + ROUNDING:  # more counts of a time that was taken in before
                last = pieces.pop()
                both = found.isel(time=[0]).combine_first(last.isel(time=[-1]))
                split = last.isel(time=slice(-1)), both, found.isel(time=slice(1, None))
                pieces += [piece for piece in split if piece.sizes["time"]]
            else:
                pieces.append(found)
            reached = times[-1]
        return xr.concat(pieces, "time", data_vars="all", join="outer")
