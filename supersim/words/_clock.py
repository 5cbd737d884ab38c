"""Turn times as the text gives them into years since the start, and those into `when=`."""

import calendar
import datetime
import math
from dataclasses import dataclass

from supersim import ModelError
from supersim.words._spec import Moment
from supersim.words._vocabulary import MONTHS

DAYS = 365.25


def date_of(year: int, month: int | None, day: int | None) -> datetime.date:
    try:
        return datetime.date(year, month or 1, day or 1)
    except ValueError:
        raise ModelError(f"There is no date {year}-{month or 1}-{day or 1}.") from None


def in_words(years: float) -> str:
    years = round(years) if years > 1 and abs(years - round(years)) < 0.005 else years  # leap days
    for unit, length in (("year", 1), ("month", 1 / 12), ("week", 7 / DAYS), ("day", 1 / DAYS)):
        number = round(years / length, 3)
        if (number >= 1 and (number % 1 == 0 or number >= 2)) or unit == "day":
            break
    return f"{number:g} {unit}{'s' * (number != 1)}"


@dataclass(frozen=True)
class TimeOrigin:
    start: datetime.date | None = None

    def years_to(self, moment: Moment, otherwise: float = 0.0) -> float:
        """A month with no year is the next such month after `otherwise`."""
        if moment.year is not None:
            if self.start is None:
                raise ModelError(f"This world has no dates, so it has no year {moment.year}.")
            return (date_of(moment.year, moment.month, moment.day) - self.start).days / DAYS
        base = otherwise if moment.elapsed is None else moment.elapsed
        if moment.month is None:
            return base
        longest = calendar.monthrange(2001, moment.month)[1]
        day = date_of(2001, moment.month, min(moment.day or 1, longest)).timetuple().tm_yday
        first = self.start.timetuple().tm_yday if self.start else 1
        offset = (day - first) % 365 / DAYS
        return math.ceil(base - offset - 1e-3) + offset

    def when(self, years: float) -> str:
        if self.start is None or self.start.year + years > 9000:
            return f"{round(years, 4):g} year"
        return str(self.date(years))

    def period(self, first: float, last: float) -> str:
        """A period of dates includes its last day."""
        if self.start is None or self.start.year + last > 9000:
            return f"{round(first, 4):g} year to {round(last, 4):g} year"
        opens, years = self.date(first), last - first
        if abs(years - round(years)) < 0.005 and years > 0.5:
            closes = TimeOrigin(opens).date(round(years))
        else:
            closes = self.date(last)
        return f"{opens} to {max(opens, closes - datetime.timedelta(1))}"

    def describe(self, years: float) -> str:
        if self.start is not None:
            return self.when(years)
        month = MONTHS[int(years % 1 * 12 + 0.1) % 12].title()
        return f"year {int(years)}" + f", {month}" * (years % 1 > 0.01)

    def date(self, years: float) -> datetime.date:
        assert self.start is not None
        if years % 1 == 0 and (self.start.month, self.start.day) != (2, 29):
            return self.start.replace(year=self.start.year + int(years))
        return self.start + datetime.timedelta(round(years * DAYS))
