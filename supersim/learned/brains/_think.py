"""`Think`: the process by which a species follows a brain."""

from __future__ import annotations

import copy
import math
import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from supersim import Grid, Model, ModelError, Parameter, Simulation, Species, Trait, move, normal
from supersim.core import suggest
from supersim.core.model import (
    IS_NEW,
    NEWNESS,
    AddedState,
    Declaration,
    State,
    StudentProcess,
    check_model,
)
from supersim.core.units import parse_unit, split
from supersim.engine.rules import Rule
from supersim.engine.state import Batch
from supersim.extend import HEADING, advance
from supersim.learned.brains._brain import Brain
from supersim.learned.brains._sense import is_deep
from supersim.learned.brains._senses import Picture, scalar_trait

if TYPE_CHECKING:
    from supersim.learned.networks._policies import Scaled

_MOST_GENES = 5000


class Think(StudentProcess, Rule):
    """Sense, decide by a brain, and move or act, once in each step.

    All the animals of a batch of worlds decide in one pass of the network. A move is an ordinary
    one, which obeys masks, fences and path risks, and an act only sets a trait. What the brain
    remembers is the trait `memory`. On a 3-D grid, a brain keeps its depth unless it has a
    `vertical_speed`.

    With `mutation`, the brain evolves: each animal adds its trait `genes` to the weights, and its
    young inherit those with normal changes of that sd. Who breeds and who dies does the selecting.

    Args:
        brain: A `Brain`, or its file.
        outside: With "warn" it runs even where the report of `distil` failed it.
        **keywords: `speed` and `vertical_speed`, which are the brain's unless given; `mutation`;
            and `name`, `when` and `where`, as for any rule.

    Attributes:
        brain: The one that it follows.
    """

    _uses_torch = True
    #: Called with the `PolicyRunner` in place of the usual decision, as in training.
    _controller: Callable[[Any], None] | None = None

    def __init__(
        self,
        species: str,
        brain: Brain | str | Path,
        *,
        outside: Literal["warn"] | None = None,
        **keywords: Any,
    ) -> None:
        brain = Brain._argument(brain, "Think", "brain", f"The brain of {species}")
        self.brain, self._evolves = brain, keywords.get("mutation") is not None
        self._follow_report(brain, outside)
        given = {k: v for k, v in self._arguments[1].items() if k not in ("species", "brain")}
        self._arguments = (species, brain), given
        extra = {}
        for keyword, speed in brain._speeds.items():
            unit = split(speed, keyword)[1] or parse_unit("m/day")
            doc = f"{keyword.replace('_', ' ')} at full pace"
            extra[keyword] = Parameter(unit.text, doc, value=speed, low=0)
        if "vertical_speed" in keywords.keys() - extra.keys():
            raise ModelError(
                f"The brain of {species} cannot go up or down. Make it with vertical_speed=."
            )
        if self._evolves:
            brain._need_actions("Evolution")
            extra["mutation"] = Parameter("1", "sd of the change in each weight at birth", low=0)
            if not 0 < brain._size <= _MOST_GENES:
                raise ModelError(
                    f"Each animal would carry {brain._size:,} weights, and may have "
                    f"{_MOST_GENES:,}. Use a smaller network, such as network='student', width=8."
                )
        else:
            keywords.pop("mutation", None)
        self.extra_parameters, self._acts = extra, brain._acts
        self.rule = self._rule_of(brain)
        super().__init__(species, **keywords)
        if brain._kind == "own":  # a description can only name it
            self._origin = {"weights": brain._digest}

    @staticmethod
    def _rule_of(brain: Brain) -> Callable[[Any, Any, Any], None]:
        """That which carries out its decisions."""
        if brain._vertical_speed:
            return _swim if brain._speed else _rise
        return _stride if brain._speed else _stay

    def _with(self, brain: Brain, **keywords: Any) -> Think:
        return Think(self._over, brain, **self._arguments[1] | keywords)

    def declare_state(self, state: State) -> AddedState:
        brain, traits = self.brain, dict(HEADING)
        doc = "the last step, as a share of what the speed allows"
        traits |= dict.fromkeys(brain._step_traits, Trait(doc=doc))
        traits |= {act: Trait(kind=bool, doc="an act of its brain") for act in brain._acts}
        if brain._policy.memory:
            traits["memory"] = Trait(size=brain._policy.memory, doc="what its brain remembers")
        if self._evolves:
            genes = Trait(size=brain._size, inherit=True, doc="added to its brain's weights")
            traits |= {"genes": genes, IS_NEW: NEWNESS}
        return AddedState(traits=traits)

    def rule_at_birth(self, state: State) -> Callable[..., Any] | None:
        return _mutate if self._evolves else None

    def declare_use(self, state: State, grid: Grid | None) -> Declaration:
        species, traits = (
            self.find_in_state(state, self._over, Species),
            self.declare_state(state).traits,
        )
        if self.brain._vertical_speed and not is_deep(grid):
            raise ModelError(
                f"{self.name}: {self.brain._name} has a vertical_speed, so it needs a 3-D grid, "
                "whose shape is (nz, ny, nx)."
            )
        for name, trait in traits.items():
            if species.traits[name].size != trait.size:
                raise ModelError(
                    f"{self.name} needs the trait {species.name}.{name}, of size {trait.size}, but "
                    "the species has another of that name. A species can have one brain."
                )
        reads: set[str] = set()
        subject = f"{self.name}: {self.brain._name}"
        for sense in self.brain._all_senses:
            try:
                sense._check_grid(grid)
                reads |= sense._sources(species, state).keys()
                if sense.unless is not None:
                    if scalar_trait(species, sense.unless).kind is not bool:
                        raise ModelError(f"{sense.unless} is not a yes-or-no trait.")
                    reads.add(f"{species.name}.{sense.unless}")
            except ModelError as error:
                raise ModelError(f"{subject} senses {sense!r}, but {error}") from None
        trained, units = self.brain._learned.get("units", ()), self._units(state)
        for name, old, new in zip(self.brain.inputs, trained, units, strict=False):
            before, now = parse_unit(old), parse_unit(new)
            if not before.fits(now) or before.offset != now.offset:
                raise ModelError(
                    f"{subject} was made to sense {name!r} in {old}, but here that is in {new}."
                )
        declared = super().declare_use(state, grid)
        own = {f"{species.name}.{name}" for name in traits.keys() - {IS_NEW}}
        reads |= declared.reads | own
        return replace(
            declared, reads=frozenset(reads), writes=declared.writes | own, is_random=True
        )

    def check_in_model(self, model: Model, end: float) -> None:
        rivals = [p for p in model.processes if isinstance(p, Think) and p._over == self._over]
        if len(names := [p.name for p in rivals if p._controller is None]) > 1:
            raise ModelError(
                f"{' and '.join(names)} both decide for {self._over}. A species can have one "
                "brain. Let it sense the trait that tells its animals apart, with Own."
            )
        step = self.brain._learned.get("step", model._dt)
        if end and not math.isclose(step or 0, model._dt or 0):
            warnings.warn(
                f"The brain of {self.name} was trained at a step of {step:g} s, and now decides "
                f"every {model._dt:g} s. It may behave otherwise.",
                stacklevel=1,
            )

    def _units(self, state: State) -> list[str]:
        species = self.find_in_state(state, self._over, Species)
        return [u for sense in self.brain._all_senses for u in sense._units(species, state)]

    def _policy_in(self, model: Model) -> Scaled:
        """An untrained brain takes each sense in the unit that the model declares for it."""
        import torch

        from supersim.learned.networks._policies import Scaled

        policy = self.brain._policy
        if self.brain._learned:
            return policy
        scales = [parse_unit(unit).scale for unit in self._units(model.state)]
        return Scaled(policy.network, policy.centre, torch.tensor(scales))

    @property
    def _has_gpu_form(self) -> bool:
        return not any(isinstance(sense, Picture) for sense in self.brain._all_senses)

    def prelude(self, batch: Batch) -> Any:
        from supersim.learned.brains._policy_runner import PolicyRunner

        policy = self._policy_in(batch.model)
        return PolicyRunner(
            batch, self.name, self._over, self.brain, policy, self._evolves, self._controller
        )


