"""A model in words."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from supersim.core.model._coupling import reads_of
from supersim.core.model._events import BY
from supersim.core.model._process import Process
from supersim.core.model._state import Field, Species
from supersim.core.model._substeps import in_words

if TYPE_CHECKING:
    from supersim.core.model._model import Model

_WIDTH = 100


def describe(model: Model) -> str:
    settings = {
        "grid": model.grid or "one well-mixed cell",
        "step": model.step or "none: solved straight to each output",
        "time": model.discrete and "discrete: each process acts once in a step, in order",
        "start": model.start and f"{model.start}, {model.calendar} calendar",
        "duration": model.duration,
    }
    lines = [model.name, *textwrap.wrap(model.doc, _WIDTH), ""]
    lines += aligned([key, str(value)] for key, value in settings.items() if value)
    lines += [
        "",
        "State",
        *aligned(row for item in model.state.values() for row in state_rows(item)),
    ]
    lines += ["", "Processes, in order"]
    for process in model.processes:
        declared = model._declarations[process.name]
        uses = f"reads {_listed(reads_of(model, process))}; writes {_listed(declared.writes)}"
        limits = "".join(
            f" ({key}: {v})" for key in ("when", "where") if (v := getattr(process, key))
        )
        lines.append(f"  {process.name}{limits}")
        for text in (summary(process), uses):
            lines += textwrap.wrap(text, _WIDTH, initial_indent=" " * 6, subsequent_indent=" " * 6)
    if substeps := in_words(model):
        lines += ["", "Sub-steps, at the start"]
        for text in substeps:
            lines += textwrap.wrap(text, _WIDTH, initial_indent="  ", subsequent_indent=" " * 6)
    lines += ["", "Parameters"]
    lines += aligned(
        [name, str(p), p.doc + (f" [{p.source}]" if p.source else "")]
        for name, p in model.parameters.items()
    )
    if series := [name for record in model.fitted_to for name in record["counts"]]:
        lines += ["", f"Fitted to counts of {_listed(set(series))}"]
    errors = {name: about.error for name, about in model.observations.items()}
    for title, items in (("Observations", errors), ("Priors", model.priors)):
        lines += ["", title, *aligned(items.items())] if items else []
    lines += ["", "Can be recorded"]
    known = (name for name in model._recordable if BY not in name)
    names = ", ".join(name for name in known if not name.endswith((".budget", ".gains", ".losses")))
    names += ", and NAME.budget for any NAME.total. Further events: FIELD.gains, FIELD.losses, and "
    names += "by their cause, NAME.deaths_by.PROCESS and the like."
    return "\n".join(
        lines + textwrap.wrap(names, _WIDTH, initial_indent="  ", subsequent_indent="  ")
    )


def summary(process: Process) -> str:
    return " ".join(process.doc.split("\n\n")[0].split())


def state_rows(item: Field | Species) -> list[list[str]]:
    if isinstance(item, Field):
        return [[item.name, f"field per {item.per}{_unit(item)}", item.doc]]
    grouped = f", {item.per_record} to a record" if item.per_record > 1 else ""
    return [[item.name, f"species{grouped}", item.doc]] + [
        [f"  {name}", f"{trait.kind.__name__} trait{_unit(trait)}", trait.doc]
        for name, trait in item.traits.items()
    ]


def _unit(item: Any) -> str:
    return (f", {item.size} components" if item.size else "") + (
        "" if item.unit == "1" else f", in {item.unit}"
    )


def _listed(names: Iterable[str]) -> str:
    return ", ".join(sorted(names)) or "nothing"


def aligned(rows: Iterable[Sequence[str]]) -> list[str]:
    """Aligned columns, of which the last wraps."""
    table = list(rows)
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = []
    for *cells, last in table:
        left = "  " + "".join(cell.ljust(w + 2) for cell, w in zip(cells, widths, strict=False))
        wrapped = textwrap.wrap(last, max(40, _WIDTH - len(left))) or [""]
        lines += [(left + wrapped[0]).rstrip(), *(" " * len(left) + more for more in wrapped[1:])]
    return lines
