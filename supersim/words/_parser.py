"""Work out what belongs to what: which number, place and time go with which animal or event."""

import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise

from supersim.words._ambiguity import drop_ambiguous, is_bare_count
from supersim.words._animals import ANIMALS
from supersim.words._clauses import HEADS, MANAGED, TAXA, TIMES, Clause, clauses_of
from supersim.words._phrases import phrases_of
from supersim.words._spec import Amount, EventSpec, Moment, Population, Region, ScenarioSpec
from supersim.words._tokens import Token, unused
from supersim.words._vocabulary import Meaning, vocabulary

#: Events that go on for a time.
LASTING = ("drought", "no rain", "rains", "flood", "cold", "heat", "fence")
_STARTS = "start starts starting started begin begins beginning since from".split()
_OF_THE_RUN = "run simulate simulation duration over model".split()


def parse(text: str, known: Mapping[str, Meaning] | None = None) -> ScenarioSpec:
    """`text` is already cleaned."""
    return _Parser().read(text, clauses_of(phrases_of(text, known or vocabulary())))


def _hunts(name: str) -> bool:
    return name == "hunters" or (name in ANIMALS and ANIMALS[name].hunts)


def _share_times(clauses: list[Clause]) -> None:
    """A list under one verb happens at one time, whether that is said first or last."""
    pairs = [
        (first.events[-1], second.events[0])
        for first, second in pairwise(clauses)
        if second.is_elliptical and "then" not in second.linkers
    ]
    for said, other in [*pairs, *(pair[::-1] for pair in reversed(pairs))]:
        if not other.is_timed:
            other.at, other.until, other.every = said.at, said.until, said.every
    for first, second in pairs:
        if second.at is first.at and first.at and first.at.counted in ("later", "ended"):
            second.at = Moment(elapsed=0, counted="later")  # or the wait would count twice


