"""The body of `supersim fit`."""

from __future__ import annotations

import re
import sys
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import xarray as xr

from supersim import inference
from supersim.core._errors import ModelError
from supersim.core._model import Model
from supersim.inference._posterior import check_fit_destination
from supersim.io._rasters import read_raster


def fit_file(
    model: Model,
    path: Path,
    out: Path,
    report: Path | None,
    *,
    errors: Mapping[str, str],
    priors: Mapping[str, str],
    fixed: Mapping[str, str],
    reading: Mapping[str, Any],
    **options: Any,
) -> None:
    """`reading` holds arguments of `Data`, and `options` those of `fit`."""
    check_fit_destination(out)
    if path.exists() and out.exists() and out.samefile(path):
        raise ModelError(f"--out is {out}, which is the data. Choose another name.")
    if report:
        from supersim.viz._evidence_report import check_report  # HoloViews is slow to import

        check_report(report)
    for name in priors.keys() & fixed.keys():
        raise ModelError(f"{name} is given to both --set and --prior. Keep one.")
    model = model._with_errors(errors)
    try:
        data = inference.Data(
            _maps(path, reading["observe"]) if path.suffix == ".nc" else path, **reading
        )
    except ModelError as error:
        if path.suffix == ".nc" or not re.search(r" [a-z_]+=", str(error)):
            raise
        raise ModelError(f"{error} Here, give it as --read KEY=VALUE.") from None
    changes = {**dict.fromkeys(fixed), **priors}
    with warnings.catch_warnings(record=True) as caught:  # shown last, where they are seen
        warnings.simplefilter("always", UserWarning)
        fit = inference.fit(model.with_params(fixed), data, priors=changes, **options)
    fit.save(out)
    print(fit._summary, flush=True)
    for text in dict.fromkeys(str(warning.message) for warning in caught):
        print(f"Warning: {text}", file=sys.stderr)
    print(f"Wrote {out}, which arviz.from_netcdf and ss.inference.Fit.load open.")
    if report:
        from supersim import viz

        seed, threads = fit.groups.attrs["seed"], options["threads"]
        viz.report([fit, inference.validate(fit, data, seed=seed, threads=threads)], report)
        print(f"Wrote {report}.")


def _maps(path: Path, observe: Mapping[str, str]) -> xr.Dataset:
    layers = [read_raster(path, variable) for variable in observe.values() or [None]]
    return xr.Dataset({layer.name: layer for layer in layers})
