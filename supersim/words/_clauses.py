"""Cut words into clauses, each with at most one event."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from itertools import pairwise

from supersim.words._spec import EventSpec
from supersim.words._tokens import Token, tags_of

#: Events that are done to animals.
MANAGED = ("release", "cull", "remove")
#: Kinds of token that name animals, and those that give a time.
TAXA, TIMES = ("ANIMAL", "GROUP"), ("MOMENT", "MOMENTS", "RANGE", "UNTIL", "EVERY", "OFTEN")
HEADS = (*TAXA, "EVENT", "KILL", "EAT", "PLANT", "LAND", "CLIMATE")
_LINKERS = "STOP , and but then with where when while until followed plus".split()


@dataclass(eq=False)
class Clause:
    #: The conjunctions and punctuation before it.
    linkers: set[str]
    tokens: list[Token] = field(default_factory=list)
    events: list[EventSpec] = field(default_factory=list)
    #: Whether its verb came before its animal, as in "release five wolves".
    is_imperative: bool = False
    #: Whether it leaves out its verb, which is that of the clause before.
    is_elliptical: bool = False
    #: Whether it is to have no effect, and be listed whole.
    is_dropped: bool = False
    #: The word that negates its last item.
    negation: str = ""
    #: Its neighbours in the same sentence.
    previous: Clause | None = None
    following: Clause | None = None

    @property
    def tags(self) -> str:
        """Its kinds, with a space on either side of each, for patterns to match."""
        return f" {tags_of(self.tokens)}"

    @property
    def words(self) -> list[str]:
        return [token.text.lower() for token in self.tokens]

    def all(self, *kinds: str) -> list[Token]:
        return [t for t in self.tokens if t.kind in kinds and not t.is_used]

    def has(self, *kinds: str) -> bool:
        return any(t.kind in kinds for t in self.tokens)

    def before(self, token: Token) -> list[Token]:
        """Nearest first."""
        return self.tokens[: self.tokens.index(token)][::-1]

    def after(self, token: Token) -> list[Token]:
        return self.tokens[self.tokens.index(token) + 1 :]

    def follows(self, token: Token, *kinds: str, within: int = 1) -> bool:
        """Whether the token comes just after one of these kinds."""
        return any(t.kind in kinds for t in self.before(token)[:within])

    def precedes(self, token: Token, *kinds: str, within: int = 1) -> bool:
        return any(t.kind in kinds for t in self.after(token)[:within])

    def nearest(self, token: Token, others: list[Token]) -> Token | None:
        here = self.tokens.index(token)
        return min(others, key=lambda t: abs(self.tokens.index(t) - here - 0.1), default=None)

    def mask(self, first: int = 0, last: int | None = None) -> None:
        """Make a run of tokens one unknown noun, so that no part of it can be read alone."""
        run = self.tokens[first:last]
        end = max(t.end for t in run)
        self.tokens[first:last] = [Token("UNKNOWN", "s", run[0].source, run[0].start, end)]

    def drop(self) -> None:
        self.mask()
        self.is_dropped = True


def clauses_of(tokens: list[Token]) -> list[Clause]:
    clauses = [Clause({"STOP"})]
    for token in tokens:
        clause = clauses[-1]
        if token.kind not in _LINKERS:
            if token.kind == "EVENT" and _is_another_event(clause, token):
                clauses.append(clause := Clause(set()))
            clause.tokens.append(token)
        elif clause.tokens:
            clauses.append(Clause({token.kind}))
        else:
            clause.linkers.add(token.kind)
    clauses = [clause for clause in clauses if clause.tokens]
    for k in range(len(clauses) - 1, 0, -1):
        if _dates_a_count(clauses[k - 1], clauses[k]):
            clauses[k - 1].tokens += clauses.pop(k).tokens
        else:
            _copy_verb(clauses[k - 1], clauses[k])
    for first, second in pairwise(clauses):
        if "STOP" not in second.linkers:
            first.following, second.previous = second, first
    return clauses


def _is_another_event(clause: Clause, token: Token) -> bool:
    """Not so in "a drought comes", "hunters remove ten deer" or "no drought or fire"."""
    return (
        token.value not in MANAGED
        and any(t.value not in (token.value, *MANAGED) for t in clause.all("EVENT"))
        and not clause.tags.removesuffix("a ").endswith((" or ", " NOT "))
    )


def opens_with_time(clause: Clause, following: Clause) -> bool:
    """Whether it is only a time, and that of what follows: "In year 5, ..."."""
    is_opening = clause.linkers & {"STOP", "and", "then"} and following.linkers == {","}
    return bool(is_opening and re.fullmatch(r"( (in|on|at|the|after))* MOMENT ", clause.tags))


def _dates_a_count(clause: Clause, following: Clause) -> bool:
    """In "after five years, ten wolves", the wolves are not there from the start."""
    is_a_count = re.fullmatch(" AMOUNT (more )?ANIMAL (in the PLACE )?", following.tags)
    return bool(
        is_a_count and opens_with_time(clause, following) and clause.tokens[-1].value.elapsed
    )


def _copy_verb(clause: Clause, following: Clause) -> None:
    """In "the wolves and the deer die", and "in year 5 deer and wolves arrive", both do."""
    subject = clause.tags.replace(" AMOUNT ", " ").split()
    is_subject = subject == ["the", "ANIMAL"] or (
        subject[-1:] == ["ANIMAL"]
        and "MOMENT" in subject
        and set(subject[:-1]) <= {"in", "at", "on", "the", "MOMENT"}
    )
    verbs = [t for t in following.all("EVENT") if t.value in MANAGED]
    if is_subject and verbs and following.linkers == {"and"} and "with" not in clause.linkers:
        kinds = {t.kind for t in following.before(verbs[0])}
        if "ANIMAL" in kinds and not kinds & {"NOT", "UNKNOWN", "SHARE", *TIMES}:
            clause.tokens.append(replace(verbs[0]))
