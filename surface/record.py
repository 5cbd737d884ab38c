"""What the manual shows, which programs may rely on: a line for each name, `NAME | FACT | FACT`.

Facts are such that a change which breaks a caller always loses one, and any other only adds.
"""

from __future__ import annotations

import dataclasses
import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from catalogue import USES

import supersim as ss
from supersim.distillation._distil import STUDENTS
from surface import names

PATH = Path(__file__).with_name("promised.txt")
Surface = dict[str, list[str]]
#: Some parameters exist only where they are given. These add to those of the contract test.
_OPTIONAL = [
    ss.fields.Diffusion("a", diffusivity=1, vertical=1),
    ss.fields.Infection("a", "b", "c", exposed="d", transmission=1, recovery=1, incubation=1),
    ss.fields.Landscape("a", extent=1, cover=0.5),
    ss.management.Change("a", times=1, plus=1, fraction=1),
    ss.management.Harvest("a", quota=1, above=1),
    ss.organisms.Disease("a", reservoir="b", uptake=1),
    ss.organisms.Litter("a", litter=1, litter_cost=1),
    ss.organisms.Mate("a", mate_radius=1, maturity=1),
    ss.people.Gather("a", "b", catchability=1, price=1, cost=1, weight=1),
]


def shown() -> Surface:
    """All that the reference gives a heading, and those plain attributes that the manual names."""
    found: Surface = {}
    manual = _manual()
    for prefix, module in names.namespaces().items():
        for name, thing in names.contents(module).items():
            if names.is_repeated(prefix, name, thing):
                found[f"{prefix}.{name}"] = [f"is ss.{name}"]
                continue
            found[f"{prefix}.{name}"] = list(_facts(thing))
            for member, value in names.members(thing).items() if inspect.isclass(thing) else ():
                if value is None and not _is_shown(thing, member, manual):
                    continue
                is_method = inspect.isroutine(value) and callable(value)
                found[f"{prefix}.{name}.{member}"] = [*call(value)] if is_method else ["attribute"]
    for name, command in names.commands().items():
        found[name] = list(_flags(command))
    for name in ss.scenarios.names():
        for choice, held in names.in_scenario(name).items():
            options = {} if choice else ss.scenarios.options(name)
            found[f"scenario {name} {choice}".strip()] = [
                *(f"{key}={value!r}" for key, value in options.items()),
                *(
                    f"{kind} {item}"
                    for kind in ("state", "process", "output")
                    for item in held[kind]
                ),
                *held["parameter"],
            ]
    for student, teach in STUDENTS.items():
        kept = (p for p in inspect.signature(teach).parameters.values() if p.default is not p.empty)
        found[f"student {student}"] = [f"{p.name}={p.default!r}" for p in kept]
    return found


def promised() -> Surface:
    lines = (line.split(" | ") for line in PATH.read_text(encoding="utf-8").splitlines())
    return {name: facts for name, *facts in lines}


def lacking(wanted: Surface, found: Surface) -> list[str]:
    def facts_of(name: str) -> list[str]:
        """With those of the name in `ss` that it repeats."""
        own, same = found.get(name, []), f"ss.{name.rpartition('.')[2]}"
        return own + found[same] if own == [f"is {same}"] else own

    return [
        f"{name}: {fact}"
        for name, facts in wanted.items()
        for fact in facts
        if not any(_meets(other, fact) for other in facts_of(name))
    ]


def extend() -> None:
    """Record what is new. Nothing is ever taken out."""
    now = shown()
    if lost := lacking(promised(), now):
        raise SystemExit(
            "\n".join(["These are promised, and are gone, changed or no longer shown:", *lost])
        )
    lines = (" | ".join([name, *facts]) + "\n" for name, facts in now.items())
    PATH.write_text("".join(lines), encoding="utf-8")


def call(thing: Any) -> Iterator[str]:
    if (signature := names.signature(thing)) is None:
        return
    needed = []
    for place, p in enumerate(signature.parameters.values()):
        if p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD):
            yield f"*{place}" if p.kind is p.VAR_POSITIONAL else "**"
            continue
        if p.kind is not p.KEYWORD_ONLY:
            yield f"{place}:{p.name}{'/' * (p.kind is p.POSITIONAL_ONLY)}"
        if p.default is p.empty:
            needed.append(p.name)
        else:
            yield f"{p.name}={_default(p.default)}"
    yield f"needs({', '.join(needed)})"


def _manual() -> str:
    """The text of the pages and notebooks for users."""
    root = PATH.parents[1]
    files = [root / "README.md", *root.glob("docs/**/*.md"), *root.glob("notebooks/*.ipynb")]
    for_users = (
        file for file in files if file.stem not in ("architecture", "contributing", "internals")
    )
    return "\n".join(file.read_text(encoding="utf-8") for file in for_users)


def _is_shown(cls: type, attribute: str, manual: str) -> bool:
    """Listed under Attributes, quoted in its class's description, or read as in `grid.crs`.

    An argument of the same name counts only if the description says so.
    """
    text = inspect.getdoc(cls) or ""
    listed = dict(names.SECTION.findall(text)).get("Attributes", "")
    arguments = getattr(names.signature(cls), "parameters", ())
    return bool(
        re.search(rf"(?m)^    (\w+, )*{attribute}\b", listed)
        or ("arguments are also attributes" in text and attribute in arguments)
        or f"`{attribute}`" in names.SECTION.sub("", text)
        or re.search(rf"(?i)\b{cls.__name__}\.{attribute}\b", manual)
    )


def _default(value: Any) -> str:
    """A record with all its own defaults is only named, since it may gain fields."""
    is_plain = dataclasses.is_dataclass(value) and value == (kind := type(value))()
    return f"{kind.__name__}()" if is_plain else repr(value)


def _meets(found: str, wanted: str) -> bool:
    """A caller is not hurt if less is needed of it."""
    if not (found.startswith("needs(") and wanted.startswith("needs(")):
        return found == wanted
    return {*found[6:-1].split(", ")} - {""} <= {*wanted[6:-1].split(", ")}


def _facts(thing: Any) -> Iterator[str]:
    if not inspect.isclass(thing):
        yield from ["constant"] if names.is_constant(thing) else call(thing)
        return
    bases = (b for b in thing.__mro__[1:-1] if b is ss.Process or issubclass(b, Exception))
    yield "class"
    yield from (f"is {base.__name__}" for base in bases if not base.__name__.startswith("_"))
    yield from call(thing)
    yield from (f"has {operator}" for operator in names.operators(thing))
    if names.is_built_in_process(thing):
        uses = (
            process for case in [*USES, _OPTIONAL] for process in case if type(process) is thing
        )
        extra = (item for process in uses for item in process.extra_parameters.items())
        words = re.findall(r"\w+", thing.__doc__ or "")
        found = {k: p for k, p in extra if k in words} | names.declared(thing)
        for keyword, p in sorted(found.items()):
            yield f"{keyword} in {p.unit}"
            if keyword in names.declared(thing) and p.value is not None:
                yield f"{keyword}={p.value!r}"


def _flags(command: Any) -> Iterator[str]:
    arguments = [p for p in command.params if p.param_type_name == "argument"]
    yield from (f"{place}:{p.name}" for place, p in enumerate(arguments))
    for p in (p for p in command.params if p not in arguments):
        takes = "" if p.is_flag else " VALUE..." if p.multiple else " VALUE"
        default = "" if p.default is None or p.is_flag else f" ={p.default}"
        yield from (f"{flag}{takes}{default}" for flag in p.opts)
    yield f"needs({', '.join(p.opts[0] for p in command.params if p.required)})"
