"""Turn a failure in a user's function into its own line, the cause and a remedy."""

import dis
import inspect
import linecache
import re
import traceback
from collections.abc import Sequence
from itertools import pairwise

from numba.core.errors import NumbaError, UnsupportedBytecodeError

from supersim.compiler import BY_ZERO, FAULTS, PLACES, Analysis, Fault, places as numbered_places
from supersim.core import ModelError, suggest
from supersim.core.model import Field, Model, Process, Species

_NUMBERS_ONLY = (
    "Compiled code works on numbers and tuples, with `math` and NumPy's scalar functions. "
    "Keep several numbers in a vector trait, ss.Trait(size=...), and pass debug=True to run the "
    "function as plain Python."
)
_DECLARE = "Declare one as a keyword of the decorator."
_UNKNOWN_NAME = r"NameError: name '(\w+)'"
_UNKNOWN_ATTRIBUTE = r"Unknown attribute '(\w+)' of type (?:Module\(<module '([\w.]+)'|(\w+))"
_LOST_CALL = "cannot be determined, operation: unknown operation"
_OPERATORS = set("add sub mul truediv pow lt le gt ge eq ne iadd isub imul itruediv neg".split())
_BUILT_IN = {
    "me": "x y map_x map_y cell id parent count per_record".split(),
    "world": "time dt year day_of_year cell_size dx dy width height".split(),
    "u": ["time"],
}
_WRONG_VERB = {
    **dict.fromkeys(("_x", "_ground"), "Only individuals can move."),
    "_young": "Only individuals can give birth.",
    "_count": "Only individuals can die.",
    "_eat": "ss.eat needs a field. For a species, use ss.hunt.",
    "_seize": "ss.seize needs a field. For a species, use ss.hunt.",
    "_deposit": "ss.deposit needs a field.",
    "_catch": "ss.catch needs a species. For a field, use ss.hunt or ss.seize.",
    "_near": "A search needs a species. For a field, use ss.climb or ss.beside.",
    "_is_mine": "A search needs a species. For a field, use ss.climb or ss.beside.",
    "_first": "A search needs a species, as in world.deer.",
    "_grid": "The first argument must be `me`.",
    "_stream": "A random draw takes `me` as its first argument.",
}


def explained(
    error: Exception, model: Model, process: Process, analyses: Sequence[Analysis]
) -> BaseException:
    """The error to raise in place of one from compiling or running a process's functions."""
    if isinstance(error, ModelError | MemoryError):
        return error
    text = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
    compiling = isinstance(error, NumbaError | UnsupportedBytecodeError)
    if compiling:
        places = [(f, int(n)) for f, n in re.findall(r'File "([^"]+)", line (\d+)', text)]
    else:
        frames = traceback.extract_tb(error.__traceback__)
        places = [(frame.filename, frame.lineno or 0) for frame in reversed(frames)]
    if marker := re.search(r"<<([\w-]+)\|([^|]*)\|(\w*)>>", text):
        cause = _fault(marker[1], marker[2], marker[3], model, process)
    elif compiling and _LOST_CALL in text and (found := _inline_assignments(analyses)):
        cause, places = "Numba cannot compile `:=` here. Assign on a line of its own.", found
    elif compiling:
        cause = _compiler_cause(text, analyses)
        places += _suspects(text, analyses)
    elif isinstance(error, Fault):
        cause, places = text, places + _places_of(error, analyses)
    elif isinstance(error, ZeroDivisionError):
        cause = FAULTS[BY_ZERO]
    else:
        cause = f"{type(error).__name__}: {text}"
    where = _own_line(places, analyses)
    if not compiling and not where:
        cause += " Run with debug=True to see the line."
    problem = "does not compile" if compiling else "failed"
    explanation = ModelError(f"{process.name} {problem}{where or '.'}\n{cause}")
    # In plain Python the traceback leads to the rule, for `%debug` and `pdb.pm()`.
    return explanation if compiling else explanation.with_traceback(error.__traceback__)


def reason_of_failure(fault: Fault, process: Process, analyses: Sequence[Analysis]) -> str:
    """For the warning about the worlds in which a float was divided by zero."""
    where = "".join(f", at {file}, line {line}" for file, line in _places_of(fault, analyses)[:1])
    return f"{process.name} divided by zero{where}"


def _places_of(fault: Fault, analyses: Sequence[Analysis]) -> list[tuple[str, int]]:
    numbered = (pair for s in analyses for pair in numbered_places(s.codes, s.fingerprint))
    return [place for number, place in numbered if number == fault.args[0] % PLACES]


def _own_line(places: list[tuple[str, int]], analyses: Sequence[Analysis]) -> str:
    """The first of the places that lies in the user's code. Numba may shorten a path."""
    for shown, line in places:
        for code in (code for analysis in analyses for code in analysis.codes):
            lines = {number for _, _, number in code.co_lines()}
            if line in lines and code.co_filename.endswith(re.sub(r"^(\.\.[/\\])+", "", shown)):
                source = linecache.getline(code.co_filename, line).strip()
                return f", at {code.co_filename}, line {line}:\n    {source}".rstrip(": \n")
    return ""


