"""What programs may rely on, as a line for each name: `NAME | FACT | FACT`.

Facts are such that a change which breaks a caller always loses one, and any other only adds.
"""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from catalogue import USES

import supersim as ss
from supersim.scenarios._catalogue import choices
from surface import names

PATH = Path(__file__).with_name("promised.txt")
Surface = dict[str, list[str]]


def present() -> Surface:
    found: Surface = {}
    for prefix, module in names.namespaces().items():
        for name, thing in names.contents(module).items():
            found[f"{prefix}.{name}"] = list(_facts(thing))
            for member, value in names.members(thing).items() if inspect.isclass(thing) else ():
                is_method = inspect.isroutine(value) and callable(value)
                found[f"{prefix}.{name}.{member}"] = [*call(value)] if is_method else ["attribute"]
    for name, command in names.commands().items():
        found[name] = list(_flags(command))
    for name in ss.scenarios.names():
        found[f"scenario {name}"] = list(_scenario(name))
    return found


def promised() -> Surface:
    lines = (line.split(" | ") for line in PATH.read_text(encoding="utf-8").splitlines())
    return {name: facts for name, *facts in lines}


def lacking(wanted: Surface, found: Surface) -> list[str]:
    return [
        f"{name}: {fact}"
        for name, facts in wanted.items()
        for fact in facts
        if not any(_meets(other, fact) for other in found.get(name, ()))
    ]


def extend() -> None:
    """Record what is new. Nothing is ever taken out."""
    now = present()
    if lost := lacking(promised(), now):
        raise SystemExit("\n".join(["These are promised, and are gone or changed:", *lost]))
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
        yield from call(thing)
        return
    bases = (b for b in thing.__mro__[1:-1] if b is ss.Process or issubclass(b, Exception))
    yield "class"
    yield from (f"is {base.__name__}" for base in bases if not base.__name__.startswith("_"))
    yield from call(thing)
    if names.is_built_in_process(thing):
        parameters = names.declared(thing)
        # Some parameters exist only where they are given, so the contract test's models are asked.
        for process in (p for case in USES for p in case if type(p) is thing):
            parameters = process._parameters | parameters
        for keyword, p in sorted(parameters.items()):
            is_declared = keyword in names.declared(thing)
            yield f"{keyword} in {p.unit}" if is_declared else f"{keyword}="
            if is_declared and p.value is not None:
                yield f"{keyword}={p.value!r}"


def _flags(command: Any) -> Iterator[str]:
    arguments = [p for p in command.params if p.param_type_name == "argument"]
    yield from (f"{place}:{p.name}" for place, p in enumerate(arguments))
    for p in (p for p in command.params if p not in arguments):
        takes = "" if p.is_flag else " VALUE..." if p.multiple else " VALUE"
        default = "" if p.default is None or p.is_flag else f" ={p.default}"
        yield from (f"{flag}{takes}{default}" for flag in p.opts)
    yield f"needs({', '.join(p.opts[0] for p in command.params if p.required)})"


def _scenario(name: str) -> Iterator[str]:
    options, model = ss.scenarios.options(name), ss.scenarios.load(name)
    yield from (f"{key}={value!r}" for key, value in options.items())
    yield from (f"{key} may be {v}" for key, values in choices(name).items() for v in values)
    yield from (f"state {item}" for item in model.state)
    yield from (f"process {process.name}" for process in model.processes)
    yield from (f"output {output}" for output in model.outputs)
    yield from (f"{key} in {p.unit}" for key, p in model.parameters.items())
