"""`supersim fit`: a posterior from a file of counts or maps."""

import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated, Any

import supersim as ss
from supersim.cli import _flags as flags
from supersim.cli._flags import argument, flag, load, pairs, typed_pairs


def fit(
    scenario: flags.Scenario,
    data: Annotated[Path, argument("A table of counts, or maps in a .nc file.")],
    out: Annotated[Path, flag("Where to write the ArviZ data: a .nc.", "FILE")],
    observe: Annotated[
        list[str] | None,
        flag("The column of a series or of events, if its name does not say.", "NAME=COLUMN"),
    ] = None,
    seed: flags.Seed = None,
    error: Annotated[
        list[str] | None,
        flag(
            "How a series is counted: lognormal, index, normal, poisson, negative-binomial, "
            "binomial or presence.",
            "NAME=ERROR",
        ),
    ] = None,
    prior: Annotated[
        list[str] | None,
        flag('Fit a parameter under a prior, such as "uniform(0, 2)".', "NAME=PRIOR"),
    ] = None,
    settings: Annotated[
        list[str] | None,
        flag("Fix a parameter, so that it is not fitted.", "NAME=VALUE", "--set"),
    ] = None,
    option: flags.Options = None,
    start: Annotated[str | None, flag("When the run starts, in the data's time.", "TIME")] = None,
    sites: Annotated[
        Path | None, flag("A table of site, x and y, or a vector map.", "FILE")
    ] = None,
    read: flags.Reading = None,
    method: Annotated[
        str | None, flag("smc, abc or gradient. By default, as suits the model.", "NAME")
    ] = None,
    draws: Annotated[int | None, flag("The size of the posterior.", "N")] = None,
    simulations: Annotated[
        int, flag("The worlds that abc runs. By default, 40,000.", "N")
    ] = 40_000,
    particles: Annotated[
        int, flag("The worlds in each filter, for smc with chance. By default, 100.", "N")
    ] = 100,
    starts: Annotated[int, flag("The starting points of gradient. By default, 16.", "N")] = 16,
    ceiling: Annotated[
        int | None, flag("The records of a species at which a world counts as failed.", "N")
    ] = None,
    report: Annotated[
        Path | None, flag("Also validate the fit, and write an .html page.", "FILE")
    ] = None,
    threads: flags.Threads = None,
    scheduler: flags.Scheduler = None,
    trust: flags.Trust = False,
    overwrite: flags.Overwrite = False,
) -> None:
    """Fit a scenario to field data, and write the posterior. A failed fit exits with 1."""
    model = load(scenario, option, None, trust)
    priors, fixed = pairs(prior, "--prior"), pairs(settings, "--set")
    for name in priors.keys() & fixed.keys():
        raise ss.ModelError(f"{name} is given to both --set and --prior. Keep one.")
    with _reserved(out, report, overwrite, model, data, sites):
        model = model._with_errors(pairs(error, "--error")).with_params(fixed)
        reading, columns = typed_pairs(read, "--read"), pairs(observe, "--observe")
        observed = _read(data, reading, observe=columns, start=start, sites=sites)
        with warnings.catch_warnings(record=True) as caught:  # shown last, where they are seen
            warnings.simplefilter("always", UserWarning)
            fitted = ss.inference.fit(
                model,
                observed,
                priors={**dict.fromkeys(fixed), **priors},
                method=method,
                draws=draws,
                simulations=simulations,
                particles=particles,
                starts=starts,
                ceiling=ceiling,
                seed=seed,
                threads=threads,
                scheduler=scheduler,
            )
        fitted.save(out)
        print(fitted._summary, flush=True)
        for text in dict.fromkeys(str(warning.message) for warning in caught):
            print(f"Warning: {text}", file=sys.stderr)
        print(f"Wrote {out}, which arviz.from_netcdf and ss.inference.Fit.load open.")
        if report:
            seed = fitted.groups.attrs["seed"]
            checked = ss.inference.validate(fitted, observed, seed=seed, threads=threads)
            print("\n".join(checked.sentences))
            ss.viz.report([fitted, checked], report)
            print(f"Wrote {report}.")
    if not fitted.converged:
        print("The fit has failed to converge.", file=sys.stderr)
        sys.exit(1)


@contextmanager
def _reserved(
    out: Path, report: Path | None, overwrite: bool, model: "ss.Model", *data: Path | None
) -> Iterator[None]:
    from supersim.core.files import reserved
    from supersim.inference.fitting import FIT
    from supersim.io.models import files_of

    read = [*files_of(model), *filter(None, data)]
    with ExitStack() as held:
        held.enter_context(reserved(out, FIT, overwrite, read))
        if report:
            from supersim.viz.plots import REPORT

            held.enter_context(reserved(report, REPORT, overwrite, read))
        yield


def _read(path: Path, reading: dict[str, Any], **given: Any) -> "ss.inference.Data":
    """`given` are the arguments of `Data` that have flags of their own."""
    for key in reading.keys() & given.keys():
        raise ss.ModelError(f"Give {key} as --{key}, not in --read.")
    if path.suffix == ".nc":
        import xarray as xr

        layers = [ss.io.read_raster(path, name) for name in given["observe"].values() or [None]]
        maps = xr.Dataset({layer.name: layer for layer in layers})
        return ss.inference.Data(maps, **reading, **given)
    try:
        return ss.inference.Data(path, **reading, **given)
    except ss.ModelError as error:
        if not re.search(r" [a-z_]+=", str(error)):
            raise
        raise ss.ModelError(f"{error} Here, give it as --read KEY=VALUE.") from None
