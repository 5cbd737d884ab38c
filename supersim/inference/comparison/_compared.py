"""What a fidelity report compares in two models, and what it cannot see."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from supersim import Field, Model, ModelError, Process, Species
from supersim.core import suggest
from supersim.core.model import IS_NEW, fingerprints, students_in, to_plain
from supersim.core.units import parse_unit

#: The endings of names of what built-in processes keep for their own use.
_COUNTERS = (IS_NEW, "stride_due", "_handling", "step_ahead", "step_left", "step_up")


@dataclass(frozen=True)
class Compared:
    """All are names that both models can record."""

    #: Totals and outputs.
    series: list[str]
    #: The means of traits.
    traits: list[str]
    #: The fields and species whose maps are compared, and the species whose steps are.
    maps: list[str]
    movers: list[str]
    #: The species that have one record for each animal, so that its end is a death.
    mortals: list[str]
    #: Every field and species that has a map in both, and those that no process changes.
    habitats: list[str]
    fixed: frozenset[str]
    #: Why a pass is not possible: a sentence for each thing that no statistic sees.
    unseen: list[str]

    @classmethod
    def of(
        cls, reference: Model, candidate: Model, outputs: Iterable[str] | str | None
    ) -> Compared:
        models, series = (reference, candidate), _series(reference, candidate, outputs)
        sources = {reference._recordable[name].source for name in series}
        shared = [name for name in reference.state if name in candidate.state]
        species = [n for n in shared if all(isinstance(m.state[n], Species) for m in models)]
        redrawn = {
            name: process.name
            for model in models
            for process in students_in(model)
            if process._redraws_animals
            for name in sorted(model._declarations[process.name].writes & set(species))
        }
        followed = [name for name in species if name in sources and name not in redrawn]
        own = [reference._recordable[name] for name in series]
        traits = [
            name
            for name, output in reference._recordable.items()
            if outputs is None
            and name == f"{output.source}.{output.trait}.mean"
            and output.source in followed
            and name in candidate._recordable
            and output.dims == candidate._recordable[name].dims
            and output not in own
            and not _is_internal(reference, f"{output.source}.{output.trait}")
        ]
        has_space = all(m.grid and m.grid.size > 1 for m in models)
        habitats = [n for n in shared if has_space and all(_has_map(m, n) for m in models)]
        seen = sources | {f"{o.source}.{o.trait}" for o in own}
        seen |= {name.removesuffix(".mean") for name in traits}
        return cls(
            series,
            traits,
            [name for name in habitats if name in sources],
            followed if has_space else [],
            [n for n in followed if all(getattr(m.state[n], "per_record", 0) == 1 for m in models)],
            habitats,
            frozenset(shared) - changing(reference) - changing(candidate),
            list(_unseen(reference, candidate, seen, redrawn, outputs is not None)),
        )


def swapped(model: Model, other: Model) -> list[Process]:
    """The processes of a model that the other lacks, or has in another form."""

    def form(process: Process) -> object:
        return to_plain(process), fingerprints([process])

    theirs = {p.name: p for p in other.processes}
    return [
        p
        for p in model.processes
        if p.name not in theirs or (p is not theirs[p.name] and form(p) != form(theirs[p.name]))
    ]


def _unseen(
    reference: Model, candidate: Model, seen: set[str], redrawn: dict[str, str], is_chosen: bool
) -> Iterator[str]:
    """To name a species in `outputs` is to choose which of its traits matter."""
    for name, drawer in () if is_chosen else redrawn.items():
        yield f"No statistic sees the steps or traits of {name}: {drawer} draws only numbers."
    missing: dict[str, str] = {}
    for model, other in ((reference, candidate), (candidate, reference)):
        for process in swapped(model, other):
            for name in sorted(model._declarations[process.name].writes - seen):
                owner = name.partition(".")[0]
                is_waived = owner in seen and (is_chosen or owner in redrawn)
                if not is_waived and _holds(reference, name) and not _is_internal(reference, name):
                    missing.setdefault(name, process.name)
    for name, writer in missing.items():
        why = "Add it to outputs=" if _holds(candidate, name) else "The candidate lacks it"
        yield f"No statistic sees {name}, which {writer} changes. {why}."


def _series(reference: Model, candidate: Model, outputs: Iterable[str] | str | None) -> list[str]:
    known = [
        name
        for name, output in reference._recordable.items()
        if name in candidate._recordable
        and output.dims == candidate._recordable[name].dims
        and output.statistic in ("total", "mean", *["values"] * (not output.dims))
    ]
    if outputs is None:
        totals = (f"{n}.total" for n in reference.state if not _is_internal(reference, n))
        return [name for name in (*reference.outputs, *totals) if name in known]
    given = [outputs] if isinstance(outputs, str) else list(outputs)
    names = [name if name in known else f"{name}.total" for name in given]
    for name in (old for old, new in zip(given, names, strict=True) if new not in known):
        raise ModelError(f"The models do not both have a series {name!r}. {suggest(name, known)}")
    return names


def _is_internal(model: Model, name: str) -> bool:
    """Whether a process added it for its own use: a counter, an id, a code or a memory."""
    owner, _, trait = name.partition(".")
    given = next((item for item in model._given_state if item.name == owner), None)
    if not trait:
        is_memory = getattr(model.state[owner], "size", None) and owner.endswith("_memory")
        return given is None and bool(is_memory or owner.startswith("voice_"))
    about = model.state[owner].traits[trait]  # type: ignore[union-attr]
    if trait in getattr(given, "traits", ()):
        return trait == "heading"  # which the statistics of steps see
    is_code = about.kind is int and about.low is None
    return bool(about.size) or is_code or trait.endswith(_COUNTERS)


def _holds(model: Model, name: str) -> bool:
    return f"{name}.total" in model._recordable


def _has_map(model: Model, name: str) -> bool:
    item = model.state[name]
    return not isinstance(item, Field) or item.per == "cell"


def zero_of(model: Model, name: str) -> float:
    """The zero of a field's unit, in SI. That of a temperature in degC is not 0."""
    return parse_unit(getattr(model.state[name], "unit", "1")).offset


def changing(model: Model) -> set[str]:
    """The names that some process writes after the start."""
    later = (p for p in model.processes if p.when != "start")
    return {name for p in later for name in model._declarations[p.name].writes}
