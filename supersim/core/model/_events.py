"""The events that a run can count: births, deaths, gains and losses, by their causes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from supersim.core._errors import ModelError
from supersim.core.model._outputs import EventSource, Output
from supersim.core.model._state import IS_NEW, Field

if TYPE_CHECKING:
    from supersim.core.model._model import Model

#: Joins an event to the process that causes it, as in deer.deaths_by.deer.harvest.
BY = "_by."


def event_outputs(model: Model, outputs: Mapping[str, Output]) -> dict[str, Output]:
    """By name. Each has the unit of the total that it changes."""
    flows: dict[str, list[EventSource]] = defaultdict(list)
    for process in model.processes:
        declared = model._declarations[process.name]
        if process.when == "start" and not declared.is_continuous:
            continue
        for word, (kind, *sources) in declared.events.items():
            is_known = sources and all(f"{source}.total" in outputs for source in sources)
            if not is_known or kind not in (word, "gains", "losses", "births", "deaths"):
                raise ModelError(
                    f"{process.name}'s event {word!r} needs a kind and a source, as in ('losses', "
                    "'hare'). The kinds are gains, losses, births and deaths."
                )
            flows[f"{process.name}.{word}"].append(EventSource(process.name, kind, tuple(sources)))
        if declared.coupling == "transport" or process.when == "start":
            continue
        for source in declared.writes:
            for kind in _kinds(model, source, outputs):
                flow = EventSource(process.name, kind, (source,))
                flows[f"{source}.{kind}"].append(flow)
                flows[f"{source}.{kind}{BY}{process.name}"].append(flow)
    return {
        name: replace(
            outputs[f"{own[0].sources[0]}.total"],
            statistic="events",
            doc=f"{name.replace(BY, ' by ').replace('.', ' ')} since the first record",
            flows=tuple(own),
        )
        for name, own in sorted(flows.items())
    }


def _kinds(model: Model, source: str, outputs: Mapping[str, Output]) -> tuple[str, ...]:
    name, _, trait = source.partition(".")
    total = outputs.get(f"{source}.total")
    if total is None or total.dims or total.unit.offset or trait == IS_NEW:
        return ()
    if isinstance(item := model.state[name], Field):
        return "gains", "losses"
    if trait:
        return ("gains", "losses") * (item.traits[trait].kind is bool)
    return "births", "deaths"


def signs(model: Model, flow: EventSource) -> set[int]:
    """Whether its process is known to add to its source (1), to take from it (-1), or both."""
    declared, source = model._declarations[flow.process], flow.sources[0]
    process: Any = next(p for p in model.processes if p.name == flow.process)
    if (flow.kind, *flow.sources) in declared.events.values():
        return set()
    if source in declared.net:
        return {1, -1}
    return process._signs(model, source) if process._is_law else set()


def check_countable(model: Model, output: Output) -> None:
    for flow in (flow for flow in output.flows if len(signs(model, flow)) > 1):
        source, others = flow.sources[0], ", ".join(list(usual_events(model))[:6])
        raise ModelError(
            f"{flow.process} both adds to {source} and takes from it, so only its net change is "
            f"known, and not its {flow.kind}. {f'Count one of {others}. ' * bool(others)}In a law "
            "of your own, add the term to a field of its own too, and count that FIELD.gains."
        )


def usual_events(model: Model) -> Iterator[str]:
    """Those worth offering: what processes name, births and deaths, and then the laws' flows."""
    found = {name: o.flows for name, o in model._recordable.items() if o.flows}
    for name, (first, *_) in found.items():
        if BY not in name and not name.endswith(f"{first.sources[0]}.{first.kind}"):
            yield name
    for name, flows in found.items():
        is_vital = BY not in name and flows[0].kind in ("births", "deaths")
        if is_vital and all(len(signs(model, flow)) < 2 for flow in flows):
            yield name
    for name, (flow, *_) in found.items():
        if BY in name and signs(model, flow) == {1 if flow.kind == "gains" else -1}:
            yield name
