"""The pages of docs/reference, from docstrings and the command line's help."""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import supersim as ss
from surface import names

FOLDER = Path(__file__).parents[1] / "docs/reference"
_NOTICE = "<!-- Built from docstrings by `make surface`. Edit those, not this. -->"
_INDEX = """\
# Reference

Every public name, with `import supersim as ss`. These, the command line, and the names in the
built-in scenarios [keep working in later releases](../contributing.md#promises). A name that the
manual does not show is private.

A process with `**keywords` takes its parameters there, and `name=`, `when=` and `where=` as
[`ss.Process`](supersim.md#process) does.
In a parameter's unit, `[food]` is the unit of the field given as `food`, and `[field]` that of the
process's own field.

| Page | Subject |
| --- | --- |"""


def pages() -> dict[str, str]:
    """The text of each file."""
    found, rows = {}, []
    for prefix, module in names.namespaces().items():
        file = f"{module.__name__.removeprefix('supersim.').replace('.', '-')}.md"
        found[file] = "\n\n".join(_namespace(prefix, module))
        rows.append(f"| [`{prefix}`]({file}) | {_summary(module)} |")
    found["command-line.md"] = "\n\n".join(_command_line())
    rows.append("| [`supersim`](command-line.md) | The command line. |")
    found["scenario-names.md"] = "\n\n".join(_scenarios())
    rows.append("| [Scenarios](scenario-names.md) | The names in each built-in scenario. |")
    found["README.md"] = "\n".join([_INDEX, *rows])
    return {file: f"{_NOTICE}\n{text}\n" for file, text in found.items()}


def write() -> None:
    FOLDER.mkdir(exist_ok=True)
    for file, text in pages().items():
        (FOLDER / file).write_text(text, encoding="utf-8")


def _namespace(prefix: str, module: ModuleType) -> Iterator[str]:
    contents = names.contents(module)
    yield from (f"# `{prefix}`", _summary(module))
    lower = [name.lower() for name in contents]  # `Fit` and `fit` differ as #fit and #fit-1
    anchors = (name + "-1" * (name in lower[:k]) for k, name in enumerate(lower))
    yield " · ".join(f"[`{name}`](#{to})" for name, to in zip(contents, anchors, strict=True))
    for name, thing in contents.items():
        yield f"## {name}"
        if names.is_repeated(prefix, name, thing):
            yield f"The same as [`ss.{name}`](supersim.md#{name.lower()})."
            continue
        if names.is_constant(thing):
            value = re.sub(r"\b([a-z_]\w*\.)+(?=[A-Za-z])", "", repr(thing))  # without modules
            yield f"`{prefix}.{name} = {value}`"
            continue
        if (signature := names.signature(thing)) is not None:
            yield f"`{prefix}.{name}{signature}`"
        yield _markdown(thing)
        for member, value in names.members(thing).items() if inspect.isclass(thing) else ():
            if value is not None:
                called = names.signature(value) if callable(value) else ""
                yield from (f"### {name}.{member}", f"`{member}{called}`", _markdown(value))


def _summary(thing: Any) -> str:
    return " ".join((inspect.getdoc(thing) or "").partition("\n\n")[0].split())


def _markdown(thing: Any) -> str:
    def listed(section: re.Match[str]) -> str:
        title, body = section.groups()
        if title == "Returns":
            return f"**Returns:** {' '.join(body.split())}\n"
        entries = (" ".join(entry.split()) for entry in re.split(r"\n(?=    \S)", body))
        items = (re.sub(r"^([\w*, ]+?)(?=:| \()", r"`\1`", entry) for entry in entries)
        heading = "Arguments" if title == "Args" else title
        return f"**{heading}**\n\n" + "".join(f"- {item}\n" for item in items)

    return names.SECTION.sub(listed, inspect.getdoc(thing) or "").strip()


def _command_line() -> Iterator[str]:
    yield "# The command line"
    yield "A mistake ends with a message and status 2. `...` marks a flag that may be repeated."
    for name, command in names.commands().items():
        rows = ["| | |", "| --- | --- |"]
        for p in command.params:
            usage = p.name.upper()
            if p.param_type_name == "option":
                value = "" if p.is_flag else f" {p.metavar}{'...' * p.multiple}"
                usage = f"{p.opts[0]}{value}"
            text = " ".join((p.help or "").replace("\b\n", "").replace("\n", ", ").split())
            cells = f"`{usage}`{' (required)' * p.required}", text
            rows.append("| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |")
        yield from (f"## {name}", command.help, *["\n".join(rows)] * bool(command.params))


def _scenarios() -> Iterator[str]:
    yield "# The names in the scenarios"
    yield (
        "[The library](../library.md#scenarios) says what each scenario is, and `supersim describe`"
        " gives its values. A parameter's unit, which a bare number is taken in, follows its name."
    )
    for name in ss.scenarios.names():
        (_, usual), *others = names.in_scenario(name).items()
        options = [f"{key}={value!r}" for key, value in ss.scenarios.options(name).items()]
        yield f"## {name}"
        yield _listed({"option": options} | usual)
        for choice, held in others:
            for verb, more, less in ("adds", held, usual), ("lacks", usual, held):
                if text := _listed({k: [n for n in more[k] if n not in less[k]] for k in more}):
                    yield from (f"With `{choice}` it {verb}:", text)


def _listed(kinds: dict[str, list[str]]) -> str:
    def entry(text: str) -> str:
        name, _, unit = text.partition(" in ")
        return f"`{name}`" if unit in ("", "1") else f"`{name}` (`{unit}`)"

    rows = (f"- {kind}: {', '.join(map(entry, found))}" for kind, found in kinds.items() if found)
    return "\n".join(rows)
