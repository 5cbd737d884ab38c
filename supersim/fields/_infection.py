"""Epidemics in fields."""

from dataclasses import replace
from typing import Any

from supersim import Grid, Parameter
from supersim.extend import Declaration, Rates, State
from supersim.extend.verbs import ratio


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
    uses_amounts = True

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
            self.extra_parameters = {
                "incubation": Parameter("day", "mean time until infectious", above=0)
            }
        self.law = _sir if exposed is None else _seir
        super().__init__(roles=roles, name=name, **keywords)

    def declare_use(self, state: State, grid: Grid | None) -> Declaration:
        s, i, r = map(self.roles.__getitem__, "sir")
        events = {"cases": ("losses", s), "onsets": ("gains", i, r)}
        return replace(super().declare_use(state, grid), events=events)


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
