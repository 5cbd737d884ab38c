"""Arithmetic that means the same in compiled code and on arrays."""

from typing import Any

from supersim.compiler._lowering import jitable
from supersim.core.units import DAY, YEAR


@jitable
def ratio(part: Any, whole: Any) -> Any:
    """part / whole, where both are 0 in an empty cell, and then 0."""
    return part / (whole + (whole == 0))


@jitable
def birthday_age(age: Any, slack: float, year: float) -> Any:
    """An age within `slack` and a day of a birthday, as that many whole years.

    `year` is the calendar's. Without this, many a cohort would breed a year late.
    """
    years = (age / year + 0.5) // 1
    is_near = (years >= 1) & (abs(age - years * year) <= min(slack + DAY, year / 4))
    return age + is_near * (years * YEAR - age)
