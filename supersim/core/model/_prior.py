"""Priors as text, such as "normal(1, 0.5) /year", spelt alike in code, files and flags."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from supersim.core._errors import ModelError, suggest
from supersim.core.model._parameter import ambiguous, spelt
from supersim.core.units._units import LONGEST, Unit, parse_unit

if TYPE_CHECKING:
    from supersim.core.model._model import Model

#: The arguments of each family, in the order of R and Stan.
FAMILIES = {
    "normal": ("mean", "sd"),
    "lognormal": ("meanlog", "sdlog"),
    "uniform": ("low", "high"),
    "loguniform": ("low", "high"),
    "exponential": ("rate",),
    "gamma": ("shape", "rate"),
    "beta": ("a", "b"),
}
_POSITIVE = {"sd", "sdlog", "rate", "shape", "a", "b"}
_CALL = re.compile(r"\s*([\w-]+)\s*\(((?:[^()]|\([^()]*\))*)\)\s*(.*?)\s*")
_LOG = re.compile(r"log\((.*)\)")


@dataclass(frozen=True)
class Prior:
    family: str
    arguments: tuple[float, ...]
    #: The unit of the numbers that it gives.
    unit: Unit


def parse_prior(name: str, text: Any, model: Model) -> Prior:
    if name not in (parameters := model.parameters):
        raise ModelError(
            f"There is a prior for {name!r}, but no such parameter. {suggest(name, parameters)}"
        )
    what, declared = f"The prior of {name}", parameters[name]
    if isinstance(declared.value, str):
        raise ModelError(f"{name} reads {declared.value}, so it can have no prior. Remove one.")
    if not (isinstance(text, str) and len(text) <= LONGEST and (call := _CALL.fullmatch(text))):
        raise ModelError(
            f"{what} is {text!r:.60}. Write it as text, such as 'normal(1, 0.5)' or "
            "'uniform(0, 2) /year'."
        )
    family = re.sub(r"[-_]", "", call[1].lower())
    if family not in FAMILIES:
        raise ModelError(f"{what}: there is no family {call[1]!r}. {suggest(family, FAMILIES)}")
    given = _arguments(call[2], family, f"{what} is {text!r}")
    own = model._units[name]
    unit = parse_unit(call[3], what) if call[3] else own
    if not unit.fits(own) or (unit.is_change and own.offset):
        raise ModelError(f"{what} is in {unit.text}, but {name} is {own.kind}. Use {own.text}.")
    return Prior(family, given, own.reading(unit))


def refuse_bare_prior(name: str, text: str, model: Model) -> None:
    if (other := model._other_units.get(name)) and _is_bare(text):
        raise ambiguous(name, text.strip(), model._units[name], other, " as its prior")


def restated_prior(name: str, text: str, model: Model) -> str:
    """A prior that is known to be in the declared unit, saying so if that could be doubted."""
    is_doubted = name in model._other_units and _is_bare(text)
    return f"{text.strip()} {spelt(model._units[name])}" if is_doubted else text


def _is_bare(text: str) -> bool:
    call = _CALL.fullmatch(text)
    return bool(call and not call[3])


def _arguments(text: str, family: str, what: str) -> tuple[float, ...]:
    keys, parts = FAMILIES[family], [part.strip() for part in text.split(",")]
    form = f"Write {family}({', '.join(keys)}) with plain numbers, and any unit after the bracket."
    given = {}
    try:
        for key, part in zip(keys, parts, strict=True):
            stated, _, number = (piece.strip() for piece in part.rpartition("="))
            inner = _LOG.fullmatch(number)
            given[stated or key] = math.log(float(inner[1])) if inner else float(number)
    except ValueError:
        raise ModelError(f"{what}. {form}") from None
    if given.keys() != set(keys) or not all(map(math.isfinite, given.values())):
        raise ModelError(f"{what}. {form}")
    for key in keys:
        if given[key] <= 0 and (key in _POSITIVE or family == "loguniform"):
            raise ModelError(f"{what}, but its {key} must be above 0.")
    if "low" in given and given["low"] >= given["high"]:
        raise ModelError(f"{what}, but its low must be below its high.")
    return tuple(given[key] for key in keys)


def checked_priors(priors: Any, model: Model) -> dict[str, str]:
    if not isinstance(priors, Mapping | None):
        raise ModelError("priors is a dict, such as {'hare.growth': 'normal(1, 0.5)'}.")
    for name, text in (priors or {}).items():
        parse_prior(name, text, model)
    return dict(priors or {})
