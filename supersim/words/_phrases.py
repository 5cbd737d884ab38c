"""Join words into sizes, shares, times and amounts, by a cascade of patterns over their kinds."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from supersim.words._spec import Amount, Moment, Region
from supersim.words._tokens import Token, tags_of, tokens_of
from supersim.words._vocabulary import Meaning

#: From the values of the tokens in capitals, a meaning, or None to leave them as they are.
Joiner = Callable[..., Meaning | None]
#: After a number: it counts no animals and measures nothing, so it may be a year or a day.
_BARE = r"(?!(?:UNKNOWN )?(?:ANIMAL|GROUP|UNIT|LENGTH|AREA|percent|degrees?) )"
_BEFORE_A_TIME = "in on of each every from to until the NUMBER ORDINAL".split()
_BEFORE_A_YEAR = "in|from|since|until|till|to|between|of|by|after|during|start\\w*|MOMENT|EVENT"
_MEASURES = {"mm": "MM", "rain": "RAIN", "rainfall": "RAIN", "following": "FOLLOWING"}
_VALUELESS = ("STOP", "MM", "RAIN", "FOLLOWING", "UNKNOWN")


def _year(number: float) -> Meaning | None:
    is_year = 1000 <= number < 3000 and number % 1 == 0
    return ("MOMENT", Moment(year=int(number))) if is_year else None


def _numbered(unit: float, number: float) -> Meaning:
    moment = "MOMENT", Moment(elapsed=number * unit, length=unit)
    return (_year(number) if unit == 1 else None) or moment


def _day(day: float, month: int) -> Meaning | None:
    moment = Moment(month=month, day=int(day), length=1 / 365.25)
    return ("MOMENT", moment) if 1 <= day <= 31 else None


def _within(one: Moment, other: Moment) -> Meaning | None:
    """A month or a season of a year, in either order."""
    part, whole = (one, other) if one.month else (other, one)
    if not part.month or whole.month or part.year or part.elapsed is not None:
        return None
    return "MOMENT", replace(whole, month=part.month, day=part.day, length=part.length)


def _another(first: Moment, number: float) -> Moment | None:
    """The 9 of "years 3 and 9"."""
    if first.year:
        year = number + first.year // 100 * 100 * (number < 100)
        return Moment(year=int(year)) if _year(year) else None
    is_plain = first.elapsed is not None and not first.counted
    return replace(first, elapsed=number * first.length) if is_plain else None


def _ranged(first: Moment, last: Moment | float) -> Meaning | None:
    end = last if isinstance(last, Moment) else _another(first, last)
    return ("RANGE", (first, end)) if end else None


def _listed(first: Moment | tuple[Moment, ...], last: Moment | float) -> Meaning | None:
    before = first if isinstance(first, tuple) else (first,)
    more = last if isinstance(last, Moment) else _another(before[-1], last)
    return ("MOMENTS", (*before, more)) if more else None


def _square(km2: float) -> Meaning:
    return "EXTENT", (math.sqrt(km2), math.sqrt(km2))


def _after(years: float, counted: str = "after") -> Meaning:
    return "MOMENT", Moment(elapsed=years, counted=counted)


# Each pattern is over kinds and words of grammar, with a space after each. Whatever stands before
# an @ must be there, and is left in place.
_RULES: list[tuple[str, Joiner]] = [
    ("(?<!NUMBER )(?<!UNIT )- NUMBER (?=degrees? |c )", lambda n: ("NUMBER", -n)),
    ("(?<!NUMBER )(?<!UNIT )(?<!MONTH )- NUMBER ", lambda n: ("UNKNOWN", "s")),
    ("NOT more than (?=NUMBER )", lambda _: ("about", None)),
    ("NOT only ", lambda _: ("also", None)),
    ("half a NUMBER ", lambda n: ("NUMBER", n / 2)),
    ("NUMBER and a half ", lambda n: ("NUMBER", n + 0.5)),
    ("VAGUE (of )?NUMBER (?!ANIMAL )(?=UNIT )", lambda v, n: ("NUMBER", n)),
    (
        "VAGUE NUMBER ",
        lambda v, n: ("NUMBER", v[1] * n) if v[0] < 10 and n in (12, 100, 1000) else None,
    ),
    # Sizes and weather.
    (
        "NUMBER LENGTH (wide |long )?(x|by|and) NUMBER LENGTH ",
        lambda a, u, b, v: ("EXTENT", (a * u, b * v)),
    ),
    ("NUMBER (x|by) NUMBER LENGTH ", lambda a, b, u: ("EXTENT", (a * u, b * u))),
    ("NUMBER ((square|sq) (STOP )?LENGTH|LENGTH squared) ", lambda n, u: _square(n * u * u)),
    ("NUMBER AREA ", lambda n, u: _square(n * u)),
    (
        "NUMBER LENGTH (?=square |wide |across |long |LAND )",
        lambda n, u: ("EXTENT", (n * u, n * u)),
    ),
    ("NUMBER MM (of )?(RAIN )?((a|per|each|every) UNIT )?", lambda n, u=1: ("RAINFALL", n / u)),
    ("NUMBER (degrees? (c |celsius )?|c )", lambda n: ("DEGREES", n)),
    # Places and shares.
    ("SIDE half ", lambda side: ("PLACE", Region(side, 0.5))),
    ("SIDE ", lambda side: ("PLACE", Region(side))),
    ("NUMBER percent ", lambda n: ("SHARE", n / 100)),
    ("half (a|an) UNIT ", lambda u: ("SPAN", u / 2)),
    ("half as VAGUE ", lambda _: ("TIMES", 0.5)),
    ("NUMBER times as VAGUE ", lambda n, _: ("TIMES", n)),
    ("TIMES as VAGUE ", lambda n, _: ("TIMES", n)),
    ("half ", lambda: ("SHARE", 0.5)),
    (
        "(a|NUMBER) ORDINAL (?=of |the |ANIMAL )",
        lambda *n: ("SHARE", (n[0] if n[1:] else 1) / max(n[-1], 1)),
    ),
    # Times.
    ("(every|each) (other |ORDINAL )UNIT ", lambda *n: ("EVERY", (n[0] if n[1:] else 2) * n[-1])),
    ("(every|each) NUMBER UNIT ", lambda n, u: ("EVERY", n * u)),
    ("(every|each) VAGUE UNIT ", lambda v, u: ("EVERY", v[1] * u)),
    ("(every|each|per|once a) UNIT ", lambda u: ("EVERY", u)),
    ("(?:ANIMAL|SHARE|NUMBER) @a UNIT ", lambda u: ("EVERY", u)),
    ("(every|each) (?=MONTH |SEASON |(NUMBER|ORDINAL) (of )?MONTH )", lambda: ("EVERY", 1)),
    (
        "ORDINAL NUMBER UNIT ",
        lambda k, n, u: ("RANGE", (Moment(0), Moment(n * u, length=0))) if k == 1 else None,
    ),
    ("ORDINAL UNIT ", lambda n, u: ("MOMENT", Moment(elapsed=max(n - 1, 0) * u, length=u))),
    ("ORDINAL SEASON ", lambda n, m: ("MOMENT", Moment(max(n - 1, 0), month=m, length=0.25))),
    (f"(?<!NUMBER )UNIT NUMBER {_BARE}", _numbered),
    ("(?:in|at|on|from|by) (?:the )?@UNIT NUMBER ", _numbered),
    ("DATE ", lambda d: ("MOMENT", Moment(None, d[0], d[1], d[2], length=1 / 365.25))),
    ("(NUMBER|ORDINAL) (of )?MONTH ", _day),
    (f"MONTH (the )?(NUMBER|ORDINAL) {_BARE}", lambda month, day: _day(day, month)),
    ("MONTH ", lambda m: ("MOMENT", Moment(month=m, length=1 / 12))),
    ("(?:for|a|one|all) (?:the |a )?@SEASON (?!of )", lambda _: ("SPAN", 0.25)),
    ("SEASON ", lambda m: ("MOMENT", Moment(month=m, length=0.25))),
    (f"(?:{_BEFORE_A_YEAR}) (?:[:,] )?@NUMBER {_BARE}", _year),
    (
        "NUMBER (-|to) NUMBER (?=STOP |, |: |$)",
        lambda a, b: _ranged(Moment(year=int(a)), b) if _year(a) else None,
    ),
    ("MOMENT (of |in |, )?(the )?MOMENT ", _within),
    ("NUMBER UNIT ", lambda n, u: ("SPAN", n * u)),
    ("VAGUE (of )?UNIT ", lambda v, u: ("SPAN", v[1] * u)),
    ("(a|an) UNIT ", lambda u: ("SPAN", u)),
    ("SPAN after the RECALLED ", lambda years, _: _after(years, "ended")),
    ("after the RECALLED ", lambda _: _after(0, "ended")),
    ("during the RECALLED ", lambda _: _after(0, "later")),
    ("SPAN (later|after that) ", lambda years: _after(years, "later")),
    ("(SPAN|the UNIT) after (that )?(?=, |STOP |and |$)", lambda years: _after(years, "later")),
    ("the UNIT after (that )?(?=a |an |there |EVENT )", lambda years: _after(years, "later")),
    ("the (next|FOLLOWING) UNIT ", lambda years: _after(years, "later")),
    ("(after|in|at) (about )?SPAN (?!of )", _after),
    ("SPAN in (?=, |STOP |$)", _after),
    ("next UNIT ", _after),
    ("at the (start|beginning) (?!of )", lambda: _after(0)),
    ("MOMENT (of |in |, )?(the )?MOMENT ", _within),
    (f"between MOMENT and (MOMENT |NUMBER {_BARE})", _ranged),
    (f"MOMENT (to|until|till|through|-) (the )?(MOMENT |NUMBER {_BARE})", _ranged),
    (f"MOMENTS? (, and|and|,) (again )?(in )?(NUMBER {_BARE}(?=, |and |STOP |$))", _listed),
    ("MOMENTS? (and|, and) (again )?(in )?MOMENT (?=, |and |STOP |$)", _listed),
    ("(?<!NOT )(until|till) MOMENT ", lambda moment: ("UNTIL", moment)),
    # Amounts.
    ("between NUMBER and NUMBER ", lambda a, b: ("NUMBER", (a + b) // 2)),
    ("NUMBER (to|-|or) NUMBER ", lambda a, b: ("NUMBER", (a + b) // 2)),
    ("VAGUE of (about )?NUMBER ", lambda _, n: ("NUMBER", n)),
    (
        "NUMBER VAGUE of ",
        lambda n, v: (
            ("VAGUE", (round(n * v[0]), round(n * v[1]))) if v[0] != 2 else ("NUMBER", 2 * n)
        ),
    ),
    ("VAGUE of ", lambda v: ("VAGUE", v)),
    ("NUMBER ", lambda n: ("AMOUNT", Amount(number=n))),
    ("VAGUE ", lambda v: ("AMOUNT", Amount(number=2) if v == (2, 2) else Amount(vague=v))),
    ("TIMES ", lambda n: ("AMOUNT", Amount(times=n))),
]


def phrases_of(text: str, known: Mapping[str, Meaning]) -> list[Token]:
    tokens = tokens_of(text, known)
    for k, token in enumerate(tokens):
        word, before = token.text.lower(), tokens[k - 1].kind if k else ""
        if word in ("may", "fall", "falls") and before not in _BEFORE_A_TIME:
            token.kind = "can" if word == "may" else "UNKNOWN"
        elif token.kind == "UNKNOWN" and word in _MEASURES:
            token.kind, token.value = _MEASURES[word], None
        elif token.kind == "EVENT" and before == "the" and _is_recalled(token, tokens[:k]):
            token.kind = "RECALLED"
    _join_ratios(tokens)
    for pattern, join in _RULES:
        while _apply(tokens, pattern, join):
            pass
    for token in tokens:
        if token.kind == "AMOUNT":
            token.value = replace(token.value, words=token.text)
    return tokens


def _join_ratios(tokens: list[Token]) -> None:
    """In "ten foxes for every hundred rabbits", neither number is a head count."""
    kinds, ratio = tags_of(tokens), r"NUMBER ANIMAL (for every|for each|per) (NUMBER )?ANIMAL "
    for match in reversed(list(re.finditer(ratio, kinds))):
        first, last = (kinds.count(" ", 0, k) for k in match.span())
        number, other = tokens[first], tokens[last - 1]
        if each := tokens[last - 2].value if match[2] else 1:
            number.kind, number.value = "AMOUNT", Amount(times=number.value / each, of=other.value)
            gap = Token("and", None, other.source, other.start, other.start)
            tokens[first + 2 : last - 1] = [gap]


def _is_recalled(event: Token, earlier: list[Token]) -> bool:
    """In "after the drought", once one has been named, there is no second drought."""
    is_known = any((t.kind, t.value) == ("EVENT", event.value) for t in earlier)
    return is_known and earlier[-2].kind in ("after", "during")


def _apply(tokens: list[Token], pattern: str, join: Joiner) -> bool:
    """Join the first run that fits, and say whether there was one."""
    context, _, body = pattern.rpartition("@")
    kinds = tags_of(tokens)
    for match in re.finditer(rf"(?<![^ ])(?={context}(?P<body>{body}))", kinds):
        first, last = (kinds.count(" ", 0, k) for k in match.span("body"))
        run = tokens[first:last]
        values: list[Any] = [t.value for t in run if t.kind.isupper() and t.kind not in _VALUELESS]
        if meaning := join(*values):
            correction = next((t.correction for t in run if t.correction), "")
            source, start, end = run[0].source, run[0].start, run[-1].end
            tokens[first:last] = [Token(*meaning, source, start, end, correction=correction)]
            return True
    return False
