"""Cut text into words, and give each its meaning, allowing for plurals, numbers and typos."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from supersim import ModelError
from supersim.words._vocabulary import GRAMMAR, PEOPLE, Meaning

MOST_CHARACTERS = 2000
_PIECE = re.compile(
    r"\d{4}-\d\d?-\d\d?|\d{1,3}(?:,\d{3})+(?!\d)|\d+/\d+|\d+(?:st|nd|rd|th|k)\b|\d*\.?\d+"
    r"|k?m\^?2\b|[^\W\d_]+(?:'[^\W\d_]+)?|[^\s\"'()\[\]_]",
)
_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen"
).split()
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety".split()
_NUMBERS = (
    {word: n for n, word in enumerate(_SMALL)}
    | {word: 10 * n for n, word in enumerate(_TENS, 2)}
    | {"fourty": 40, "single": 1, "lone": 1}
)
_SCALES = {"dozen": 12, "hundred": 100, "thousand": 1000, "million": 10**6, "billion": 10**9}
_ORDINALS = (
    {f"{word}th": n for n, word in enumerate(_SMALL)}
    | {f"{word[:-1]}ieth": 10 * n for n, word in enumerate(_TENS, 2)}
    | {"first": 1, "second": 2, "third": 3, "fifth": 5, "eighth": 8, "ninth": 9, "twelfth": 12}
    | {"thirds": 3, "quarter": 4, "quarters": 4, "fifths": 5, "tenths": 10}
)
_SIGNS = {"&": "and", "+": "and", "%": "percent", "°": "degrees", "~": "about", "=": ":"}
_SIGNS |= {"\N{MULTIPLICATION SIGN}": "x", "\N{EN DASH}": "-", "\N{EM DASH}": ",", "/": "per"}
_NEGATED = "dont doesnt isnt arent cant wont didnt cannot".split()
_CORRECTED = ("ANIMAL", "LAND", "EVENT", "PLANT", "UNIT", "SIDE", "SEASON", "LENGTH", "AREA")


@dataclass(eq=False)
class Token:
    """`kind` is in capitals, or else is the word or sign of grammar itself."""

    kind: str
    value: Any
    #: The whole text, and where the token stands in it.
    source: str
    start: int
    end: int
    is_used: bool = False
    #: The word that a typo was corrected to.
    correction: str = ""

    @property
    def text(self) -> str:
        return self.source[self.start : self.end]

    def use(self) -> Any:
        self.is_used = True
        return self.value


def cleaned(text: Any) -> str:
    """One line of printable characters, which is safe in a comment and on a terminal."""
    if not isinstance(text, str):
        raise ModelError(f"Expected a description in words, but got {text!r:.60}.")
    if len(text) > MOST_CHARACTERS:
        raise ModelError(f"The text has {len(text):,} characters. Keep it to {MOST_CHARACTERS:,}.")
    text = unicodedata.normalize("NFKC", text).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    text = re.sub(r"(?<=\w)[ \t\r]*\n\s*", ", ", text.strip())
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())


def tokens_of(text: str, known: Mapping[str, Meaning]) -> list[Token]:
    pieces = [m for m in _PIECE.finditer(text) if not _is_hyphen(text, m)]
    words = [_normalised(piece[0]) for piece in pieces]
    found, k = [], 0
    while k < len(words):
        correction = ""
        for length in (4, 3, 2, 1):
            if meaning := known.get(" ".join(words[k : k + length])):
                length = len(words[k : k + length])
                break
        else:
            length, meaning = _number(words, k) or (1, _meaning_of(words[k]))
            if meaning[0] == "UNKNOWN" and (correction := _corrected(words[k], known)):
                meaning = known[correction]
        start, end = pieces[k].start(), pieces[k + length - 1].end()
        found.append(Token(*meaning, text, start, end, correction=correction))
        k += length
    return found


def tags_of(tokens: list[Token]) -> str:
    """Their kinds, each followed by a space, for patterns to match."""
    return "".join(f"{token.kind} " for token in tokens)


def unused(text: str, tokens: Iterable[Token]) -> list[str]:
    """The runs of words that meant something, or might have, and had no effect."""
    runs: list[list[int]] = []
    for token in sorted(tokens, key=lambda token: token.start):
        if token.is_used or not token.kind.isupper() or token.kind == "STOP":
            continue
        if runs and not text[runs[-1][1] : token.start].strip(" -_"):
            runs[-1][1] = token.end
        else:
            runs.append([token.start, token.end])
    return list(dict.fromkeys(text[start:end] for start, end in runs))


def _is_hyphen(text: str, piece: re.Match[str]) -> bool:
    """Whether it joins two words, and is neither a range nor a minus sign."""
    return piece[0] == "-" and not (
        re.match(r" ?\d", text[piece.end() :]) and not re.search(r"[^\W\d]$", text[: piece.start()])
    )


def _normalised(piece: str) -> str:
    word = _SIGNS.get(piece, piece.lower()).replace("^2", "2")
    return "not" if word.endswith("n't") or word in _NEGATED else word.partition("'")[0]


def _meaning_of(word: str) -> Meaning:
    if word in _ORDINALS:
        return "ORDINAL", _ORDINALS[word]
    if match := re.fullmatch(r"(\d{1,4})(st|nd|rd|th)", word):
        return "ORDINAL", int(match[1])
    if match := re.fullmatch(r"(\d{4})-(\d+)-(\d+)", word):
        return "DATE", tuple(map(int, match.groups()))
    if (match := re.fullmatch(r"(\d{1,3})/(\d{1,3})", word)) and int(match[2]):
        return "SHARE", int(match[1]) / int(match[2])
    if word in (".", ";", "!", "?"):
        return "STOP", None
    return (word if word in GRAMMAR or word in (",", ":", "-") else "UNKNOWN"), word


def _number(words: list[str], first: int) -> tuple[int, Meaning] | None:
    """How many words make the number that begins here, and its value."""
    total, part, k = 0.0, 0.0, first
    if match := re.fullmatch(r"([\d,]{0,18}\.?\d{1,18})(k?)", words[k]):
        part, k = float(match[1].replace(",", "")) * (1000 if match[2] else 1), k + 1
    while k < len(words):
        word, before = words[k], words[k - 1] if k > first else ""
        is_open = not before or before in _SCALES or before == "and"
        is_units = before in _TENS
        if word in _SCALES and before != "and":
            part = (part or 1) * _SCALES[word]
            total, part = (total + part, 0) if _SCALES[word] >= 1000 else (total, part)
        elif word in _NUMBERS and (is_open or (is_units and _NUMBERS[word] < 10)):
            part += _NUMBERS[word]
        elif is_units and _ORDINALS.get(word, 10) < 10:
            return k + 1 - first, ("ORDINAL", int(total + part) + _ORDINALS[word])
        elif word != "and" or before not in _SCALES or not _NUMBERS.keys() & words[k + 1 : k + 2]:
            break
        k += 1
    return (k - first, ("NUMBER", total + part)) if k > first else None


def _corrected(word: str, known: Mapping[str, Meaning]) -> str:
    """A short word is one letter from too many others, so only the commonest typos count in it."""
    if len(word) < 3 or not word.isalpha() or word in PEOPLE:
        return ""
    cuts = [(word[:k], word[k:]) for k in range(1, len(word) + 1)]
    edits = [a + a[-1] + b for a, b in cuts] + [a + b[1:] for a, b in cuts if b[:1] == a[-1]]
    if len(word) >= 5:
        edits += [a + b[1] + b[0] + b[2:] for a, b in cuts if len(b) > 1]
        edits += [a + silent + b for a, b in cuts for silent in "ghs" if b]
    if len(word) >= 6:
        letters = "aeiouy" if len(word) == 6 else "abcdefghijklmnopqrstuvwxyz"
        edits += [a + c + b for a, b in cuts for c in letters]
        edits += [a + c + b[1:] for a, b in cuts for c in letters if b and b[0] in letters]
        edits += [a + b[1:] for a, b in cuts if b and b[0] in letters]
    return next((edit for edit in edits if known.get(edit, ("",))[0] in _CORRECTED), "")