class _Parser:
    def __init__(self) -> None:
        self._spec, self._last_named = ScenarioSpec(), ""

    def read(self, text: str, clauses: list[Clause]) -> ScenarioSpec:
        spec = self._spec
        drop_ambiguous(clauses)
        for k, clause in enumerate(clauses):
            self._negate(clause, clauses[k + 1 :])
            self._feeding_links(clause)
            self._events(clause)
            self._residents(clause)
            self._setting(clause)
        for clause in clauses:
            self._attach_stray_times(clause, is_first=clause is clauses[0])
        _share_times(clauses)
        spec.events = [event for clause in clauses for event in clause.events]
        tokens = [token for clause in clauses for token in clause.tokens]
        spec.ignored = unused(text, tokens)
        spec.corrections += [
            f"“{t.text}” means {t.correction}" for t in tokens if t.correction and t.is_used
        ]
        return spec

    def _negate(self, clause: Clause, rest: list[Clause]) -> None:
        for token in clause.all("GONE"):
            heads = [t for t in clause.before(token) if t.kind in HEADS]
            if clause.precedes(token, "of", "from"):
                token.kind = "NOT"
            elif heads and heads[0].kind in TAXA and clause.has("MOMENT"):
                token.kind, token.value = "EVENT", "remove"
            elif heads and not heads[0].is_used:
                token.use()
                self._spec.absent.append(heads[0].use())
        negation, previous = "", clause.previous
        if previous and previous.negation and clause.tokens[0].kind in (*TAXA, "EVENT"):
            # "no wolves, bears or lynx", and "without wolves and bears"
            is_list = clause.linkers == {","} and any(c.has("or") for c in [clause, *rest[:2]])
            is_bare = len(clause.tokens) == 1 and clause.linkers <= {",", "and"}
            if is_list or (is_bare and previous.negation == "without"):
                negation = previous.negation
        signs = []
        for token in clause.tokens:
            if token.kind == "NOT":
                negation, signs = token.text.lower(), [token]
            elif token.kind == "or":
                negation = clause.negation
            elif token.kind == "UNKNOWN" and token.value.endswith("s"):
                negation = ""
            elif token.kind in HEADS and negation and not token.is_used:
                if token.kind == "EAT":
                    token.kind = "UNKNOWN"
                else:
                    self._exclude(clause, token, signs)
                clause.negation, negation = negation, ""
            elif token.kind in HEADS:
                clause.negation = ""

    def _exclude(self, clause: Clause, head: Token, signs: list[Token]) -> None:
        name, until, since = head.use(), clause.all("UNTIL"), clause.all("MOMENT")
        for sign in signs:
            sign.use()
        if head.kind in TAXA and until:
            clause.events.append(EventSpec("release", head.text, name, at=until[0].use()))
        elif name in (*LASTING, "fire", "disease") and head.kind == "EVENT" and until:
            clause.events.append(EventSpec(name, head.text, at=until[0].use()))
        elif head.kind in TAXA and since and clause.has("after", "from"):
            clause.events.append(EventSpec("remove", head.text, name, at=since[0].use()))
        elif name == "release" and until and clause.all(*TAXA):
            taxon = clause.all(*TAXA)[0]  # "wolves do not arrive until year 4"
            amount, at = self._amount(clause, taxon), until[0].use()
            clause.events.append(EventSpec(name, head.text, taxon.use(), amount, at=at))
        elif name == "release":
            self._spec.absent += [token.use() for token in clause.all(*TAXA)]
        else:
            self._spec.absent.append(name)

    def _feeding_links(self, clause: Clause) -> None:
        for verb in clause.all("EAT", "KILL"):
            eaters = [t.value for t in clause.before(verb) if t.kind in TAXA][:1]
            eaten = [t.value for t in clause.after(verb) if t.kind in (*TAXA, "PLANT")][:1]
            following = [t.kind for t in clause.after(verb)]
            if following[:1] == ["by"]:
                eaters, eaten = eaten, eaters
            is_passive = "by" not in following and re.search("(ed|en|ght)$", verb.text)
            is_active = bool(eaten) or following[:1] in ([], ["them"], ["by"])
            is_predation = eaters and _hunts(eaters[0]) and is_active and not is_passive
            if verb.kind == "EAT" or is_predation:
                verb.use()
                self._spec.links += [(a, b) for a in eaters for b in eaten if a != b]
            elif clause.has("EVENT"):
                verb.use()
            else:
                verb.kind = "EVENT"

    def _events(self, clause: Clause) -> None:
        if verbs := clause.all("EVENT"):
            verb = next((t for t in verbs if t.value not in MANAGED), verbs[0])
            taxa = clause.all(*TAXA)
            if verb.value == "release" and not taxa and clause.has("UNKNOWN", "PLANT", "LAND"):
                return  # what is added is no animal
            for token in verbs:
                token.is_used = token.value in (verb.value, "release") or verb.value in MANAGED
            clause.events.append(event := EventSpec(verb.value, verb.text))
            taxon = clause.nearest(verb, taxa)
            if event.kind in MANAGED:
                later = [t for t in taxa if t.start > verb.start]
                is_passive = re.search("(ed|en|ght|shot)$", event.words.lower())
                taxon = later[0] if later and not is_passive else taxon
                clause.is_imperative = taxon is None or verb.start < taxon.start
                self._count(clause, event, taxon)
                self._share_verb(clause, event)
            elif event.kind in ("disease", "fence"):
                event.subject = taxon.value if taxon else ""
        if clause.events or self._resolve_ellipsis(clause):
            self._attach_modifiers(clause, clause.events[-1])

    def _resolve_ellipsis(self, clause: Clause) -> bool:
        """Whether it shares the verb before: "release five wolves, and three lynx in year 4"."""
        previous = clause.previous
        if not (previous and previous.events and clause.linkers <= {"and", ",", "then"}):
            return False
        last, taxa = previous.events[-1], clause.all(*TAXA)
        is_timed = clause.has(*TIMES)
        if last.kind not in MANAGED:
            if is_again := is_timed and clause.has("another", "again") and not taxa:
                for token in clause.all("AMOUNT"):
                    token.use()
                clause.events.append(replace(last, at=None, until=None))
            return is_again
        if clause.has("LAND") and not is_timed:
            return False
        if taxa:
            is_joined = previous.is_imperative and self._is_listed(clause, previous)
            if not (is_joined or (is_timed and clause.has("AMOUNT"))):
                return False
        elif not (is_timed and clause.has("AMOUNT", "SHARE", "again")) or clause.has("UNKNOWN"):
            return False
        clause.events.append(event := EventSpec(last.kind, last.words))
        clause.is_imperative, clause.is_elliptical = previous.is_imperative, True
        self._count(clause, event, taxa[0] if taxa else None)
        if event.amount is None and event.share is None:
            event.amount = None if taxa else last.amount
            event.share = last.share  # "a quarter of the deer and the elk"
        return True

    @staticmethod
    def _is_listed(clause: Clause, previous: Clause) -> bool:
        """A time or a landscape after a verb's object ends the list, unless "and" follows."""
        if clause.has("there", "is", "are", "has", "have", "live", "EAT", *_STARTS):
            return False
        if not previous.events[-1].is_timed:
            return not previous.has("LAND")
        is_fronted = not re.search(f" (ANIMAL|GROUP) .*({'|'.join(TIMES)}) ", previous.tags)
        return is_fronted or clause.linkers == {"and"}

    def _share_verb(self, clause: Clause, event: EventSpec) -> None:
        """ "Wolves and lynx are released" releases both, but "deer and wolves arrive" may not."""
        previous, is_listed = clause.previous, clause.linkers == {"and"}
        if clause.is_imperative or not (previous and is_listed) or "with" in previous.linkers:
            return
        named = [t for t in previous.tokens if t.kind.isupper() and t.kind != "AMOUNT"]
        if [t.kind for t in named] == ["ANIMAL"] and named[0].value in self._spec.animals:
            name = named[0].value
            if _hunts(name) and _hunts(event.subject):
                amount = self._spec.animals.pop(name).amount
                previous.events.append(EventSpec(event.kind, event.words, name, amount))

    def _count(self, clause: Clause, event: EventSpec, taxon: Token | None) -> None:
        """Of "20 of the 300 deer", the 300 are left to be read as residents."""
        shares = clause.all("SHARE") if event.kind != "release" else []
        event.share = shares[0].use() if shares else None
        if taxon is None:
            amounts = clause.all("AMOUNT")
            if any(clause.precedes(t, "UNKNOWN", within=3) for t in amounts + shares):
                event.subject = "?"
            elif not (clause.has("UNKNOWN") and event.kind == "release"):
                event.subject = self._last_named
            event.amount = amounts[0].use() if amounts and not shares else None
            return
        event.subject = self._last_named = taxon.value
        if shares:
            taxon.is_used = not clause.follows(taxon, "AMOUNT", within=2)
            return
        event.amount = self._amount(clause, taxon)
        others = [t for t in clause.before(taxon)[:4] if t in clause.all("AMOUNT")]
        if others and event.amount and event.kind != "release":
            self._add_population(taxon, event.amount, None)
        if others or (not event.amount and len(clause.all(*TAXA)) == 1):
            event.amount = next((t.use() for t in others or clause.all("AMOUNT")), event.amount)
        taxon.use()

    def _amount(self, clause: Clause, taxon: Token) -> Amount | None:
        after, skipped = clause.after(taxon), 0
        kinds = [t.kind for t in after]
        is_plural = taxon.text.lower().endswith(("s", "ice", "eese", "cattle"))
        is_single = not (is_plural or clause.precedes(taxon, "population", "LAND"))
        for token in clause.before(taxon):
            if token.kind == "AMOUNT" and not token.is_used:
                if token.value.times is None:
                    return token.use()
                other = after[1].value if kinds[:2] == ["as", "ANIMAL"] else self._last_named
                return replace(token.use(), of=token.value.of or other)
            if token.kind in ("a", "an") and is_single:
                return Amount(number=1, words="one")
            is_adjective = token.kind in ("SIZE", "CLIMATE", "LAND", "PLACE") or (
                token.kind == "UNKNOWN" and not token.value.endswith("s")
            )
            skipped += is_adjective
            if skipped > 2 or not (is_adjective or token.kind in "of the wild more other".split()):
                break
        for token in after[:4]:  # "deer: 120", and "a deer population of 120"
            if token.kind == "AMOUNT" and not clause.precedes(token, *TAXA, "UNKNOWN"):
                return None if token.is_used else token.use()
            if token.kind.isupper():
                break
        return None

    def _attach_modifiers(self, clause: Clause, event: EventSpec) -> None:
        """Give an event the times, places and strengths that stand with it."""
        moments: tuple[Moment, ...] = ()
        for token in clause.all(*TIMES, "SPAN", "PLACE", "FORCE", "DEGREES", "SIZE", "SHARE"):
            if token.kind == "MOMENT" and clause.follows(token, "before", within=2):
                continue
            if token.kind == "MOMENT" and not event.at:
                event.at = token.use()
            elif token.kind == "MOMENT" and event.at and event.every and not token.value.month:
                event.at = replace(token.use(), month=event.at.month, day=event.at.day)
            elif token.kind == "MOMENTS" and not event.at:
                event.at, *more = token.use()
                moments = tuple(more)
            elif token.kind == "RANGE" and not event.until:
                first, last = token.use()
                is_inclusive = re.search("^years|through", token.text.lower())
                if event.kind in LASTING and is_inclusive and last.elapsed is not None:
                    # "Years 3 to 5" are three years.
                    last = replace(last, elapsed=last.elapsed + last.length)
                season = {"month": event.at.month, "day": event.at.day} if event.at else {}
                event.at, event.until = replace(first, **season), last
                event.lasts = event.lasts if season else None
            elif token.kind == "UNTIL" and not event.until:
                event.until = token.use()
            elif token.kind in ("EVERY", "OFTEN") and not event.every and token.value > 0:
                event.every, event.is_irregular = token.use(), token.kind == "OFTEN"
            elif token.kind == "SPAN" and not clause.follows(token, *_OF_THE_RUN, within=2):
                can_last = event.kind in LASTING or (event.kind in MANAGED and clause.has("EVERY"))
                if can_last and token.value > 0:
                    event.lasts = token.use()
            elif token.kind == "PLACE" and not event.place:
                event.place = token.use()
            elif token.kind == "FORCE" and event.kind not in MANAGED:
                event.force = token.use()
            elif token.kind == "SIZE" and clause.precedes(token, "EVENT"):
                event.force = 1.15 if token.use() > 1 else 0.6
            elif token.kind == "DEGREES" and event.kind in ("warming", "heat", "cold"):
                event.degrees = token.use()
            elif token.kind == "SHARE" and event.kind not in ("release", "fence", "warming"):
                event.share = token.use()
        if event.kind in LASTING and not (event.lasts or event.until or event.every):
            is_open = event.kind == "no rain" and re.search(" after MOMENT ", clause.tags)
            is_open = is_open or re.search(" from MOMENT on $", clause.tags)
            signs = [token.use() for token in clause.all("ENDLESS")]
            event.is_endless |= bool(signs or is_open or "never" in event.words.lower())
        clause.events += [replace(event, at=moment) for moment in moments]

    def _residents(self, clause: Clause) -> None:
        later = [t for t in clause.all("MOMENT") if t.value.elapsed]
        is_arrival = later and not clause.events and not clause.has("LAND", *_STARTS)
        if is_arrival and (taxa := clause.all(*TAXA)):
            # Of animals that are there already, "50 deer in year 5" may be what is left.
            is_there = any(t.value in self._spec.animals for t in taxa)
            if not is_bare_count(clause.tokens) or (is_there and not clause.has("more", "another")):
                clause.drop()
        for taxon in clause.all(*TAXA):
            amount, region = self._amount(clause, taxon), clause.nearest(taxon, clause.all("PLACE"))
            if region and clause.precedes(region, "LAND"):  # "a northern forest" is no region
                region = region if clause.follows(region, "in", within=2) else None
            place = region.use() if region else None
            if is_arrival:
                arrival = EventSpec("release", taxon.text, taxon.use(), amount, place=place)
                clause.events.append(replace(arrival, at=later[0].use()))
            else:
                self._add_population(taxon, amount, place)
            self._last_named = taxon.value

    def _add_population(self, taxon: Token, amount: Amount | None, place: Region | None) -> None:
        spec, name = self._spec, taxon.use()
        if amount and amount.number == 0:
            spec.absent.append(name)
            return
        table = spec.animals if taxon.kind == "ANIMAL" else spec.groups
        known = table.setdefault(name, Population())
        if amount and known.amount and amount.number and known.amount.number:
            # "ten red deer and five roe deer" are one species here
            if (amount.words != "one" and amount.number != known.amount.number) or place:
                total = amount.number + known.amount.number
                spec.corrections.append(f"the two numbers of {name} add up")
                known.amount = Amount(total, words=f"{known.amount.words} and {amount.words}")
        elif amount and (amount.number or not known.amount):
            known.amount = amount
        taxon.is_used = not (place and known.place and place != known.place)
        known.place = (known.place or place) if taxon.is_used else None

    def _setting(self, clause: Clause) -> None:
        spec = self._spec
        lists = {"LAND": spec.lands, "CLIMATE": spec.climates, "PLANT": spec.plants}
        for token in clause.all(*lists):
            if token.use() not in lists[token.kind]:
                lists[token.kind].append(token.value)
        for token in clause.all("SIZE"):
            if clause.has("LAND") and not clause.precedes(token, *TAXA):
                spec.size = token.use()
        for kind, name in (("EXTENT", "extent"), ("RAINFALL", "rain"), ("DEGREES", "temperature")):
            for token in clause.all(kind):
                if getattr(spec, name) is None:
                    setattr(spec, name, token.use())
        for token in clause.all("AMOUNT"):  # "lots of rain"
            if clause.precedes(token, "RAIN") and token.value.vague:
                spec.climates.append("wet" if token.use().vague[0] > 50 else "dry")
                clause.after(token)[0].use()

    def _attach_stray_times(self, clause: Clause, *, is_first: bool) -> None:
        """A time in a clause with no event belongs to a neighbouring event, or to the run."""
        spec, before, after = self._spec, clause.previous, clause.following
        if not clause.has(*HEADS, "UNKNOWN"):
            is_the_run = clause.has(*_OF_THE_RUN) or (
                clause.has("SPAN") and not clause.has("lasting", "lasts", "last", *TIMES)
            )
            last = before.events[-1] if before and before.events and not is_the_run else None
            if last and last.kind in LASTING and last.at and clause.has("ends", "ending", "end"):
                for token in clause.all("MOMENT")[: not last.until]:
                    last.until, last.is_endless = token.use(), False
            is_a_start = clause.has(*_STARTS) and not (before and before.events)
            is_a_start |= is_first and clause.has("RANGE")
            for near in (after, before) if not (before and before.events) else (before, after):
                if not (near and near.events) or is_the_run or is_a_start:
                    continue
                if not near.events[-1].at or not clause.has("MOMENT", "RANGE", "MOMENTS"):
                    self._attach_modifiers(clause, near.events[-1])
        for event in clause.events:  # "release five wolves and three lynx in year 4"
            for near, second in ((after, after), (before, clause)):
                if not (near and second and near.events and "and" in second.linkers):
                    continue
                other = near.events[0]
                if (other.kind, other.words) == (event.kind, event.words) and not event.is_timed:
                    event.place = event.place or other.place
                    if not second.is_elliptical:
                        event.at, event.until, event.every = other.at, other.until, other.every
        for token in clause.all("SPAN"):
            if spec.years is None:
                spec.years = token.use()
        for token in clause.all("RANGE"):
            if token.value[0].year and token.value[1].year and not spec.start:
                spec.start, spec.end = token.use()
        for token in clause.all("MOMENT"):
            if not spec.end and clause.follows(token, "to", "end", "ends", "ending", within=2):
                spec.end = token.use()
            elif token.value.year and not spec.start:
                spec.start = token.use()
        for token in clause.all("UNTIL"):
            if not spec.end:
                spec.end = token.use()
