"""The study from start to end."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from supersim.cli.demo._experiment import fit_pelts, run_control, run_forest
from supersim.cli.demo._patterns import headline
from supersim.cli.demo._report import write_report
from supersim.core import whole_number
from supersim.core.files import reserved
from supersim.io import write_result
from supersim.io.results import RESULT
from supersim.viz.plots import REPORT


def run_study(
    out: Path,
    seed: int,
    threads: int | None,
    worlds: int = 32,
    controls: int = 8,
    years: int = 100,
    overwrite: bool = False,
) -> None:
    results, report = out / "results.nc", out / "report.html"
    whole_number(seed, "seed", 0)
    with reserved(results, RESULT, overwrite), reserved(report, REPORT, overwrite):
        compiles = "(a first run also compiles)"
        with _stage(f"Running {worlds} boreal worlds for {years} years {compiles}"):
            forest = run_forest(seed, threads, worlds, years)
        with _stage(f"Running {controls} of them again without lynx"):
            control = run_control(seed, threads, controls, years)
        with _stage("Fitting Lotka-Volterra to the pelts of 1900-1920"):
            result = forest.merge(control).merge(fit_pelts(seed, threads))
        with _stage("Writing the report"):
            write_result(result, results)
            write_report(result, report)
    found = headline(result)
    print(
        f"\nBoth species persisted in {found['persist']} of {worlds} worlds. The median cycle "
        f"takes {found['period']:.1f} years, with lynx {found['lag']:.1f} years behind.\n"
        f"Hare peaks are {found['amplitude']:.1f} times their troughs, and "
        f"{found['control']:.1f} times without lynx.\n"
        f"Open {report} in a browser. The data are in {results}."
    )


@contextmanager
def _stage(text: str) -> Iterator[None]:
    print(f"{text}...", flush=True)
    start = time.perf_counter()
    yield
    print(f"  took {time.perf_counter() - start:.0f} s", flush=True)
