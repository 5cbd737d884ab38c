"""What only series, delays and learned stand-ins tell the engine besides the hooks of `Process`."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from supersim.core._errors import ModelError
from supersim.core.model._declaration import Declaration
from supersim.core.model._process import Process
from supersim.core.time._schedule import Tick


class SeriesProcess(Process):
    """Supplies others with a value that changes at known times, as weather or a fence does."""

    _is_followed = False  # whether a step is cut at its `_breaks`, whatever reads it
    _is_forcing = False  # whether data drive it over time
    _is_standing = False  # whether a fork that changes its `where` sets it up again
    _sets_classes = False  # whether its `means` hold the value in the middle of the step instead

    def _breaks(self, model: Any, tick: Tick) -> Sequence[float]:
        """The times within this step at which it takes a new value."""
        return ()

    def _declaration(self, *arguments: Any, **stated: Any) -> Declaration:
        return super()._declaration(*arguments, coupling="series", **stated)


class DelayProcess(Process):
    """Keeps the past of a field or a trait. At the start and at a birth it acts last."""

    def _for_step(self, dt: float) -> Self:
        """As a model with this step holds it, since the size of its state follows the step."""
        raise NotImplementedError

    def _acts_first(self, model: Any) -> bool:
        """Whether it acts as each step begins, wherever it is listed."""
        raise NotImplementedError


class StudentProcess(Process):
    """Holds weights that were trained to stand in for other processes."""

    #: The weights whose report is looked up before a run, and "warn" to run where they failed it.
    _student: Any = None
    _outside: str | None = None
    _redraws_animals = False  # whether it draws numbers in cells, and so follows no individual

    def _follow_report(self, student: Any, outside: str | None) -> None:
        check_outside(outside)
        self._student, self._outside = student, outside

    def _trained_ranges(self, model: Any) -> Mapping[str, Sequence[float]]:
        """The lowest and highest value in SI of each parameter that it follows."""
        return {}

    def _budget_lines(self) -> Mapping[str, Sequence[str]]:
        """For a field or species, the names under which it books changes, if not its own."""
        return {}


def students_in(model: Any) -> list[StudentProcess]:
    return [process for process in model.processes if isinstance(process, StudentProcess)]


def is_forcing(process: Process) -> bool:
    return isinstance(process, SeriesProcess) and process._is_forcing


def check_outside(outside: object) -> None:
    if outside not in (None, "warn"):
        raise ModelError(f"outside is 'warn' or None, but got {outside!r:.60}.")
