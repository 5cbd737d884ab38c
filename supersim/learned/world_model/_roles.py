"""Which processes a world model stands for, and so what it draws and what it is given."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from supersim import Model, ModelError, Process
from supersim.core import suggest
from supersim.core.model import check_model, reads_of
from supersim.fields import Atmosphere, Forcing, Seasons, Weather
from supersim.hybrid.management import Drought
from supersim.learned.world_model._layers import SEASON, Layer

_DRIVERS = Atmosphere, Drought, Forcing, Seasons, Weather


@dataclass(frozen=True)
class Roles:
    replaced: tuple[Process, ...]
    drawn: tuple[Layer, ...]
    given: tuple[Layer, ...]

    @classmethod
    def of(cls, model: Model, replace: str | Iterable[str]) -> Roles:
        replaced = chosen_processes(model, replace)
        writes = written(model, replaced)
        reads = {name.partition(".")[0] for p in replaced for name in reads_of(model, p)}
        layers = [Layer.of(item, model.grid) for item in model.state.values()]
        if not (drawn := [layer for layer in layers if layer.name in writes]):
            raise ModelError(
                f"{names_of(replaced)} change only traits. A world model draws fields and "
                "numbers of animals, so name processes that change those."
            )
        warn_of_frozen_traits(model, replaced)
        given = [layer for layer in layers if layer.name in reads - writes]
        is_seasonal = any(p.when or model._declarations[p.name].reads_date for p in replaced)
        return cls(tuple(replaced), tuple(drawn), (*given, *[SEASON] * is_seasonal))


def chosen_processes(
    model: Model, names: str | Iterable[str], may_pulse: Any = ()
) -> list[Process]:
    """In the model's order. Weather, forcing and events are in neither of the two groups.

    One that acts at moments is refused, unless its class is among `may_pulse`.
    """
    check_model(model)
    known = [p.name for p in model.processes]
    steady = [p for p in model.processes if not model._schedules[p.name].is_pulse]
    if names in ("all", "environment") and names not in known:
        fields = {name for name, item in model.state.items() if hasattr(item, "unit")}
        found = [
            p
            for p in steady
            if not isinstance(p, _DRIVERS) and (names == "all" or written(model, [p]) <= fields)
        ]
        if not found:
            raise ModelError(f"{model.name} has no process that {names!r} could stand for.")
        return found
    wanted = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    for name in wanted or [""]:
        if name not in known:
            options = [*known, "all", "environment"]
            raise ModelError(f"{model.name} has no process {name!r}. {suggest(name, options)}")
        process = model.processes[known.index(name)]
        if process not in steady and not isinstance(process, may_pulse):
            raise ModelError(
                f"{name} acts at moments, so it cannot be learned as part of every step. Leave it "
                "in the model, where it goes on acting."
            )
    return [p for p in model.processes if p.name in wanted]


def warn_of_frozen_traits(model: Model, replaced: Sequence[Process]) -> None:
    frozen = {name for name in written(model, replaced) if "." in name}
    for process in model.processes:
        stays = process not in replaced and process.when not in ("start", "birth")
        if stays and (traits := sorted(frozen & reads_of(model, process))):
            warnings.warn(
                f"{process.name} reads {', '.join(traits)}, which a world model will not change, "
                "so it will act wrongly. Keep the processes that write those, as "
                "processes='environment' does.",
                stacklevel=4,
            )


def written(model: Model, processes: Iterable[Process]) -> set[str]:
    return {name for p in processes for name in model._declarations[p.name].writes}


def names_of(processes: Sequence[Process]) -> str:
    return ", ".join(p.name for p in processes)
