"""Seeing others, and conversation. All weights are chosen."""

import math
from typing import Any

from supersim.compiler import jitable
from supersim.engine.backends import Operation
from supersim.engine.state import Batch, index
from supersim.people import _terms as terms
from supersim.people._choices import TALKING, decide
from supersim.people._memory_stream import memory_at, remember, witness
from supersim.people._terms import moment, uniform
from supersim.people._ties import drop_dead_ties, meet, partner_of, shift_trust, trust_in
from supersim.people._traits import (
    PERSONALITY,
    STREAM,
    TIES,
    PeopleProcess,
    chosen_value,
)

_SIGHTING_RATE = 1 / terms.HOUR
_WHIM = 0.3  # the scale of the logit choice of what to tell
_LEAST_TRUST = 0.2  # to be believed


class Talk(PeopleProcess):
    """Those who are awake in one cell see each other, and talk in pairs.

    A person starts a conversation at the rate 2 * extraversion * `talkativeness` when out for
    company, and at a quarter of that elsewhere. It ends in the next step, so a step holds at most
    one. Each of the two makes small talk, or tells a memory that they retrieve: news, a breach, or
    that the stock is overused. The listener keeps it, with the teller as its source, unless they
    distrust the teller. The two become tied and less lonely. Trust moves toward the other's
    agreeableness and likeness of mind, and each one's norm toward the other's, by their trust.
    """

    talkativeness = chosen_value("1/hour", "conversations begun in company", 1, low=0)
    small_talk = chosen_value("1", "score of small talk, against a memory's retrieval", 2.5)
    persuasion = chosen_value("1", "share of a gap in norms that trust closes", 0.2, low=0, high=1)
    _reads = (*PERSONALITY, "activity", "home", "chosen_plan")
    _writes = (*STREAM, *TIES, "partner", "loneliness", "norm", "plan_day", "chosen_telling")

    def _bind(self, batch: Batch) -> Operation:
        cells, ids = index(batch, self.subject, "cell"), index(batch, self.subject, "id")
        kernel = self._kernel(
            _talk,
            batch,
            cells=batch.grid.size,
            order=cells.members["order"],
            edges=cells.members["edges"],
            rows=ids.members["rows"],
            awake=batch.scratch("awake", batch.tables[self.subject].capacity, "int64"),
        )
        return [cells.updating(batch), ids.updating(batch), kernel]


def _talk(k: Any, first: int, last: int) -> int:
    f = k.people
    now = moment(f.clock[0], f.clock[1])
    for w in range(f.worlds):
        if f.failed[w]:
            continue
        for row in range(f.starts[w], f.starts[w + 1]):
            drop_dead_ties(f, k.rows, w, row)
            other = partner_of(f, k.rows, w, row)
            if other > row:
                _converse(f, row, other, now, k.small_talk[w], k.persuasion[w])
            f.partner[row] = f.chosen_telling[row] = 0
        for cell in range(w * k.cells, (w + 1) * k.cells):
            if k.edges[cell + 1] - k.edges[cell] > 1:
                _pair_up(k, w, cell, now)
    return 0


@jitable
def _pair_up(k: Any, w: int, cell: int, now: int) -> None:
    f, n, dt = k.people, 0, k.people.clock[1]
    for place in range(k.edges[cell], k.edges[cell + 1]):
        row = int(k.order[place])
        if f.activity[row] != terms.SLEEP:  # shuffled, so that no row speaks first
            swap = int(uniform(f, row, 0) * (n + 1))
            k.awake[n] = k.awake[swap]
            k.awake[swap] = row
            n += 1
    if n < 2:
        return
    for place in range(n):
        row = k.awake[place]
        other = k.awake[(place + 1 + int(uniform(f, row, 1) * (n - 1))) % n]
        rate = 2 * f.extraversion[row] * k.talkativeness[w]
        rate *= 1.0 if f.activity[row] >= terms.MINGLE else 0.25
        is_free = f.partner[row] == 0 and f.partner[other] == 0
        if is_free and uniform(f, row, 2) < -math.expm1(-rate * dt):
            f.partner[row], f.partner[other] = f.id[other], f.id[row]
        elif uniform(f, row, 3) < -math.expm1(-_SIGHTING_RATE * dt):
            witness(f, row, terms.SAW, f.id[other], 1, now, cell - w * k.cells)


@jitable
def _converse(f: Any, one: int, two: int, now: int, small_talk: float, persuasion: float) -> None:
    # Both choose before either hears, so that it does not matter who is `one`.
    for row in (one, two):
        f.chosen_telling[row] = decide(f, row, TALKING, now, _WHIM, small_talk)
    gap = f.norm[two] - f.norm[one]
    likeness = 1 - (abs(gap) + abs(f.openness[one] - f.openness[two])) / 2
    for row in (one, two):
        teller = one + two - row
        meet(f, row, f.id[teller])
        trust = trust_in(f, row, f.id[teller])
        if f.chosen_telling[teller] >= terms.FROM_MEMORY and trust >= _LEAST_TRUST:
            told = memory_at(f, teller, f.chosen_telling[teller] - terms.FROM_MEMORY)
            _hear(f, row, told, f.id[teller], trust, now)
        witness(f, row, terms.TALKED, f.id[teller], 3, now, f.home[teller])
        moved = f.norm[row] + persuasion * trust * (gap if row == one else -gap)
        f.norm[row] = min(1.0, max(0.0, moved))
        shift_trust(f, row, f.id[teller], (f.agreeableness[teller] + likeness) / 2, 0.2)
        f.loneliness[row] *= 0.6


@jitable
def _hear(f: Any, row: int, told: int, teller: int, trust: float, now: int) -> None:
    kind, about, topic = f.memory_kind[told], f.memory_about[told], f.memory_topic[told]
    f.memory_recalled[told] = now
    importance, place = f.memory_importance[told], f.memory_place[told]
    i = remember(f, row, kind, about, topic, teller, importance, now, place)
    if i < 0:
        return
    f.memory_begins[i], f.memory_ends[i] = f.memory_begins[told], f.memory_ends[told]
    if kind == terms.BREACH:
        shift_trust(f, row, about, 0.0, 0.3 * trust)
    elif kind == terms.SCARCE:
        f.norm[row] += 0.2 * trust * (1 - f.norm[row])
    elif f.memory_ends[i] > now and f.memory_begins[i] // terms.DAY <= now // terms.DAY:
        f.plan_day[row] = 0