class Watch(Think):
    """It senses and decides, but moves nobody, so it can run beside a rule that must move alone."""

    @staticmethod
    def _rule_of(brain: Brain) -> Callable[[Any, Any, Any], None]:
        return _stay


def _level_step(me: Any) -> tuple[float, float, float]:
    """East and north of the unit vector along the chosen step, and its pace."""
    ahead, left, east, north = me.step_ahead, me.step_left, me.heading[0], me.heading[1]
    pace = math.sqrt(ahead * ahead + left * left)
    if not pace > 0:
        return 0.0, 0.0, 0.0
    norm = pace * math.sqrt(east * east + north * north) if me._grid.deep else pace
    return (ahead * east - left * north) / norm, (ahead * north + left * east) / norm, pace


def _stride(me: Any, p: Any, world: Any) -> None:
    east, north, pace = _level_step(me)
    if pace > 0:
        advance(me, (east, north, 0.0), pace * p.speed * world.dt)


def _swim(me: Any, p: Any, world: Any) -> None:
    """Along one sloping line, so that barriers and risks are met where they lie. It stays level."""
    east, north, pace = _level_step(me)
    length = pace * p.speed * world.dt
    if length > 0:
        advance(me, (east, north, me.step_up * p.vertical_speed * world.dt / length), length)
        me.heading[2] = 0.0
    else:
        _rise(me, p, world)


