"""`ss.run`: an experiment from start to end."""

import json
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from supersim.core import MemoryLimitError, ModelError
from supersim.core.files import (
    check_folder,
    explaining_no_room,
    held_by_one_run,
    reserved,
    unused_name,
    workspace,
)
from supersim.core.model import Model, asked_for, to_plain
from supersim.core.units import seconds
from supersim.engine._variants import records_by_variant, run_variants
from supersim.engine.backends._dask import connected
from supersim.engine.loop._draws import stated_draws
from supersim.engine.loop._ensemble import Ensemble
from supersim.engine.loop._program import Program
from supersim.engine.loop._progress import ShowProgress
from supersim.engine.loop._timeline import Timeline
from supersim.engine.output._checkpoint import INDEX, Checkpoint
from supersim.engine.output._identity import with_steps_of
from supersim.engine.output._recording import Recording
from supersim.engine.state._memory import MemoryLimit, in_words
from supersim.io.models import files_of
from supersim.io.results import RESULT, TABLES, check_result_name, open_result, write_result


def run(
    model: Model | Mapping[str, Model],
    duration: str | None = None,
    *,
    every: str | None = None,
    replicates: int = 1,
    seed: int | None = None,
    sweep: Mapping[str, Iterable[Any]] | None = None,
    draws: Any = None,
    record: str | Iterable[str] | None = None,
    threads: int | None = None,
    device: str | None = None,
    scheduler: Any = None,
    progress: ShowProgress = None,
    memory: str | None = None,
    debug: bool = False,
    out: str | Path | None = None,
    overwrite: bool = False,
    checkpoint: str | Path | None = None,
    checkpoint_every: str = "5 min",
) -> xr.Dataset:
    """Run many worlds of a model, and return what was recorded.

    Args:
        model: What to run. A dict of models by name runs each with the same seed, along the
            dimension `variant`.
        duration: How long, such as "100 year". By default, the model's own.
        every: How often to record, such as "1 month", or a day of each year, such as "1 Jan". By
            default, every step. The start and end are always recorded.
        replicates: The number of worlds for each combination of swept values.
        seed: The same seed gives the same result. By default one is drawn, and kept in `attrs`.
        sweep: Values to try for some parameters. Each becomes a dimension, and the variants of a
            replicate share their random numbers.
        draws: Sets of parameter values, along the dimension `draw`: a fit, its `draws(200)`, or a
            dict of equally long lists, each of which may be paired with its unit, as in
            `([0.1, 0.2], "/day")`. Each draw has its own replicates and random numbers.
        record: What to record besides the totals. `print(model)` lists the names.
        threads: By default, one for each core, or one for each task of a cluster. The result does
            not depend on it.
        device: "cpu" or "cuda".
        scheduler: The address of a Dask scheduler, or a client, whose workers then run the worlds.
            With `out` or `checkpoint` they write to a store there, so that the same call, if it was
            cut short, does only what is missing.
        progress: Whether to show a bar. By default, in a terminal or a notebook. A function is
            called with the share that is done, and can stop the run by raising an exception.
        memory: The most that the run may use, such as "8 GB". By default, half of what is free.
        debug: Run rules and rate laws as plain Python, so that `print` and `pdb` work.
        out: A .nc, .zarr or .csv file, or with tracks a .gpkg. The result streams to disk, and is
            returned lazily from there. For the last two only its coordinates and attributes are
            returned.
        overwrite: Whether `out` may replace a file that is not an earlier result.
        checkpoint: A folder in which the run is saved at intervals, on Ctrl-C and on SIGTERM. The
            same call goes on from there, and without a scheduler so does a longer one.
        checkpoint_every: The time on the clock between saves.

    Returns:
        A dataset with a dimension for each swept name, then `replicate` and `time`. Its `attrs`
        hold the model, the seed and the version.

    Raises:
        ModelError: Something is wrong with the model or the arguments.
        MemoryLimitError: The run is too large, or grew so. Without a scheduler, its `result`
            is what was recorded.
    """
    variants = dict(model) if isinstance(model, Mapping) else {"": model}
    if not variants:
        raise ModelError("Give at least one model to run.")
    sweep = (
        {k: list(v) if isinstance(v, Iterator) else v for k, v in sweep.items()}
        if isinstance(sweep, Mapping)
        else sweep
    )
    record = asked_for(record)
    out = None if out is None else Path(out).expanduser()
    interval = seconds(checkpoint_every, "checkpoint_every")
    limit = MemoryLimit(memory)
    runs: dict[str, Any] = {}
    with ExitStack() as held:
        if out:
            models = [v for v in variants.values() if isinstance(v, Model)]
            check_result_name(out, [*record, *(name for v in models for name in v.outputs)])
            if out.suffix == ".gpkg" and any(v.grid is None for v in models):
                raise ModelError(f"{out} would hold places, and this model has no grid. Write .nc.")
            read = (path for v in models for path in files_of(v))
            held.enter_context(reserved(out, RESULT, overwrite, read))
        saver = folder = None
        if debug and scheduler is not None:
            raise ModelError("debug=True runs in this process, so leave out the scheduler.")
        cluster = held.enter_context(connected(scheduler))
        if checkpoint is not None:
            folder = _checked_folder(Path(checkpoint).expanduser(), out, is_remote=bool(cluster))
        if cluster:
            from supersim.engine.output._cluster_store import saved_state
            from supersim.engine.output._remote import RemoteRecording, holding_stores

            if folder := folder or (out and out.with_name(f"{out.name}.parts")):
                held.enter_context(holding_stores(folder, is_temporary=checkpoint is None))
        elif folder:
            held.enter_context(explaining_no_room(folder, " The run goes on from its last save."))
            held.enter_context(held_by_one_run(folder))
            saver = Checkpoint(folder, interval, list(map(str, variants)))
        elif out:
            held.enter_context(explaining_no_room(out))
            folder = held.enter_context(workspace(out))
        label = np.array(list(variants)).itemsize if isinstance(model, Mapping) else 0
        for (name, variant), wanted in zip(
            variants.items(), records_by_variant(variants, record), strict=True
        ):
            place = folder and folder / f"worlds-{len(runs)}"
            saved = saver.saved if saver else None
            if cluster and place:
                saved = saved_state(place := place.with_suffix(".zarr"))
            if saved and isinstance(variant, Model):
                variant = with_steps_of(variant, saved.runs[str(name) if saver else ""].identity)
                seed = saved.seed if seed is None else seed
            drawn = stated_draws(variant, draws)
            ensemble = Ensemble(variant, replicates, seed, sweep, drawn, can_hand_over=True)
            seed = ensemble.seed
            timeline = Timeline(variant, duration, every)
            if cluster:
                how: dict[str, Any] = {"threads": threads, "device": device, "memory": memory}
                runs[name] = RemoteRecording(
                    cluster, ensemble, timeline, wanted, limit, place, variant_bytes=label, **how
                )
                continue
            program = Program(ensemble.model, threads, device, debug)
            runs[name] = Recording(
                ensemble, program, timeline, wanted, limit, folder=place, variant_bytes=label
            )
            if saver:
                runs[name].resume_from(saver, str(name))
        if folder:
            _check_room(sum(recording.bytes for recording in runs.values()), folder, out, limit)
        for recording in runs.values() if saver or len(runs) > 1 else ():
            recording.try_one_world()
        asked: dict[str, Any]
        asked = {"duration": duration, "every": every, "replicates": replicates, "seed": seed}
        asked |= {"draws": ensemble.draws} if ensemble.draws else {}
        about = json.dumps(to_plain(asked | {"sweep": ensemble.swept_lists, "record": record}))
        try:
            with saver.catching_signals() if saver else nullcontext():
                if saver:
                    saver.commit(ensemble.seed)
                calls = {name: partial(recording.run, progress) for name, recording in runs.items()}
                result = run_variants(calls) if isinstance(model, Mapping) else calls[""]()
        except MemoryLimitError as error:
            if error.result is None or not folder:
                raise
            raise _kept(error, out) from None
        return _delivered(result.assign_attrs(run=about), out)


