"""The events of an imagined world, as built-in processes. Every strength is chosen."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from supersim.words._account import Account
from supersim.words._animals import named
from supersim.words._food_web import Community, SpeciesSpec, head_count
from supersim.words._land import Ground
from supersim.words._life_history import habitat, per_record
from supersim.words._scenario_draft import ScenarioDraft, illustrative, rounded
from supersim.words._spec import EventSpec, Region
from supersim.words._timetable import ScheduledEvent, Timetable

_RAINS = ("drought", "no rain", "rains", "flood")
_CHANGE, _HARVEST = "management.Change", "management.Harvest"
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


@dataclass
class EventWriter:
    _draft: ScenarioDraft
    _timetable: Timetable
    _ground: Ground
    _community: Community
    _account: Account
    #: How many processes have been named after each stem, and the species that have a `Disease`.
    _names: Counter[str] = field(default_factory=Counter)
    _infected: set[str] = field(default_factory=set)

    def write_weather_events(self) -> dict[str, Any]:
        """Write what drives the weather, and return the keywords that tie the weather to it."""
        driven: dict[str, Any] = {}
        if rains := self._scheduled(*_RAINS):
            driven["wetness"] = "wetness"
            if self._ground.is_all_water:
                self._account.assumed.append("the rain changes nothing under water")
            # The first process also puts the factor back to 1 in every step.
            rains.sort(key=lambda rain: (not rain.event.is_irregular, rain_factor(rain.event)))
            if rain_factor(rains[0].event) >= 1:
                self._add_driver("wetness", "1", 1, "factor on the rain")
            for scheduled in rains:
                self._rain(scheduled, is_first=scheduled is rains[0])
        if spells := self._scheduled("cold", "heat"):
            driven["offset"] = "spell"
            self._add_driver("spell", "delta_degC", 0, "degrees above the usual temperature")
        for scheduled in spells:
            spell, degrees = scheduled.event.kind, degrees_of(scheduled.event)
            self._report(scheduled, f"a spell of {spell}", f"it changes the air by {degrees:+g} °C")
            self._add(_CHANGE, spell, scheduled.whens, target="spell", to=degrees)
        for scheduled in self._scheduled("warming"):
            event = scheduled.event
            if "warming" in driven:
                self._account.ignored.append(f"{event.words}: a world has one trend")
                continue
            over = event.every or self._timetable.years
            driven["warming"] = f"{degrees_of(event) / over:.4g} delta_degC/year"
            said = f"warming by {degrees_of(event):g} °C in {over:g} years"
            self._account.note(said, was_said=event.degrees)
            self._account.assumed.append("warming shows in the temperature, and harms nothing")
            if event.at or event.until or event.place:
                self._account.ignored.append("the time or place of the warming: it is steady")
        return driven

    def write_other_events(self) -> None:
        if self._scheduled("flood"):
            self._draft.state("flood", "field", high=1, doc="1 where the land is under water")
            self._draft.process(_CHANGE, name="dry_land", target="flood", to=0)
        writers = {
            "release": self._release, "cull": self._cull, "remove": self._cull,
            "fire": self._burn_or_clear, "clearing": self._burn_or_clear, "flood": self._flood,
            "cold": self._spell, "heat": self._spell, "disease": self._disease,
            "fence": self._fence,
        }  # fmt: skip
        for scheduled in self._scheduled(*writers):
            writers[scheduled.event.kind](scheduled)

    def _scheduled(self, *wanted: str) -> list[ScheduledEvent]:
        return [entry for entry in self._timetable.entries if entry.event.kind in wanted]

    def _add(
        self, process: str, stem: str, whens: Sequence[str | None], why: str = "", **keys: Any
    ) -> None:
        """A numbered process for each `when=`, with the comment `why` above the first."""
        for when in whens:
            self._names[stem] += 1
            name = stem if self._names[stem] == 1 else f"{stem}_{self._names[stem]}"
            self._draft.process(process, why, name=name, **keys, when=when)
            why = ""

    def _add_driver(self, name: str, unit: str, value: float, doc: str) -> None:
        low = -float("inf")
        self._draft.state(name, "field", unit=unit, per="world", initial=value, low=low, doc=doc)
        self._draft.process(_CHANGE, name=f"usual_{name}", target=name, to=value)

    def _report(
        self, scheduled: ScheduledEvent, what: str, assumed: str = "", *, place: bool = False
    ) -> str:
        """Enter an event in the account, and return the comment for its first process."""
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

    def _subjects(self, scheduled: ScheduledEvent) -> list[SpeciesSpec]:
        subject = scheduled.event.subject or "animals"
        return [species for species in self._community.values() if species.belongs(subject)]

    def _on_land(self, scheduled: ScheduledEvent) -> list[str]:
        return [species.name for species in self._subjects(scheduled) if not species.animal.swims]

    def _rain(self, scheduled: ScheduledEvent, *, is_first: bool) -> None:
        event, factor = scheduled.event, rain_factor(scheduled.event)
        what = {"rains": "heavy rain", "no rain": "no rain"}.get(event.kind, f"a {event.kind}")
        assumed = "" if event.share or not factor else f"the rain is {factor:.0%} of the usual"
        dry = {"field": "wetness", "severity": round(1 - factor, 3)}
        stem, whens = "drought" if factor < 1 else "heavy_rain", scheduled.whens
        if is_first and factor < 1 and event.is_irregular and event.every and not event.at:
            self._account.understood.append("droughts in random years")
            self._account.assumed.append(f"one year in {event.every:g} is dry; {assumed or what}")
            why, chance = "Event: random droughts.", illustrative(1 / event.every)
            self._add("management.Drought", stem, [None], why, **dry, chance=chance)
            return
        why = "" if event.kind == "flood" else self._report(scheduled, what, assumed)
        if is_first and factor < 1:
            self._add("management.Drought", stem, whens[:1], why, **dry, chance=1)
            whens, why = whens[1:], ""
        self._add(_CHANGE, stem, whens, why, target="wetness", to=factor)

    def _release(self, scheduled: ScheduledEvent) -> None:
        event, species = scheduled.event, self._community[scheduled.event.subject]
        number = released(event, species.animal.hunts)
        is_exact = bool(event.amount and event.amount.number is not None)
        is_confined = habitat(species, self._ground, None) is not None
        what = f"a release of {f'{number:,} ' * is_exact}{named(species.name, number)}"
        assumed = "" if is_exact else f"{number:,} animals"
        self._add(
            "management.Release",
            f"release_{species.name}",
            ["start"] if scheduled.times == (0,) else scheduled.whens,
            self._report(scheduled, what, assumed, place=not is_confined),
            subject=species.name,
            amount=number,
            where=habitat(species, self._ground, event.place),
        )

    def _cull(self, scheduled: ScheduledEvent) -> None:
        event = scheduled.event
        usual = _CULLED_YEARLY if scheduled.said.startswith("every") else _CULLED
        share = min(1, event.share or (1 if event.kind == "remove" else usual))
        is_vague = event.amount.vague if event.amount else not event.share and share < 1
        for species in self._subjects(scheduled):
            quota = head_count(event.amount, species.animal.hunts, {}) if event.amount else None
            taken = f"{quota:,}" if quota is not None else f"{share:.0%} of the"
            whom = named(species.name) if is_vague else f"{taken} {named(species.name, quota or 2)}"
            assumed = f"it takes {taken} animals" if is_vague else ""
            self._add(
                _HARVEST,
                f"cull_{species.name}",
                scheduled.whens,
                self._report(scheduled, f"a cull of {whom}", assumed, place=True),
                subject=species.name,
                quota=quota,
                fraction=share if quota is None else None,
                where=self._ground.where(event.place),
            )

    def _burn_or_clear(self, scheduled: ScheduledEvent) -> None:
        event, ground = scheduled.event, self._ground
        plants = [plant for plant in ground.plants if plant != "algae"]
        if not plants:
            self._account.ignored.append(f"{event.words}: this world has no land")
            return
        is_fire, where = event.kind == "fire", ground.where(event.place)
        share = min(1, event.share or (1 if event.place else 0.7 * event.force))
        is_lasting = not is_fire and not event.words.lower().startswith("mow")
        effect = f"it takes nine tenths of the plants in {share:.0%} of the cells"
        effect += ", and a tenth of the animals" * is_fire
        effect += ", and halves their growth" * is_lasting
        why = self._report(scheduled, f"a {event.kind}", effect, place=True)
        factors = dict.fromkeys(plants, illustrative(0.1))
        factors |= {f"{plant}_soil": illustrative(0.5) for plant in plants if is_lasting}
        cells = {"fraction": rounded(share) if share < 1 else None, "where": where}
        killed = {"fraction": illustrative(0.1), "where": where}
        for when in scheduled.whens:
            for target, factor in factors.items():
                stem = f"{event.kind}_{target}"
                self._add(_CHANGE, stem, [when], why, target=target, times=factor, **cells)
                why = ""
            for name in self._on_land(scheduled) if is_fire else ():
                self._add(_HARVEST, f"fire_{name}", [when], "", subject=name, **killed)

    def _flood(self, scheduled: ScheduledEvent) -> None:
        event, ground = scheduled.event, self._ground
        mean, spread = ground.relief
        is_sloped = ground.shape == "valley" or ground.water == "river"
        level = spread if ground.shape == "island" else mean + 0.7 * spread * is_sloped
        where = ground.where(event.place) or f"elevation < {level:.4g} m"
        effect = f"{rain_factor(event):g} times the rain, and a third of those under water drown"
        why = self._report(scheduled, "a flood", effect, place=True)
        for when in () if ground.is_all_water else scheduled.whens:
            self._add(_CHANGE, "flooding", [when], why, target="flood", to=1, where=where)
            self._deaths(scheduled, when, 2 / 3, where="flood > 0")
            why = ""

    def _spell(self, scheduled: ScheduledEvent) -> None:
        event = scheduled.event
        lost = min(1, event.share or (0.25 if event.kind == "cold" else 0.1) * event.force)
        if self._on_land(scheduled):
            self._account.assumed.append(f"the {event.kind} kills {lost:.0%} of land animals")
        for when in scheduled.whens:
            self._deaths(scheduled, when, 1 - lost)

    def _deaths(self, scheduled: ScheduledEvent, when: str, kept: float, **more: Any) -> None:
        keys = {"survival": illustrative(kept), "survival_period": f"{scheduled.lasts:.4g} year"}
        for name in self._on_land(scheduled):
            stem = f"{scheduled.event.kind}_{name}"
            self._add("organisms.Survival", stem, [when], "", species=name, **keys, **more)

    def _disease(self, scheduled: ScheduledEvent) -> None:
        event, hosts = scheduled.event, self._subjects(scheduled)
        if not event.subject and hosts:
            hosts = [max(hosts, key=lambda species: species.peak)]
            self._account.assumed.append(f"the disease is one of {named(hosts[0].name)}")
        if not hosts:
            self._account.ignored.append(f"{event.words}: there are no animals to catch it")
        share, where = min(1, event.share or 0.4), self._ground.where(event.place)
        for species in hosts:
            name, whens = species.name, scheduled.whens
            what, stem = f"a disease of {named(name)}", f"outbreak_{name}"
            # Infection is among single animals, and promises no particular number of deaths.
            if event.share or per_record(species) > 1:
                why = self._report(scheduled, what, f"{share:.0%} die at once", place=True)
                self._add(_HARVEST, stem, whens, why, subject=name, fraction=share, where=where)
                continue
            why = self._report(scheduled, what, "it spreads, and kills half its cases", place=True)
            if name not in self._infected:
                self._infected.add(name)
                self._draft.process(
                    "organisms.Disease",
                    name=f"{name}_infection",
                    species=name,
                    transmission=illustrative(0.3, "/day"),
                    recovery=illustrative(0.015, "/day"),
                    virulence=illustrative(0.015, "/day"),
                )
            infected = {"target": f"{name}.is_infected", "to": 1, "fraction": illustrative(0.2)}
            self._add(_CHANGE, stem, whens, why, **infected, where=where)

    def _fence(self, scheduled: ScheduledEvent) -> None:
        event = scheduled.event
        place = event.place or Region("north", 0.5)
        if not (fenced := self._on_land(scheduled)) or event.every:
            reason = "a fence cannot recur" if fenced else "there are no land animals to stop"
            self._account.ignored.append(f"{event.words}: {reason}")
            return
        assumed = "" if event.place else f"it is around {place}"
        why = self._report(scheduled, "a fence", assumed, place=True)
        is_permanent = scheduled.times == (0,) and scheduled.lasts > self._timetable.years
        whens, where = [None if is_permanent else scheduled.whens[0]], self._ground.where(place)
        for name in fenced:
            self._add("management.Fence", f"fence_{name}", whens, why, subject=name, where=where)
            why = ""