def _suspects(text: str, analyses: Sequence[Analysis]) -> list[tuple[str, int]]:
    """Where the bytecode does what Numba complains of without naming a line."""
    unknown = re.search(_UNKNOWN_NAME, text)
    return [
        (code.co_filename, step.positions.lineno or 0)
        for analysis in analyses
        for code in analysis.codes
        for step in dis.get_instructions(code)
        if step.positions
        and (step.argval == unknown[1] if unknown else step.opname in ("BUILD_LIST", "BUILD_MAP"))
    ]


def _inline_assignments(analyses: Sequence[Analysis]) -> list[tuple[str, int]]:
    return [
        (code.co_filename, step.positions.lineno or 0)
        for analysis in analyses
        for code in analysis.codes
        for before, step in pairwise(dis.get_instructions(code))
        if step.positions and before.opname == "COPY" and step.opname.startswith("STORE_FAST")
    ]


def _fault(problem: str, role: str, name: str, model: Model, process: Process) -> str:
    shown = f"{role}.{name}".rstrip(".")
    if name.startswith("_"):
        return _WRONG_VERB.get(name, f"{role} is the wrong kind of argument here.")
    if problem == "missing":
        return _missing(role, name, model, process)
    if problem == "fraction":
        return f"{shown} holds whole numbers, but is given a float. Use int(...), or kind=float."
    if problem == "read-only" and role == "me":
        remedies = dict.fromkeys("xyz", "ss.move(me, dx, dy)")
        remedies["count"] = "ss.die or ss.give_birth"
        return f"{shown} cannot be set." + (f" Use {remedies[name]}." if name in remedies else "")
    if role == "u":
        return f"{shown} cannot be set. A rate law adds to du.{name}."
    if problem in ("read-only", "no-set"):
        return (
            f"{shown} cannot be set: a rule changes only `me`. To affect anything "
            "else, make a request such as ss.eat, ss.deposit or ss.hunt."
        )
    return f"{role} is not a vector or a species, so it has no items and no length."


def _missing(role: str, name: str, model: Model, process: Process) -> str:
    state, subject = model.state, getattr(process, "_over", "")
    fields = [n for n, item in state.items() if isinstance(item, Field)]
    known = list(_BUILT_IN.get(role, ()))
    if role == "p":
        known = list(model._keywords[process.name])
        return f"p has no {name!r}. {suggest(name, known)} {_DECLARE}"
    if role == "got":
        return f"got has no {name!r}. It holds one number for each name that the rule asks for."
    if role in ("u", "du"):
        known += fields
        if name in state:
            return f"A rate law works on scalar fields, which {name!r} is not. Use an ss.rule."
    elif role == "world":
        known += list(state)
    elif role == "me":
        if name in fields:
            scope = "cells" if getattr(state[name], "per", "") == "cell" else "worlds"
            return (
                f"me has no {name!r}. Read it as world.{name}[me], or set it in a rule over "
                f"{scope!r}."
            )
        species = state.get(subject)
        if not isinstance(species, Species):
            if name in known and subject == "worlds":
                return "A rule over worlds has no place. Use world.NAME.total, or run over 'cells'."
            known = fields + (["x", "y", "cell"] if subject == "cells" else [])
        else:
            known += list(species.traits)
    else:
        owner = role.removeprefix("world.").partition("[")[0]
        item = state.get(process._roles.get(owner, owner))
        if not role.endswith("]"):
            example = "[me]" if isinstance(item, Field) else f"[row].{name}"
            return f"{role} has no {name!r}. It has `total`, and is read as {role}{example}."
        known = [*getattr(item, "traits", ()), "x", "y", "cell", "id", "parent", "count"]
    return f"{role} has no {name!r}. {suggest(name, known)}"


def _compiler_cause(text: str, analyses: Sequence[Analysis]) -> str:
    if match := re.search(_UNKNOWN_NAME, text):
        return f"{match[1]!r} is not defined. A parameter is read as p.NAME, a trait as me.NAME."
    if match := re.search(r"Untyped global name '(\w+)'.*?<class '([\w.]+)'>", text):
        return f"{match[1]!r} is a {match[2]}, which cannot be compiled. {_NUMBERS_ONLY}"
    if match := re.search(_UNKNOWN_ATTRIBUTE, text):
        return f"{match[2] or match[3]} has no {match[1]!r} that can be compiled. {_NUMBERS_ONLY}"
    if re.search(r"NRT|NumbaRuntime|>>> empty\(|reflected list|list\(|DictType|unicode_type", text):
        return f"It makes a list, a string or an array, which needs memory. {_NUMBERS_ONLY}"
    calls = re.findall(r">>> (\w+)\((.*)\)", text)
    if calls:
        function, arguments = calls[-1]
        readable = re.sub(r"View\[(.*?)\|\w+\]", r"\1", arguments)
        hint = _NUMBERS_ONLY
        for verb in {verb for analysis in analyses for verb, _ in analysis.calls}:
            if verb.__name__ == function:
                parameters = inspect.signature(verb).parameters.values()
                names = ", ".join(str(p.replace(annotation=p.empty)) for p in parameters)
                hint = f"Call it as ss.{function}({names})."
        if function in _OPERATORS and (view := re.search(r"world\.\w+(?![\w[])", readable)):
            hint = f"Read a field at my place as {view[0]}[me], or its sum as {view[0]}.total."
        return f"There is no {function}({readable}). {hint}"
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    return next((x for x in lines if not x.startswith("Failed in")), "") + f" {_NUMBERS_ONLY}"
