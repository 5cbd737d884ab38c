"""The bounded stream of memories, and retrieval by recency, importance and relevance.

The three terms and the decay are those of Park et al. (2023). Relevance is a match of person and
theme, where theirs is the likeness of two sentences. `f` is the view of `people_view`, and `i` the
index of one memory in it.
"""

import math
from typing import Any

from supersim.compiler import jitable, outlined
from supersim.people import _terms as terms

_DECAY = -math.log(0.995) / terms.HOUR


@jitable
def memory_at(f: Any, row: int, slot: int) -> int:
    return slot * f.capacity + row


@jitable
def theme_of(kind: int) -> int:
    if kind == terms.NEWS or kind == terms.EAGER:
        return terms.AFFAIRS
    if kind <= terms.TRADED or kind == terms.FOND:
        return terms.COMPANY
    return terms.LIVELIHOOD


@jitable
def salience(f: Any, i: int, now: int) -> float:
    """Recency plus importance, each from 0 to 1."""
    return math.exp(-_DECAY * max(0, now - f.memory_recalled[i])) + f.memory_importance[i] / 10


@jitable
def retrieval(f: Any, i: int, now: int, person: int, theme: int) -> float:
    """The retrieval score of a memory, for a query about this person and this theme."""
    matches = int(f.memory_about[i] == person) + int(theme_of(f.memory_kind[i]) == theme)
    return salience(f, i, now) + matches / 2


@outlined
def find_memory(f: Any, row: int, kind: int, about: int, topic: int) -> int:
    """The index of that memory, or -1."""
    for slot in range(f.memories):
        i = memory_at(f, row, slot)
        if f.memory_kind[i] == kind and f.memory_about[i] == about and f.memory_topic[i] == topic:
            return i
    return -1


@outlined
def remember(
    f: Any,
    row: int,
    kind: int,
    about: int,
    topic: int,
    source: int,
    importance: int,
    now: int,
    place: int,
) -> int:
    """Returns the index of the new memory, or -1 if it only refreshed one that was held."""
    i = find_memory(f, row, kind, about, topic)
    if kind < terms.FOND and (i < 0 or source == f.id[row]):
        f.unreflected[row] += importance
    if i >= 0:
        f.memory_recalled[i] = now
        return -1
    weakest = math.inf
    for slot in range(f.memories):
        # A pending choice refers to a memory by its slot, so that slot must not be reused.
        choice, other = terms.FROM_MEMORY + slot, memory_at(f, row, slot)
        if choice != f.chosen_telling[row] and choice != f.chosen_plan[row]:
            strength = salience(f, other, now) if f.memory_kind[other] else -1.0
            if strength < weakest:
                i, weakest = other, strength
    f.memory_kind[i], f.memory_about[i], f.memory_topic[i] = kind, about, topic
    f.memory_source[i], f.memory_importance[i] = source, importance
    f.memory_time[i] = f.memory_recalled[i] = now
    f.memory_place[i], f.memory_begins[i], f.memory_ends[i] = place, 0, 0
    return i


@jitable
def witness(f: Any, row: int, kind: int, about: int, importance: int, now: int, place: int) -> None:
    """Remember at first hand."""
    remember(f, row, kind, about, 0, f.id[row], importance, now, place)
