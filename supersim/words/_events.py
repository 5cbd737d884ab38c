"""The events of an imagined world, as built-in processes. Every strength is chosen."""

from __future__ import annotations

from collections import Counter
from typing import Any

from supersim.words._account import Account
from supersim.words._animals import named
from supersim.words._food_web import SpeciesSpec, head_count
from supersim.words._land import Ground
from supersim.words._life_history import habitat, per_record
from supersim.words._scenario_draft import ScenarioDraft, illustrative, rounded
from supersim.words._spec import EventSpec, Region
from supersim.words._timetable import ScheduledEvent, Timetable

_RAINS = ("drought", "no rain", "rains", "flood")
_CULLED, _CULLED_YEARLY = 0.5, 0.1


def rain_factor(event: EventSpec) -> float:
    if event.kind in ("drought", "no rain"):
        lost = event.share or (1 if event.kind == "no rain" else 0.85 * event.force)
        return round(max(0, 1 - lost), 3)
    return round(1 + (event.share or (4 if event.kind == "flood" else 0.8) * event.force), 3)


def degrees_of(event: EventSpec) -> float:
    degrees = abs(event.degrees or {"cold": 8, "heat": 6, "warming": 3}[event.kind] * event.force)
    return round(-degrees if event.kind == "cold" else degrees, 2)


def released(event: EventSpec, hunts: bool) -> int:
    usual = 8 if hunts else 30
    return usual if event.amount is None else head_count(event.amount, hunts, {}) or 0


