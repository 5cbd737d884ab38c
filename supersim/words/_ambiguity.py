"""Drop the clauses that would be misread if only their known words were parsed."""

import re
from itertools import pairwise

from supersim.words._clauses import HEADS, MANAGED, TAXA, TIMES, Clause, opens_with_time
from supersim.words._tokens import Token, tags_of

_STOPPING = re.compile(
    r"(stop|end|ban|prevent|cancel|halt|ceas|avoid|forbid|prohibit|finish|lift|extinguish|cur"
    r"|abolish|suspend|outlaw)(e|s|es|[pnl]?ed|[pnl]?ing|den)?"
)
_EXCEPTING = re.compile(r"except|excluding|outside|apart|away|besides|leaving|sparing|keeping")
_COMPARING = re.compile(r"exceed\w*|reach\w*|above|below|under|over|than|remains?|left")
_NOUN_MARKS = "in on at of the a an AMOUNT".split()
_PLAIN = {*TAXA, "AMOUNT", "PLACE", "MOMENT", "SIZE", "CLIMATE", "STOP", ",", ":"}
_PLAIN |= set("a an and in into on at of the more another again wild about please now".split())


def drop_ambiguous(clauses: list[Clause]) -> None:
    named: set[str] = set()
    for clause in clauses:
        following = clause.following
        if clause.is_dropped:
            continue
        if _is_event(clause):
            if following and _qualifies(following, clause):
                following.drop()
                clause.drop()
            elif _is_stopped(clause) or _is_inexact(clause):
                clause.drop()
            else:
                _mask_casualties(clause, named)
        elif following and _is_event(following) and _is_condition(clause):
            following.drop()
            clause.drop()
        elif _has_unknown_verb(clause, named) or _continues_dropped(clause):
            clause.drop()
        elif exception := _exception(clause):
            clause.mask(*exception)
        named |= {t.value for t in clause.all(*TAXA)}
    for clause, after in reversed(list(pairwise(clauses))):
        if after.is_dropped and opens_with_time(clause, after):
            clause.drop()
        if after.is_dropped and clause.is_dropped and after.previous:
            clause.tokens[0].end = after.tokens[0].start  # so that they are listed as one phrase


def is_bare_count(tokens: list[Token]) -> bool:
    """Only words such as "ten wolves in the north" can mean a release without saying so."""
    tags = re.sub("(?<=AMOUNT )(UNKNOWN ){1,2}(?=ANIMAL )", "", tags_of(tokens))
    is_relative = any(t.kind == "AMOUNT" and t.value.times is not None for t in tokens)
    return set(tags.split()) <= _PLAIN and "the ANIMAL" not in tags and not is_relative


def _is_event(clause: Clause) -> bool:
    """Whether it describes an event. Wolves that hunt at no particular time do not."""
    is_act = clause.has(*TIMES) or not re.search(" (ANIMAL|GROUP) .*KILL ", clause.tags)
    return clause.has("EVENT") or (clause.has("KILL") and is_act)


def _is_stopped(clause: Clause) -> bool:
    """As in "stop the drought", "hunting is banned" and "remove the fence"."""
    for token, word in zip(clause.tokens, clause.words, strict=True):
        after = [t.kind for t in clause.after(token)]
        if _STOPPING.fullmatch(word) and token.kind not in TAXA and after[:1] != ["of"]:
            is_a_purpose = clause.follows(token, "to")
            if {"EVENT", "KILL"} & set(after) or not (is_a_purpose or set(TAXA) & set(after)):
                return not (token.kind == "end" and "the" in clause.words and not after)
        if token.value == "remove" and after[:2] == ["the", "EVENT"] and not clause.has(*TAXA):
            return True
    return bool(
        re.search(r" EVENT (is|are) over (?!the |SPAN )| EVENT out the EVENT ", clause.tags)
        or re.match(r"( please)? UNKNOWN the EVENT ", clause.tags)
        or re.search(r" end of the EVENT ", clause.tags)
    )


def _is_inexact(clause: Clause) -> bool:
    """Whether it gives a target, an exception or a condition, none of which an event can hold."""
    tags, verbs = clause.tags, clause.all("EVENT", "KILL")
    verb, word = verbs[0], verbs[0].text.lower()
    is_managed = all(t.value in MANAGED for t in verbs)
    has_subject = any(t.kind in TAXA for t in clause.before(verb))
    is_none = any(t.value == 0 for t in clause.all("SHARE"))
    if is_none or _is_condition(clause) or _exception(clause):
        return True
    if not is_managed:
        return bool(re.search(" ANIMAL (population )?(down )?to AMOUNT (?!ANIMAL )", tags))
    if all(t.value == "release" for t in verbs):
        is_falling = word in ("drop", "drops") and has_subject
        is_relative = re.search(" (to|by) (about )?(AMOUNT|SHARE) (?!ANIMAL )| RAIN ", tags)
        return bool(is_falling or is_relative or re.search(" EVENT SHARE ", tags))
    return bool(
        re.search("(?<! up) to (about |just |only )?(AMOUNT|SHARE) ", tags)
        or any(_EXCEPTING.fullmatch(w) and w != "away" for w in clause.words)
        or (word == "leave" and not has_subject)
        or (re.search(" NOT (be |get )?(EVENT|KILL) ", tags) and clause.has("MOMENT"))
    )


