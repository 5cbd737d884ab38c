"""What a function's bytecode says, without what depends on how its text is laid out."""

import bisect
import dis
import itertools
import types
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from supersim.core._functions import code_objects

_IDLE = {"COPY_FREE_VARS", "EXTENDED_ARG", "NOP", "PUSH_NULL"}
_ATTRIBUTES = {"LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR"}
_MUTATORS = {"add", "append", "clear", "extend", "insert", "pop", "setdefault", "update"}


@dataclass
class Summary:
    """Of a function and those defined within it. An attribute is written with its dot."""

    #: Every instruction, which is comparable only under one version of Python.
    steps: list[tuple[str, Any]] = field(default_factory=list)
    #: The attributes, constants and operators, which are the same under all.
    terms: set[str] = field(default_factory=set)
    #: Each global or free name that is read, with the attributes that follow it.
    paths: set[tuple[str, ...]] = field(default_factory=set)
    #: The attributes that it names, or may name by a text.
    members: set[str] = field(default_factory=set)
    #: The global or free names and the attributes that it assigns to or changes in place.
    written: set[str] = field(default_factory=set)


@lru_cache(maxsize=1024)
def summary(outer: types.CodeType) -> Summary:
    found, variables = Summary(), dict[str, int]()
    for name in outer.co_varnames[: outer.co_argcount + outer.co_kwonlyargcount]:
        variables[name] = len(variables)
    free = set(outer.co_freevars) - {"__class__"}  # only some Pythons load that for `super()`
    for code in code_objects(outer):
        steps = [step for step in dis.get_instructions(code) if step.opname not in _IDLE]
        offsets = [step.offset for step in steps]
        # The last name loaded by the expression that starts at each place in the text.
        loaded: dict[Any, str] = {}
        for k, step in enumerate(steps):
            kind, value = step.opname, step.argval
            start = step.positions and (step.positions.lineno, step.positions.col_offset)
            is_free = step.opcode in dis.hasfree and value in free
            if kind in ("STORE_SUBSCR", "STORE_SLICE") or (kind in _ATTRIBUTES and _mutates(value)):
                found.written.add(loaded.get(start, ""))
            if kind in _ATTRIBUTES or kind == "STORE_ATTR":
                loaded[start] = value = f".{value}"
                found.terms.add(value)
                (found.written if kind == "STORE_ATTR" else found.members).add(value)
                kind = kind.replace("METHOD", "ATTR")  # this depends on how a module was imported
            elif kind == "LOAD_GLOBAL" or (is_free and kind == "LOAD_DEREF"):
                after = itertools.takewhile(lambda s: s.opname in _ATTRIBUTES, steps[k + 1 :])
                found.paths.add((value, *(s.argval for s in after)))
                kind, loaded[start] = "LOAD_GLOBAL", value
            elif kind == "STORE_GLOBAL" or (is_free and kind == "STORE_DEREF"):
                found.written.add(value)
            elif step.opcode in dis.hasconst or kind == "LOAD_SMALL_INT":
                constant = code.co_consts[step.arg or 0] if step.opcode in dis.hasconst else value
                items = list(_items(constant))
                found.terms |= {repr(item) for item in items if type(item) in (int, float, str)}
                found.members |= {f".{item}" for item in items if isinstance(item, str)}
                value = items
            elif kind in ("BINARY_OP", "COMPARE_OP"):
                found.terms |= {step.argrepr if kind == "BINARY_OP" else value} - {"[]"}
            elif step.opcode in dis.hasjrel:
                value = bisect.bisect_left(offsets, value)
            elif step.opcode in dis.haslocal or step.opcode in dis.hasfree:
                # Python joins two of these into one instruction if they are on the same line.
                names = value if isinstance(value, tuple) else (value,)
                verbs = (word for word in kind.split("_") if word not in ("FAST", "BORROW"))
                for verb, name in zip(verbs, names, strict=False):
                    found.steps.append((verb, variables.setdefault(name, len(variables))))
                continue
            found.steps.append((kind, value if isinstance(value, str | int | list) else step.arg))
    return found


def _mutates(method: str) -> bool:
    """Whether a method of this name changes its object. Those of torch end in an underscore."""
    return method in _MUTATORS or (method.endswith("_") and not method.endswith("__"))


def _items(constant: Any) -> Iterator[Any]:
    if isinstance(constant, slice):
        constant = constant.start, constant.stop, constant.step
    if isinstance(constant, tuple | frozenset):
        for item in constant if isinstance(constant, tuple) else sorted(constant, key=repr):
            yield from _items(item)
    elif not isinstance(constant, types.CodeType):
        yield constant