class EventWriter:
    def __init__(
        self,
        draft: ScenarioDraft,
        table: Timetable,
        ground: Ground,
        kinds: dict[str, SpeciesSpec],
        account: Account,
    ) -> None:
        self._drafted, self._table, self._ground, self._kinds = draft, table, ground, kinds
        self._account = account
        self._names: Counter[str] = Counter()
        self._infected: set[str] = set()

    def write_weather_events(self) -> dict[str, Any]:
        """Write what drives the weather, and return the keywords that tie the weather to it."""
        draft, driven = self._drafted, dict[str, Any]()
        if rains := self._scheduled(*_RAINS):
            driven["wetness"] = "wetness"
            if self._ground.is_all_water:
                self._account.assumed.append("the rain changes nothing under water")
            # The first process also puts the factor back to 1 in every step.
            rains.sort(key=lambda b: (not b.event.is_irregular, rain_factor(b.event)))
            if rain_factor(rains[0].event) >= 1:
                self._usual("wetness", "1", 1, "factor on the rain")
            for scheduled in rains:
                self._rain(scheduled, is_first=scheduled is rains[0])
        if spells := self._scheduled("cold", "heat"):
            driven["offset"] = "spell"
            self._usual("spell", "delta_degC", 0, "degrees above the usual temperature")
        for scheduled in spells:
            kind, degrees = scheduled.event.kind, degrees_of(scheduled.event)
            self._tell(scheduled, f"a spell of {kind}", f"it changes the air by {degrees:+g} °C")
            for when in scheduled.whens:
                draft.process(
                    "management.Change",
                    name=self._name(kind),
                    target="spell",
                    to=degrees,
                    when=when,
                )
        for scheduled in self._scheduled("warming"):
            event, years = scheduled.event, self._table.years
            if driven.get("warming") or not years:
                self._account.ignored.append(f"{event.words}: a world has one trend")
                continue
            over = event.every or years
            driven["warming"] = f"{degrees_of(event) / over:.4g} delta_degC/year"
            said = f"warming by {degrees_of(event):g} °C in {over:g} years"
            self._account.note(said, was_said=event.degrees)
            self._account.assumed.append("warming shows in the temperature, and harms nothing")
            if event.at or event.until or event.place:
                self._account.ignored.append("the time or place of the warming: it is steady")
        return driven

    def write_other_events(self) -> None:
        if self._scheduled("flood"):
            self._drafted.state("flood", "field", high=1, doc="1 where the land is under water")
            self._drafted.process("management.Change", name="dry_land", target="flood", to=0)
        writers = {
            "release": self._release, "cull": self._cull, "remove": self._cull,
            "fire": self._strip, "clearing": self._strip, "flood": self._flood,
            "cold": self._hardship, "heat": self._hardship, "disease": self._disease,
            "fence": self._fence,
        }  # fmt: skip
        for scheduled in self._scheduled(*writers):
            writers[scheduled.event.kind](scheduled)

    def _scheduled(self, *kinds: str) -> list[ScheduledEvent]:
        return [scheduled for scheduled in self._table.entries if scheduled.event.kind in kinds]

    def _name(self, stem: str) -> str:
        self._names[stem] += 1
        return stem if self._names[stem] == 1 else f"{stem}_{self._names[stem]}"

    def _usual(self, field: str, unit: str, value: float, doc: str) -> None:
        low = -float("inf")
        self._drafted.state(field, "field", unit=unit, per="world", initial=value, low=low, doc=doc)
        self._drafted.process("management.Change", name=f"usual_{field}", target=field, to=value)

    def _tell(
        self, scheduled: ScheduledEvent, what: str, assumed: str = "", *, place: bool = False
    ) -> str:
        event = scheduled.event
        where = f" in {event.place}" if event.place and place else ""
        said = f"{what}{where}, {scheduled.said}"
        self._account.understood.append(said)
        self._account.assumed += [f"{what}: {assumed}"] * bool(assumed)
        if event.place and not place:
            self._account.ignored.append(f"{event.place}, for {what}: that covers the whole map")
        if event.is_irregular and not (event.kind in ("drought", "no rain") and not event.at):
            self._account.assumed.append(f"{what}: it comes every {event.every:g} years")
        return f"Event: {said}."

    def _subjects(self, scheduled: ScheduledEvent, *, on_land: bool = False) -> list[SpeciesSpec]:
        subject = scheduled.event.subject or "animals"
        found = [k for k in self._kinds.values() if k.belongs(subject)]
        return [kind for kind in found if not (on_land and kind.animal.swims)]

    def _rain(self, scheduled: ScheduledEvent, *, is_first: bool) -> None:
        event, factor = scheduled.event, rain_factor(scheduled.event)
        what = {"rains": "heavy rain", "no rain": "no rain"}.get(event.kind, f"a {event.kind}")
        assumed = "" if event.share or not factor else f"the rain is {factor:.0%} of the usual"
        dry = {"name": "drought", "field": "wetness", "severity": round(1 - factor, 3)}
        if is_first and factor < 1 and event.is_irregular and event.every and not event.at:
            self._account.understood.append("droughts in random years")
            self._account.assumed.append(f"one year in {event.every:g} is dry; {assumed or what}")
            chance = illustrative(1 / event.every)
            dry["name"] = self._name("drought")
            self._drafted.process(
                "management.Drought", "Event: random droughts.", **dry, chance=chance
            )
            return
        why = "" if event.kind == "flood" else self._tell(scheduled, what, assumed)
        for k, when in enumerate(scheduled.whens):
            name = self._name("drought" if factor < 1 else "heavy_rain")
            if is_first and factor < 1 and not k:
                self._drafted.process("management.Drought", why, **dry, chance=1, when=when)
            else:
                self._drafted.process(
                    "management.Change",
                    why * (not k),
                    name=name,
                    target="wetness",
                    to=factor,
                    when=when,
                )

    def _release(self, scheduled: ScheduledEvent) -> None:
        event, kind = scheduled.event, self._kinds[scheduled.event.subject]
        number = released(event, kind.animal.hunts)
        is_exact = event.amount and event.amount.number is not None
        is_confined = habitat(kind, self._ground, None) is not None
        why = self._tell(
            scheduled,
            f"a release of {f'{number:,} ' * bool(is_exact)}{named(kind.name, number)}",
            "" if is_exact else f"{number:,} animals",
            place=not is_confined,
        )
        for when in scheduled.whens:
            self._drafted.process(
                "management.Release",
                why,
                name=self._name(f"release_{kind.name}"),
                subject=kind.name,
                amount=number,
                where=habitat(kind, self._ground, event.place),
                when="start" if scheduled.times == (0,) else when,
            )
            why = ""

    def _cull(self, scheduled: ScheduledEvent) -> None:
        event = scheduled.event
        for kind in self._subjects(scheduled):
            quota = head_count(event.amount, kind.animal.hunts, {}) if event.amount else None
            usual = _CULLED_YEARLY if scheduled.said.startswith("every") else _CULLED
            share = min(1, event.share or (1 if event.kind == "remove" else usual))
            is_vague = event.amount.vague if event.amount else not event.share and share < 1
            taken = f"{quota:,}" if quota is not None else f"{share:.0%} of the"
            what = (
                f"a cull of {named(kind.name)}"
                if is_vague
                else f"a cull of {taken} {named(kind.name, quota or 2)}"
            )
            why = self._tell(
                scheduled, what, f"it takes {taken} animals" * bool(is_vague), place=True
            )
            for when in scheduled.whens:
                self._drafted.process(
                    "management.Harvest",
                    why,
                    name=self._name(f"cull_{kind.name}"),
                    subject=kind.name,
                    quota=quota,
                    fraction=share if quota is None else None,
                    where=self._ground.where(event.place),
                    when=when,
                )
                why = ""

    def _strip(self, scheduled: ScheduledEvent) -> None:
        event, ground = scheduled.event, self._ground
        plants = [plant for plant in ground.plants if plant != "algae"]
        if not plants:
            self._account.ignored.append(f"{event.words}: this world has no land")
            return
        is_fire, where = event.kind == "fire", ground.where(event.place)
        share = min(1, event.share or (1 if event.place else 0.7 * event.force))
        is_lasting = not is_fire and not event.words.lower().startswith("mow")
        effect = f"it takes nine tenths of the plants in {share:.0%} of the cells"
        effect += (
            ", and a tenth of the animals" * is_fire + ", and halves their growth" * is_lasting
        )
        why = self._tell(scheduled, f"a {event.kind}", effect, place=True)
        changes = dict.fromkeys(plants, (0.1, share))
        changes |= {f"{plant}_soil": (0.5, share) for plant in plants if is_lasting}
        for when in scheduled.whens:
            for target, (left, cells) in changes.items():
                self._drafted.process(
                    "management.Change",
                    why,
                    name=self._name(f"{event.kind}_{target}"),
                    target=target,
                    times=illustrative(left),
                    fraction=rounded(cells) if cells < 1 else None,
                    where=where,
                    when=when,
                )
                why = ""
            for kind in self._subjects(scheduled, on_land=True) if is_fire else ():
                self._drafted.process(
                    "management.Harvest",
                    name=self._name(f"fire_{kind.name}"),
                    subject=kind.name,
                    fraction=illustrative(0.1),
                    where=where,
                    when=when,
                )

    def _flood(self, scheduled: ScheduledEvent) -> None:
        event, ground = scheduled.event, self._ground
        mean, spread = ground.relief
        is_sloped = ground.shape == "valley" or ground.water == "river"
        level = spread if ground.shape == "island" else mean + 0.7 * spread * is_sloped
        where = ground.where(event.place) or f"elevation < {level:.4g} m"
        effect = f"{rain_factor(event):g} times the rain, and a third of those under water drown"
        why = self._tell(scheduled, "a flood", effect, place=True)
        for when in () if ground.is_all_water else scheduled.whens:
            self._drafted.process(
                "management.Change",
                why,
                name=self._name("flooding"),
                target="flood",
                to=1,
                where=where,
                when=when,
            )
            self._deaths(scheduled, when, 2 / 3, "flood > 0")
            why = ""

    def _hardship(self, scheduled: ScheduledEvent) -> None:
        lost = (0.25 if scheduled.event.kind == "cold" else 0.1) * scheduled.event.force
        lost = min(1, scheduled.event.share or lost)
        if self._subjects(scheduled, on_land=True):
            self._account.assumed.append(
                f"the {scheduled.event.kind} kills {lost:.0%} of land animals"
            )
        for when in scheduled.whens:
            self._deaths(scheduled, when, 1 - lost)

    def _deaths(
        self, scheduled: ScheduledEvent, when: str, kept: float, where: str | None = None
    ) -> None:
        for kind in self._subjects(scheduled, on_land=True):
            self._drafted.process(
                "organisms.Survival",
                name=self._name(f"{scheduled.event.kind}_{kind.name}"),
                species=kind.name,
                survival=illustrative(kept),
                survival_period=f"{scheduled.lasts:.4g} year",
                where=where,
                when=when,
            )

    def _disease(self, scheduled: ScheduledEvent) -> None:
        event, hosts = scheduled.event, self._subjects(scheduled)
        if not event.subject and hosts:
            hosts = [max(hosts, key=lambda kind: kind.peak)]
            self._account.assumed.append(f"the disease is one of {named(hosts[0].name)}")
        if not hosts:
            self._account.ignored.append(f"{event.words}: there are no animals to catch it")
        for kind in hosts:
            # Infection is among single animals, and promises no particular number of deaths.
            is_die_off = bool(event.share) or per_record(kind) > 1
            share = min(1, event.share or 0.4)
            effect = (
                f"{share:.0%} die at once" if is_die_off else "it spreads, and kills half its cases"
            )
            why = self._tell(scheduled, f"a disease of {named(kind.name)}", effect, place=True)
            if not is_die_off and kind.name not in self._infected:
                self._infected.add(kind.name)
                self._drafted.process(
                    "organisms.Disease",
                    name=f"{kind.name}_infection",
                    species=kind.name,
                    transmission=illustrative(0.3, "/day"),
                    recovery=illustrative(0.015, "/day"),
                    virulence=illustrative(0.015, "/day"),
                )
            way: dict[str, Any] = (
                {"subject": kind.name, "fraction": share}
                if is_die_off
                else {"target": f"{kind.name}.is_infected", "to": 1, "fraction": illustrative(0.2)}
            )
            for when in scheduled.whens:
                self._drafted.process(
                    "management.Harvest" if is_die_off else "management.Change",
                    why,
                    name=self._name(f"outbreak_{kind.name}"),
                    **way,
                    where=self._ground.where(event.place),
                    when=when,
                )
                why = ""

    def _fence(self, scheduled: ScheduledEvent) -> None:
        event = scheduled.event
        place = event.place or Region("north", 0.5)
        if not (kinds := self._subjects(scheduled, on_land=True)) or event.every:
            reason = "a fence cannot recur" if kinds else "there are no land animals to stop"
            self._account.ignored.append(f"{event.words}: {reason}")
            return
        why = self._tell(
            scheduled, "a fence", f"it is around {place}" * (not event.place), place=True
        )
        is_for_good = scheduled.times == (0,) and scheduled.lasts > self._table.years
        for kind in kinds:
            self._drafted.process(
                "management.Fence",
                why,
                name=self._name(f"fence_{kind.name}"),
                subject=kind.name,
                where=self._ground.where(place),
                when=None if is_for_good else scheduled.whens[0],
            )
            why = ""
