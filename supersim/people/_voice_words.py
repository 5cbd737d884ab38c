"""A decision as a question, and an answer as a choice."""

import re
from collections.abc import Sequence
from dataclasses import replace

from supersim.people._choices import Decision
from supersim.people._portrait import Portrait

_QUESTIONS = {
    "reflect": "What does {name} conclude?",
    "plan": "How will {name} spend the free hours today?",
    "talk": "What will {name} say to {partner}?",
}
_THOUGHTS = re.compile(r"(?s)\A\s*<think>.*?</think>")
_PREAMBLE = re.compile(r"(?:[\s*#>(\[\"'`:]|the answer is|answer|option|choice|i choose)*")
# Not "18:00", "2.5" or "3 friends".
_NUMBER = re.compile(r"(\d{1,9})(?![.:,]?\d)(?: *(?:[-–—.:,;)\]*\n]|$|because\b))")


def question(person: Portrait, decision: Decision, options: Sequence[str]) -> str:
    asked = _QUESTIONS[decision].format(name=person.name, partner=person.partner)
    # The timetable would double the length, and one who plans must not take the last as settled.
    person = replace(person, plan=[], reasons=[] if decision == "plan" else person.reasons)
    listed = "\n".join(f"{number}. {words}" for number, words in enumerate(options, 1))
    return (
        f"{person}\n\nQuestion: {asked} Choose one option by its number, and say why.\n"
        f"{listed}\n\nAnswer:"
    )


def understood(answer: str, options: Sequence[str]) -> tuple[str, int | None]:
    """("usable", the option's index), or else "illegal" or "nonsense", and None.

    An answer must begin with one option's number or its words. Nothing is guessed from prose.
    """
    text = _after_preamble(_THOUGHTS.sub("", answer).lower())
    named = _named(text, options)
    if named is not None:
        return "usable", named
    if not (number := _NUMBER.match(text)):
        return "nonsense", None
    index, rest = int(number[1]) - 1, text[number.end() :]
    if not 0 <= index < len(options):
        return "illegal", None
    lines = map(_after_preamble, rest.splitlines()[1:])
    is_a_list = any(
        (more := _NUMBER.match(line))
        and _named(_after_preamble(line[more.end() :]), options) not in (None, index)
        for line in lines
    )
    if is_a_list or _named(_after_preamble(rest), options) not in (None, index):
        return "nonsense", None
    return "usable", index


def _after_preamble(text: str) -> str:
    return _PREAMBLE.sub("", text, count=1)


def _named(text: str, options: Sequence[str]) -> int | None:
    """The longest option that the text begins with, since "visit Ada 2" begins with "visit Ada"."""
    found = [
        k for k, words in enumerate(options) if re.match(rf"{re.escape(words.lower())}\b", text)
    ]
    return max(found, key=lambda k: len(options[k]), default=None)