def _is_condition(clause: Clause) -> bool:
    words = clause.words
    is_opened = clause.linkers & {"when", "until"} or {"if", "unless", "whenever"} & set(words)
    is_compared = any(
        _COMPARING.fullmatch(t.text.lower()) and clause.precedes(t, "AMOUNT") for t in clause.tokens
    )
    is_left = words[-1] in ("remain", "remains", "left")
    return bool(is_opened and (is_compared or is_left))


def _qualifies(clause: Clause, previous: Clause) -> bool:
    """Whether it takes back part of the event before: "all but two", or "not in the north"."""
    is_taking = any(t.value in ("cull", "remove") for t in previous.all("EVENT", "KILL"))
    if clause.has("EVENT"):
        return False
    if "but" in clause.linkers:
        if previous.words[-1] in ("all", "everything", "everywhere", "anywhere"):
            return True
        if is_taking and previous.has("SHARE") and re.match(" AMOUNT ", clause.tags):
            return True
    return bool(
        _is_condition(clause)
        or (is_taking and _EXCEPTING.fullmatch(clause.words[0]))
        or (not clause.has(*HEADS) and _exception(clause))
    )


def _exception(clause: Clause) -> tuple[int, int] | None:
    """Where "except the north", or "not in year 5", begins and ends."""
    for k, token in enumerate(clause.tokens):
        if token.kind == "NOT" or _EXCEPTING.fullmatch(token.text.lower()):
            for n, other in enumerate(clause.after(token), k + 2):
                if other.kind in ("PLACE", "MOMENT", "MOMENTS", "RANGE"):
                    return k, n
                if other.kind not in "in the for from of on during".split():
                    break
    return None


def _mask_casualties(clause: Clause, named: set[str]) -> None:
    """The deer of "a fire kills 20 deer" are not 20 more. Deaths are given as a share."""
    causes = [t for t in clause.all("EVENT") if t.value not in MANAGED]
    for verb in clause.after(causes[0]) if causes else ():
        casualties = clause.after(verb)[:2]
        if [t.kind for t in casualties] == ["AMOUNT", "ANIMAL"] and (
            verb.kind in ("KILL", "EVENT") or casualties[1].value in named
        ):
            first = clause.tokens.index(verb)
            clause.mask(first + (verb.kind not in ("KILL", "EVENT", "UNKNOWN")), first + 3)
            return


def _has_unknown_verb(clause: Clause, named: set[str]) -> bool:
    """ "Picture ten deer" only sets the scene, but "sell ten deer in year 2" does something."""
    taxa, previous = clause.all(*TAXA), clause.previous
    if not taxa or clause.has("NOT", "GONE"):
        return False
    is_verb = any(
        not clause.follows(token, *_NOUN_MARKS)
        and not (clause.follows(token, "AMOUNT", within=2) and clause.precedes(token, "ANIMAL"))
        for token in clause.all("UNKNOWN")
    )
    is_verb |= bool(re.search(" (to|by) AMOUNT (?!ANIMAL )", clause.tags))
    is_verb |= any(
        t.value.times and not t.value.of and " as " not in t.value.words
        for t in clause.all("AMOUNT")
    )
    is_timed, is_known = clause.has(*TIMES), all(t.value in named for t in taxa)
    follows_command = (
        previous
        and clause.linkers & {"and", "then"}
        and _is_event(previous)
        and all(t.value in MANAGED for t in previous.all("EVENT", "KILL"))
    )
    return is_verb and bool(
        (is_timed and not clause.has("LAND"))
        or (is_known and (is_timed or clause.has("AMOUNT", "SHARE", "PLACE")))
        or follows_command
    )


def _continues_dropped(clause: Clause) -> bool:
    """The wolves of "sell ten deer and five wolves" are no more understood than the deer."""
    is_joined = clause.previous and clause.previous.is_dropped and clause.linkers == {"and"}
    return bool(is_joined and re.match(" (AMOUNT|the|SHARE( of)?( the)?) ANIMAL ", clause.tags))
