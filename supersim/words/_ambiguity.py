"""Drop the clauses whose known words, read alone, would say something that the text does not."""

from __future__ import annotations

import re
from itertools import pairwise

from supersim.words._clauses import BEINGS, COUNTED, HEADS, TIMES, Clause, opens_with_time
from supersim.words._tokens import Token

_STOPPING = re.compile(
    r"(stop|end|ban|prevent|cancel|halt|ceas|avoid|forbid|prohibit|finish|lift|extinguish|cur"
    r"|abolish|suspend|outlaw)(e|s|es|[pnl]?ed|[pnl]?ing|den)?"
)
_EXCEPTING = re.compile(r"except|excluding|outside|apart|away|besides|leaving|sparing|keeping")
_COMPARING = re.compile(r"exceed\w*|reach\w*|above|below|under|over|than|remains?|left")
_NOUN_MARKS = "in on at of the a an AMOUNT".split()
_PLAIN = {*BEINGS, "AMOUNT", "PLACE", "MOMENT", "SIZE", "CLIMATE", "STOP", ",", ":"}
_PLAIN |= set("a an and in into on at of the more another again wild about please now".split())


def drop_ambiguous(text: str, clauses: list[Clause]) -> None:
    named: set[str] = set()
    for k, clause in enumerate(clauses):
        previous = clauses[k - 1] if k and "STOP" not in clause.joints else None
        following = next((c for c in clauses[k + 1 : k + 2] if "STOP" not in c.joints), None)
        words = [text[t.start : t.end].lower() for t in clause.tokens]
        if clause.is_dropped:
            continue
        if _acts(clause):
            if following and _qualifies(text, following, clause):
                following.drop()
                clause.drop()
            elif _is_stopped(clause, words) or _is_inexact(clause, words):
                clause.drop()
            else:
                _mask_casualties(clause, named)
        elif following and _acts(following) and _is_condition(clause, words):
            following.drop()
            clause.drop()
        elif _has_unknown_verb(clause, previous, named) or _goes_with(clause, previous):
            clause.drop()
        else:
            _mask_exception(clause, words)
        named |= {t.value for t in clause.all(*BEINGS)}
    for clause, after in reversed(list(pairwise(clauses))):
        if after.is_dropped and opens_with_time(clause, after):
            clause.drop()
        if after.is_dropped and clause.is_dropped and "STOP" not in after.joints:
            clause.tokens[0].end = after.tokens[0].start  # so that they are listed as one phrase


def is_bare_count(tokens: list[Token]) -> bool:
    """Only words such as "ten wolves in the north" can mean a release without saying so."""
    shape = "".join(f"{t.kind} " for t in tokens)
    shape = re.sub("(?<=AMOUNT )(UNKNOWN ){1,2}(?=ANIMAL )", "", shape)
    is_relative = any(t.kind == "AMOUNT" and t.value.times is not None for t in tokens)
    return set(shape.split()) <= _PLAIN and "the ANIMAL" not in shape and not is_relative


def _acts(clause: Clause) -> bool:
    """Wolves that hunt at no particular time are no event."""
    is_told = clause.has(*TIMES) or not re.search(" (ANIMAL|GROUP) .*KILL ", clause.shape)
    return clause.has("EVENT") or (clause.has("KILL") and is_told)


def _is_stopped(clause: Clause, words: list[str]) -> bool:
    """As in "stop the drought", "hunting is banned" and "remove the fence"."""
    for token, word in zip(clause.tokens, words, strict=True):
        after = [t.kind for t in clause.after(token)]
        if _STOPPING.fullmatch(word) and token.kind not in BEINGS and after[:1] != ["of"]:
            is_a_purpose = "to" in [t.kind for t in clause.before(token)[:1]]
            if {"EVENT", "KILL"} & set(after) or not (is_a_purpose or set(BEINGS) & set(after)):
                return not (token.kind == "end" and "the" in words and not after)
        if token.value == "remove" and after[:2] == ["the", "EVENT"] and not clause.has(*BEINGS):
            return True
    return bool(
        re.search(r" EVENT (is|are) over (?!the |SPAN )| EVENT out the EVENT ", clause.shape)
        or re.match(r"( please)? UNKNOWN the EVENT ", clause.shape)
        or re.search(r" end of the EVENT ", clause.shape)
    )


def _is_inexact(clause: Clause, words: list[str]) -> bool:
    """Whether it gives a target, an exception or a condition, none of which an event can hold."""
    shape, verbs = clause.shape, clause.all("EVENT", "KILL")
    verb, word = verbs[0], words[clause.tokens.index(verbs[0])]
    is_counted = all(t.value in COUNTED for t in verbs)
    has_subject = any(t.kind in BEINGS for t in clause.before(verb))
    if any(t.value == 0 for t in clause.all("SHARE")) or _is_condition(clause, words):
        return True
    if _exception(clause, words) is not None:
        return True
    if not is_counted:
        return bool(re.search(" ANIMAL (population )?(down )?to AMOUNT (?!ANIMAL )", shape))
    if all(t.value == "release" for t in verbs):
        is_falling = word in ("drop", "drops") and has_subject
        is_relative = re.search(" (to|by) (about )?(AMOUNT|SHARE) (?!ANIMAL )| RAIN ", shape)
        return bool(is_falling or is_relative or re.search(" EVENT SHARE ", shape))
    return bool(
        re.search("(?<! up) to (about |just |only )?(AMOUNT|SHARE) ", shape)
        or any(_EXCEPTING.fullmatch(w) and w != "away" for w in words)
        or (word == "leave" and not has_subject)
        or (re.search(" NOT (be |get )?(EVENT|KILL) ", shape) and clause.has("MOMENT"))
    )


