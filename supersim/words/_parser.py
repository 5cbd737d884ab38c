"""Work out what belongs to what: which number, place and time go with which animal or event."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any

from supersim.words._ambiguity import drop_ambiguous, is_bare_count
from supersim.words._animals import ANIMALS
from supersim.words._clauses import BEINGS, COUNTED, HEADS, TIMES, Clause, clauses_of
from supersim.words._phrases import joined
from supersim.words._spec import Amount, EventSpec, Moment, Population, ScenarioSpec
from supersim.words._tokens import Token, tokens_of, unused
from supersim.words._vocabulary import Meaning, vocabulary

#: Events that go on for a time, and those that are done to animals.
LASTING = ("drought", "no rain", "rains", "flood", "cold", "heat", "fence")
_STARTS = "start starts starting started begin begins beginning since from".split()
_OF_THE_RUN = "run simulate simulation duration over model".split()


def parse(text: str, known: Mapping[str, Meaning] | None = None) -> ScenarioSpec:
    """`text` is already cleaned."""
    return _Parser(text, joined(text, tokens_of(text, known or vocabulary()))).read()


def _through(last: Moment) -> Moment:
    """Years 3 to 5 are three years."""
    return last if last.elapsed is None else replace(last, elapsed=last.elapsed + last.length)


def _hunts(name: str) -> bool:
    return name == "hunters" or (name in ANIMALS and ANIMALS[name].hunts)


def _share_times(clauses: list[Clause]) -> None:
    """A list under one verb happens at one time, whether that is said first or last."""
    pairs = [
        (first.events[-1], second.events[0])
        for first, second in pairwise(clauses)
        if second.is_borrowing and "then" not in second.joints
    ]
    for said, other in [*pairs, *(pair[::-1] for pair in reversed(pairs))]:
        if not other.is_timed:
            other.at, other.until, other.every = said.at, said.until, said.every
    for first, second in pairs:
        if second.at is first.at and first.at and first.at.counted in ("later", "ended"):
            second.at = Moment(elapsed=0, counted="later")  # or the wait would count twice


class _Parser:
    def __init__(self, text: str, tokens: list[Token]) -> None:
        self._text, self._spec = text, ScenarioSpec()
        self._last_named = ""
        self._clauses = clauses_of(tokens)

    def read(self) -> ScenarioSpec:
        spec, clauses = self._spec, self._clauses
        drop_ambiguous(self._text, clauses)
        for k, clause in enumerate(clauses):
            previous = clauses[k - 1] if "STOP" not in clause.joints else None
            self._deny(clause, previous, clauses[k + 1 :])
            self._link(clause)
            self._events(clause, previous)
            self._residents(clause)
            self._setting(clause)
        for k, clause in enumerate(clauses):
            self._loose_ends(clause, clauses[:k], clauses[k + 1 :])
        _share_times(clauses)
        spec.events = [event for clause in clauses for event in clause.events]
        tokens = [token for clause in clauses for token in clause.tokens]
        spec.ignored = unused(self._text, tokens)
        spec.corrections += [
            f"“{self._words(t)}” means {t.correction}" for t in tokens if t.correction and t.is_used
        ]
        return spec

    def _words(self, token: Token) -> str:
        return self._text[token.start : token.end]

    def _deny(self, clause: Clause, previous: Clause | None, rest: list[Clause]) -> None:
        for token in clause.all("GONE"):
            heads = [t for t in clause.before(token) if t.kind in HEADS]
            if [t.kind for t in clause.after(token)[:1]] in (["of"], ["from"]):
                token.kind = "NOT"
            elif heads and heads[0].kind in BEINGS and clause.has("MOMENT"):
                token.kind, token.value = "EVENT", "remove"
            elif heads and not heads[0].is_used:
                token.use()
                self._spec.absent.append(heads[0].use())
        carried = ""
        if previous and previous.denial and clause.tokens[0].kind in (*BEINGS, "EVENT"):
            # "no wolves, bears or lynx", and "without wolves and bears"
            is_list = clause.joints == {","} and any(c.has("or") for c in [clause, *rest[:2]])
            is_bare = len(clause.tokens) == 1 and clause.joints <= {",", "and"}
            carried = previous.denial * (is_list or (is_bare and previous.denial == "without"))
        denial, signs = carried, []
        for token in clause.tokens:
            if token.kind == "NOT":
                denial, signs = self._words(token).lower(), [token]
            elif token.kind == "or":
                denial = clause.denial
            elif token.kind == "UNKNOWN" and token.value.endswith("s"):
                denial = ""
            elif token.kind in HEADS and denial and not token.is_used:
                if token.kind == "EAT":
                    token.kind = "UNKNOWN"
                else:
                    self._rule_out(clause, token, signs)
                clause.denial, denial = denial, ""
            elif token.kind in HEADS:
                clause.denial = ""

    def _rule_out(self, clause: Clause, head: Token, signs: list[Token]) -> None:
        name, until, since = head.use(), clause.all("UNTIL"), clause.all("MOMENT")
        for sign in signs:
            sign.use()
        if head.kind in BEINGS and until:
            clause.events.append(EventSpec("release", self._words(head), name, at=until[0].use()))
        elif name in (*LASTING, "fire", "disease") and head.kind == "EVENT" and until:
            clause.events.append(EventSpec(name, self._words(head), at=until[0].use()))
        elif head.kind in BEINGS and since and clause.has("after", "from"):
            clause.events.append(EventSpec("remove", self._words(head), name, at=since[0].use()))
        elif name == "release" and until and clause.all(*BEINGS):
            being = clause.all(*BEINGS)[0]  # "wolves do not arrive until year 4"
            amount, at = self._amount(clause, being), until[0].use()
            clause.events.append(EventSpec(name, self._words(head), being.use(), amount, at=at))
        elif name == "release":
            self._spec.absent += [token.use() for token in clause.all(*BEINGS)]
        else:
            self._spec.absent.append(name)

    def _link(self, clause: Clause) -> None:
        for verb in clause.all("EAT", "KILL"):
            eaters = [t.value for t in clause.before(verb) if t.kind in BEINGS][:1]
            eaten = [t.value for t in clause.after(verb) if t.kind in (*BEINGS, "PLANT")][:1]
            following = [t.kind for t in clause.after(verb)]
            if following[:1] == ["by"]:
                eaters, eaten = eaten, eaters
            is_passive = "by" not in following and re.search("(ed|en|ght)$", self._words(verb))
            is_active = bool(eaten) or following[:1] in ([], ["them"], ["by"])
            if verb.kind == "EAT" or (
                eaters and _hunts(eaters[0]) and is_active and not is_passive
            ):
                verb.use()
                self._spec.links += [(a, b) for a in eaters for b in eaten if a != b]
            elif clause.has("EVENT"):
                verb.use()
            else:
                verb.kind = "EVENT"

    def _events(self, clause: Clause, previous: Clause | None) -> None:
        verbs = clause.all("EVENT")
        if not verbs:
            if not clause.events and not self._continues(clause, previous):
                return
        else:
            verb = next((t for t in verbs if t.value not in COUNTED), verbs[0])
            beings = clause.all(*BEINGS)
            if verb.value == "release" and not beings and clause.has("UNKNOWN", "PLANT", "LAND"):
                return  # what is added is no animal
            for token in verbs:
                token.is_used = token.value in (verb.value, "release") or verb.value in COUNTED
            clause.events.append(event := EventSpec(verb.value, self._words(verb)))
            being = clause.nearest(verb, beings)
            if event.kind in COUNTED:
                later = [t for t in beings if t.start > verb.start]
                is_passive = re.search("(ed|en|ght|shot)$", event.words.lower())
                being = later[0] if later and not is_passive else being
                clause.is_order = being is None or verb.start < being.start
                self._count(clause, event, being)
                self._share_verb(clause, previous, event)
            elif event.kind in ("disease", "fence"):
                event.subject = being.value if being else ""
        self._modify(clause, clause.events[-1])

    def _continues(self, clause: Clause, previous: Clause | None) -> bool:
        """Whether it borrows a verb: "release five wolves, and three lynx in year 4"."""
        if not (previous and previous.events and clause.joints <= {"and", ",", "then"}):
            return False
        last, beings = previous.events[-1], clause.all(*BEINGS)
        is_timed = clause.has(*TIMES)
        if last.kind not in COUNTED:
            if is_again := is_timed and clause.has("another", "again") and not beings:
                for token in clause.all("AMOUNT"):
                    token.use()
                clause.events.append(replace(last, at=None, until=None))
            return is_again
        if clause.has("LAND") and not is_timed:
            return False
        if beings:
            is_joined = previous.is_order and self._is_listed(clause, previous)
            if not (is_joined or (is_timed and clause.has("AMOUNT"))):
                return False
        elif not (is_timed and clause.has("AMOUNT", "SHARE", "again")) or clause.has("UNKNOWN"):
            return False
        clause.events.append(event := EventSpec(last.kind, last.words))
        clause.is_order, clause.is_borrowing = previous.is_order, True
        self._count(clause, event, beings[0] if beings else None)
        if not beings and event.amount is None and event.share is None:
            event.amount, event.share = last.amount, last.share
        elif event.amount is None and event.share is None:
            event.share = last.share  # "a quarter of the deer and the elk"
        return True

    @staticmethod
    def _is_listed(clause: Clause, previous: Clause) -> bool:
        """A time or a landscape after an order's animal ends its list, unless "and" follows."""
        if clause.has("there", "is", "are", "has", "have", "live", "EAT", *_STARTS):
            return False
        if not previous.events[-1].is_timed:
            return not previous.has("LAND")
        is_fronted = not re.search(f" (ANIMAL|GROUP) .*({'|'.join(TIMES)}) ", previous.shape)
        return is_fronted or clause.joints == {"and"}

    def _share_verb(self, clause: Clause, previous: Clause | None, event: EventSpec) -> None:
        """ "Wolves and lynx are released" releases both, but "deer and wolves arrive" may not."""
        if clause.is_order or not previous or clause.joints != {"and"} or "with" in previous.joints:
            return
        named = [t for t in previous.tokens if t.kind.isupper() and t.kind != "AMOUNT"]
        if [t.kind for t in named] == ["ANIMAL"] and named[0].value in self._spec.animals:
            name = named[0].value
            if _hunts(name) and _hunts(event.subject):
                amount = self._spec.animals.pop(name).amount
                previous.events.append(EventSpec(event.kind, event.words, name, amount))

    def _count(self, clause: Clause, event: EventSpec, being: Token | None) -> None:
        """Of "20 of the 300 deer", the 300 are left to be read as residents."""
        shares = clause.all("SHARE") if event.kind != "release" else []
        event.share = shares[0].use() if shares else None
        if being is None:
            event.subject = (
                "" if clause.has("UNKNOWN") and event.kind == "release" else self._last_named
            )
            amounts = clause.all("AMOUNT")
            if clause.has("UNKNOWN") and any(
                t.kind == "UNKNOWN" for a in amounts + shares for t in clause.after(a)[:3]
            ):
                event.subject = "?"
            event.amount = amounts[0].use() if amounts and not shares else None
            return
        event.subject = self._last_named = being.value
        if shares:
            being.is_used = not any(t.kind == "AMOUNT" for t in clause.before(being)[:2])
            return
        event.amount = self._amount(clause, being)
        others = [t for t in clause.before(being)[:4] if t in clause.all("AMOUNT")]
        if others and event.amount and event.kind != "release":
            self._settle(being, event.amount, None)
        if others or (not event.amount and len(clause.all(*BEINGS)) == 1):
            event.amount = next((t.use() for t in others or clause.all("AMOUNT")), event.amount)
        being.use()

    def _amount(self, clause: Clause, being: Token) -> Amount | None:
        after, skipped = clause.after(being), 0
        kinds = [t.kind for t in after]
        for token in clause.before(being):
            if token.kind == "AMOUNT" and not token.is_used:
                if token.value.times is None:
                    return token.use()
                other = after[1].value if kinds[:2] == ["as", "ANIMAL"] else self._last_named
                return replace(token.use(), of=token.value.of or other)
            is_single = not self._words(being).lower().endswith(("s", "ice", "eese", "cattle"))
            if (
                token.kind in ("a", "an")
                and is_single
                and not {"population", "LAND"} & set(kinds[:1])
            ):
                return Amount(number=1, words="one")
            is_adjective = token.kind in ("SIZE", "CLIMATE", "LAND", "PLACE") or (
                token.kind == "UNKNOWN" and not token.value.endswith("s")
            )
            skipped += is_adjective
            if skipped > 2 or not (is_adjective or token.kind in "of the wild more other".split()):
                break
        for k, token in enumerate(after[:4]):  # "deer: 120", and "a deer population of 120"
            if token.kind == "AMOUNT" and not {*BEINGS, "UNKNOWN"} & set(kinds[k + 1 : k + 2]):
                return None if token.is_used else token.use()
            if token.kind.isupper():
                break
        return None

    def _modify(self, clause: Clause, event: EventSpec) -> None:
        """Give an event the times, places and strengths that stand with it."""
        moments: tuple[Moment, ...] = ()
        for token in clause.all(*TIMES, "SPAN", "PLACE", "FORCE", "DEGREES", "SIZE", "SHARE"):
            before = {t.kind for t in clause.before(token)[:2]}
            following = [t.kind for t in clause.after(token)[:1]]
            if token.kind == "MOMENT" and before & {"before"}:
                continue
            if token.kind == "MOMENT" and not event.at:
                event.at = token.use()
            elif token.kind == "MOMENT" and event.at and event.every and not token.value.month:
                event.at = replace(token.use(), month=event.at.month, day=event.at.day)
            elif token.kind == "MOMENTS" and not event.at:
                event.at, *more = token.use()
                moments = tuple(more)
            elif token.kind == "RANGE" and not event.until:
                first, event.until = token.use()
                if event.kind in LASTING and re.search(
                    "^years|through", self._words(token).lower()
                ):
                    event.until = _through(token.value[1])
                season = {"month": event.at.month, "day": event.at.day} if event.at else {}
                event.at = replace(first, **season)
                event.lasts = event.lasts if season else None
            elif token.kind == "UNTIL" and not event.until:
                event.until = token.use()
            elif token.kind in ("EVERY", "OFTEN") and not event.every and token.value > 0:
                event.every, event.is_irregular = token.use(), token.kind == "OFTEN"
            elif token.kind == "SPAN" and not before & set(_OF_THE_RUN) and token.value > 0:
                if event.kind in LASTING or (event.kind in COUNTED and clause.has("EVERY")):
                    event.lasts = token.use()
            elif token.kind == "PLACE" and not event.place:
                event.place = token.use()
            elif token.kind == "FORCE" and event.kind not in COUNTED:
                event.force = token.use()
            elif token.kind == "SIZE" and following == ["EVENT"]:
                event.force = 1.15 if token.use() > 1 else 0.6
            elif token.kind == "DEGREES" and event.kind in ("warming", "heat", "cold"):
                event.degrees = token.use()
            elif token.kind == "SHARE" and event.kind not in ("release", "fence", "warming"):
                event.share = token.use()
        if event.kind in LASTING and not (event.lasts or event.until or event.every):
            is_open = event.kind == "no rain" and re.search(" after MOMENT ", clause.shape)
            is_open = is_open or re.search(" from MOMENT on $", clause.shape)
            signs = [token.use() for token in clause.all("ENDLESS")]
            event.is_endless |= bool(signs or is_open or "never" in event.words.lower())
        clause.events += [replace(event, at=moment) for moment in moments]

    def _residents(self, clause: Clause) -> None:
        later = [t for t in clause.all("MOMENT") if t.value.elapsed]
        is_arrival = later and not clause.events and not clause.has("LAND", *_STARTS)
        if is_arrival and (beings := clause.all(*BEINGS)):
            # Of animals that are there already, "50 deer in year 5" may be what is left.
            is_there = any(t.value in self._spec.animals for t in beings)
            if not is_bare_count(clause.tokens) or (is_there and not clause.has("more", "another")):
                clause.drop()
        for being in clause.all(*BEINGS):
            amount, spot = self._amount(clause, being), clause.nearest(being, clause.all("PLACE"))
            if spot and [t.kind for t in clause.after(spot)[:1]] == ["LAND"]:
                spot = None if "in" not in [t.kind for t in clause.before(spot)[:2]] else spot
            place = spot.use() if spot else None
            if is_arrival:
                arrival = EventSpec("release", self._words(being), being.use(), amount, place=place)
                clause.events.append(replace(arrival, at=later[0].use()))
            else:
                self._settle(being, amount, place)
            self._last_named = being.value

    def _settle(self, being: Token, amount: Amount | None, place: Any) -> None:
        spec, name = self._spec, being.use()
        if amount and amount.number == 0:
            spec.absent.append(name)
            return
        table = spec.animals if being.kind == "ANIMAL" else spec.groups
        known = table.setdefault(name, Population())
        if amount and known.amount and amount.number and known.amount.number:
            # "ten red deer and five roe deer" are one species here
            if (amount.words != "one" and amount.number != known.amount.number) or place:
                total = amount.number + known.amount.number
                spec.corrections.append(f"the two numbers of {name} add up")
                known.amount = Amount(total, words=f"{known.amount.words} and {amount.words}")
        elif amount and (amount.number or not known.amount):
            known.amount = amount
        being.is_used = not (place and known.place and place != known.place)
        known.place = (known.place or place) if being.is_used else None

    def _setting(self, clause: Clause) -> None:
        spec = self._spec
        lists = {"LAND": spec.lands, "CLIMATE": spec.climates, "PLANT": spec.plants}
        for token in clause.all(*lists):
            if token.use() not in lists[token.kind]:
                lists[token.kind].append(token.value)
        for token in clause.all("SIZE"):
            if clause.has("LAND") and not any(t.kind in BEINGS for t in clause.after(token)[:1]):
                spec.size = token.use()
        for kind, name in (("EXTENT", "extent"), ("RAINFALL", "rain"), ("DEGREES", "temperature")):
            for token in clause.all(kind):
                if getattr(spec, name) is None:
                    setattr(spec, name, token.use())
        for token in clause.all("AMOUNT"):  # "lots of rain"
            rain = [t for t in clause.after(token)[:1] if t.kind == "RAIN"]
            if rain and token.value.vague:
                spec.climates.append("wet" if token.use().vague[0] > 50 else "dry")
                rain[0].use()

    def _loose_ends(self, clause: Clause, earlier: list[Clause], later: list[Clause]) -> None:
        """Times with no event beside them belong to a neighbour's, or else to the run."""
        spec = self._spec
        before = earlier[-1] if earlier and "STOP" not in clause.joints else None
        after = later[0] if later and "STOP" not in later[0].joints else None
        if not clause.has(*HEADS, "UNKNOWN"):
            is_the_run = clause.has(*_OF_THE_RUN) or (
                clause.has("SPAN") and not clause.has("lasting", "lasts", "last", *TIMES)
            )
            last = before.events[-1] if before and before.events and not is_the_run else None
            if last and last.kind in LASTING and last.at and clause.has("ends", "ending", "end"):
                for token in clause.all("MOMENT")[: not last.until]:
                    last.until, last.is_endless = token.use(), False
            is_a_start = clause.has(*_STARTS) and not (before and before.events)
            is_a_start |= not earlier and clause.has("RANGE")
            for near in (after, before) if not (before and before.events) else (before, after):
                if not (near and near.events) or is_the_run or is_a_start:
                    continue
                if not near.events[-1].at or not clause.has("MOMENT", "RANGE", "MOMENTS"):
                    self._modify(clause, near.events[-1])
        for event in clause.events:  # "release five wolves and three lynx in year 4"
            for near in (after, before):
                if near and near.events and "and" in (near if near is after else clause).joints:
                    is_list = (near if near is after else clause).is_borrowing
                    other = near.events[0]
                    if (other.kind, other.words) == (event.kind, event.words):
                        event.place = event.place or (other.place if not event.is_timed else None)
                        if not event.is_timed and not is_list:
                            event.at, event.until, event.every = other.at, other.until, other.every
        for token in clause.all("SPAN"):
            if spec.years is None:
                spec.years = token.use()
        for token in clause.all("RANGE"):
            if token.value[0].year and token.value[1].year and not spec.start:
                spec.start, spec.end = token.use()
        for token in clause.all("MOMENT"):
            is_end = any(
                t.kind in ("to", "end", "ends", "ending") for t in clause.before(token)[:2]
            )
            if is_end and not spec.end:
                spec.end = token.use()
            elif token.value.year and not spec.start:
                spec.start = token.use()
        for token in clause.all("UNTIL"):
            if not spec.end:
                spec.end = token.use()