def _rise(me: Any, p: Any, world: Any) -> None:
    if me.step_up != 0:
        move(me, 0.0, 0.0, me.step_up * p.vertical_speed * world.dt)


def _stay(me: Any, p: Any, world: Any) -> None:
    pass


def _mutate(me: Any, p: Any, world: Any) -> None:
    if me.is_new:
        for n in range(len(me.genes)):
            me.genes[n] += p.mutation * normal(me)


def thinkers(model: Model) -> dict[str, Think]:
    check_model(model)
    return {p._over: p for p in model.processes if isinstance(p, Think)}


def thinker(model: Model, species: str | None) -> Think:
    if not (found := thinkers(model)):
        raise ModelError(f"{model.name} has no brain. Add ss.brains.Think to its processes.")
    if species is None and len(found) > 1:
        raise ModelError(f"{' and '.join(found)} have brains. Say which with species=.")
    if species is not None and species not in found:
        raise ModelError(f"No species {species!r} has a brain. {suggest(species, found)}")
    return found[species or next(iter(found))]


def brain_in(source: Model | Simulation, species: str | None) -> Brain:
    """Where brains evolve, that of the first world's most typical animal."""
    model = source.model if isinstance(source, Simulation) else source
    think = thinker(model, species)
    if not (isinstance(source, Simulation) and think._evolves):
        return think.brain
    import torch

    table = source._batches[0].tables[think._over]
    if not len(genes := table["genes"][: table.starts[1]]):
        raise ModelError(f"No {think._over} is left in the first world.")
    typical = genes[np.linalg.norm(genes - genes.mean(axis=0), axis=1).argmin()]
    policy = copy.deepcopy(think._policy_in(model))
    weights = torch.nn.utils.parameters_to_vector(policy.parameters()).detach()
    weights += torch.tensor(typical).float()
    torch.nn.utils.vector_to_parameters(weights, policy.parameters())
    summary = {"method": "evolution", "model": model.name, "seed": source.seed}
    learned = {k: v for k, v in think.brain._learned.items() if k not in ("low", "high")}
    learned["courses"] = [*learned.get("courses", ()), summary | {"seconds": source.time}]
    brain = think.brain._with(policy)
    brain._learned = learned | {"units": think._units(model.state), "step": model._dt}
    return brain
