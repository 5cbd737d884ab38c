"""The terms of a step-selection function, from their text to one function that gives their values.

That function takes numbers in a run, and arrays in a fit.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np

from supersim import ModelError
from supersim.compiler import from_source
from supersim.core import suggest
from supersim.learned.movement._covariates import Covariate
from supersim.learned.movement._memory import SUMS, harmonics

MOVEMENT = ("length", "log_length", "cos_turn")
_GROUPS = {
    **{name: {name: f"step[{n}]"} for n, name in enumerate(MOVEMENT)},
    "day": {n: f"clock[{k}]" for k, n in enumerate(("day_cos", "day_sin", "day_cos2", "day_sin2"))},
    "season": {"season_cos": "clock[4]", "season_sin": "clock[5]"},
    "memory": {f"memory_{name}": f"memory[{n}]" for n, name in enumerate(SUMS)},
}
#: No covariate may have one of these names.
TAKEN = {*_GROUPS, *(name for group in _GROUPS.values() for name in group)}
_USUAL, _MOST = "...", 200
#: The least sd of a harmonic that the others do not explain. Over all times it is 0.71.
_LEAST_SWING = 0.1
_CALL = re.compile(r"(log|start)\((.*)\)")


def habitat_terms(about: Sequence[Covariate]) -> list[str]:
    """Each map as it is, and the logarithm of each distance."""
    return [f"log({own.name})" if own.is_distance else own.name for own in about]


def expanded(
    terms: Iterable[str] | None, about: Sequence[Covariate], times: np.ndarray | None = None
) -> dict[str, str]:
    """The code of each single term, by its name. It holds none of the text.

    With the `times` of the steps, the harmonics that those do not tell apart are left out.
    """
    unseen = set() if times is None else _unseen_harmonics(times)
    usual = [*habitat_terms(about), *MOVEMENT]
    listed = [terms] if isinstance(terms, str) else [_USUAL] if terms is None else [*terms]
    found: dict[tuple[str, ...], tuple[str, str]] = {}
    for term in (own for text in listed for own in (usual if text in (_USUAL, ...) else [text])):
        if not isinstance(term, str):
            raise ModelError(f"A term is text, such as 'forest:log_length', but got {term!r:.60}.")
        factors = [_factor(text, about, term) for text in "".join(term.split()).split(":")]
        factors = [{n: code for n, code in own.items() if n not in unseen} for own in factors]
        if not all(factors):
            raise ModelError(
                f"The times of these steps vary too little for the term {term!r}. Leave it out."
            )
        if np.prod([float(len(own)) for own in factors]) + len(found) > _MOST:
            raise ModelError(f"With {term!r} there would be over {_MOST} terms. Use fewer.")
        for parts in product(*(factor.items() for factor in factors)):
            names, codes = zip(*parts, strict=True)
            if not any(re.search(r"\b(at|step|memory)\[", code) for code in codes):
                raise ModelError(
                    f"{term!r} is the same for every step that an animal could take, so it cannot "
                    f"be selected. Let it act on something that is not, as in '{term}:log_length'."
                )
            found.setdefault(tuple(sorted(names)), (":".join(names), " * ".join(codes)))
    return dict(found.values())


def _unseen_harmonics(times: np.ndarray) -> set[str]:
    """Fixes at four hours of the day, for one, can tell only three of the day's four apart."""
    waves = dict(zip([*_GROUPS["day"], *_GROUPS["season"]], harmonics(times), strict=True))
    unseen, day = set(), [*_GROUPS["day"]]
    for pairs in ([day[:2], day[2:]], [[*_GROUPS["season"]]]):
        known = np.ones((len(times), 1))
        for name in (n for pair in pairs for n in sorted(pair, key=lambda n: -waves[n].std())):
            if (waves[name] - known @ np.linalg.lstsq(known, waves[name])[0]).std() < _LEAST_SWING:
                unseen.add(name)
            else:
                known = np.c_[known, waves[name]]
    return unseen


def _factor(text: str, about: Sequence[Covariate], term: str) -> dict[str, str]:
    if (call := _CALL.fullmatch(text)) is not None:
        function, inner = call[1], _factor(call[2], about, term)
        if not all("at[" in code for code in inner.values()):
            raise ModelError(f"In the term {term!r}, {function}() takes a covariate.")
        if function == "start":
            return {f"start({name})": code.replace("at[", "start[") for name, code in inner.items()}
        if (index := re.fullmatch(r"at\[(\d+)\]", "".join(inner.values()))) is None:
            raise ModelError(f"In the term {term!r}, log() takes a covariate that is an amount.")
        return {text: f"np.log(np.maximum({index[0]}, floor[{index[1]}]))"}
    known = {name: {name: code} for own in _GROUPS.values() for name, code in own.items()}
    known |= _GROUPS
    for n, own in enumerate(about):
        levels = {f"{own.name}={c:.0f}": f"1.0 * (at[{n}] == {float(c)!r})" for c in own.classes}
        known |= {name: {name: code} for name, code in levels.items()}
        known[own.name] = dict([*levels.items()][1:]) or {own.name: f"at[{n}]"}
    if text not in known:
        raise ModelError(f"The term {term!r} has the unknown {text!r}. {suggest(text, known)}")
    return known[text]


@lru_cache(64)
def values_of(codes: tuple[str, ...]) -> Callable[..., Any]:
    """`values(at, start, step, clock, memory, floor)` has each term's, and then a spare 0.

    The arguments hold the covariates at the step's end and at its start, `MOVEMENT`, `harmonics`,
    `SUMS`, and the least value of each covariate whose logarithm is taken.
    """
    listed = "".join(f"{code}, " for code in codes)
    lines = ["def values(at, start, step, clock, memory, floor):", f"    return ({listed}0.0,)"]
    return from_source(lines, np=np)


def as_columns(values: Sequence[Any], shape: tuple[int, ...]) -> np.ndarray:
    """What `values` gave for arrays, along a last axis."""
    columns = np.empty((*shape, len(values) - 1))
    for n, own in enumerate(values[:-1]):
        columns[..., n] = own
    return columns
