"""The one protocol that everything which changes a world follows."""

from __future__ import annotations

import copy
import inspect
import re
from collections.abc import Hashable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from typing import Any, Self

from supersim.core._errors import ModelError, suggest
from supersim.core.model._parameter import Parameter, given, in_words, inferred
from supersim.core.model._state import Field, Species, State, Trait, extent
from supersim.core.model._time_scales import Levels, TimeScales
from supersim.core.space._grid import Grid
from supersim.core.space._shapes import Shapes, as_shapes, is_shapes
from supersim.core.time._schedule import Tick
from supersim.core.units._units import Unit, parse_unit, simplified


@dataclass(frozen=True)
class Declaration:
    """What a process does in one model. Names are fields, species or SPECIES.TRAIT."""

    reads: frozenset[str]
    writes: frozenset[str]
    #: Its parameters by keyword, with their units resolved.
    parameters: Mapping[str, Parameter]
    #: The fields and traits that one of its parameters may name in place of a number.
    readable: Mapping[str, Unit] = field(default_factory=dict)
    #: The keywords that must have one value in each world, and so may name only such fields.
    uniform: frozenset[str] = frozenset()
    #: Why it must not be run. A stored model is still built, so that its file opens.
    fault: str = ""

    def with_unit(self, keyword: str, unit: str) -> Declaration:
        changed = replace(self.parameters[keyword], unit=unit)
        return replace(self, parameters={**self.parameters, keyword: changed})


