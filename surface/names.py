"""Find what is public, in the package and on its command line."""

from __future__ import annotations

import ast
import dataclasses
import importlib
import inspect
import pkgutil
import re
import textwrap
from collections.abc import Iterator
from functools import cache
from types import ModuleType
from typing import Any, get_origin

import typer

import supersim as ss
from supersim.cli._commands import app
from supersim.scenarios._catalogue import choices

SECTION = re.compile(r"(?m)^(Args|Attributes|Parameters|Returns|Raises):\n((?:    .*(?:\n|$))+)")


def namespaces() -> dict[str, ModuleType]:
    """`ss`, the modules that it lists, and any of their own that have no underscore."""
    found = {"ss": ss}
    for name in ss.__all__:
        if isinstance(module := getattr(ss, name), ModuleType):
            found[f"ss.{name}"] = module
            for inner in pkgutil.iter_modules(getattr(module, "__path__", ())):
                if not (inner.ispkg or inner.name.startswith("_")):
                    path = f"{name}.{inner.name}"
                    found[f"ss.{path}"] = importlib.import_module(f"supersim.{path}")
    return found


def contents(module: ModuleType) -> dict[str, Any]:
    found = {name: getattr(module, name) for name in sorted(module.__all__, key=str.lower)}
    return {name: thing for name, thing in found.items() if not isinstance(thing, ModuleType)}


def is_repeated(prefix: str, name: str, thing: Any) -> bool:
    """Whether `ss` itself offers it too."""
    return prefix != "ss" and name in ss.__all__ and getattr(ss, name) is thing


def is_constant(thing: Any) -> bool:
    """A number, a name or an alias of a type, which has no docstring of its own."""
    return not callable(thing) or get_origin(thing) is not None


def is_built_in_process(thing: Any) -> bool:
    return inspect.isclass(thing) and issubclass(thing, ss.Process) and thing is not ss.Process


def signature(thing: Any) -> inspect.Signature | None:
    """Without annotations, `self` or private arguments. None for a class that users never build."""
    if inspect.isclass(thing):
        is_given = re.search(r"(?i)returned\s+by|handed\s+to", thing.__doc__ or "")
        if is_given or issubclass(thing, Exception):
            return None
        thing = thing.__init__
    kept = [
        p.replace(annotation=p.empty)
        for name, p in inspect.signature(thing).parameters.items()
        if name != "self" and not name.startswith("_")
    ]
    return inspect.Signature(kept)


@cache
def members(cls: type) -> dict[str, Any]:
    """Methods and properties, and None for each plain attribute. Hooks stand where they begin."""
    found: dict[str, Any] = {}
    for owner in reversed(_owners(cls)):
        found |= dict.fromkeys(_attributes(owner))
        for name, value in vars(owner).items():
            if isinstance(value, ss.Parameter):
                found.pop(name, None)
            elif name in found:
                continue
            elif hasattr(value, "__get__"):
                found[name] = getattr(cls, name)
            else:
                found[name] = None
    bases = (base for base in _owners(cls)[1:] if issubclass(base, ss.Process) and _is_public(base))
    hooks = {name for base in bases for name in members(base)}
    return {n: found[n] for n in sorted(found) if not n.startswith("_") and n not in hooks}


def operators(cls: type) -> list[str]:
    """The syntax that it supports, such as `worlds[name]` and `with simulation:`."""
    syntax = ("getitem", "setitem", "len", "iter", "contains", "enter", "call")
    return [n for n in syntax if any(f"__{n}__" in vars(owner) for owner in _owners(cls))]


def declared(cls: type) -> dict[str, ss.Parameter]:
    """The parameters of a process, by keyword."""
    found = (item for owner in reversed(cls.__mro__) for item in vars(owner).items())
    return {name: value for name, value in found if isinstance(value, ss.Parameter)}


def commands() -> dict[str, Any]:
    program: Any = typer.main.get_command(app)
    return {"supersim": program} | {f"supersim {n}": c for n, c in program.commands.items()}


def in_scenario(name: str) -> dict[str, dict[str, list[str]]]:
    """Its names by kind: under "" by default, and under "OPTION=VALUE" for each other choice."""
    usual = ss.scenarios.options(name)
    found = {"": _in_model(ss.scenarios.load(name))}
    for key, values in choices(name).items():
        for value in (value for value in values if value != usual[key]):
            found[f"{key}={value}"] = _in_model(ss.scenarios.load(name, **{key: value}))
    return found


def _in_model(model: ss.Model) -> dict[str, list[str]]:
    """Without the fields and traits that its processes keep for themselves."""
    given = {item.name for item in model._given_state}
    given |= {f"{s.name}.{trait}" for s in model._given_state for trait in getattr(s, "traits", ())}
    return {
        "state": sorted(given),
        "process": [process.name for process in model.processes],
        "output": list(model.outputs),
        "parameter": [
            f"{key} in {p.unit}"
            for key, p in model.parameters.items()
            if not key.endswith(".initial") or key.removesuffix(".initial") in given
        ],
    }


@cache
def _is_public(cls: type) -> bool:
    return any(cls.__name__ in module.__all__ for module in namespaces().values())


def _owners(cls: type) -> list[type]:
    return [owner for owner in cls.__mro__ if owner.__module__.startswith("supersim")]


def _attributes(cls: type) -> Iterator[str]:
    """Those that it annotates, or that its methods set."""
    for name, kind in inspect.get_annotations(cls).items():
        if kind is not dataclasses.KW_ONLY:
            yield name
    for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(cls)))):
        is_set = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
        if is_set and ast.unparse(node).count(".") == 1 and ast.unparse(node).startswith("self."):
            yield ast.unparse(node).removeprefix("self.")
