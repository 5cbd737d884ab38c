"""Give the run its dates, and each event its times. Every default here is chosen."""

import math
from dataclasses import dataclass, replace

from supersim.words._account import Account
from supersim.words._clock import DAYS, TimeOrigin, date_of, in_words
from supersim.words._parser import LASTING
from supersim.words._spec import EventSpec, Moment, ScenarioSpec
from supersim.words._vocabulary import MONTHS

_USUAL_YEARS, _MOST_YEARS, _MOST_TIMES = 20, 1000, 60
_USUAL_SPAN = {"flood": 1 / 12, "cold": 0.25, "heat": 0.25, "fence": math.inf, "warming": math.inf}
_USUAL_MONTH = {"cold": 12, "heat": 6}
_SPELLS = set(LASTING) - {"fence"}
_HABITUAL = ("hunt", "harvest", "poach", "fish", "trap")


@dataclass(frozen=True)
class ScheduledEvent:
    event: EventSpec
    #: When each occurrence begins, in years since the start, and how long it lasts.
    times: tuple[float, ...]
    lasts: float
    #: The `when=` of each process that it needs. One can stand for many times.
    whens: tuple[str, ...]
    said: str


@dataclass(frozen=True)
class Timetable:
    clock: TimeOrigin
    years: float
    entries: list[ScheduledEvent]


def timetable(spec: ScenarioSpec, events: list[EventSpec], account: Account) -> Timetable:
    clock, years = _clock(spec, events, account), spec.years
    if years is None and spec.end:
        years = clock.years_to(spec.end)
    for event in events:  # "a drought every 7 years for 50 years"
        if event.every and event.lasts and event.lasts > event.every and not event.at:
            years = years or (event.lasts if event.kind in LASTING else None)
    if years is not None and not 1 / DAYS <= years <= _MOST_YEARS:
        limits = f"it may last a day to {_MOST_YEARS} years"
        account.ignored.append(f"a run of {years:g} years: {limits}")
        years = _MOST_YEARS if years > _MOST_YEARS else None
    firsts, before, ended = [], None, 0.0
    for event in events:
        usual = (years or _USUAL_YEARS) / 5
        usual = math.floor(usual) or usual
        is_after_end = event.at and event.at.counted == "ended"
        firsts.append(_first(event, clock, usual, ended if is_after_end else before))
        ended = firsts[-1] + (event.lasts or usual_length(event) if event.kind in _SPELLS else 0)
        ended = min(end_of(event, clock, firsts[-1]) or ended, _MOST_YEARS)
        before = firsts[-1] if event.kind != "warming" else before
    was_said = years is not None
    if years is None:
        ends = [
            max(first + (event.lasts or 0), end_of(event, clock, first) or 0)
            for event, first in zip(events, firsts, strict=True)
            if first < _MOST_YEARS
        ]
        years = min(max([_USUAL_YEARS, *(math.ceil(end) + 10 for end in ends)]), _MOST_YEARS)
    account.note(f"a run of {in_words(years)}", was_said=was_said)
    entries = []
    for event, first in zip(events, firsts, strict=True):
        if 0 <= first < years:
            entries.append(_scheduled(event, first, clock, years, account))
        else:
            account.ignored.append(f"{event.words}: its time is outside the run")
    return Timetable(clock, years, entries)


def _clock(spec: ScenarioSpec, events: list[EventSpec], account: Account) -> TimeOrigin:
    if spec.start and spec.start.year:
        start = date_of(spec.start.year, spec.start.month, spec.start.day)
        account.understood.append(f"a start on {start}")
        return TimeOrigin(start)
    named = [m.year for e in events for m in (e.at, e.until) if m and m.year]
    if spec.end and spec.end.year:
        first = spec.end.year - math.ceil(min(spec.years or _USUAL_YEARS, _MOST_YEARS - 1))
        start = date_of(min([first, *named]), 1, 1)
    elif named:
        start = date_of(min(named) - min(5, int((spec.years or _USUAL_YEARS) / 4)), 1, 1)
    else:
        return TimeOrigin()
    account.assumed.append(f"a start on {start}")
    return TimeOrigin(start)


def _first(event: EventSpec, clock: TimeOrigin, usual: float, before: float | None) -> float:
    at = event.at or Moment()
    if at.month is None and at.length >= 1 and event.kind in _USUAL_MONTH:
        at = replace(at, month=_USUAL_MONTH[event.kind])
    if at.counted in ("later", "ended") and at.elapsed is not None:
        at = replace(at, elapsed=at.elapsed + (before or 0))
    is_permanent = event.kind in ("fence", "warming") or (event.is_endless and not event.at)
    if event.every and not event.at:
        usual = event.every if event.every > 1 else 0
    elif event.every or event.until or is_permanent or _is_habitual(event):
        usual = 0
    elif before is not None:
        usual += math.floor(before)
    return clock.years_to(at, usual)


