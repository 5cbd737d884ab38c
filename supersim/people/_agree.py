"""Those who share a stock make a rule, keep or break it, and enforce it themselves."""

import math
from typing import Any

from supersim import Field, Grid, ModelError, Parameter, Trait
from supersim.compiler import Kernel, floor, jitable
from supersim.core.model import AddedState, Declaration, State
from supersim.core.units import DAY
from supersim.engine.state import Batch
from supersim.people import _terms as terms
from supersim.people._gather import need_gatherers
from supersim.people._memory_stream import witness
from supersim.people._terms import moment, uniform
from supersim.people._ties import shift_trust
from supersim.people._traits import PERSONALITY, STREAM, TIES, PeopleProcess, chosen_value

_YEAR = 365.25 * DAY  # over which inspections are remembered
_LEAST_LIMIT = 0.01
_CATCH = ("effort", "catch", "best_catch", "margin")
_TRAITS = {
    "is_breaching": Trait(kind=bool, doc="whether they are breaking the agreement"),
    "risk": Trait("1/year", low=0, doc="how often they have lately been inspected"),
    "offences": Trait(kind=int, doc="times that they have been fined"),
}


class Agree(PeopleProcess):
    """Harvesters vote on a limit to effort, weigh breaking it, inspect each other, and fine.

    At each meeting a limit holds if most have a norm above a half. It is the median proposal. Each
    proposes less effort if their own catch is below `aim` of their best, and more if above, and the
    anxious aim higher. The field SPECIES_limit holds it, and is 1 when there is no agreement.

    A person breaks the limit when the profit of the extra effort exceeds the fine times the rate at
    which they have lately been inspected, plus `guilt` * 2 * conscientiousness * norm. Each
    inspects random others at `monitoring` * norm, at their own cost. An offender pays the
    inspector, up to three times the fine for a third offence. The inspector loses trust in them,
    and may tell others.
    """

    meeting = chosen_value("day", "time between meetings", 91, above=0)
    aim = chosen_value(
        "1", "share of their best catch that people want back", 0.55, above=0, high=1
    )
    reform = chosen_value("1/year", "speed at which proposals follow the catch", 0.6, low=0)
    monitoring = chosen_value("1/year", "inspections by one who holds the norm fully", 12, low=0)
    fine = Parameter("1", "money paid for a first offence", low=0)
    inspection_cost = chosen_value("1", "money that an inspection costs its maker", 0, low=0)
    guilt = chosen_value("1/day", "money's worth of a bad conscience", 0, low=0)
    _reads = (*PERSONALITY, *TIES, *_CATCH, "norm", "chosen_telling", "chosen_plan")
    _writes = (*_TRAITS, "allowance", "money", "trust", *STREAM)

    @property
    def _limit(self) -> str:
        return f"{self.subject}_limit"

    def declare_state(self, state: State) -> AddedState:
        need_gatherers(self, state)
        limit = Field(self._limit, initial=1, high=1, per="world", doc="agreed limit to effort")
        return AddedState([limit], _TRAITS)

    def declare_use(self, state: State, grid: Grid | None) -> Declaration:
        if self._scalar(state, self._limit).per != "world":
            raise ModelError(f"{self.name} needs {self._limit} as a field with per='world'.")
        return self._declare(state, grid, self._limit)

    def _bind(self, batch: Batch) -> Kernel:
        limit = batch.fields[self._limit].reshape(-1)
        members = batch.scratch("members", batch.tables[self.subject].capacity, "int64")
        traits = (*_TRAITS, *_CATCH, "allowance", "money")
        return self._kernel(_govern, batch, *traits, limit=limit, members=members)


def _govern(k: Any, first: int, last: int) -> int:
    f, time, dt = k.people, k.people.clock[0], k.people.clock[1]
    now = moment(time, dt)
    for w in range(f.worlds):
        n = 0
        for row in range(f.starts[w], f.starts[w + 1]):
            if k.best_catch[row] > 0:
                k.members[n] = row
                n += 1
        if f.failed[w] or n == 0:
            continue
        meetings = floor((time + dt) / k.meeting[w]) - floor(time / k.meeting[w])
        if meetings > 0:
            _vote(k, w, n, meetings * k.meeting[w], now)
        for place in range(n):
            _decide_breach(k, w, k.members[place])
        if k.limit[w] < 1 and n > 1:
            for place in range(n):
                _inspect(k, w, place, n, now)
    return 0


@jitable
def _vote(k: Any, w: int, n: int, since: float, now: int) -> None:
    f, in_favour, usual = k.people, 0, 0.0
    for place in range(n):
        in_favour += f.norm[k.members[place]] > 0.5
        usual += k.effort[k.members[place]] / n
    if 2 * in_favour <= n:
        k.limit[w] = 1.0
        return
    # The median of the changes wanted, by bisection, since a kernel cannot sort.
    low, high = -1.0, 1.0
    for _ in range(30):
        middle, above = (low + high) / 2, 0
        for place in range(n):
            row = k.members[place]
            wanted = k.aim[w] * (0.8 + 0.4 * f.neuroticism[row]) * k.best_catch[row]
            above += k.catch[row] / wanted - 1 > middle
        low, high = (middle, high) if 2 * above > n else (low, middle)
    before = k.limit[w] if k.limit[w] < 1 else usual
    k.limit[w] = min(1.0, max(_LEAST_LIMIT, before * math.exp(k.reform[w] * since * low)))
    for place in range(n):
        witness(f, k.members[place], terms.AGREED, 0, 5, now, 0)


@jitable
def _fine(k: Any, w: int, row: int) -> float:
    return k.fine[w] * min(3, 1 + k.offences[row])


@jitable
def _decide_breach(k: Any, w: int, row: int) -> None:
    f = k.people
    gain = max(0.0, k.effort[row] - k.limit[w]) * k.margin[row]
    conscience = 2 * k.guilt[w] * f.conscientiousness[row] * f.norm[row]
    k.is_breaching[row] = gain > k.risk[row] * _fine(k, w, row) + conscience
    k.allowance[row] = 1.0 if k.is_breaching[row] else k.limit[w]
    k.risk[row] *= math.exp(-f.clock[1] / _YEAR)


@jitable
def _inspect(k: Any, w: int, place: int, n: int, now: int) -> None:
    """Inspections are placed in time, so that their number does not depend on the step."""
    f, row, draw = k.people, k.members[place], 0
    due = k.monitoring[w] * f.norm[row] * f.clock[1] + math.log(uniform(f, row, 0))
    while due > 0:
        draw += 2
        other = k.members[(place + 1 + int(uniform(f, row, draw - 1) * (n - 1))) % n]
        due += math.log(uniform(f, row, draw))
        k.money[row] -= k.inspection_cost[w]
        k.risk[other] += 1 / _YEAR
        if k.is_breaching[other]:
            k.money[other] -= _fine(k, w, other)
            k.money[row] += _fine(k, w, other)
            k.offences[other] += 1
            shift_trust(f, row, f.id[other], 0.0, 0.5)
            witness(f, row, terms.BREACH, f.id[other], 8, now, 0)
            witness(f, other, terms.FINED, f.id[row], 8, now, 0)
