"""Competition and predation between fields."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

from supersim.compiler._bytecode import analyse
from supersim.compiler._generated import from_source
from supersim.core._errors import ModelError
from supersim.core.model._parameter import Parameter
from supersim.engine.ode._rates import Rates
from supersim.engine.ode._terms import RatesInTerms, Subtotal, Term
from supersim.fields._matrix import entries


class Competition(Rates):
    """A rival slows a field's growth, as in Lotka and Volterra: du/dt = -effect * u * rival.

    Beside `Logistic`, the usual coefficient is effect * capacity / rate. Its name is
    RIVAL_on_FIELD. For the effect back, add a second one.
    """

    effect = Parameter("1/({rival})/year", "loss for each unit of the rival", low=0)
    _uses_amounts = True

    def __init__(self, field: str, rival: str, **keywords: Any) -> None:
        keywords.setdefault("name", f"{rival}_on_{field}")
        super().__init__(_compete, field, roles={"n": field, "rival": rival}, **keywords)


def _compete(du: Any, u: Any, p: Any) -> None:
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
    _uses_amounts = True

    def __init__(self, predator: str, prey: str, *, holling: int = 2, **keywords: Any) -> None:
        keywords.setdefault("name", f"{predator}_on_{prey}")
        if holling not in (1, 2, 3) or (holling == 1 and keywords.get("handling")):
            raise ModelError(f"{keywords['name']} takes holling=1 (without handling), 2 or 3.")
        if holling == 3:
            self._extra = {
                "attack": Parameter("1/({predator})/({prey})/year", "attack rate", low=0)
            }
        function = _sigmoid if holling == 3 else _saturating
        super().__init__(function, predator, roles={"predator": predator, "prey": prey}, **keywords)

    def _named_events(self) -> Mapping[str, tuple[str, ...]]:
        return {"kills": ("losses", self._roles["prey"])}


def _saturating(du: Any, u: Any, p: Any) -> None:
    _eat(du, u, p, p.attack * u.prey)


def _sigmoid(du: Any, u: Any, p: Any) -> None:
    _eat(du, u, p, p.attack * u.prey * u.prey)


def _eat(du: Any, u: Any, p: Any, found: Any) -> None:
    eaten = u.predator * found / (1 + p.handling * found)
    du.prey -= eaten
    du.predator += p.efficiency * eaten


class FoodWeb(RatesInTerms):
    """Many predators and prey, from a matrix of attack rates.

    `attacks[i][j]` is that of `fields[i]` on `fields[j]`, and becomes the parameter
    web.PREDATOR_on_PREY. Predator i eats a_ij N_j / (1 + h Σ_k a_ik N_k) of prey j, so time spent
    on one prey is lost to the others. The fields share a kind of unit. `handling` and `efficiency`
    are one value, or a list with one for each field. Add growth and death as other processes.
    """

    _uses_amounts = True

    def __init__(
        self,
        fields: Sequence[str],
        attacks: Any,
        *,
        handling: Any = 0,
        efficiency: Any = 0.1,
        name: str = "web",
        **keywords: Any,
    ) -> None:
        links = entries(name, fields, attacks)
        extra = {}
        for (i, j), value in links.items():
            doc = f"attack rate of {fields[i]} on {fields[j]}"
            full = f"{name}.{fields[i]}_on_{fields[j]}"
            extra[f"a{i}_{j}"] = Parameter(f"1/({{f{i}}})/year", doc, value=value, low=0, name=full)
            for key, unit, given in (
                ("handling", "year", handling),
                ("efficiency", "1", efficiency),
            ):
                if isinstance(given, list | tuple) and len(given) != len(fields):
                    raise ModelError(f"{name}'s {key} needs one value, or {len(fields)}.")
                own = given[i] if isinstance(given, list | tuple) else given
                full = f"{name}.{fields[i]}_{key}"
                extra[f"{key}{i}"] = Parameter(
                    unit, f"{key} of {fields[i]}", value=own, low=0, name=full
                )
        self._extra, self._links = extra, list(links)
        roles = {f"f{i}": field for i, field in enumerate(fields)}
        super().__init__(_web(links), roles=roles, name=name, **keywords)

    def _terms(self, parameters: Mapping[str, str]) -> Iterator[Term]:
        find, feed = analyse(_find), analyse(_feed)
        for i, j in self._links:
            prey, found = {"prey": self._roles[f"f{j}"]}, {"found": Subtotal(self.name, i)}
            pair, attack = prey | {"predator": self._roles[f"f{i}"]}, parameters[f"a{i}_{j}"]
            own = {key: parameters[f"{key}{i}"] for key in ("handling", "efficiency")}
            yield Term(_find, find, found, prey, {"attack": attack})
            yield Term(_feed, feed, pair, {**pair, **found}, own | {"attack": attack})


def _find(du: Any, u: Any, p: Any) -> None:
    du.found += p.attack * u.prey


def _feed(du: Any, u: Any, p: Any) -> None:
    eaten = u.predator * p.attack * u.prey / (1 + p.handling * u.found)
    du.prey -= eaten
    du.predator += p.efficiency * eaten


def _web(links: Collection[tuple[int, int]]) -> Callable[..., None]:
    lines = ["def web(du, u, p):"]
    for i in sorted({i for i, _ in links}):
        prey = [j for eater, j in links if eater == i]
        found = " + ".join(f"p.a{i}_{j} * u.f{j}" for j in prey)
        lines += [
            f"    found = {found}",
            f"    searching = u.f{i} / (1 + p.handling{i} * found)",
            f"    du.f{i} += p.efficiency{i} * searching * found",
            *(f"    du.f{j} -= searching * p.a{i}_{j} * u.f{j}" for j in prey),
        ]
    return from_source(lines)
