"""The choices that are open to a person, their scores, and the logit choice among them.

There are three decisions, named in `DECISIONS`:

- "reflect": which insight to draw from a memory.
- "plan": how and where to spend the day's free hours.
- "talk": what to tell the partner. Pairs form in one step and speak in the next.

All weights are chosen.
"""

import math
from typing import Any, Literal

from supersim.compiler import jitable, outlined
from supersim.people import _terms as terms
from supersim.people._memory_stream import find_memory, memory_at, retrieval, theme_of
from supersim.people._terms import uniform
from supersim.people._ties import trust_in

Decision = Literal["reflect", "plan", "talk"]
DECISIONS: tuple[Decision, ...] = ("reflect", "plan", "talk")
#: Their numbers, for kernels.
REFLECTING, PLANNING, TALKING = range(3)
KINDS = {
    "reflect": ("fond", "eager", "wary", "scarce"),
    "plan": ("stay in", "go out", "work late", "visit", "attend"),
    "talk": ("small talk", "news", "breach", "scarce"),
}
#: The kind of choice that each kind of memory or insight gives.
OF_MEMORY = {
    "reflect": dict(enumerate(KINDS["reflect"], terms.FOND)),
    "plan": {terms.FOND: "visit", terms.NEWS: "attend"},
    "talk": {terms.NEWS: "news", terms.BREACH: "breach", terms.SCARCE: "scarce"},
}


@jitable
def insight_from(kind: int) -> int:
    """The kind of insight that a kind of memory is evidence for, or 0."""
    if kind == terms.TALKED or kind == terms.TRADED:
        return terms.FOND
    if kind == terms.BREACH:
        return terms.WARY
    if kind == terms.POOR:
        return terms.SCARCE
    return terms.EAGER if kind == terms.NEWS else 0


@outlined
def _insight_score(f: Any, row: int, choice: int, now: int) -> float:
    """The evidence's retrieval, with a bias for what this person is apt to conclude."""
    if not 0 <= choice - terms.FROM_MEMORY < f.memories:
        return terms.CLOSED
    i = memory_at(f, row, choice - terms.FROM_MEMORY)
    insight, about = insight_from(f.memory_kind[i]), f.memory_about[i]
    if insight == 0 or (insight == terms.EAGER and f.memory_ends[i] <= now):
        return terms.CLOSED
    if insight != terms.SCARCE and find_memory(f, row, insight, about, f.memory_topic[i]) >= 0:
        return terms.CLOSED
    if insight == terms.FOND:
        bias = trust_in(f, row, about)
    else:
        bias = f.openness[row] / 2 if insight == terms.EAGER else f.neuroticism[row]
    return retrieval(f, i, now, about, theme_of(insight)) + bias


@outlined
def _outing_score(f: Any, row: int, choice: int, now: int) -> float:
    """The appeal of a way to spend today's free hours."""
    outgoing = f.extraversion[row]
    if choice == terms.STAY_IN:
        return 1.1 - outgoing + 0.3 * f.neuroticism[row] + 0.2 * f.fatigue[row]
    if choice == terms.GO_OUT:
        return 0.1 + outgoing + 0.4 * f.loneliness[row]
    if choice == terms.WORK_LATE:
        return f.conscientiousness[row] - 0.1
    if not 0 <= choice - terms.FROM_MEMORY < f.memories:
        return terms.CLOSED
    i = memory_at(f, row, choice - terms.FROM_MEMORY)
    kind, about = f.memory_kind[i], f.memory_about[i]
    if kind == terms.FOND:
        return 0.5 * trust_in(f, row, about) + 0.4 * f.agreeableness[row] + 0.3 * f.loneliness[row]
    tonight = (now // terms.DAY + 1) * terms.DAY
    if kind != terms.NEWS or f.memory_ends[i] <= now or f.memory_begins[i] >= tonight:
        return terms.CLOSED
    if about == f.id[row]:
        return 5.0  # a host all but surely comes
    is_eager = find_memory(f, row, terms.EAGER, about, f.memory_topic[i]) >= 0
    liking = 0.6 * outgoing + 0.2 * f.openness[row] + 0.5 * trust_in(f, row, about)
    return liking + 0.04 * f.memory_importance[i] + 0.2 * is_eager


@outlined
def _telling_score(f: Any, row: int, choice: int, now: int, small_talk: float) -> float:
    """News of oneself scores highest. Nobody tells a thing to its source or its subject."""
    if choice == terms.SMALL_TALK:
        return small_talk
    if not 0 <= choice - terms.FROM_MEMORY < f.memories:
        return terms.CLOSED
    i = memory_at(f, row, choice - terms.FROM_MEMORY)
    kind = f.memory_kind[i]
    if kind != terms.NEWS and kind != terms.BREACH and kind != terms.SCARCE:
        return terms.CLOSED
    is_over = 0 < f.memory_ends[i] <= now
    if is_over or f.memory_source[i] == f.partner[row] or f.memory_about[i] == f.partner[row]:
        return terms.CLOSED
    return retrieval(f, i, now, f.id[row], theme_of(kind))


@jitable
def basis_of(f: Any, i: int, decision: int) -> int:
    """The key in `OF_MEMORY` of the choice that a memory gives."""
    return insight_from(f.memory_kind[i]) if decision == REFLECTING else f.memory_kind[i]


@jitable
def score_of(f: Any, row: int, decision: int, choice: int, now: int, small_talk: float) -> float:
    if decision == REFLECTING:
        return _insight_score(f, row, choice, now)
    if decision == PLANNING:
        return _outing_score(f, row, choice, now)
    return _telling_score(f, row, choice, now, small_talk)


@outlined
def decide(f: Any, row: int, decision: int, now: int, scale: float, small_talk: float) -> int:
    """The choice that was made for them if it is open, or else their own. 0 if none is open."""
    best, highest, options = 0, terms.CLOSED, terms.FROM_MEMORY + f.memories
    given = (f.chosen_insight[row], f.chosen_plan[row], f.chosen_telling[row])[decision]
    skipped = (0, options, 3)[decision]  # random numbers that the process uses for other things
    for choice in range(1, options):
        score = score_of(f, row, decision, choice, now, small_talk)
        if score > terms.CLOSED:
            if choice == given:
                return choice
            score -= scale * math.log(-math.log(uniform(f, row, skipped + choice)))
            if score > highest:
                best, highest = choice, score
    return best
