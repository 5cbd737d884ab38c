"""Epidemics in fields."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from supersim.compiler.verbs._arithmetic import ratio
from supersim.core.model._parameter import Parameter
from supersim.engine.ode._rates import Rates


class Infection(Rates):
    """The SIR model, or with `exposed=` the SEIR model. New cases come at transmission * S I / N.

    N is the sum of the classes in the cell. Its name is "infection". For loss of immunity add a
    `Flow`, and for deaths a `Decay`. For transmission that grows with density, β S I, use
    `Predation(infected, susceptible, efficiency=1)` and a `Flow`.

    Its events are NAME.cases, the infections, and NAME.onsets, those who become infectious.

    Args:
        susceptible, infected, recovered: The fields of the classes.
        exposed: The field of those who are not yet infectious. It adds the parameter `incubation`,
            their mean time in days.
    """

    transmission = Parameter("1/day", "infections by one case among susceptibles", low=0)
    recovery = Parameter("1/day", "rate of recovery", low=0)
    _uses_amounts = True

    def __init__(
        self,
        susceptible: str,
        infected: str,
        recovered: str,
        *,
        exposed: str | None = None,
        name: str = "infection",
        **keywords: Any,
    ) -> None:
        roles = {"s": susceptible, "i": infected, "r": recovered}
        if exposed is not None:
            roles["e"] = exposed
            self._extra = {"incubation": Parameter("day", "mean time until infectious", above=0)}
        super().__init__(_sir if exposed is None else _seir, roles=roles, name=name, **keywords)

    def _named_events(self) -> Mapping[str, tuple[str, ...]]:
        s, i, r = map(self._roles.__getitem__, "sir")
        return {"cases": ("losses", s), "onsets": ("gains", i, r)}


def _sir(du: Any, u: Any, p: Any) -> None:
    cases = p.transmission * u.s * ratio(u.i, u.s + u.i + u.r)
    du.s -= cases
    du.i += cases - p.recovery * u.i
    du.r += p.recovery * u.i


def _seir(du: Any, u: Any, p: Any) -> None:
    cases = p.transmission * u.s * ratio(u.i, u.s + u.e + u.i + u.r)
    du.s -= cases
    du.e += cases - u.e / p.incubation
    du.i += u.e / p.incubation - p.recovery * u.i
    du.r += p.recovery * u.i
