"""A draft ODD protocol (Overview, Design concepts, Details; Grimm et al. 2020) of a model."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from supersim.core.model._coupling import Coupling, reads_of
from supersim.core.model._describe import state_rows, summary
from supersim.core.model._plain_data import built_in_name
from supersim.core.model._process import Process
from supersim.core.model._process_kinds import is_forcing
from supersim.core.model._state import Species
from supersim.core.model._substeps import in_words as substeps_in_words

if TYPE_CHECKING:
    from supersim.core.model._model import Model

_TO_WRITE = "*To be written by the author:* "


def odd(model: Model) -> str:
    sections = {
        "Purpose and patterns": [
            model.doc,
            _TO_WRITE + "the question, and the patterns by which the model is to be judged.",
        ],
        "Entities, state variables and scales": _entities(model),
        "Process overview and scheduling": _schedule(model),
        "Design concepts": _concepts(model),
        "Initialisation": _initialisation(model),
        "Input data": _inputs(model),
        "Submodels": [part for process in model.processes for part in _submodel(model, process)],
    }
    blocks = [
        f"# {model.name}: a draft ODD protocol",
        "This follows the ODD protocol (Grimm et al. 2020). It is drawn from the model's own "
        "declarations; what only its author can know is marked.",
    ]
    for number, (title, parts) in enumerate(sections.items(), 1):
        blocks += [f"## {number}. {title}", *filter(None, parts)]
    return "\n\n".join(blocks) + "\n"


def _entities(model: Model) -> list[str]:
    rows = []
    for item in model.state.values():
        own, *traits = state_rows(item)
        rows += [
            [f"`{own[0]}`", *own[1:]],
            *([f"`{item.name}.{t[0].strip()}`", *t[1:]] for t in traits),
        ]
    space = "The world is one well-mixed cell."
    if grid := model.grid:
        lengths = " × ".join(f"{n * side:g}" for n, side in zip(grid.shape, grid.cell, strict=True))
        space = f"Space is {grid}: {lengths} m along {', '.join(grid.dims)}."
    time = f"A step is {model.step}." if model.step else "Time is continuous."
    time += f" It starts on {model.start}, in the {model.calendar} calendar." if model.start else ""
    time += f" A run lasts {model.duration}." if model.duration else ""
    return [_table(["Name", "Kind", "Meaning"], rows), f"{space} {time}"]


def _schedule(model: Model) -> list[str]:
    later = (p for p in model.processes if p.when not in ("start", "birth"))
    return [
        "In each step, in this order:",
        "\n".join(f"{number}. {_line(process)}" for number, process in enumerate(later, 1)),
        "Within a rule all act at once, and see each other as they were when it began. Contests "
        "are settled by shares, or by time in the step and then at random. Adjacent rate laws are "
        "integrated together.",
        *_within_a_step(model),
    ]


def _within_a_step(model: Model) -> list[str]:
    if model.discrete:
        return ["Time is discrete: each process acts once in a step, in that order."]
    found = []
    if Coupling.of(model).events:
        found.append(
            "Dated events act in the order of their dates, and continuous processes run up to each."
        )
    if substeps := substeps_in_words(model):
        found.append(
            "Continuous processes that depend on one another act together in sub-steps. Their "
            "number follows each world's parameters and state, and at the start it is:"
        )
        found.append("\n".join(f"- {line}" for line in substeps))
    return found


def _concepts(model: Model) -> list[str]:
    species = {name: s for name, s in model.state.items() if isinstance(s, Species)}
    senses, effects = [], []
    for process in (p for p in model.processes if p.subject in species):
        reads = {n for n in reads_of(model, process) if n.partition(".")[0] != process.subject}
        writes = {
            n
            for n in model._declarations[process.name].writes
            if n.partition(".")[0] != process.subject
        }
        senses += [f"`{process.name}` reads {_names(reads)}"] * bool(reads)
        effects += [f"`{process.name}` changes {_names(writes)}"] * bool(writes)
    random = _names(p.name for p in model.processes if model._declarations[p.name].is_random)
    groups = [
        f"a record of `{n}` is up to {s.per_record} animals"
        for n, s in species.items()
        if s.per_record > 1
    ]
    totals = _names([*(f"{name}.total" for name in model.state), *model.outputs])
    concepts = {
        "Basic principles": _TO_WRITE + "the theory that the model rests on.",
        "Emergence": _TO_WRITE + "which results emerge, and which are imposed.",
        "Adaptation": _TO_WRITE + "the decisions that individuals make.",
        "Objectives": _TO_WRITE + "how they rank their options.",
        "Learning": _TO_WRITE + "whether experience changes their decisions.",
        "Prediction": _TO_WRITE + "what they expect of the future.",
        "Sensing": _sentence(
            "Beyond their own species, ",
            senses,
            "Individuals read nothing beyond their own species.",
        ),
        "Interaction": _sentence(
            "Beyond their own species, ",
            effects,
            "Individuals change nothing beyond their own species.",
        ),
        "Stochasticity": (
            f"Random numbers may be drawn by {random}."
            if random
            else "No process draws random numbers."
        )
        + " Founders are placed at random." * bool(species and model.grid),
        "Collectives": _sentence("To save time, ", groups, "None is declared."),
        "Observation": f"A run always records {totals}.",
    }
    return ["\n".join(f"- **{name}.** {text}" for name, text in concepts.items())]


def _initialisation(model: Model) -> list[str]:
    tuned = {name for keywords in model._keywords.values() for name in keywords.values()}
    first = [f"- {_line(p)}" for p in model.processes if p.when in ("birth", "start")]
    return [
        _parameters(model, [name for name in model.parameters if name not in tuned]),
        f"These start from a map: {_names(model._maps)}." * bool(model._maps),
        "\n".join(["These then act once, or for each new individual:\n", *first]) * bool(first),
    ]


def _inputs(model: Model) -> list[str]:
    forced = [p for p in model.processes if is_forcing(p)]
    return ["\n".join(f"- {_line(p)}" for p in forced) or "No data drive the model over time."]


def _submodel(model: Model, process: Process) -> list[str]:
    kind, writes = built_in_name(process), model._declarations[process.name].writes
    reads = _names(reads_of(model, process)) or "nothing"
    tables = {
        k: v
        for k, v in process._arguments[1].items()
        if kind and k not in (*process._parameters, "name", "when", "where")
    }
    options = ", ".join(
        f"`{k}={v!r}`"
        for k, v in tables.items()
        if not hasattr(v, "shape") or math.prod(v.shape) < 100
    )
    return [
        f"### `{process.name}`" + (f" ({kind})" if kind else ""),
        process.doc or _TO_WRITE + "what it does. A docstring would stand here.",
        f"It reads {reads}, and writes {_names(writes) or 'nothing'}."
        + f" Its options are {options}." * bool(options),
        _parameters(model, model._keywords[process.name].values()),
    ]


def _line(process: Process) -> str:
    limits = "; ".join(
        f"{k}: {v}" for k, v in (("when", process.when), ("where", process.where)) if v
    )
    return f"`{process.name}`{f' ({limits})' if limits else ''}. {summary(process)}".strip()


def _parameters(model: Model, names: Iterable[str]) -> str:
    found = {name: model.parameters[name] for name in names}
    rows = [[f"`{name}`", str(p), p.doc, p.source] for name, p in found.items()]
    return _table(["Parameter", "Value", "Meaning", "Source"], rows) if rows else ""


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(
        "| " + " | ".join(c.replace("|", "\\|") for c in line) + " |" for line in lines
    )


def _names(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in sorted(names))


def _sentence(opening: str, parts: list[str], otherwise: str) -> str:
    return f"{opening}{'; '.join(parts)}." if parts else otherwise
