"""Ask a language model what the unknown words mean. Its answer is only ever more words to parse."""

from __future__ import annotations

import re
from typing import Any

from supersim import ModelError
from supersim.learned.language import NoAnswerError
from supersim.words._animals import ANIMALS
from supersim.words._parser import parse
from supersim.words._spec import ScenarioSpec
from supersim.words._tokens import cleaned, tokens_of
from supersim.words._vocabulary import CLIMATES, LANDS, PLANTS, vocabulary

_MOST_PHRASES, _LONGEST = 12, 60
#: Asked along with the text's own phrases. A model that misses one is not believed about the rest.
CONTROLS = {"piglets": ("ANIMAL", "boar"), "spreadsheet": None, "inferno": ("EVENT", "fire")}
_SYSTEM = f"""You translate phrases into the vocabulary of an ecosystem simulator.
Animals: {", ".join(ANIMALS).replace("_", " ")}.
Landscapes: {", ".join(LANDS)}. Climates: {", ".join(CLIMATES)}. Plants: {", ".join(PLANTS)}.
Events: drought, heavy rain, flood, fire, harsh winter, heatwave, warming, disease, release, cull, \
remove, clearing, fence.
Also numbers, north, south, east, west, "in year 3" and "for 2 years".
Answer with one line for each phrase: the phrase, an equals sign, and its nearest meaning in that \
vocabulary, or none. For example:
leverets = hare
a score of = 20
telephone = none"""


def translated(text: str, plain: ScenarioSpec, model: Any) -> tuple[ScenarioSpec, list[str]]:
    """The new reading, and notes on what the language model added, or why it added nothing.

    Only phrases that the parser ignored can change, and all that it found must stand.
    """
    phrases = [phrase for phrase in plain.ignored if len(phrase) <= _LONGEST][:_MOST_PHRASES]
    if not phrases:
        return plain, []

    def unchanged(why: str) -> tuple[ScenarioSpec, list[str]]:
        return plain, [f"the plain parser's reading, since the language model {why}"]

    asked = dict.fromkeys([*list(CONTROLS)[:1], *phrases, *list(CONTROLS)[1:]])
    question = f"The text: {text}\nThe phrases:\n" + "\n".join(asked)
    try:
        answer = model.ask(question, system=_SYSTEM, max_tokens=16 * len(asked))
    except NoAnswerError as error:
        # Its message names the endpoint, and these notes go into a file that is passed around.
        return unchanged(f"gave no answer: {error.cause}")
    except ModelError as error:
        return unchanged(f"gave no answer: {cleaned(str(error)[:300]).rstrip('.')}")
    meanings = _meanings(str(answer))
    if not all(_passes(meanings.get(word), right) for word, right in CONTROLS.items()):
        return unchanged("failed on words whose meaning is known")
    spec, notes = plain, []
    for phrase in phrases:
        meaning = meanings.get(phrase.lower(), "none")
        tokens = tokens_of(meaning, vocabulary())
        if meaning == "none" or any(t.kind in ("UNKNOWN", "STOP", "NOT") for t in tokens):
            continue
        changed = meaning.join(re.split(rf"(?<!\w){re.escape(phrase)}(?!\w)", text))
        if not any(token.kind.isupper() for token in tokens) or changed == text:
            continue
        if not _numbers(phrase) <= _numbers(meaning):
            continue
        tried = parse(changed)
        if _keeps(tried, spec) and set(tried.ignored) < set(spec.ignored):
            text, spec = changed, tried
            notes.append(f"“{phrase}” means “{meaning}”, says the language model")
    return (spec, notes) if notes else unchanged("added nothing that could be used")


def _meanings(answer: str) -> dict[str, str]:
    pairs = (line.partition("=") for line in answer[:5000].lower().splitlines())
    return {
        phrase.strip(" -*\"'`"): cleaned(meaning.strip(" .*\"'`"))
        for phrase, sign, meaning in pairs
        if sign and len(meaning) <= _LONGEST
    }


def _numbers(words: str) -> set[float]:
    return {token.value for token in tokens_of(words, vocabulary()) if token.kind == "NUMBER"}


def _passes(meaning: str | None, right: tuple[str, str] | None) -> bool:
    if right is None or meaning is None:
        return meaning == "none" and right is None
    return [(t.kind, t.value) for t in tokens_of(meaning, vocabulary())] == [right]


def _keeps(new: Any, old: Any) -> bool:
    """Whether `new` holds all that `old` does. What was left open may have been filled in."""
    if isinstance(old, dict):
        return all(key in new and _keeps(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return all(any(_keeps(item, wanted) for item in new) for wanted in old)
    if hasattr(old, "__dataclass_fields__"):
        parts = [name for name in vars(old) if name not in ("ignored", "corrections")]
        return new is not None and all(_keeps(getattr(new, n), getattr(old, n)) for n in parts)
    return old is None or old == "" or bool(new == old)
