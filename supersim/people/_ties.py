"""Whom a person knows, and how far they trust each."""

from typing import Any

from supersim.compiler import jitable, outlined


@jitable
def tie_to(f: Any, row: int, other: int) -> int:
    """The index of the tie to an id, or -1."""
    for slot in range(f.most_ties):
        if f.ties[slot * f.capacity + row] == other:
            return slot * f.capacity + row
    return -1


@outlined
def trust_in(f: Any, row: int, other: int) -> float:
    """The agreeable give a stranger more credit."""
    i = tie_to(f, row, other)
    return f.trust[i] if i >= 0 else 0.2 + 0.4 * f.agreeableness[row]


@outlined
def meet(f: Any, row: int, other: int) -> None:
    """Come to know someone. One who knows all that they can gives up the least trusted."""
    if tie_to(f, row, other) >= 0:
        return
    i = tie_to(f, row, 0)
    if i >= 0:
        f.tie_count[row] += 1
    else:
        i = row
        for slot in range(f.most_ties):
            if f.trust[slot * f.capacity + row] < f.trust[i]:
                i = slot * f.capacity + row
    f.trust[i] = trust_in(f, row, other)
    f.ties[i] = other


@outlined
def shift_trust(f: Any, row: int, other: int, toward: float, share: float) -> None:
    """Hearing of a stranger makes no tie."""
    i = tie_to(f, row, other)
    if i >= 0:
        f.trust[i] += share * (toward - f.trust[i])


@jitable
def _row_of(f: Any, rows: Any, w: int, person: int) -> int:
    """Or -1, if nobody has that id. `rows` is the index by id."""
    start, size = f.starts[w], 2 * (f.starts[w + 1] - f.starts[w])
    slot = (person >> 1) % size
    while rows[2 * start + slot] >= 0:
        other = start + rows[2 * start + slot]
        if f.id[other] == person:
            return other
        slot = slot + 1 if slot + 1 < size else 0
    return -1


@jitable
def partner_of(f: Any, rows: Any, w: int, row: int) -> int:
    """The row of the one who is talking with this one, or -1."""
    other = _row_of(f, rows, w, f.partner[row]) if f.partner[row] > 0 else -1
    return other if other >= 0 and f.partner[other] == f.id[row] else -1


@jitable
def drop_dead_ties(f: Any, rows: Any, w: int, row: int) -> None:
    """A tie ends with the other's death. The memories stay."""
    for slot in range(f.most_ties):
        i = slot * f.capacity + row
        if f.ties[i] > 0 and _row_of(f, rows, w, f.ties[i]) < 0:
            f.ties[i], f.trust[i] = 0, 0.0
            f.tie_count[row] -= 1
