"""Whether a rate law adds to a field or takes from it, found by running it as Python."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Callable, Collection, Iterable
from types import SimpleNamespace
from typing import Any

_PARAMETER, _STATE = 1, 2


class _Signed(float):
    """A number that knows the signs of its terms."""

    #: The signs of the terms that add up to it. A product is one term.
    signs: frozenset[int] = frozenset()
    #: The most variable of its inputs, where a constant is 0.
    inputs = 0
    #: Whether it holds a difference such as birth - death or 1 - n / K, unlike 1 - share.
    is_net = False

    def __neg__(self) -> _Signed:
        return _made(-float(self), self, signs=(-sign for sign in _signs(self)))


def _made(value: float, *parts: float, signs: Iterable[int] = (), inputs: int = 0) -> _Signed:
    found, known = _Signed(value), [part for part in parts if isinstance(part, _Signed)]
    found.signs, found.is_net = frozenset(signs), any(part.is_net for part in known)
    found.inputs = max([inputs, *(part.inputs for part in known)])
    return found


def _signs(value: float) -> frozenset[int]:
    return getattr(value, "signs", None) or frozenset([1 if value > 0 else -1] if value else [])


def _added(a: float, b: float) -> _Signed:
    found = _made(float(a) + float(b), a, b, signs=_signs(a) | _signs(b))
    found.is_net |= a * b < 0 and getattr(a, "inputs", 0) + getattr(b, "inputs", 0) >= _STATE
    return found


def _one_term(operation: Callable[[float, float], float]) -> Callable[[float, float], _Signed]:
    return lambda a, b: _made(operation(float(a), float(b)), a, b)


for _name, _operation in {
    "add": _added,
    "sub": lambda a, b: _added(a, -b),
    **{name: _one_term(getattr(operator, name)) for name in ("mul", "truediv", "pow")},
}.items():
    setattr(_Signed, f"__{_name}__", _operation)
    setattr(_Signed, f"__r{_name}__", lambda a, b, operation=_operation: operation(b, a))


def law_signs(
    function: Any, changed: Iterable[str], read: Collection[str], parameters: Iterable[str]
) -> dict[str, set[int]]:
    """For each name in `du`: 1 if the law adds to it, -1 if it takes from it, or both.

    The inputs are arbitrary, so that a term counts even if its parameter is 0 for now. A field
    that the law does not read is a counter, whose one term is taken as it is written.
    """
    du = SimpleNamespace(**dict.fromkeys(changed, _Signed(0.0)))
    u = {name: _made(0.01 / (k + 3), inputs=_STATE) for k, name in enumerate(read)}
    p = {name: _made(1 / (k + 3), inputs=_PARAMETER) for k, name in enumerate(parameters)}
    with contextlib.suppress(ArithmeticError, TypeError, ValueError):  # it is not defined there
        function(du, SimpleNamespace(**u | {"time": 1.0}), SimpleNamespace(**p))
    return {
        name: {1, -1} if name in read and getattr(rate, "is_net", False) else set(_signs(rate))
        for name, rate in vars(du).items()
    }