def _is_habitual(event: EventSpec) -> bool:
    """ "Hunters take ten deer" is said of every year."""
    return event.kind == "cull" and not event.is_timed and event.words.lower().startswith(_HABITUAL)


def end_of(event: EventSpec, clock: TimeOrigin, first: float) -> float | None:
    """A range of dates includes its last year or month. "Year 3 to year 6" is three years."""
    if event.until is None:
        return None
    is_dated = event.until.year or event.until.month
    return clock.years_to(event.until, first) + (event.until.length if is_dated else 0)


def _scheduled(
    event: EventSpec, first: float, clock: TimeOrigin, years: float, account: Account
) -> ScheduledEvent:
    every, lasts, last = event.every, event.lasts, end_of(event, clock, first)
    is_lasting = event.kind in LASTING
    if last is not None and last <= first:
        account.ignored.append(f"the end of “{event.words}”, which is not after its beginning")
        last = None
    if not every and (_is_habitual(event) or (last and event.kind in ("cull", "release"))):
        every = 1
        account.assumed.append(f"“{event.words}” means every year")
    elif not event.is_timed and event.kind != "warming":
        account.assumed.append(f"the time of “{event.words}”: {clock.describe(first)}")
    if every and lasts and (lasts > every or not is_lasting):
        last = last or first + lasts
        lasts = None
    is_seasonal = event.until and event.until.year is None and event.until.elapsed is None
    if is_lasting and last and (not every or is_seasonal):
        lasts, last = last - first, None
    if is_lasting and lasts is None:
        lasts = usual_length(event)
        lasts = min(lasts, every / 2 if every and every <= lasts else lasts)
        if lasts < math.inf:
            account.assumed.append(f"“{event.words}” lasts {in_words(lasts)}")
    lasts = min(lasts or 0, years + 1)
    said = (
        f"{'from' if is_lasting else 'at' if clock.start is None else 'on'} {clock.describe(first)}"
    )
    said += f", for {in_words(lasts)}" if 0 < lasts <= years else ""
    said += ", to the end" * (event.is_endless and lasts > years)
    times = [first]
    if every:
        every = max(every, 7 / DAYS)
        # A cull "from year 3 to year 8" has its last in year 8.
        slack = 1e-3 if event.until and event.until.elapsed and (last or 0) < years else -1e-3
        count = math.ceil((min(last or years, years) - first) / every + slack)
        times = [first + k * every for k in range(max(count, 1))]
        said = f"every {in_words(every).removeprefix('1 ')}, first {said.removeprefix('from ')}"
        said += f", last at {clock.describe(times[-1])}" if last else ""
    whens = [
        clock.period(t, t + lasts) if is_lasting else clock.when(t) for t in times[:_MOST_TIMES]
    ]
    if (
        every
        and not last
        and first <= every
        and (recurring := _recurring_when(event, every, lasts))
    ):
        whens = [recurring]
        if recurring.startswith("every") and first == 0:
            times = [t + every for t in times]
            said = f"every {in_words(every).removeprefix('1 ')}, first at {clock.describe(every)}"
    elif len(times) > _MOST_TIMES:
        account.ignored.append(f"“{event.words}” after its first {_MOST_TIMES} times")
        times = times[:_MOST_TIMES]
    return ScheduledEvent(event, tuple(times), lasts, tuple(whens), said)


def usual_length(event: EventSpec) -> float:
    """A drought "in the summer" lasts for the summer."""
    usual = math.inf if event.is_endless else _USUAL_SPAN.get(event.kind, 1)
    is_seasonal = event.at and event.at.month and not event.at.day and usual < math.inf
    return min(usual, event.at.length) if event.at and is_seasonal else usual


def _recurring_when(event: EventSpec, every: float, lasts: float) -> str:
    """One `when=` for what recurs through the whole run, if there is one."""
    month = (event.at and event.at.month) or _USUAL_MONTH.get(event.kind)
    if not month:
        return "" if lasts or event.at else f"every {in_words(every).removesuffix('s')}"
    day = (event.at and event.at.day) or 1
    if every != 1 or lasts >= 1:
        return ""
    opens = f"{day} {MONTHS[month - 1][:3].title()}"
    end = TimeOrigin(date_of(2000, month, day)).date(lasts - 1 / DAYS)
    return f"{opens} to {end.day} {MONTHS[end.month - 1][:3].title()}" if lasts else opens