def _checked_folder(folder: Path, out: Path | None, *, is_remote: bool) -> Path:
    check_folder(folder)
    if (folder / (INDEX if is_remote else "worlds-0.zarr")).exists():
        raise ModelError(
            f"The checkpoint {folder} is of a run {'without' if is_remote else 'with'} a "
            "scheduler, and can go on only in that way. It is left as it was."
        )
    if out and folder.resolve().is_relative_to(out.resolve()):
        raise ModelError(f"The result {out} would replace the checkpoint. Keep them apart.")
    return folder


def _check_room(size: float, folder: Path, out: Path | None, limit: MemoryLimit) -> None:
    """Records are kept as they come, and then copied to the result, which may not compress."""
    if out is None:
        limit.require(size, "for its result", "Stream it to a file with out=")
    written = sum(p.stat().st_size for p in folder.glob("worlds-*/**/*") if p.is_file())
    needs: dict[int, tuple[Path, float]] = {}
    for place, more in [
        (folder, size - min(written, size)),
        *([(out.parent, size)] if out else []),
    ]:
        disk = (nearest := check_folder(place)).stat().st_dev
        needs[disk] = nearest, needs.get(disk, (place, 0.0))[1] + more
    for place, needed in needs.values():
        if needed > (free := shutil.disk_usage(place).free):
            raise ModelError(
                f"This run needs about {in_words(needed)} of disk in {place.absolute()}, which has "
                f"room for {in_words(free)}. Record less, or less often, or make room."
            )


def _delivered(result: xr.Dataset, out: Path | None) -> xr.Dataset:
    if out is None:
        return result.load()
    write_result(result, out)
    return result.drop_vars(result.data_vars) if out.suffix in TABLES else open_result(out)


def _kept(error: MemoryLimitError, out: Path | None) -> MemoryLimitError:
    """A run that was cut short never takes the place of an earlier result."""
    assert error.result is not None
    if out and out.exists():
        out = unused_name(out, "partial")
    kept = MemoryLimitError(f"{error} What was recorded until then is in {out or 'its `result`'}.")
    kept.result = _delivered(error.result, out)
    return kept
