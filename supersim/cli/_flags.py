"""The flags that several commands take, so that each has one spelling and one meaning."""

import ast
from pathlib import Path
from typing import Annotated, Any

import typer

import supersim as ss
from supersim.io.models import read_toml


def argument(text: str) -> Any:
    return typer.Argument(help=text, show_default=False)


def flag(text: str, metavar: str | None = None, *names: str) -> Any:
    return typer.Option(*names, help=text, metavar=metavar, show_default=False)


Scenario = Annotated[
    str, argument("A name that `supersim scenarios` lists, a .toml file or a result.")
]
Options = Annotated[list[str] | None, flag("Change the scenario's structure.", "KEY=VALUE")]
Settings = Annotated[list[str] | None, flag("Set a parameter.", "NAME=VALUE", "--set")]
Trust = Annotated[
    bool, flag("Let a scenario run its Python, and read outside its folder.", None, "--trust")
]
Overwrite = Annotated[
    bool, flag("Replace a file that is not an earlier output of this kind.", None, "--overwrite")
]
Seed = Annotated[int | None, flag("The same seed gives the same result.", "S")]
FixedSeed = Annotated[int, flag("The same seed gives the same result. By default, 1.", "S")]
Threads = Annotated[int | None, flag("By default, one for each core.", "N")]
Scheduler = Annotated[str | None, flag("Run on this Dask scheduler's workers.", "ADDRESS")]
Checkpoint = Annotated[
    Path | None, flag("Save here as it goes. The same command then resumes.", "DIR")
]
Reading = Annotated[
    list[str] | None,
    flag("An argument of the file's reader, such as time=Year or decimal=,.", "KEY=VALUE"),
]
View = Annotated[str, flag("top or first-person. By default, top.", "NAME")]
Parts = Annotated[
    list[str] | None,
    flag("The field to draw as vegetation, terrain, water, rain or temperature.", "PART=NAME"),
]


def load(
    scenario: str, options: list[str] | None, settings: list[str] | None, trust: bool
) -> "ss.Model":
    """The model that SCENARIO, --option, --set and --trust describe."""
    structure = typed_pairs(options, "--option")
    for key in structure.keys() & {"trust", "processes"}:
        raise ss.ModelError(f"{scenario} has no option {key!r}.")
    if scenario.lower().endswith(".toml"):  # a bad file need not wait for the slow imports
        read_toml(Path(scenario).expanduser())
    model = ss.scenarios.load(scenario, trust=trust, **structure)
    return model.with_params(pairs(settings, "--set"))


def pairs(items: list[str] | None, given_to: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for item in items or ():
        name, _, value = (part.strip() for part in item.partition("="))
        if not (name and value):
            raise ss.ModelError(f"{given_to} takes NAME=VALUE, but got {item!r}.")
        if name in found:
            raise ss.ModelError(f"{given_to} is given {name} twice. Keep one.")
        found[name] = value
    return found


def typed_pairs(items: list[str] | None, given_to: str) -> dict[str, Any]:
    """Each value is a number, list or the like if Python would read it as one, and else text."""
    return {key: _literal(text) for key, text in pairs(items, given_to).items()}


def scenery_of(items: list[str] | None) -> "ss.render.Scenery | None":
    from supersim.core import suggest

    given: dict[str, Any] = pairs(items, "--scenery")
    known = ss.render.Scenery.__dataclass_fields__
    for part in given.keys() - known:
        raise ss.ModelError(f"--scenery has no part {part!r}. {suggest(part, known)}")
    parts: dict[str, Any] = {part: None if name == "none" else name for part, name in given.items()}
    return ss.render.Scenery(**parts) if parts else None


def sizes_of(data: Any) -> str:
    return ", ".join(f"{dim}: {size:,}" for dim, size in data.sizes.items())


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval(text.capitalize() if text in ("true", "false") else text)
    except (SyntaxError, TypeError, ValueError):
        return text
