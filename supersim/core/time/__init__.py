"""Calendars, steps, and when a process acts."""

from typing import TYPE_CHECKING

from supersim._exports import export_lazily

if TYPE_CHECKING:
    from ._calendar import Calendar, parse_date
    from ._schedule import ROUNDING, SET_UP, Tick, month_and_day

export_lazily(__name__)
