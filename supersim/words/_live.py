"""Read events for a model that exists, by its own names, and find the parameters of its weather."""

import math
import re
from dataclasses import dataclass, replace

from supersim import Field, Model, ModelError, Species
from supersim.fields import Atmosphere, Seasons, Weather
from supersim.hybrid.management import Drought
from supersim.words._ambiguity import is_bare_count
from supersim.words._parser import LASTING, parse
from supersim.words._phrases import phrases_of
from supersim.words._spec import EventSpec
from supersim.words._timetable import usual_length
from supersim.words._tokens import cleaned
from supersim.words._vocabulary import GRAMMAR, Meaning, vocabulary, with_plurals

_RAIN, _HEAT = "rain|rainfall|precipitation|precip", "temperature|temp|air"
_LIVING = ("ANIMAL", "PLANT", "GROUP")


@dataclass(frozen=True)
class Request:
    #: Their subjects are the model's names, where it has them.
    events: list[EventSpec]
    ignored: list[str]


def subjects_of(model: Model) -> list[str]:
    return [
        name
        for name, item in model.state.items()
        if isinstance(item, Species) or (not item.size and _meaning(name)[0] in ("", *_LIVING))
    ]


def plants_of(model: Model) -> list[str]:
    return [
        name
        for name in subjects_of(model)
        if isinstance(model.state[name], Field)
        and (_meaning(name)[0] == "PLANT" or name in ("browse", "food", "forage", "cover"))
    ]


def request(text: str, model: Model) -> Request:
    text, known = cleaned(text), _vocabulary_of(model)
    spec = parse(text, known)
    events, named = _from_now(spec.events, spec.ignored), dict(spec.animals)
    for event in (event for event in events if event.kind in ("fire", "clearing")):
        event.subject = next((name for name in named if name in model.state), "")
    is_undated = not (spec.events or spec.start or spec.end)
    if is_undated and is_bare_count(phrases_of(text, known)):
        events = [
            EventSpec("release", name, name, asked.amount, place=asked.place)
            for name, asked in named.items()
            if asked.amount
        ]
    left = [name for name in named if all(name != event.subject for event in events)]
    left += [f"no {name}" for name in spec.absent] + spec.lands + spec.climates + spec.plants
    left += ["the length of time"] * (spec.years is not None)
    left += ["the date"] * bool(spec.start or spec.end) + ["the size"] * bool(spec.extent)
    return Request(events, spec.ignored + left)


def _from_now(events: list[EventSpec], ignored: list[str]) -> list[EventSpec]:
    """A live world schedules each event alone, so "a year later" must not need the one before."""
    kept: list[EventSpec] = []
    for event in events:
        if kept and event.at and event.at.counted in ("later", "ended"):
            last, wait = kept[-1], event.at.elapsed or 0
            if event.at.counted == "ended" and last.kind in LASTING:
                wait += last.lasts or usual_length(last)
            is_dated = last.at and (last.at.elapsed is None or last.at.month)
            if is_dated or last.until or wait == math.inf:
                ignored.append(f"{event.words}, which needs a time of its own")
                continue
            since = last.at or replace(event.at, elapsed=0)
            event.at = replace(since, elapsed=(since.elapsed or 0) + wait)
        kept.append(event)
    return kept


def _meaning(name: str) -> Meaning:
    word = name.lower().replace("_", " ")
    if word in ("browse", "cover"):
        return "PLANT", word
    return vocabulary().get(word, (word * (word in GRAMMAR), word))


def _vocabulary_of(model: Model) -> dict[str, Meaning]:
    """A name takes over its synonyms, so "bunnies" are the model's `rabbits`."""
    names = [name for name in subjects_of(model) if not re.fullmatch(_RAIN, name.lower())]
    taken = {_meaning(name): ("ANIMAL", name) for name in names if _meaning(name)[0] in _LIVING}
    own: dict[str, Meaning] = {name.lower(): ("ANIMAL", name) for name in names}
    singular = {word[:-1]: meaning for word, meaning in own.items() if re.search("..s$", word)}
    if "person" in own:
        own = dict.fromkeys(("people", "human", "villager"), own["person"]) | own
    known = {word: taken.get(meaning, meaning) for word, meaning in vocabulary().items()}
    return known | with_plurals(singular | own)


def rain_settings(model: Model, factor: float) -> dict[str, float]:
    """The values of parameters that give `factor` times the rain, or act as if they did."""
    own, scaled = model._keywords, []
    for process in model.processes:
        if isinstance(process, Weather):
            scaled.append(own[process.name]["wetness"])
        elif isinstance(process, Atmosphere):
            scaled += [own[process.name][k] for k in ("inflow_moisture", "evaporation")]
        elif isinstance(process, Seasons) and _is(_RAIN, process._roles["weather"]):
            scaled += [own[process.name][k] for k in ("average", "amplitude", "spread")]
    dry = {process.subject for process in model.processes if isinstance(process, Drought)}
    values = {name: parameter.value for name, parameter in model.parameters.items()}
    # With no generator of rain, whatever feeds on a record of it, or on a factor, is cut off.
    scaled = scaled or [
        name
        for name, value in values.items()
        if not name.endswith(".initial")
        and (
            (value in dry or _is(_RAIN, value))
            if isinstance(value, str)
            else re.fullmatch(_RAIN, name.rpartition(".")[2])
        )
    ]
    if not scaled:
        raise ModelError("This world has no rain that can be changed.")
    found = {}
    for name in scaled:
        if not isinstance(value := values[name], str):
            found[name] = value * factor
        elif factor == 0 or model.parameters[name].unit == "1":
            found[name] = factor
        else:
            raise ModelError(f"{name} follows {value}, so it can only be stopped. Try “no rain”.")
    return found


def heat_settings(model: Model, degrees: float) -> dict[str, float]:
    found = {}
    for process in model.processes:
        keywords: tuple[str, ...] = ()
        if isinstance(process, Weather):
            keywords = ("offset",)
        elif isinstance(process, Atmosphere):
            keywords = ("ground", "inflow_temperature")
        elif isinstance(process, Seasons) and _is(_HEAT, process._roles["weather"]):
            keywords = ("average",)
        for name in (model._keywords[process.name][keyword] for keyword in keywords):
            if not isinstance(value := model.parameters[name].value, str):
                found[name] = value + degrees
            elif keywords == ("offset",):
                found[name] = degrees
    if not found:
        raise ModelError("This world has no temperature that can be changed.")
    return found


def _is(words: str, name: str) -> bool:
    return any(re.fullmatch(words, part) for part in name.lower().split("_"))
