"""The value that a field or a trait had some time ago."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np

from supersim import Field, Grid, Model, ModelError, Parameter, Species, Trait
from supersim.compiler import bind
from supersim.compiler.verbs import rows_of, worlds_of
from supersim.core import suggest
from supersim.core.model import (
    IS_NEW,
    NEWNESS,
    AddedState,
    Declaration,
    DelayProcess,
    State,
    checked,
    reads_of,
)
from supersim.core.units import DAY, parse_unit, seconds
from supersim.engine.backends import Launch
from supersim.engine.stages import KernelProcess
from supersim.engine.state import Batch

_ROUNDING = 1e-9  # of a step
_FEWEST_STEPS = 10  # in a delay that is read within a step (chosen)
_MOST_STEPS = 1_000_000


class Delay(DelayProcess, KernelProcess):
    """Keep, as the field or trait NAME_ago, the value that NAME had `delay` ago.

    List it before the processes that read NAME_ago. NAME is noted once in each step: at this place
    in the list, or as the step begins if a continuous process or a dated event changes it. A delay
    that is no whole number of steps is interpolated linearly. Where steps follow the calendar,
    every month counts as a twelfth of a year.

    A rate law, or any other process that acts within a step, may read the past of such a NAME only
    if the delay is 10 steps or more. It gets the value for the middle of the step.

    Args:
        target: A field, or a trait such as "deer.mass".
        longest: The longest delay that a sweep or a fit may ask for. By default, `delay`.
        past: What held before the start, or before an animal's birth: one value, or values by
            how long before, as in {"14 day": 948, "7 day": 830}. By default, its first value.
        into: Another name for NAME_ago.
    """

    delay = Parameter("day", "time by which its copy lags, which `longest` limits", low=0)
    _has_gpu_form = True

    def __init__(
        self,
        target: str,
        *,
        longest: str | None = None,
        past: Any = None,
        into: str | None = None,
        **keywords: Any,
    ) -> None:
        owner, _, self._trait = str(target).partition(".")
        self.action_name = f"delay_{self._trait}".rstrip("_")
        super().__init__(owner, **keywords)
        if self.when or self.where:
            raise ModelError(f"{self.name} follows {target} always, so it takes no when or where.")
        self.parameter_owner = keywords.get("name") or target
        self._target, self._past, self._into = target, past, into or f"{self._trait or owner}_ago"
        self._copy = f"{owner}.{self._into}" if self._trait else self._into
        delay = replace(self._parameters["delay"], name=f"{self.parameter_owner}.delay")
        self._longest = checked(delay, delay.value, {}).value * DAY
        if longest is not None:
            self._longest = seconds(longest, f"{self.name}'s longest")
            most = self._longest / DAY * (1 + 1e-14)
            self._parameters["delay"] = replace(self._parameters["delay"], high=most)
        #: The model's step, and the length of the ring: the present, and the steps before it.
        self._dt, self._slots = 0.0, 1

    def _for_step(self, dt: float) -> Self:
        if dt == self._dt or not dt:
            return self
        if (steps := self._longest / dt) > _MOST_STEPS:
            raise ModelError(f"{self.name} would keep {steps:,.0f} steps. Take longer steps.")
        sized = copy.copy(self)
        sized._dt, sized._slots = dt, int(np.ceil(steps - _ROUNDING)) + 1
        return sized

    def _source(self, state: State) -> Any:
        item = self.find_in_state(state, self.subject, Species, *[Field] * (not self._trait))
        if isinstance(item, Species) and self._trait not in item.traits:
            hint = suggest(self._target, [f"{item.name}.{name}" for name in item.traits])
            number = f"For a head count, have a rule set a field to world.{item.name}.total."
            remedy = "If a process adds it, list that first." if self._trait else number
            raise ModelError(f"{self.name} needs a field or SPECIES.TRAIT. {hint} {remedy}")
        source = item.traits[self._trait] if self._trait else item
        if source.size:
            raise ModelError(f"{self.name} needs one number of {self._target}, not a vector.")
        return source

    def declare_state(self, state: State) -> AddedState:
        source, doc = self._source(state), f"{self._target} some time ago"
        if not self._trait:
            return AddedState(fields=[replace(source, name=self._into, doc=doc)])
        ago = replace(source, inherit=False, doc=doc) if source.kind is float else Trait(doc=doc)
        ring = Trait(size=self._slots + 1, doc=f"what {self.name} keeps, in no fixed order")
        return AddedState(traits={self._into: ago, f"{self._into}_kept": ring, IS_NEW: NEWNESS})

    def declare_use(self, state: State, grid: Grid | None) -> Declaration:
        source, names = self._source(state), [self._copy, f"{self._copy}_kept"]
        form: dict[str, Any]
        if self._trait:
            traits = self.find_in_state(state, self.subject, Species).traits
            ago, ring = traits[self._into], traits[f"{self._into}_kept"]
            is_fit, form = ring.size == self._slots + 1, {"rows": self.subject}
        else:
            ago, cells = state[self._into], grid.size if grid and source.per == "cell" else 1
            is_fit = isinstance(ago, Field) and ago.per == source.per
            form = {"memory": {"past": ((self._slots + 1, cells), "float64")}}
            names.pop()
        if self._copy == self._target or ago.size or not is_fit:
            raise ModelError(
                f"{self.name} cannot keep its copy in {self._copy}. Give another into=."
            )
        self._before(source)
        reads = [self.subject, self._target, *names]
        return self._declaration(state, grid, reads, names, readable={}, acts_at_start=True, **form)

    def _before(self, source: Field | Trait) -> tuple[np.ndarray, np.ndarray]:
        """For each step back from its first, the value is `given + own * first value`."""
        back = np.arange(self._slots) * self._dt
        if self._past is None:
            return 0 * back, np.ones(self._slots)
        name, unit = f"{self.name}'s past", parse_unit(source.unit)
        declared = Parameter(unit.text, f"value of {self._target}", name=name)
        declared = replace(declared, low=source.low, high=source.high)
        if np.ndim(self._past) or (isinstance(self._past, Mapping) and not self._past):
            raise ModelError(f"{name} is one value, or a dict such as {{'14 day': 948}}.")
        past = self._past if isinstance(self._past, Mapping) else {"1e-9 s": self._past}
        points = [
            (seconds(ago, f"A time in {name}"), unit.to_si(checked(declared, value, {}).value))
            for ago, value in past.items()
        ]
        times, values = zip(*sorted(points), strict=True)
        return np.interp(back, [0, *times], [0, *values]), np.interp(back, [0, times[0]], [1, 0])

    def _acts_first(self, model: Model) -> bool:
        changers = (name for name, own in model._declarations.items() if self._target in own.writes)
        return any(_acts_within_steps(model, name, is_reader=False) for name in changers)

    def _centring(self, model: Model) -> float:
        """The steps by which the delay is shortened, for readers that act all through a step."""
        readers, is_first, is_early = [], self._acts_first(model), True
        for process in model.processes:
            name, writes = process.name, model._declarations[process.name].writes
            is_early &= name != self.name
            is_used = name != self.name and self._copy in reads_of(model, process) | writes
            if not is_used or (f"{self._copy}_kept" in writes and not isinstance(process, Delay)):
                continue  # as for `Regroup`, which averages every trait
            if self._copy in writes:
                raise ModelError(f"{name} sets {self._copy}, as {self.name} does. Use into=.")
            if process.when not in ("start", "birth"):
                if is_early and not is_first:
                    raise ModelError(f"{name} reads {self._copy}, so list {self.name} before it.")
                readers.append(name)
        within = [name for name in readers if _acts_within_steps(model, name, is_reader=True)]
        for name in (name for name in readers if is_first and within and name not in within):
            raise ModelError(
                f"{name} needs {self._copy} for the beginning of a step, and {within[0]} for its "
                "middle. Give one of them a Delay of its own, with name= and into=."
            )
        return 0.5 if is_first and within else 0.0

    def check_in_model(self, model: Model, end: float) -> None:
        delay = model.parameters[model._keywords[self.name]["delay"]]
        self._check(np.array(delay.value * DAY), self._centring(model))

    def _check(self, delays: np.ndarray, centring: float) -> None:
        if delays.max() > self._longest + _ROUNDING * self._dt:
            raise ModelError(
                f"{self.name} keeps {self._longest / DAY:g} days of {self._target}, which is less "
                "than its delay. Give it a longer `longest`."
            )
        if centring and delays.min() < (_FEWEST_STEPS - _ROUNDING) * self._dt:
            raise ModelError(
                f"{self._copy} is read within a step, by a rate law or the like, so {self.name} "
                f"needs a delay of {_FEWEST_STEPS} steps or more. Shorten the model's step. For "
                "time that is discrete, read it in a rule, or give the model discrete=True."
            )

    def _keeps_bounds(self, batch: Batch) -> bool:
        return True

    def _bind(self, batch: Batch) -> Launch:
        delays, centring = self._value(batch, "delay"), self._centring(batch.model)
        self._check(delays, centring)
        if self._trait:
            table = batch.tables[self.subject]
            line, kind, _ = table.columns[self._trait]
            values = table.storage(self._trait) if kind is float else table.words[line]
            ago, ring = table.storage(self._into), table.storage(f"{self._into}_kept")
            starts, stride, skip = table.starts, table.capacity, 0
        else:
            values, ago = batch.fields[self.subject], batch.fields[self._into]
            ring, stride = batch.memories[f"{self.name}/past"], values.shape[1]
            starts, skip = np.arange(batch.size + 1) * stride, self._slots * stride
        given, own = self._before(self._source(batch.model.state))
        kernel = bind(
            _delay,
            worlds=batch.size,
            starts=starts,
            failed=batch.failed,
            clock=batch.clock,
            step=batch.driver.step,
            delays=delays,
            per_second=1 / self._dt,
            centring=centring,
            slots=self._slots,
            values=values,
            ago=ago,
            ring=ring,
            stride=stride,
            skip=skip,
            given=given,
            own=own,
        )
        return Launch(kernel, starts)


def _acts_within_steps(model: Model, name: str, *, is_reader: bool) -> bool:
    """A series does not count, since a step has one value of it. A date begins a daily step."""
    declared, schedule = model._declarations[name], model._schedules[name]
    is_dated = schedule.is_dated and not (is_reader and model._steps.dt <= DAY)
    is_continuous = declared.is_continuous and declared.coupling != "series"
    return not model.discrete and (is_dated or (is_continuous and not schedule.is_pulse))


def _delay(k: Any, first: int, last: int) -> int:
    """Step n has the slot n % slots. One more slot holds the share of a ring that has been filled,
    which is between 0 and 1 where `Regroup` has averaged an old record with a new one."""
    slots, newest = k.slots, k.step[0] % k.slots
    for w in worlds_of(k, first, last):
        if k.failed[w]:
            continue
        lag = k.delays[w] * k.per_second - k.centring
        near = min(int(lag + _ROUNDING), slots - 1)
        far, part = min(near + 1, slots - 1), lag - near if lag - near > _ROUNDING else 0.0
        for row in rows_of(k, w, first, last):
            place, now = row + w * k.skip, k.values[row] * 1.0
            missing = 1 - k.ring[place + slots * k.stride]
            if k.clock[1] == 0:  # at the start or at a birth, when nothing is noted yet
                if missing == 1:
                    a, b = k.given[near] + k.own[near] * now, k.given[far] + k.own[far] * now
                    k.ago[row] = a + part * (b - a)
                continue
            for back in range(slots if missing > 0 else 0):
                slot = newest - back + slots * (back > newest)
                k.ring[place + slot * k.stride] += missing * (k.given[back] + k.own[back] * now)
                k.ring[place + slots * k.stride] = 1
            k.ring[place + newest * k.stride] = now
            a = k.ring[place + (newest - near + slots * (near > newest)) * k.stride]
            b = k.ring[place + (newest - far + slots * (far > newest)) * k.stride]
            k.ago[row] = a + part * (b - a)
    return 0
