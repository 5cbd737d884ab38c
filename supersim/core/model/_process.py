"""The one protocol that everything which changes a world follows."""

from __future__ import annotations

import copy
import inspect
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, Self

from supersim._registry import type_name
from supersim.core._errors import ModelError, suggest
from supersim.core._functions import package_of
from supersim.core.model._declaration import AddedState, Declaration
from supersim.core.model._hook_checks import check_members
from supersim.core.model._parameter import Parameter, given, in_words, inferred
from supersim.core.model._state import Field, Species, State, extent
from supersim.core.model._time_scales import Levels, TimeScales
from supersim.core.space._grid import Grid
from supersim.core.space._shapes import Shapes, as_shapes, is_shapes
from supersim.core.units._units import Unit, parse_unit, simplified


class Process:
    """Something that advances a batch of worlds by one step.

    Most processes are made from a function by `ss.rule` or `ss.rates`. Subclass this to work on
    whole torch tensors instead: list `reads` and `writes`, declare each `Parameter` as a class
    attribute, and write `advance`. A process keeps no state of its own: what it must remember
    belongs in a field or a trait. The other members are for those who write a reusable process:
    see `ss.extend`.

    Its arguments are also attributes.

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
        acts_as: Which `when` it allows. A "rate" needs dt to be the time that it stands for, a
            "pulse" must act at moments, and a "step" takes any.
        default_when: Its `when`, unless it is given one.
        action_name: What follows the subject in its name, such as "hunt_{prey}" with the role
            `prey`. By default, the name of its class. The name keys its random numbers.
        uses_amounts: Whether it multiplies or takes shares of its subject and its roles, so that
            their units must start at zero.
        extra_parameters: Those that depend on its arguments. Set it before `super().__init__`.
        parameter_owner: What precedes the keyword in its parameters' names. Set it afterwards.
        was_loaded: Whether it was built from a stored file or by `Model.from_dict`.
    """

    reads: Sequence[str] = ()
    writes: Sequence[str] = ()
    acts_as: Literal["step", "rate", "pulse"] = "step"
    default_when: str | None = None
    action_name: str = ""
    uses_amounts: bool = False
    extra_parameters: Mapping[str, Parameter] = {}
    was_loaded: bool = False

    _read_once: tuple[str, ...] = ("default_when",)  # by `__init__`, and never again
    _written_doc = ""
    _is_open = False  # whether any keyword makes a parameter, as for `ss.rule`
    _is_law = False  # whether it is a `Rates`
    _is_users = False  # whether its rule or its law is the user's code
    _roles: Mapping[str, str] = {}  # the state that each name in its own code stands for
    _area: Shapes | None = None  # its `where`, if that was given as shapes
    #: The arguments that it was made from, for the model's description.
    _arguments: tuple[tuple[Any, ...], dict[str, Any]]
    #: The built-in scenario whose code it is, or the checksum of weights that cannot be stored.
    _origin: Mapping[str, Any] = {}

    def __init_subclass__(cls, **keywords: Any) -> None:
        """List the declared parameters in the docstring, for `help` and the reference."""
        super().__init_subclass__(**keywords)
        declared = _class_parameters(cls)
        if package_of(cls) != "supersim":
            check_members(cls)
        cls._written_doc = inspect.cleandoc(cls.__doc__ or "")
        if cls.__doc__ and declared:
            arguments = inspect.signature(cls.__init__).parameters
            lines = (f"    {key} {in_words(p, arguments)}" for key, p in declared.items())
            cls.__doc__ = "\n".join([cls._written_doc, "", "Parameters:", *lines])

    def __new__(cls, *args: Any, **keywords: Any) -> Self:
        process = super().__new__(cls)
        process._arguments = copy.deepcopy((args, keywords)) if type_name(cls) else (args, keywords)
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
        kind = type(self).__name__
        for given_name in (subject, name):
            if given_name is not None and not re.fullmatch(r"\w+(\.\w+)*", str(given_name)):
                raise ModelError(f"{kind} needs a name, but got {given_name!r}.")
        if self.acts_as not in ("step", "rate", "pulse"):
            raise ModelError(f"{kind}.acts_as is 'step', 'rate' or 'pulse', not {self.acts_as!r}.")
        if is_shapes(where):
            self._area = self._shapes("where", where)
            where = f"in {self._area}"
        self.subject, self.when, self.where = subject, when or self.default_when, where
        try:
            action = self.action_name.format_map(self._roles)
        except KeyError as error:
            raise ModelError(f"{kind}.action_name has {error}, which is not in `roles`.") from None
        action = action or re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", kind).lower().strip("_")
        self.name = name or ".".join(filter(None, (subject, action)))
        self.parameter_owner = name or subject or action
        self._parameters = self._declared(values)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self._read_once and "_parameters" in vars(self):
            raise ModelError(f"{type(self).__name__} must set {name} before super().__init__().")
        super().__setattr__(name, value)

    @property
    def doc(self) -> str:
        """What it does: the docstring of its class."""
        return self._written_doc

    def advance(self, worlds: Any) -> None:
        """Advance `worlds`, an `ss.Worlds`, by `worlds.dt` seconds."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r}>"

    # The hooks, in the order in which a model calls them.

    def declare_state(self, state: State) -> AddedState:
        """Hook: the fields and traits that it needs, given the `state` of earlier processes."""
        return AddedState()

    def declare_use(self, state: State, grid: Grid | None) -> Declaration:
        """Hook: what it reads, writes and is tuned by. Raise a `ModelError` if it cannot act."""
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
        return self._declaration(state, grid, reads, writes)

    def check_in_model(self, model: Any, end: float) -> None:
        """Hook: refuse what only the whole model shows, such as a wrong order of processes.

        It is called with an `end` of 0 as the model is built, and then with the time in seconds
        until which each run goes.
        """

    def needs_own_substeps(self, model: Any) -> bool:
        """Hook: whether it may need sub-steps even if it is coupled to no other process."""
        return False

    def declare_time_scales(self, levels: Levels) -> TimeScales:
        """Hook: how fast it acts. A process that has this is continuous, and may take sub-steps."""
        return TimeScales()

    # What the hooks may call.

    def find_in_state(self, state: State, name: str, *kinds: type) -> Any:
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

    def require_trait(
        self, state: State, trait: str, provider: str, order: str = "to the processes"
    ) -> None:
        """Refuse a subject that lacks a trait, which the class `provider` of organisms adds."""
        if trait not in self.find_in_state(state, self.subject or "", Species).traits:
            raise ModelError(
                f"{self.name} needs the trait {self.subject}.{trait}. Add "
                f"ss.organisms.{provider}({self.subject!r}, ...) {order}."
            )

    def require_individuals(self, state: State, reason: str) -> None:
        """Refuse a subject whose records are groups. A `reason` is "times each hunter's kills"."""
        if self.find_in_state(state, self.subject or "", Species).per_record > 1:
            raise ModelError(f"{self.name} {reason}, so {self.subject} needs per_record=1.")

    def require_depth(self, grid: Grid | None, *keywords: str) -> None:
        """Refuse any of these keywords, if it was given and the grid is not 3-D."""
        for keyword in self._arguments[1].keys() & keywords:
            if grid is None or len(grid.shape) < 3:
                raise ModelError(f"{self.name} is given {keyword}=, which needs a 3-D grid.")

    def _declaration(
        self,
        state: State,
        grid: Grid | None,
        reads: Iterable[str],
        writes: Iterable[str],
        *,
        per: str | None = None,
        **stated: Any,
    ) -> Declaration:
        """With `per="world"`, its parameters may name only fields of the whole world."""
        own = self._parameters
        is_continuous = type(self).declare_time_scales is not Process.declare_time_scales
        derived: dict[str, Any] = {
            "readable": readable_fields(state, per if grid else None),
            "amounts": {self.subject or "", *self._roles.values()} if self.uses_amounts else (),
            "differences": {keyword for keyword, p in own.items() if p.unit.endswith(".change}")},
            "coupling": "continuous" if is_continuous else "none",
        }
        parameters = {
            k: replace(p, unit=self._unit_of(p.unit, state, grid)) for k, p in own.items()
        }
        return Declaration(frozenset(reads), frozenset(writes), parameters, **derived | stated)

    def _shapes(self, argument: str, given: Any) -> Shapes:
        """An argument as checked shapes, which then stand for it in the model's description."""
        shapes, (values, keywords) = as_shapes(given), self._arguments
        names = list(inspect.signature(type(self).__init__).parameters)[1:]
        self._arguments = (
            tuple(shapes if names[k : k + 1] == [argument] else v for k, v in enumerate(values)),
            {name: shapes if name == argument else value for name, value in keywords.items()},
        )
        return shapes

    def _unit_of(self, template: str, state: State, grid: Grid | None) -> str:
        """A unit that follows the state.

        {food} is that field's, {food.total} its total's, and {food.change} that of a difference.
        """

        def filled(match: re.Match[str]) -> str:
            item = self.find_in_state(state, self._roles.get(match[1], match[1]), Field)
            unit = extent(item, grid)[1] if match[2] == "total" else parse_unit(item.unit)
            return unit.change if match[2] == "change" else unit.text

        text = re.sub(r"\{(\w+)(?:\.(total|change))?\}", filled, template)
        return simplified(text) if "({" in template else text

    def _members(self, batch: Any) -> dict[str, Any]:
        """What its compiled code finds in `p` after the parameters, such as a fit's weights."""
        return {}

    def _declared(self, values: Mapping[str, Any]) -> dict[str, Parameter]:
        declared = _class_parameters(type(self)) | dict(self.extra_parameters)
        for keyword, value in values.items():
            if keyword in declared:
                declared[keyword] = given(declared[keyword], value)
            elif self._is_open:
                declared[keyword] = inferred(value, f"{self.parameter_owner}.{keyword}")
            else:
                raise ModelError(
                    f"{type(self).__name__} has no parameter {keyword!r}. "
                    f"{suggest(keyword, declared)}"
                )
        return declared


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
