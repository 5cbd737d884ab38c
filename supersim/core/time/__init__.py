"""Calendars, steps, and when a process acts."""
