"""Many predators and prey, as one rate law."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

from supersim import ModelError, Parameter
from supersim.extend.generated import RatesInTerms, Subtotal, Term, entries, from_source


class FoodWeb(RatesInTerms):
    """Many predators and prey, from a matrix of attack rates.

    `attacks[i][j]` is that of `fields[i]` on `fields[j]`, and becomes the parameter
    web.PREDATOR_on_PREY. Predator i eats a_ij N_j / (1 + h Σ_k a_ik N_k) of prey j, so time spent
    on one prey is lost to the others. The fields share a kind of unit. `handling` and `efficiency`
    are one value, or a list with one for each field. Add growth and death as other processes.
    """

    uses_amounts = True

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
        self.extra_parameters, self._links = extra, list(links)
        roles = {f"f{i}": field for i, field in enumerate(fields)}
        self.law = _web(links)
        super().__init__(roles=roles, name=name, **keywords)

    def terms(self, parameters: Mapping[str, str]) -> Iterator[Term]:
        for i, j in self._links:
            prey, found = {"prey": self.roles[f"f{j}"]}, {"found": Subtotal(self.name, i)}
            pair, attack = prey | {"predator": self.roles[f"f{i}"]}, parameters[f"a{i}_{j}"]
            own = {key: parameters[f"{key}{i}"] for key in ("handling", "efficiency")}
            yield Term(_find, found, prey, {"attack": attack})
            yield Term(_feed, pair, {**pair, **found}, own | {"attack": attack})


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
