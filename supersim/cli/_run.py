"""`supersim run`, `repeat` and `demo`: the commands that write results."""

from itertools import product
from pathlib import Path
from typing import Annotated, Any

import supersim as ss
from supersim.cli import _flags as flags
from supersim.cli._flags import argument, flag, load, pairs, sizes_of

Out = Annotated[Path, flag("Where to write: a .nc, .zarr or .csv, or with tracks a .gpkg.", "FILE")]


def run(
    scenario: flags.Scenario,
    out: Out,
    duration: Annotated[str | None, flag('How long to run, such as "50 year".', "TIME")] = None,
    every: Annotated[
        str | None, flag("How often to record. By default, every step.", "TIME")
    ] = None,
    replicates: Annotated[int, flag("Worlds for each swept value. By default, 1.", "N")] = 1,
    seed: flags.Seed = None,
    option: flags.Options = None,
    settings: flags.Settings = None,
    sweep: Annotated[
        list[str] | None, flag("Try several values of a parameter or option.", "NAME=V1,V2")
    ] = None,
    record: Annotated[list[str] | None, flag("Record more than the totals.", "NAME")] = None,
    trajectories: Annotated[
        Path | None, flag("Also write one species' tracks as CF trajectories, to a .nc.", "FILE")
    ] = None,
    threads: flags.Threads = None,
    device: Annotated[str | None, flag("Where to run: cpu or cuda.", "NAME")] = None,
    scheduler: flags.Scheduler = None,
    memory: Annotated[str | None, flag('The most to use, such as "8 GB".', "SIZE")] = None,
    checkpoint: flags.Checkpoint = None,
    checkpoint_every: Annotated[
        str, flag('The time between saves. By default, "5 min".', "TIME")
    ] = "5 min",
    trust: flags.Trust = False,
    overwrite: flags.Overwrite = False,
) -> None:
    """Run a scenario, and write the result."""
    swept = {name: values.split(",") for name, values in pairs(sweep, "--sweep").items()}
    for name in swept.keys() & pairs(settings, "--set").keys():
        raise ss.ModelError(f"{name} is given to both --set and --sweep. Keep one.")
    varied = [name for name in swept if name in ss.scenarios.options(scenario)]
    choices = product(
        *([f"{name}={value.strip()}" for value in swept.pop(name)] for name in varied)
    )
    models = {
        ",".join(choice): load(scenario, [*(option or ()), *choice], settings, trust)
        for choice in choices
    }
    if trajectories:
        _check_trajectories(trajectories, out, record or [], overwrite)
    result = ss.run(
        models if varied else models[""],
        duration,
        every=every,
        replicates=replicates,
        seed=seed,
        sweep=swept,
        record=record,
        threads=threads,
        device=device,
        scheduler=scheduler,
        memory=memory,
        out=out,
        overwrite=overwrite,
        checkpoint=checkpoint,
        checkpoint_every=checkpoint_every,
    )
    if trajectories:
        ss.io.write_tracks(result, trajectories, overwrite=overwrite)
    _report(result, out)
    if checkpoint and scheduler:
        print(f"{checkpoint} is no longer needed.")
    elif checkpoint:
        print(f"{checkpoint} is now needed only to make this run longer.")


def repeat(
    result: Annotated[Path, argument("A .nc or .zarr result.")],
    out: Out,
    threads: flags.Threads = None,
    trust: flags.Trust = False,
    overwrite: flags.Overwrite = False,
) -> None:
    """Run again the experiment that gave a result."""
    again = ss.experiments.repeat(
        result, trust=trust, out=out, overwrite=overwrite, threads=threads
    )
    _report(again, out)


def demo(
    out: Annotated[Path, flag("The folder to write to. By default, out.", "DIR")] = Path("out"),
    seed: flags.FixedSeed = 1,
    threads: flags.Threads = None,
    overwrite: flags.Overwrite = False,
) -> None:
    """Run the lynx-hare study, and write results.nc and report.html."""
    from supersim.cli.demo._study import run_study

    run_study(out, seed, threads, overwrite=overwrite)


def _check_trajectories(path: Path, out: Path, record: list[str], overwrite: bool) -> None:
    from supersim.core.files import check_writable
    from supersim.io.tracks import TRACKS

    are_suited = path.suffix == ".nc" and out.suffix in (".nc", ".zarr")
    if not are_suited or path.resolve() == out.resolve() or ",".join(record).count(".tracks") != 1:
        raise ss.ModelError(
            "--trajectories takes a .nc of its own. It needs --record SPECIES.tracks for one "
            "species, and --out as .nc or .zarr."
        )
    check_writable(path.expanduser(), TRACKS, overwrite)


def _report(result: Any, out: Path) -> None:
    print(f"Wrote {out} ({sizes_of(result)}), with seed {result.attrs['seed']}.")
    result.close()
