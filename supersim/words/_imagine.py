"""A world from a sentence."""

import re
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

from supersim import Model, ModelError
from supersim.core.files import FileKind, marked_by, writing
from supersim.learned.language import LanguageModel
from supersim.words import _food_web, _land, _life_history
from supersim.words._account import Account
from supersim.words._animals import ANIMALS, named
from supersim.words._clauses import MANAGED
from supersim.words._clock import DAYS, in_words
from supersim.words._events import EventWriter, released
from supersim.words._parser import parse
from supersim.words._scenario_draft import ScenarioDraft, comment
from supersim.words._spec import EventSpec, ScenarioSpec
from supersim.words._timetable import timetable
from supersim.words._tokens import cleaned
from supersim.words._translation import translated
from supersim.words._vocabulary import PEOPLE

EXAMPLES = (
    "a dry valley with deer and a few wolves, and a drought in year 5",
    "200 rabbits and twelve foxes in a meadow, for 15 years",
    "an island with moose; release 6 wolves in the north in year 10",
)
_CAUTION = (
    "Written by `supersim imagine`. Its parameters are illustrative: chosen so that the numbers "
    "asked for can live together, and neither measured nor fitted. Replace them before you draw "
    "conclusions about a real place."
)
#: A file that `imagine` wrote. Any other is refused before the text is even parsed.
IMAGINED = FileKind("from `imagine`", (".toml",), marked_by(comment(_CAUTION).encode(), first=1000))
_FOR_PEOPLE = "Words make no people: for those, see the `village` and `commons` scenarios"


@dataclass(frozen=True)
class Imagined:
    """A model, and what was made of the words. Returned by `imagine`. Print it for an account.

    Attributes:
        model: Ready for `ss.run`.
        understood: What the text said.
        assumed: What it left open, and how that was filled in.
        ignored: Words that had no effect, some with the reason after a colon.
        toml: The text of the scenario file, from which `model` was read.
    """

    model: Model
    understood: tuple[str, ...]
    assumed: tuple[str, ...]
    ignored: tuple[str, ...]
    toml: str = field(repr=False)

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write the scenario file. One that is there, and differs, is kept unless `overwrite`."""
        data = self.toml.encode()
        same = FileKind("this same scenario", (".toml",), lambda old: old.read_bytes() == data)
        with writing(path, same, overwrite) as draft:
            draft.write_bytes(data)

    def __str__(self) -> str:
        return "\n".join(_report(self.understood, self.assumed, self.ignored))


def imagine(text: str, *, language_model: LanguageModel | None = None) -> Imagined:
    """Make a model of built-in parts from a description. Its parameters are illustrative.

    Args:
        text: Such as "a dry valley with deer and a few wolves, and a drought in year 5".
        language_model: An `ss.words.LanguageModel`, to be asked about words that are not in the
            vocabulary. Whatever it adds is listed as assumed.

    Raises:
        ModelError: If the text describes no world, or one that is out of range.
    """
    text = cleaned(text)
    spec, notes = parse(text), list[str]()
    if language_model is not None:
        if not callable(getattr(language_model, "ask", None)):
            raise ModelError("language_model must be an ss.words.LanguageModel, or None.")
        spec, notes = translated(text, spec, language_model)
    unread = re.findall(r"\w+", " ".join(spec.ignored).lower())
    hints = [_FOR_PEOPLE] * (not PEOPLE.isdisjoint(unread))
    if not _is_a_world(spec):
        unknown = f" Not understood: {', '.join(spec.ignored)[:200]}." * bool(spec.ignored)
        told = "".join(f" This is {note}." for note in notes if note.startswith("the plain"))
        told += "".join(f" {hint}." for hint in hints)
        raise ModelError(
            f"This describes no world that can be built.{unknown}{told} Name a landscape, or some "
            "animals or plants. For example:" + "".join(f'\n  "{line}"' for line in EXAMPLES)
        )
    account = Account(assumed=notes + spec.corrections, ignored=spec.ignored + hints)
    draft = _draft_of(spec, account)
    draft.settings = {"name": "imagined", "doc": f"Imagined from: {text}"} | draft.settings
    lists = [tuple(dict.fromkeys(lines)) for lines in vars(account).values()]
    report = "".join(comment(line, "    ") for line in _report(*lists))
    toml = draft.text(f"{comment(_CAUTION)}#\n{report}")
    description = tomllib.loads(toml)
    del description["format_version"]
    return Imagined(Model.from_dict(description), lists[0], lists[1], lists[2], toml)


def _report(*lists: tuple[str, ...]) -> list[str]:
    lines = []
    for title, items in zip(("Understood", "Assumed", "Ignored"), lists, strict=True):
        lines += [f"{title}:" if items else f"{title}: nothing", *(f"  - {i}" for i in items)]
    return lines


def _is_a_world(spec: ScenarioSpec) -> bool:
    """One known word among many unknown ones is more likely an accident, as a computer's mouse."""
    subjects = [event.subject for event in spec.events if event.subject in ANIMALS]
    things = [*spec.lands, *spec.plants, *spec.animals, *spec.groups, *subjects]
    timed = [event.kind for event in spec.events if event.is_timed]
    things += [name for name in timed if name in ("drought", "no rain", "flood")]
    details: list[object] = [*spec.climates, *spec.events, *spec.absent, spec.extent, spec.years]
    details += [p.amount and p.amount.words != "one" for p in spec.animals.values()]
    unknown = sum(len(phrase.split()) for phrase in spec.ignored)
    return len(things) + sum(map(bool, details)) > (unknown >= 4) and bool(things)


