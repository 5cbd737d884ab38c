"""The result of a fit, which is ArviZ data and the model that they belong to."""

from __future__ import annotations

import json
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from supersim import Model, ModelError, Process
from supersim.core import check_format, whole_number
from supersim.core.files import FileKind, writing
from supersim.core.units import label_for_file, with_short_tons
from supersim.inference._sentences import as_text, wrapped
from supersim.inference.fitting._diagnostics import MOST_R_HAT, arviz
from supersim.io.models import edited_since, models_of
from supersim.io.results import SEALED, DeferredErrorFile, has_seal, seal, stored_attributes
from supersim.surveys import DataClock, remembering

FORMAT_VERSION = 1
_METHODS = {
    "smc": "sequential Monte Carlo",
    "abc": "simulation, on patterns",
    "gradient": "gradients",
}


class Fit:
    """Returned by `fit` and by `Fit.load`.

    `ss.run(fit.model, draws=fit.draws(200))` runs its uncertainty forward.

    Attributes:
        model: The model, with each fitted parameter at its median. It remembers the data, so that
            `validate` does not take them for a test of it.
        groups: ArviZ's groups, as an `xarray.DataTree`: `posterior`, `prior`, `observed_data`,
            `posterior_predictive`, `diagnostics`, and as the method allows `log_likelihood` or
            `starts`. Its attributes hold the seed, the failed worlds and the log evidence.
    """

    def __init__(self, model: Model, groups: xr.DataTree) -> None:
        self.groups, observed = groups, groups["observed_data"].to_dataset()
        names = map(str, self.posterior)
        self.model = remembering(model, [observed], names, self._about["patterns"], self._clock)

    @property
    def posterior(self) -> xr.Dataset:
        """Each parameter by its own name and in its own unit, along `chain` and `draw`."""
        return self.groups["posterior"].to_dataset()

    @property
    def warnings(self) -> list[str]:
        """The warnings that were given when it was made."""
        return self._about["warnings"]

    @property
    def converged(self) -> bool:
        """Whether its independent runs, or for "gradient" its starts, agreed. If not, it failed."""
        checks = self.groups["diagnostics"].to_dataset()
        is_unmixed = "r_hat" in checks and (checks["r_hat"].values > MOST_R_HAT).any()
        return bool(self.groups.attrs.get("converged", not is_unmixed))

    @property
    def table(self) -> pd.DataFrame:
        """For each parameter its mean, sd and 90% interval, its diagnostics, unit and prior."""
        draws = self.draws().to_dataframe()
        if len(draws) == 1:
            found = pd.DataFrame({"estimate": draws.iloc[0]})
        else:
            ends = {"low": draws.quantile(0.05), "high": draws.quantile(0.95)}
            found = pd.DataFrame({"mean": draws.mean(), "sd": draws.std(), **ends})
        found = found.join(self.groups["diagnostics"].to_dataset().to_dataframe())
        found["unit"] = [self.posterior[name].attrs.get("units", "") for name in found.index]
        found["prior"] = [self.posterior[name].attrs["prior"] for name in found.index]
        return found.rename_axis("parameter")

    def draws(self, number: int | None = None) -> xr.Dataset:
        """So many draws, evenly spaced through the posterior, along `draw`. By default, all."""
        posterior = self.posterior
        size = posterior.sizes["chain"] * posterior.sizes["draw"]
        number = size if number is None else whole_number(number, "The number of draws", 1)
        chosen = ((np.arange(number) + 0.5) * size / number).astype(int)
        return xr.Dataset(
            {name: ("draw", v.values.ravel()[chosen], v.attrs) for name, v in posterior.items()}
        )

    def to_arviz(self) -> Any:
        """An `arviz.InferenceData`, for ArviZ's plots and statistics."""
        return arviz().from_datatree(self.groups)

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write a .nc file, which `arviz.from_netcdf` and `Fit.load` open.

        Args:
            overwrite: Whether to replace a file that is not an earlier fit.
        """
        with writing(path, FIT, overwrite) as draft, DeferredErrorFile(draft) as file:
            groups = self.groups.copy()
            for node in groups.subtree:
                for variable in node.variables.values():
                    label_for_file(variable.attrs)
            groups.to_netcdf(file, engine="h5netcdf")
            seal(file)

    @classmethod
    def load(
        cls, path: str | Path, *, processes: Iterable[Process] = (), trust: bool = False
    ) -> Fit:
        """A saved fit. `processes` supplies those of its model that you wrote.

        With `trust`, its model may read any file outside the fit's folder.
        """
        path = Path(path).expanduser()
        try:
            with xr.open_datatree(path, engine="h5netcdf", decode_timedelta=False) as file:
                groups = file.load()
            json.loads(groups.attrs["fit"])
        except (LookupError, OSError, ValueError):
            raise ModelError(f"{path} is missing or damaged, or was not saved by a fit.") from None
        check_format(groups.attrs["format_version"], FORMAT_VERSION, path)
        root = groups.to_dataset()
        root.encoding["source"] = str(path)
        model = models_of(root, processes, trust)
        assert isinstance(model, Model)
        if part := edited_since(root, model):
            raise ModelError(
                f"{path} is a fit of another model: {part}, or a value that it reads, has changed "
                "since. Pass the process as it was, or fit again. arviz.from_netcdf opens the "
                "draws alone."
            )
        for variable in (v for node in groups.subtree for v in node.variables.values()):
            variable.attrs = with_short_tons(variable.attrs)
        return cls(model, groups)

    def __repr__(self) -> str:
        return "\n".join([self._summary, *(wrapped(f"Warning: {w}") for w in self.warnings)])

    @property
    def _summary(self) -> str:
        return "\n".join([wrapped(self._title), "", as_text(self.table), ""])

    @property
    def _title(self) -> str:
        attrs = self.groups.attrs
        failed = "" if self.converged else "FAILED to converge, so do not rely on its estimates: "
        return (
            f"{failed}{self.model.name}, fitted by {_METHODS[attrs['method']]} with seed "
            f"{attrs['seed']}: {attrs['worlds']:,} worlds, of which {attrs['failed_worlds']:,} "
            f"failed. {' '.join(self._about['notes'])}"
        )

    @property
    def _about(self) -> dict[str, Any]:
        return json.loads(self.groups.attrs["fit"])

    @property
    def _clock(self) -> DataClock:
        return DataClock(**self._about["clock"])

    def _arrays(self, number: int) -> dict[str, np.ndarray]:
        return {str(name): values.values for name, values in self.draws(number).items()}


def _is_fit(path: Path) -> bool:
    names = stored_attributes(path).keys()
    return {"fit", "model"} <= names and (names.isdisjoint(SEALED) or has_seal(path))


FIT = FileKind("an earlier fit, just as it was written", (".nc",), _is_fit)


def model_and_fit(subject: Model | Fit) -> tuple[Model, Fit | None]:
    if isinstance(subject, Fit):
        if not subject.converged:
            text = "This fit failed to converge, so do not rely on what is made from it."
            warnings.warn(text, stacklevel=3)
        return subject.model, subject
    if not isinstance(subject, Model):
        raise ModelError(f"Expected an ss.Model or a fit, but got {subject!r:.60}.")
    return subject, None