class Process:
    """Something that advances a batch of worlds by one step.

    Most processes are made from a function by `ss.rule` or `ss.rates`. Subclass this to work on
    whole torch tensors instead: list `reads` and `writes`, declare each `Parameter` as a class
    attribute, and write `advance`. A process keeps no state of its own: what it must remember
    belongs in a field or a trait.

    Args:
        subject: The field or species that it is about, which owns its parameters.
        name: Its name and its parameters' owner, in place of the subject.
        when: When it acts, such as "start", "every 1 year", "1 May" or "1 May to 15 Sep".
        where: For a process over individuals or cells, to which it applies, such as
            "is_female and age >= 2 year", or the shapes within which it does.
        **values: A value for each parameter.

    Attributes:
        reads: The fields, species and SPECIES.TRAITs that `advance` looks at.
        writes: Those that it changes.
        name: As given, or else such as "hare.walk". `Model.replace` and budgets know it by this.
    """

    reads: Sequence[str] = ()
    writes: Sequence[str] = ()
    _written_doc = ""
    #: The arguments that it was made from, for the model's description.
    _arguments: tuple[tuple[Any, ...], dict[str, Any]]

    def __init_subclass__(cls, **keywords: Any) -> None:
        """List the declared parameters in the docstring, for `help` and the reference."""
        super().__init_subclass__(**keywords)
        cls._written_doc = inspect.cleandoc(cls.__doc__ or "")
        if cls.__doc__ and (declared := _class_parameters(cls)):
            arguments = inspect.signature(cls.__init__).parameters
            lines = (f"    {key} {in_words(p, arguments)}" for key, p in declared.items())
            cls.__doc__ = "\n".join([cls._written_doc, "", "Parameters:", *lines])

    def __new__(cls, *args: Any, **keywords: Any) -> Self:
        process = super().__new__(cls)
        is_built_in = cls.__module__.startswith("supersim.") and not cls._is_open
        process._arguments = copy.deepcopy((args, keywords)) if is_built_in else (args, keywords)
        return process

    def __init__(
        self,
        subject: str | None = None,
        *,
        name: str | None = None,
        when: str | None = None,
        where: Any = None,
        **values: Any,
    ) -> None:
        for given_name in (subject, name):
            if given_name is not None and not re.fullmatch(r"\w+(\.\w+)*", str(given_name)):
                raise ModelError(f"{type(self).__name__} needs a name, but got {given_name!r}.")
        if is_shapes(where):
            self._area = self._shapes("where", where)
            where = f"in {self._area}"
        self.subject, self.when, self.where = subject, when or self._usual_time, where
        self.name = name or ".".join(filter(None, (subject, self._action)))
        self._owner = self.name if self._owns_parameters else name or subject or self._action
        self._parameters = self._declared(values)

    @property
    def doc(self) -> str:
        """What it does: the docstring of its class."""
        return self._written_doc

    def advance(self, worlds: Any) -> None:
        """Advance `worlds`, an `ss.Worlds`, by `worlds.dt` seconds."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r}>"

    # The rest is private: what the model and the engine ask of a process. First, its parameters.

    _is_open = False  # whether any keyword makes a parameter
    _owns_parameters = False  # whether they are named after it, and not after its subject
    _defers_fault = False  # whether its `fault` is refused by a run, and not as a model is built
    _uses_amounts = False  # whether its subject and its roles are its `_amounts`
    _extra: Mapping[str, Parameter] = {}  # parameters that depend on its arguments
    _roles: Mapping[str, str] = {}  # the state that each name in its own code stands for

    # Which `when` it allows. `Model` checks that.

    _usual_time: str | None = None  # its `when`, unless it is given one
    _needs_step = True
    _is_pulse = False  # whether it means the same only if it acts at moments, not in every step
    _is_rate = False  # whether it needs `dt` to be the time that it stands for

    _area: Shapes | None = None  # its `where`, if that was given as shapes

    # How the engine calls it.

    _acts_at_start = False  # also, with dt = 0
    _acts_when_idle = False  # also outside its period, with dt = 0
    _is_transport = False  # whether it takes turns with its like: see `TransportStage`
    _is_standing = False  # whether a fork that changes its `where` sets it up again
    _needs_date = False
    _counts_age = False  # whether its `dt` is nominal, so that twelve months always make a year
    _has_gpu_form = True  # or else a CPU reaches into the memory of the GPU
    _uses_torch = False  # if it is a rule or a kernel

    # How it is coupled to others within a step: see `Coupling`.

    _is_continuous = False  # whether it may act in parts of a step. It then has `_time_scales`.
    _is_local = False  # whether it matters how many its animals are, and where
    _only_adds = False  # whether all that it does is add to a field, at a steady rate
    _breeds = False
    _is_series = False  # whether it only supplies others, as weather does
    _is_followed = False  # whether a step is cut at its `_breaks`, whatever reads it
    _precedes_moves = False  # whether it acts before its subject's movers, wherever it is listed
    _ends_section = False  # whether nothing may be coupled across it
    #: Its subject's traits, or fields, that hold a mean over the last step. A trait is 0 for the
    #: time that it did not act.
    _last_step: tuple[str, ...] = ()
    _sets_classes = False  # whether those hold the value in the middle of the step, and no mean

    #: Whether its changes are what is left of gains and losses that it does not tell apart.
    _is_net = False

    # What a description of the model says of it.

    _draws = False  # whether it uses random numbers, if its code cannot be read to tell
    _is_read = False  # whether it was built from plain data, such as a stored file's
    _is_forcing = False  # whether data drive it over time
    _is_own = False  # whether a built-in holds the user's code, so that it cannot be described
    _origin: Mapping[str, Any] = {}  # the built-in scenario, and its options, whose code it is

    # What a fidelity report asks of it.

    _redraws_animals = False  # whether it draws numbers in cells, and so follows no individual

    #: The weights whose report is looked up before a run, and "warn" to run where they failed it.
    _student: Any = None
    _outside: str | None = None

    def _follow_report(self, student: Any, outside: str | None) -> None:
        check_outside(outside)
        self._student, self._outside = student, outside

    def _trained_ranges(self, model: Any) -> Mapping[str, Sequence[float]]:
        """For a student, the lowest and highest value in SI of each parameter that it follows."""
        return {}

    @property
    def _action(self) -> str:
        return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", type(self).__name__).lower().strip("_")

    def _shapes(self, argument: str, given: Any) -> Shapes:
        """An argument as checked shapes, which then stand for it in the model's description."""
        shapes, (values, keywords) = as_shapes(given), self._arguments
        names = list(inspect.signature(type(self).__init__).parameters)[1:]
        self._arguments = (
            tuple(shapes if names[k : k + 1] == [argument] else v for k, v in enumerate(values)),
            {name: shapes if name == argument else value for name, value in keywords.items()},
        )
        return shapes

    def _rows(self, state: State) -> str | None:
        """The species, "cells" or "worlds" that `where` chooses among."""
        return None

    def _company(self, state: State, grid: Grid | None) -> Hashable:
        """Adjacent processes for which this is the same act as one."""
        return ("transport", self.subject) if self._is_transport else self.name

    def _moves(self, state: State, grid: Grid | None) -> bool:
        return self._is_transport

    def _time_scales(self, levels: Levels) -> TimeScales:
        raise NotImplementedError

    def _breaks(self, model: Any, tick: Tick) -> Sequence[float]:
        """For a series, the times within this step at which it takes a new value."""
        return ()

    def _needs_substeps(self, model: Any) -> bool:
        """Whether it may, even if it is coupled to nothing."""
        return False

    def _implied(self, state: State) -> str | None:
        """A condition of its own, which holds besides `where`."""
        return None

    def _is_random(self, state: State, grid: Grid | None) -> bool:
        return self._draws

    def _reads_date(self, state: State, grid: Grid | None) -> bool:
        return self._needs_date

    def _is_change(self, keyword: str) -> bool:
        """Whether a parameter is a difference, which a unit such as K does not say."""
        return keyword in self._parameters and self._parameters[keyword].unit.endswith(".change}")

    def _amounts(self, state: State, grid: Grid | None) -> Set[str]:
        """The fields that it multiplies or takes shares of, whose units must start at zero."""
        return {self.subject or "", *self._roles.values()} if self._uses_amounts else set()

    def _check_in(self, model: Any) -> None:
        """Refuse what only the whole model shows, such as a wrong order of processes."""

    def _check_span(self, model: Any, end: float) -> None:
        """Refuse to run until a time that its data do not reach."""

    def _need(
        self, state: State, trait: str, provider: str, order: str = "to the processes"
    ) -> None:
        if trait not in self._find(state, self.subject or "", Species).traits:
            raise ModelError(
                f"{self.name} needs the trait {self.subject}.{trait}. Add "
                f"ss.organisms.{provider}({self.subject!r}, ...) {order}."
            )

    def _check_depth(self, grid: Grid | None, *keywords: str) -> None:
        for keyword in self._arguments[1].keys() & keywords:
            if grid is None or len(grid.shape) < 3:
                raise ModelError(f"{self.name} is given {keyword}=, which needs a 3-D grid.")

    def _need_singles(self, state: State, reason: str) -> None:
        if self._find(state, self.subject or "", Species).per_record > 1:
            raise ModelError(f"{self.name} {reason}, so {self.subject} needs per_record=1.")

    def _fields(self, state: State) -> Sequence[Field]:
        """Fields that it keeps its own state in, added unless the model declares them."""
        return ()

    def _memory(self, state: State, grid: Grid | None) -> Mapping[str, tuple[tuple[int, ...], str]]:
        """The shape and type, for one world, of arrays that the engine keeps for it alone."""
        return {}

    def _events(self, state: State) -> Mapping[str, Sequence[str]]:
        """For a field or species, the names under which it books changes, if not its own."""
        return {}

    def _named_events(self) -> Mapping[str, tuple[str, ...]]:
        """For each word, as in infection.cases, the kind and then the sources of a `Flow`."""
        return {}

    def _signs(self, model: Any, source: str) -> set[int]:
        """As far as is known, whether it adds to this (1), takes from it (-1), or both at once."""
        return {1, -1} if self._is_net else set()

    def _births(self, batch: Any, species: str) -> Any:
        """In each world, once it has acted and before the young have records of their own."""
        return 0

    def _traits(self, state: State) -> Mapping[str, Trait]:
        """Traits that its subject must carry, added unless the species declares them."""
        return {}

    def _declare(self, state: State, grid: Grid | None) -> Declaration:
        if type(self).advance is Process.advance:
            raise ModelError(f"{self.name} has no `advance(self, worlds)` method. Write one.")
        reads, writes = (
            frozenset([names] if isinstance(names, str) else names)
            for names in (self.reads, self.writes)
        )
        known = set(state) | {
            f"{s.name}.{t}" for s in state.values() if isinstance(s, Species) for t in s.traits
        }
        for name in sorted((reads | writes) - known):
            raise ModelError(
                f"{self.name} uses {name!r}, which the model lacks. {suggest(name, known)}"
            )
        return Declaration(reads, writes, self._with_units(state, grid), readable_fields(state))

    def _find(self, state: State, name: str, *kinds: type) -> Any:
        """The field or species called `name`, which must be of one of `kinds`."""
        wanted = " or ".join(kind.__name__.lower() for kind in kinds)
        if name not in state:
            known = [n for n, item in state.items() if isinstance(item, kinds)]
            raise ModelError(
                f"{self.name}: the model has no {wanted} {name!r}. {suggest(name, known)}"
            )
        if not isinstance(state[name], kinds):
            found = type(state[name]).__name__.lower()
            raise ModelError(f"{self.name} needs a {wanted}, but {name!r} is a {found}.")
        return state[name]

    def _with_units(self, state: State, grid: Grid | None) -> dict[str, Parameter]:
        return {
            keyword: replace(p, unit=self._unit_of(p.unit, state, grid))
            for keyword, p in self._parameters.items()
        }

    def _unit_of(self, template: str, state: State, grid: Grid | None) -> str:
        """A unit that follows the state.

        {food} is that field's, {food.total} its total's, and {food.change} that of a difference.
        """

        def filled(match: re.Match[str]) -> str:
            item = self._find(state, self._roles.get(match[1], match[1]), Field)
            unit = extent(item, grid)[1] if match[2] == "total" else parse_unit(item.unit)
            return unit.change if match[2] == "change" else unit.text

        text = re.sub(r"\{(\w+)(?:\.(total|change))?\}", filled, template)
        return simplified(text) if "({" in template else text

    def _declared(self, values: Mapping[str, Any]) -> dict[str, Parameter]:
        declared = _class_parameters(type(self)) | dict(self._extra)
        for keyword, value in values.items():
            if keyword in declared:
                declared[keyword] = given(declared[keyword], value)
            elif self._is_open:
                declared[keyword] = inferred(value, f"{self._owner}.{keyword}")
            else:
                raise ModelError(
                    f"{type(self).__name__} has no parameter {keyword!r}. "
                    f"{suggest(keyword, declared)}"
                )
        return declared


def check_outside(outside: object) -> None:
    if outside not in (None, "warn"):
        raise ModelError(f"outside is 'warn' or None, but got {outside!r:.60}.")


def _class_parameters(cls: type) -> dict[str, Parameter]:
    return {
        keyword: value
        for owner in reversed(cls.__mro__)
        for keyword, value in vars(owner).items()
        if isinstance(value, Parameter)
    }


def readable_fields(state: State, per: str | None = None) -> dict[str, Unit]:
    """The scalar fields, by name, with their units."""
    return {
        name: parse_unit(item.unit)
        for name, item in state.items()
        if isinstance(item, Field) and not item.size and per in (None, item.per)
    }