def _usable(spec: ScenarioSpec, account: Account) -> list[EventSpec]:
    events = []
    for event in _food_web.as_residents(spec):
        if event.kind in MANAGED and event.subject in ("", "?"):
            if event.subject or event.kind == "release" or not spec.animals:
                account.ignored.append(f"{event.words}: it names no known animal")
                continue
            event.subject = min(spec.animals, key=lambda name: ANIMALS[name].hunts)
            account.assumed.append(f"“{event.words}” is about {event.subject}")
        if event.amount and event.amount.times:
            account.ignored.append(f"{event.amount.words}: give a number for “{event.words}”")
            event.amount = None
        events.append(event)
    return events


def _draft_of(spec: ScenarioSpec, account: Account) -> ScenarioDraft:
    events = _usable(spec, account)
    community = _food_web.community_of(spec, events, account)
    area = spec.extent[0] * spec.extent[1] if spec.extent else None
    _food_web.count_residents(community, area, account)
    for event in events:
        if event.kind == "release":
            species = community[event.subject]
            species.peak += released(event, species.animal.hunts)
            _food_web.check_number(species.animal, species.peak)
    ground = _land.ground_of(spec, community, account)
    for name in spec.absent:
        is_there = any(s.belongs(name) and s.initial for s in community.values())
        if name in (ground.cover, *ground.plants) or (is_there and name != "animals"):
            account.ignored.append(f"no {name}: that goes against the rest")
        else:
            account.understood.append(f"no {named(name)}")
    for eater, eaten in spec.links:
        if eater in community and eaten in community and not community[eater].animal.hunts:
            account.ignored.append(f"{eater} eating {eaten}: it is a grazer")
    for name, species in community.items():
        species.food = ground.food_of(species, spec) if species.animal.grazes else ""
        if species.place and _life_history.habitat(species, ground, None):
            account.ignored.append(f"{species.place}, for {name}: it starts all over the water")
    _food_web.set_capacities(community, ground.km2, ground.productivity, bool(spec.extent), account)
    table, crops = timetable(spec, events, account), _land.standing_crops(ground, community)

    draft = ScenarioDraft()
    is_brief = table.years < 1 or any(0 < e.lasts < 7 / DAYS for e in table.entries)
    draft.settings = {
        "step": "1 day" if is_brief else "1 week",
        "start": table.clock.start and str(table.clock.start),
        "duration": in_words(table.years).replace("s", ""),
        "solver": {"rtol": 1e-5},
    }
    _land.add_landscape(draft, ground, crops)
    for species in community.values():
        _life_history.add_founders(draft, species, ground)
    writer = EventWriter(draft, table, ground, community, account)
    _land.add_weather(draft, ground, **writer.write_weather_events())
    _land.add_growth(draft, crops)
    for species in sorted(community.values(), key=lambda species: species.animal.hunts):
        _life_history.add_life_history(draft, species, community, ground, crops)
    # Last in the step, so that a release shows in full in the next record.
    writer.write_other_events()
    return draft
