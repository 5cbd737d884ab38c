"""Many rate laws as a table of terms. Each distinct function is compiled once, and looped over.

A term's inputs and outputs are places in one vector of the cell's values. That holds the fields
that change, the time, the fields that are only read, and then the sums that terms add to.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from supersim.compiler import Constant, Local, View, analyse, jitable, load, numbers, stack_array
from supersim.engine.ode._laws import Laws, stack
from supersim.engine.ode._rates import Law, Rates
from supersim.engine.rules._rule_views import field_value
from supersim.engine.state._batch import Batch


class Subtotal(NamedTuple):
    """A sum that some terms of a `process` add to, and its later terms read, by its `number`."""

    process: str
    number: int


class Term(NamedTuple):
    """One use of a `function` of (du, u, p).

    `changed`, `read` and `parameters` lead from its names on du, u and p to the model's.
    """

    function: Callable[..., None]
    changed: Mapping[str, str | Subtotal]
    read: Mapping[str, str | Subtotal]
    parameters: Mapping[str, str]


class RatesInTerms(Rates):
    """A law that can be too long to compile as one function."""

    def terms(self, parameters: Mapping[str, str]) -> Iterable[Term]:
        """Hook: the law as a sum of terms. `parameters` has the full name of each keyword.

        Every term of one function acts before any term of the next.
        """
        raise NotImplementedError


class Terms:
    """The terms of adjacent laws, grouped by function.

    Attributes:
        functions: The function of each group, and its analysis.
        parts: The process and the field of each entry of a tally.
    """

    def __init__(
        self,
        laws: Sequence[tuple[Rates, Law]],
        changed: Sequence[str],
        keywords: Mapping[str, Mapping[str, str]],
    ) -> None:
        self._changed, self._names = changed, [process.name for process, _ in laws]
        groups: dict[Hashable, list[tuple[int, Term]]] = {}
        analysed = cache(analyse)
        for k, (process, law) in enumerate(laws):
            own = keywords[process.name]
            whole = Term(process._function, law.changed, law.read, own)
            for term in process.terms(own) if isinstance(process, RatesInTerms) else [whole]:
                key = analysed(term.function).fingerprint, *map(tuple, term[1:])
                groups.setdefault(key, []).append((k, term))
        self._groups = list(groups.values())
        self.functions = [
            (term.function, analysed(term.function)) for (_, term), *_ in self._groups
        ]
        self.parts = [(p.name, name) for p, law in laws for name in law.changed.values()]

    def view(self, batch: Batch, weights: np.ndarray, tallies: bool) -> View:
        n, terms = len(self._changed), [term for group in self._groups for _, term in group]
        read = [source for term in terms for source in term.read.values()]
        named = [batch.values[name] for term in terms for name in term.parameters.values()]
        others = {*read, *(v for v in named if isinstance(v, str))} - set(self._changed)
        fixed = sorted(name for name in others if isinstance(name, str))
        subtotals = sorted(name for name in others if isinstance(name, Subtotal))
        held = {name: i for i, name in enumerate([*fixed, *subtotals], n + 1)}
        source = held | {name: i for i, name in enumerate(self._changed)}
        sums = n + 1 + len(held)

        def place(parameter: str) -> int:
            value = batch.values[parameter]
            return source[value] if isinstance(value, str) else ~batch.parameter_rows[parameter]

        by_part = {part: sums + i for i, part in enumerate(self.parts)}

        def line(k: int, term: Term) -> list[int]:
            """Its law (or -1 if it is not weighted), u, p, and du for slopes and for a tally."""
            to = term.changed.values()
            return [
                -1 if any(isinstance(name, Subtotal) for name in to) else k,
                *(source[name] for name in term.read.values()),
                n,
                *map(place, term.parameters.values()),
                *(source[name] + sums * isinstance(name, str) for name in to),
                *(by_part[self._names[k], t] if isinstance(t, str) else source[t] for t in to),
            ]

        lines = [np.array([line(*item) for item in group]) for group in self._groups]
        starts = np.cumsum([0, *(group.size for group in lines)])
        table = {
            "lines": np.concatenate(lines, axis=None),
            "weights": weights,
            "parameters": batch.parameters.ravel(),
            "worlds": batch.size,
        }
        nodes = {
            f"law_{g}": _node(group[0][1], int(starts[g]), int(starts[g + 1]))
            for g, group in enumerate(self._groups)
        }
        values = {f"_{i}": field_value(batch, name) for i, name in enumerate(fixed)}
        return View(
            "terms",
            {
                "table": View("table", table),
                "fixed": View("fixed", values, loaded=True),
                "n_fixed": len(fixed),
                "sums": sums,
                "n_parts": len(self.parts),
                "values": stack(sums + (len(self.parts) if tallies else n)),
                **nodes,
            },
        )


def _node(term: Term, first: int, last: int) -> View:
    def variables(role: str, names: Iterable[str]) -> dict[str, Any]:
        members = dict.fromkeys(names, Local(writable=role == "du"))
        return {role: View(role, members, loaded=True), f"n_{role}": Constant(len(members))}

    inputs = variables("u", [*term.read, "time"]) | variables("p", term.parameters)
    return View("term", inputs | variables("du", term.changed) | {"first": first, "last": last})


class TabledLaws(Laws):
    def _adding(self, functions: Sequence[Any]) -> Callable[..., None]:
        add_terms = self.in_turn(map(_adding, functions), "k.table, w, values, is_tally")

        def add_slopes(
            k: Any, n: int, w: int, row: int, time: float, y: Any, to: Any, at: int, is_tally: int
        ) -> None:
            values, fixed = stack_array(k.values), numbers(load(k.fixed, w, row, row))
            size = k.n_parts if is_tally else n
            for i in range(n):
                values[i] = y[i]
            values[n] = time
            for i in range(k.n_fixed):
                values[n + 1 + i] = fixed[i]
            for i in range(n + 1 + k.n_fixed, k.sums + size):
                values[i] = 0.0
            add_terms(k, w, values, is_tally)
            for i in range(size):
                to[at + i] += values[k.sums + i]

        return self.compiled(add_slopes, is_inlined=False)


def _adding(law: Any) -> Callable[..., None]:
    def add(node: Any, table: Any, w: int, values: Any, is_tally: int) -> None:
        u, p, du = load(node.u, w, 0, 0), load(node.p, w, 0, 0), load(node.du, w, 0, 0)
        at, n_u, n_p, n_du = node.first, node.n_u, node.n_p, node.n_du
        while at < node.last:
            weight = _load_inputs(table, at, w, values, numbers(u), n_u, numbers(p), n_p)
            at += 1 + n_u + n_p + 2 * n_du
            if weight != 0:
                law(du, u, p)
                _add_outputs(table, at, is_tally, weight, values, numbers(du), n_du)

    return add


@jitable
def _load_inputs(
    table: Any, at: int, w: int, values: Any, u: Any, n_u: int, p: Any, n_p: int
) -> float:
    """Fill u and p from the line that begins at `at`. Returns the term's weight."""
    for i in range(n_u):
        u[i] = values[table.lines[at + 1 + i]]
    for i in range(n_p):
        place = table.lines[at + 1 + n_u + i]
        p[i] = values[place] if place >= 0 else table.parameters[~place * table.worlds + w]
    return table.weights[table.lines[at]] if table.lines[at] >= 0 else 1.0


@jitable
def _add_outputs(
    table: Any, end: int, is_tally: int, weight: float, values: Any, du: Any, n_du: int
) -> None:
    """Empty du into the sums that are named last in the line."""
    first = end - (n_du if is_tally else 2 * n_du)
    for i in range(n_du):
        values[table.lines[first + i]] += weight * du[i]
        du[i] = 0.0
