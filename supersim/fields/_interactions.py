"""Competition and predation between fields."""

from dataclasses import replace
from typing import Any

from supersim import Grid, ModelError, Parameter
from supersim.extend import Declaration, Rates, State


class Competition(Rates):
    """A rival slows a field's growth, as in Lotka and Volterra: du/dt = -effect * u * rival.

    Beside `Logistic`, the usual coefficient is effect * capacity / rate. Its name is
    RIVAL_on_FIELD. For the effect back, add a second one.
    """

    effect = Parameter("1/({rival})/year", "loss for each unit of the rival", low=0)
    uses_amounts = True

    def __init__(self, field: str, rival: str, **keywords: Any) -> None:
        keywords.setdefault("name", f"{rival}_on_{field}")
        super().__init__(field, roles={"n": field, "rival": rival}, **keywords)

    @staticmethod
    def law(du: Any, u: Any, p: Any) -> None:
        du.n -= p.effect * u.n * u.rival


class Predation(Rates):
    """A predator eats its prey N, and grows by `efficiency` times that.

    Each predator eats a N / (1 + a h N), with attack a and handling h: Holling's type II, or type
    I if h is 0. With `holling=3` it eats a N² / (1 + a h N²). Its name is PREDATOR_on_PREY,
    and the prey eaten are the events NAME.kills.
    """

    attack = Parameter("1/({predator})/year", "attack rate", low=0)
    handling = Parameter("year*({predator})/({prey})", "time to handle prey", value=0, low=0)
    efficiency = Parameter("({predator})/({prey})", "growth for each unit eaten", low=0)
    uses_amounts = True

    def __init__(self, predator: str, prey: str, *, holling: int = 2, **keywords: Any) -> None:
        keywords.setdefault("name", f"{predator}_on_{prey}")
        if holling not in (1, 2, 3) or (holling == 1 and keywords.get("handling")):
            raise ModelError(f"{keywords['name']} takes holling=1 (without handling), 2 or 3.")
        if holling == 3:
            attack = replace(self.attack, unit="1/({predator})/({prey})/year")
            self.extra_parameters = {"attack": attack}
        self.law = _sigmoid if holling == 3 else _saturating
        super().__init__(predator, roles={"predator": predator, "prey": prey}, **keywords)

    def declare_use(self, state: State, grid: Grid | None) -> Declaration:
        events = {"kills": ("losses", self.roles["prey"])}
        return replace(super().declare_use(state, grid), events=events)


def _saturating(du: Any, u: Any, p: Any) -> None:
    _eat(du, u, p, p.attack * u.prey)


def _sigmoid(du: Any, u: Any, p: Any) -> None:
    _eat(du, u, p, p.attack * u.prey * u.prey)


def _eat(du: Any, u: Any, p: Any, found: Any) -> None:
    eaten = u.predator * found / (1 + p.handling * found)
    du.prey -= eaten
    du.predator += p.efficiency * eaten
