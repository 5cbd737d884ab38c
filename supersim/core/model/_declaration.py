"""What a process tells a model: the state that it adds, and how it uses the state."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Literal, get_args

from supersim.core._errors import ModelError, suggest
from supersim.core.model._parameter import Parameter
from supersim.core.model._state import Field, Trait
from supersim.core.units._units import Unit

_Coupling = Literal["none", "continuous", "local", "source", "transport", "series", "barrier"]


@dataclass(frozen=True)
class AddedState:
    """The state that a process needs. Each part is added unless the model declares it.

    Args:
        fields: Fields of the model.
        traits: Traits of the process's subject, by name.
    """

    fields: Sequence[Field] = ()
    traits: Mapping[str, Trait] = field(default_factory=dict)


@dataclass(frozen=True)
class Declaration:
    """What a process does in one model. Names are fields, species or SPECIES.TRAIT.

    `Rule` and `Rates` find all down to `reads_date` from their code and their parameters. To add
    the rest, use `dataclasses.replace` on the declaration that `super().declare_use` gives.

    Args:
        reads, writes: The names that it looks at, and those that it changes.
        parameters: Its parameters by keyword, with their units resolved.
        readable: The fields and traits that one of its parameters may name in place of a number.
        rows: The species, "cells" or "worlds" that `where` chooses among.
        amounts: The fields that it multiplies or takes shares of, whose units must start at zero.
        differences: The keywords that are differences, which a unit such as K does not say.
        coupling: How it shares a step with others. With "none" it acts once, for the whole step.
            "continuous" may act in sub-steps, as may the following. "local" depends on how many of
            its animals are in each cell, "source" only adds to a field at a steady rate,
            "transport" moves a field, and "series" only supplies others, as weather does.
            "barrier" acts once, and nothing is coupled across it.
        moves, breeds: Whether it moves its subject, and whether it gives birth.
        is_random, reads_date: Whether it draws random numbers, and whether it uses the calendar.
        condition: A condition of its own, which holds besides `where`.
        events: For each word, as in NAME.kills, the kind and the source: ("losses", "hare").
        means: Traits of its subject, or fields, that hold a mean over the last step. Such a trait
            counts as 0 for the time that the process did not act.
        net: The names that it both adds to and takes from, so that only the net change is known.
        uniform: The keywords that must have one value in each world.
        acts_at_start, acts_when_idle: Whether it also acts, with dt = 0, before the first step,
            and in steps outside its period.
        memory: The shape and type, for one world, of arrays that the engine keeps for it alone.
        fault: Why it must not be run. A stored model is still built, so that its file opens.
    """

    reads: frozenset[str]
    writes: frozenset[str]
    parameters: Mapping[str, Parameter]
    _: KW_ONLY
    readable: Mapping[str, Unit] = field(default_factory=dict)
    rows: str | None = None
    amounts: Collection[str] = ()
    differences: Collection[str] = ()
    coupling: _Coupling = "none"
    moves: bool = False
    breeds: bool = False
    is_random: bool = False
    reads_date: bool = False
    condition: str | None = None
    events: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    means: Sequence[str] = ()
    net: Collection[str] = ()
    uniform: Collection[str] = ()
    acts_at_start: bool = False
    acts_when_idle: bool = False
    memory: Mapping[str, tuple[tuple[int, ...], str]] = field(default_factory=dict)
    fault: str = ""

    def __post_init__(self) -> None:
        if (given := self.coupling) not in (known := get_args(_Coupling)):
            raise ModelError(f"There is no coupling {given!r}. {suggest(given, known)}")

    @property
    def is_continuous(self) -> bool:
        """Whether it may act in parts of a step."""
        return self.coupling not in ("none", "barrier")

    @property
    def counts_age(self) -> bool:
        """Whether it keeps the trait `age`. Its dt is then such that twelve months make a year."""
        return self.is_continuous and f"{self.rows}.age" in self.writes

    def with_unit(self, keyword: str, unit: str) -> Declaration:
        """The same declaration, with another unit for one parameter."""
        changed = replace(self.parameters[keyword], unit=unit)
        return replace(self, parameters={**self.parameters, keyword: changed})