def _is_condition(clause: Clause, words: list[str]) -> bool:
    is_opened = clause.joints & {"when", "until"} or {"if", "unless", "whenever"} & set(words)
    is_compared = any(
        _COMPARING.fullmatch(word) and "AMOUNT" in [t.kind for t in clause.tokens[k + 1 : k + 2]]
        for k, word in enumerate(words)
    )
    is_left = words[-1] in ("remain", "remains", "left")
    return bool(is_opened and (is_compared or is_left))


def _qualifies(text: str, clause: Clause, previous: Clause) -> bool:
    """Whether it takes back part of the event before: "all but two", or "not in the north"."""
    words = [text[t.start : t.end].lower() for t in clause.tokens]
    is_taking = any(t.value in ("cull", "remove") for t in previous.all("EVENT", "KILL"))
    if clause.has("EVENT"):
        return False
    if "but" in clause.joints:
        last = text[previous.tokens[-1].start : previous.tokens[-1].end].lower()
        if last in ("all", "everything", "everywhere", "anywhere"):
            return True
        if is_taking and previous.has("SHARE") and re.match(" AMOUNT ", clause.shape):
            return True
    return bool(
        _is_condition(clause, words)
        or (is_taking and _EXCEPTING.fullmatch(words[0]))
        or (not clause.has(*HEADS) and _exception(clause, words) is not None)
    )


def _exception(clause: Clause, words: list[str]) -> tuple[int, int] | None:
    """Where "except the north", or "not in year 5", begins and ends."""
    for k, token in enumerate(clause.tokens):
        if token.kind == "NOT" or _EXCEPTING.fullmatch(words[k]):
            for n, other in enumerate(clause.after(token), k + 2):
                if other.kind in ("PLACE", "MOMENT", "MOMENTS", "RANGE"):
                    return k, n
                if other.kind not in "in the for from of on during".split():
                    break
    return None


def _mask_exception(clause: Clause, words: list[str]) -> None:
    if found := _exception(clause, words):
        clause.mask(*found)


def _mask_casualties(clause: Clause, named: set[str]) -> None:
    """The deer of "a fire kills 20 deer" are not 20 more. Deaths are given as a share."""
    causes = [t for t in clause.all("EVENT") if t.value not in COUNTED]
    for verb in clause.after(causes[0]) if causes else ():
        casualties = clause.after(verb)[:2]
        if [t.kind for t in casualties] == ["AMOUNT", "ANIMAL"] and (
            verb.kind in ("KILL", "EVENT") or casualties[1].value in named
        ):
            first = clause.tokens.index(verb)
            clause.mask(first + (verb.kind not in ("KILL", "EVENT", "UNKNOWN")), first + 3)
            return


def _has_unknown_verb(clause: Clause, previous: Clause | None, named: set[str]) -> bool:
    """ "Picture ten deer" only sets the scene, but "sell ten deer in year 2" does something."""
    beings = clause.all(*BEINGS)
    if not beings or clause.has("NOT", "GONE"):
        return False
    is_verb = any(
        not {t.kind for t in clause.before(token)[:1]} & set(_NOUN_MARKS)
        and not (
            "AMOUNT" in [t.kind for t in clause.before(token)[:2]]
            and "ANIMAL" in [t.kind for t in clause.after(token)[:1]]
        )
        for token in clause.all("UNKNOWN")
    )
    is_verb |= bool(re.search(" (to|by) AMOUNT (?!ANIMAL )", clause.shape))
    is_verb |= any(
        t.value.times and not t.value.of and " as " not in t.value.words
        for t in clause.all("AMOUNT")
    )
    is_timed, is_known = clause.has(*TIMES), all(t.value in named for t in beings)
    follows_order = (
        previous
        and clause.joints & {"and", "then"}
        and _acts(previous)
        and all(t.value in COUNTED for t in previous.all("EVENT", "KILL"))
    )
    return is_verb and bool(
        (is_timed and not clause.has("LAND"))
        or (is_known and (is_timed or clause.has("AMOUNT", "SHARE", "PLACE")))
        or follows_order
    )


def _goes_with(clause: Clause, previous: Clause | None) -> bool:
    """The wolves of "sell ten deer and five wolves" are no more understood than the deer."""
    is_joined = previous and previous.is_dropped and clause.joints == {"and"}
    return bool(is_joined and re.match(" (AMOUNT|the|SHARE( of)?( the)?) ANIMAL ", clause.shape))
