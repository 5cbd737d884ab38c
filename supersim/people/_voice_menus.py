"""The choices that are put to a voice, as numbers, for many people at once."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from supersim.compiler import Kernel, bind
from supersim.engine.state import Batch
from supersim.people import _terms as terms
from supersim.people._choices import DECISIONS, KINDS, OF_MEMORY, Decision, basis_of, score_of
from supersim.people._memory_stream import memory_at
from supersim.people._talk import Talk
from supersim.people._terms import moment
from supersim.people._ties import trust_in
from supersim.people._traits import NEEDS, PERSONALITY, people_view

ALL_KINDS = tuple(f"{decision}: {kind}" for decision in DECISIONS for kind in KINDS[decision])
_OWN = (*PERSONALITY, *NEEDS, "norm")
_OF_A_CHOICE = ("lag behind the favourite", "trust", "importance", "age", "is about oneself")
#: What a student is told of each choice. All lie within a few units of zero.
INPUTS = (*ALL_KINDS, *_OF_A_CHOICE, *_OWN)
_OF_A_KIND = 3  # chosen: a long list is slow to read, and a small model loses its place in it
LONGEST = _OF_A_KIND * max(map(len, KINDS.values()))


@dataclass(frozen=True)
class Menus:
    """A line for each person who has more than one choice. A code of 0 is an empty place."""

    rows: np.ndarray
    codes: np.ndarray
    inputs: np.ndarray


def menus(batch: Batch, species: str, rows: np.ndarray, decision: Decision) -> Menus:
    """For each of these people, the default mind's best few choices of each kind."""
    table, lines = batch.tables[species], np.arange(len(rows))[:, None]
    scores, trust, memory_kinds = _scored(batch, species, rows, decision)

    def by_code(part: str) -> np.ndarray:
        values = np.zeros(scores.shape, np.int64)
        values[:, terms.FROM_MEMORY :] = table[f"memory_{part}"][rows]
        return values

    kinds = np.full(scores.shape, -1)
    kinds[:, 1 : terms.FROM_MEMORY] = np.arange(terms.FROM_MEMORY - 1)
    for memory_kind, kind in OF_MEMORY[decision].items():
        kinds[memory_kinds == memory_kind] = KINDS[decision].index(kind)
    # Several memories may give the same choice, and scarcity is about nobody.
    about, topic = by_code("about") * (memory_kinds != terms.SCARCE), by_code("topic")
    codes = np.zeros((len(rows), LONGEST), np.int64)
    for number in range(len(KINDS[decision])):
        left = np.where(kinds == number, scores, terms.CLOSED)
        for place in range(number * _OF_A_KIND, (number + 1) * _OF_A_KIND):
            if left.max() <= terms.CLOSED:
                break
            best = left.argmax(1)[:, None]
            codes[:, place] = (best * (left[lines, best] > terms.CLOSED))[:, 0]
            left[(about == about[lines, best]) & (topic == topic[lines, best])] = terms.CLOSED

    now = moment(batch.clock[0], batch.clock[1])
    importance = by_code("importance")[lines, codes]
    days = (now - by_code("time")[lines, codes]).clip(0) / terms.DAY
    inputs = np.zeros((*codes.shape, len(INPUTS)), np.float32)
    first = ALL_KINDS.index(f"{decision}: {KINDS[decision][0]}")
    inputs[lines, np.arange(LONGEST), first + kinds[lines, codes].clip(0)] = 1
    columns = (
        (scores.max(1, keepdims=True) - scores[lines, codes]).clip(0, 3),
        trust[lines, codes],
        importance / 10,
        -np.expm1(-days) * (codes >= terms.FROM_MEMORY),
        about[lines, codes] == table["id"][rows, None],
        *(2 * table[name][rows, None] - 1 for name in _OWN),
    )
    for place, values in enumerate(columns, len(ALL_KINDS)):
        inputs[..., place] = values
    has_choice = np.count_nonzero(codes, axis=1) > 1
    return Menus(rows[has_choice], codes[has_choice], inputs[has_choice])


def _scored(batch: Batch, species: str, rows: np.ndarray, decision: Decision) -> list[np.ndarray]:
    """By person and code: the default mind's score, trust in its subject, and its memory's kind."""
    kernel, space = batch.bound(("menus", species), partial(_bind_scoring, species))
    own = (p for p in batch.model.processes if p.subject == species)
    if talk := next((p for p in own if isinstance(p, Talk)), None):
        worlds = batch.tables[species].worlds()[rows]
        space["small_talk"][: len(rows)] = talk._value(batch, "small_talk")[worlds, 0]
    space["job"][:2], space["rows"][: len(rows)] = (len(rows), DECISIONS.index(decision)), rows
    kernel()
    width = terms.FROM_MEMORY + batch.tables[species]["memory_kind"].shape[1]
    size = len(rows) * width
    return [space[name][:size].reshape(-1, width) for name in ("scores", "trust", "kinds")]


def _bind_scoring(species: str, batch: Batch) -> tuple[Kernel, dict[str, np.ndarray]]:
    table = batch.tables[species]
    cells = table.capacity * (terms.FROM_MEMORY + table["memory_kind"].shape[1])
    sizes = {
        "job": (2, "int64"),
        "rows": (table.capacity, "int64"),
        "small_talk": (table.capacity, "float64"),
        "scores": (cells, "float64"),
        "trust": (cells, "float64"),
        "kinds": (cells, "int64"),
    }
    space = {name: batch.scratch(("menus", name), *size) for name, size in sizes.items()}
    return bind(_score_choices, people=people_view(batch, species), **space), space


def _score_choices(k: Any, first: int, last: int) -> int:
    f, decision = k.people, k.job[1]
    now, width = moment(f.clock[0], f.clock[1]), terms.FROM_MEMORY + f.memories
    for line in range(k.job[0]):
        row = k.rows[line]
        for code in range(width):
            score = score_of(f, row, decision, code, now, k.small_talk[line])
            at = line * width + code
            k.scores[at], k.trust[at], k.kinds[at] = score, 0.0, 0
            if code >= terms.FROM_MEMORY and score > terms.CLOSED:
                i = memory_at(f, row, code - terms.FROM_MEMORY)
                k.trust[at] = trust_in(f, row, f.memory_about[i])
                k.kinds[at] = basis_of(f, i, decision)
    return 0
