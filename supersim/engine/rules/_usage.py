"""What a rule's function uses of a model, as read from its bytecode."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from supersim.compiler import Analysis, analyse, verbs
from supersim.core.model import LINES, PATH_RISK, Field, Species, State
from supersim.core.space import Grid
from supersim.core.units import magnitude, unit

_MOVES = {verbs.move, verbs.move_toward, verbs.move_away, verbs.climb}
_MOVES |= {verbs.wander, verbs.drift, verbs.hop}
_TARGETS: dict[Any, tuple[type, ...]] = {
    verbs.eat: (Field,),
    verbs.seize: (Field,),
    verbs.deposit: (Field,),
    verbs.hunt: (Field, Species),
    verbs.catch: (Species,),
}
_INDEXES: dict[Any, str] = {
    verbs.count: "cell",
    verbs.nearest: "place",
    verbs.neighbours: "place",
    verbs.candidate: "place",
    verbs.find: "id",
}
_DRAWS = {verbs.uniform, verbs.integer, verbs.exponential, verbs.normal, verbs.poisson}
_DRAWS |= {verbs.binomial, verbs.binomial_from, verbs.gamma, verbs.rounded, verbs.draw}
_DRAWS |= {verbs.beta, verbs.negative_binomial, verbs.von_mises, verbs.choice}
_DRAWS |= {verbs.mix, verbs.fraction, verbs.new_id}
_RANDOM = {*_DRAWS, verbs.seize, verbs.hunt, verbs.catch, verbs.die}
_RANDOM |= {verbs.give_birth, verbs.climb}
#: Any other verb or helper is taken to look at the grid's edges or its mask.
_IGNORE_EDGES = {*_DRAWS, *_TARGETS, verbs.give_birth, verbs.add_young, verbs.die}
_IGNORE_EDGES |= {verbs.die_on_path, verbs.count, verbs.find, verbs.ratio}
_IGNORE_EDGES |= {verbs.birthday_age, unit, magnitude}


@dataclass(frozen=True)
class Usage:
    """Errs toward too much: a name that a helper uses on anything counts wherever it could apply.

    Mappings lead from the name in the function's code to the name in the model.
    """

    function: Callable[..., Any]
    roles: Mapping[str, str]
    analysis: Analysis
    #: The traits, or for cells and worlds the fields, that it uses on `me`, and those it sets.
    own: Mapping[str, str]
    written: frozenset[str]
    #: The fields and species that it uses on `world`, and the attributes used on any of those.
    seen: Mapping[str, str]
    attributes: frozenset[str]
    #: Pairs such as ("eat", "willow") and ("place", "lynx").
    requests: tuple[tuple[str, str], ...]
    indexes: tuple[tuple[str, str], ...]
    moves: bool
    #: Whether it may look at the grid's edges or its mask, which are then worth compiling in.
    meets_edges: bool
    dies: bool
    breeds: bool

    @property
    def is_random(self) -> bool:
        return any(verb in _RANDOM for verb, _ in self.analysis.calls)

    @property
    def needs_position(self) -> bool:
        """Whether it may ask where `me` is, and not only in which cell."""
        named = self.analysis.names(0) & {"x", "y", "z", "_z", "map_x", "map_y", "map_z"}
        return bool(named) or self.meets_edges or any(verb == "catch" for verb, _ in self.requests)

    @property
    def reads_date(self) -> bool:
        return not self.analysis.names(2, 3).isdisjoint(("year", "day_of_year"))


def own_state(subject: str, state: State, grid: Grid | None) -> dict[str, Any]:
    """The traits or fields that belong to one row of a subject."""
    if isinstance(species := state.get(subject), Species):
        return dict(species.traits)
    per = subject.removesuffix("s")
    return {
        name: item
        for name, item in state.items()
        if isinstance(item, Field) and (item.per == per or grid is None)
    }


def usage(
    function: Callable[..., Any],
    subject: str,
    world_argument: int,
    roles: Mapping[str, str],
    state: State,
    grid: Grid | None,
) -> Usage:
    found, mine = analyse(function), own_state(subject, state, grid)
    own = _known(found.names(0), roles, mine)
    seen = _known(found.names(world_argument), roles, state)
    # An assignment to a component is not told apart from any other use of a vector.
    written = {
        n for n, real in own.items() if n in found.stored or (mine[real].size and found.sets_items)
    }

    def targets(named: str | None, kinds: tuple[type, ...]) -> list[str]:
        names = [seen[named]] if named in seen else seen.values()
        return [name for name in names if isinstance(state[name], kinds)]

    requests = {
        (verb.__name__, name)
        for verb, named in found.calls
        for name in targets(named, _TARGETS.get(verb, ()))
    }
    indexes = {
        (_INDEXES[verb], name)
        for verb, named in found.calls
        if verb in _INDEXES
        for name in targets(None if verb is verbs.find else named, (Species,))
    }
    called = {verb for verb, _ in found.calls}
    own_verbs = called if subject in state else set()
    moves = bool(own_verbs & _MOVES)
    return Usage(
        function=function,
        roles=roles,
        analysis=found,
        own=own,
        written=frozenset(written),
        seen=seen,
        attributes=frozenset(found.indirect),
        requests=tuple(sorted(requests)),
        indexes=tuple(sorted(indexes)),
        moves=moves,
        meets_edges=not called <= _IGNORE_EDGES,
        dies=verbs.die in own_verbs
        or (moves and grid is not None and "absorbing" in grid.boundary)
        or (moves and (subject + PATH_RISK in state or subject + LINES in state)),
        breeds=verbs.give_birth in own_verbs,
    )


def _known(names: set[str], roles: Mapping[str, str], known: Mapping[str, Any]) -> dict[str, str]:
    return {name: roles.get(name, name) for name in sorted(names) if roles.get(name, name) in known}
