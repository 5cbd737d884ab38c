"""The names that a run can record."""

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from supersim.core._errors import ModelError
from supersim.core.model._state import IS_NEW, Field, State, extent
from supersim.core.space._grid import Grid
from supersim.core.units._units import Unit, parse_unit


class EventSource(NamedTuple):
    """The events of one kind that one process causes."""

    process: str
    #: "births", "deaths", "gains" or "losses", or a word for events that the process counts itself.
    kind: str
    #: The species, SPECIES.TRAIT or fields that they change. Several fields count as their sum.
    sources: tuple[str, ...]


@dataclass(frozen=True)
class Output:
    """One variable of a result: a statistic of a field, a species or one of its traits."""

    statistic: Literal[
        "total", "mean", "values", "density", "tracks", "pedigree", "budget", "events"
    ]
    source: str
    unit: Unit
    doc: str
    trait: str | None = None
    #: The length of each dimension that it has besides the worlds and time.
    dims: tuple[tuple[str, int], ...] = ()
    #: What turns a cell's value into an amount, in a field's total.
    measure: float = 1.0
    #: The processes of a budget.
    labels: tuple[str, ...] = ()
    #: What a count of events adds up.
    flows: tuple[EventSource, ...] = ()


def recordable(state: State, grid: Grid | None) -> dict[str, Output]:
    """Everything that can be recorded, by name."""
    space = tuple(zip(grid.dims, grid.shape, strict=True)) if grid else ()
    one, found = parse_unit("1"), {}
    for name, item in state.items():
        if isinstance(item, Field):
            unit, parts = parse_unit(item.unit), _components(name, item.size)
            cells = space if item.per == "cell" else ()
            measure, amount = extent(item, grid)
            found[f"{name}.total"] = Output(
                "total", name, amount, f"total {name}", dims=parts, measure=measure
            )
            found[f"{name}.mean"] = Output("mean", name, unit, f"mean {name}", dims=parts)
            found[name] = Output("values", name, unit, item.doc or name, dims=cells + parts)
            continue
        found[f"{name}.total"] = Output("total", name, one, f"number of {name}")
        found[f"{name}.tracks"] = Output("tracks", name, one, f"tracks of {name}")
        if IS_NEW in item.traits:
            found[f"{name}.pedigree"] = Output("pedigree", name, one, f"pedigree of {name}")
        if grid:
            per_space = parse_unit("1/km^2" if len(space) == 2 else "1/m^3")
            found[f"{name}.density"] = Output(
                "density", name, per_space, f"{name} density", dims=space
            )
        for trait, about in item.traits.items():
            unit, parts = parse_unit(about.unit), _components(f"{name}.{trait}", about.size)
            for statistic in ("mean", "total"):
                found[f"{name}.{trait}.{statistic}"] = Output(
                    statistic, name, unit, f"{statistic} {trait} of {name}", trait, parts
                )
    return found


def budgets(
    outputs: Mapping[str, Output],
    writes: Mapping[str, Set[str]],
    events: Mapping[str, Mapping[str, Sequence[str]]],
) -> dict[str, Output]:
    """A budget for each total that is one number, over the processes that can change it."""
    found = {}
    for total in (o for o in outputs.values() if o.statistic == "total" and not o.dims):
        name = ".".join(filter(None, (total.source, total.trait)))
        writers = (p for p, written in writes.items() if written & {total.source, name})
        labels = tuple(dict.fromkeys(e for p in writers for e in events[p].get(name, [p])))
        found[f"{name}.budget"] = replace(
            total,
            statistic="budget",
            doc=f"change in {total.doc}",
            dims=((f"{name}.process", len(labels)),),
            labels=labels,
        )
    return found


def asked_for(record: str | Iterable[str] | None) -> list[str]:
    """The names in a `record=` argument."""
    if isinstance(record, str) or record is None:
        return [] if record is None else [record]
    if not isinstance(record, Iterable):
        raise ModelError(f"record is a name or a list of names, but got {record!r}.")
    return list(map(str, record))


def _components(name: str, size: int | None) -> tuple[tuple[str, int], ...]:
    return ((f"{name}.component", size),) if size else ()
