"""Cut words into clauses, each with at most one event."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace

from supersim.words._spec import EventSpec
from supersim.words._tokens import Token

#: Events that are done to animals.
COUNTED = ("release", "cull", "remove")
BEINGS, TIMES = ("ANIMAL", "GROUP"), ("MOMENT", "MOMENTS", "RANGE", "UNTIL", "EVERY", "OFTEN")
HEADS = (*BEINGS, "EVENT", "KILL", "EAT", "PLANT", "LAND", "CLIMATE")
_JOINTS = "STOP , and but then with where when while until followed plus".split()


@dataclass
class Clause:
    #: The kinds of the joints before it.
    joints: set[str]
    tokens: list[Token] = field(default_factory=list)
    events: list[EventSpec] = field(default_factory=list)
    #: Whether its verb came before its animal, as in "release five wolves".
    is_order: bool = False
    #: Whether its verb is that of the clause before.
    is_borrowing: bool = False
    #: Whether it is to have no effect, and be listed whole.
    is_dropped: bool = False
    #: The word that ruled its last item out.
    denial: str = ""

    @property
    def shape(self) -> str:
        """Its kinds, with a space on either side of each, for patterns to match."""
        return f" {' '.join(t.kind for t in self.tokens)} "

    def all(self, *kinds: str) -> list[Token]:
        return [t for t in self.tokens if t.kind in kinds and not t.is_used]

    def has(self, *kinds: str) -> bool:
        return any(t.kind in kinds for t in self.tokens)

    def before(self, token: Token) -> list[Token]:
        """Nearest first."""
        return self.tokens[: self.tokens.index(token)][::-1]

    def after(self, token: Token) -> list[Token]:
        return self.tokens[self.tokens.index(token) + 1 :]

    def nearest(self, token: Token, others: list[Token]) -> Token | None:
        here = self.tokens.index(token)
        return min(others, key=lambda t: abs(self.tokens.index(t) - here - 0.1), default=None)

    def mask(self, first: int = 0, last: int | None = None) -> None:
        """Make a run of tokens one unknown noun, so that no part of it can be read alone."""
        run = self.tokens[first:last]
        self.tokens[first:last] = [Token("UNKNOWN", "s", run[0].start, max(t.end for t in run))]

    def drop(self) -> None:
        self.mask()
        self.is_dropped = True


def clauses_of(tokens: list[Token]) -> list[Clause]:
    clauses = [Clause({"STOP"})]
    for token in tokens:
        clause = clauses[-1]
        if token.kind not in _JOINTS:
            if token.kind == "EVENT" and _is_another_event(clause, token):
                clauses.append(clause := Clause(set()))
            clause.tokens.append(token)
        elif clause.tokens:
            clauses.append(Clause({token.kind}))
        else:
            clause.joints.add(token.kind)
    clauses = [clause for clause in clauses if clause.tokens]
    for k in range(len(clauses) - 1, 0, -1):
        if _dates_a_count(clauses[k - 1], clauses[k]):
            clauses[k - 1].tokens += clauses.pop(k).tokens
        else:
            _lend_verb(clauses[k - 1], clauses[k])
    return clauses


def _is_another_event(clause: Clause, token: Token) -> bool:
    """Not so in "a drought comes", "hunters remove ten deer" or "no drought or fire"."""
    return (
        token.value not in COUNTED
        and any(t.value not in (token.value, *COUNTED) for t in clause.all("EVENT"))
        and not clause.shape.removesuffix("a ").endswith((" or ", " NOT "))
    )


def opens_with_time(clause: Clause, following: Clause) -> bool:
    """Whether it is only a time, and that of what follows: "In year 5, ..."."""
    is_opening = clause.joints & {"STOP", "and", "then"} and following.joints == {","}
    return bool(is_opening and re.fullmatch(r"( (in|on|at|the|after))* MOMENT ", clause.shape))


def _dates_a_count(clause: Clause, following: Clause) -> bool:
    """In "after five years, ten wolves", the wolves are not there from the start."""
    is_a_count = re.fullmatch(" AMOUNT (more )?ANIMAL (in the PLACE )?", following.shape)
    return bool(
        is_a_count and opens_with_time(clause, following) and clause.tokens[-1].value.elapsed
    )


def _lend_verb(clause: Clause, following: Clause) -> None:
    """In "the wolves and the deer die", and "in year 5 deer and wolves arrive", both do."""
    subject = clause.shape.replace(" AMOUNT ", " ").split()
    is_subject = subject == ["the", "ANIMAL"] or (
        subject[-1:] == ["ANIMAL"]
        and "MOMENT" in subject
        and set(subject[:-1]) <= {"in", "at", "on", "the", "MOMENT"}
    )
    verbs = [t for t in following.all("EVENT") if t.value in COUNTED]
    if is_subject and verbs and following.joints == {"and"} and "with" not in clause.joints:
        kinds = {t.kind for t in following.before(verbs[0])}
        if "ANIMAL" in kinds and not kinds & {"NOT", "UNKNOWN", "SHARE", *TIMES}:
            clause.tokens.append(replace(verbs[0]))
