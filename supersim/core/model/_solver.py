"""How closely rate laws are solved."""

from dataclasses import dataclass
from numbers import Real

from supersim.core._errors import ModelError, suggest, whole_number

_METHODS = ("runge-kutta", "euler")
#: Begins the names of the memories in which a model without a step keeps its solver's place.
#: The number of cells follows.
SOLVER_STATE = "solver/anchors_"


@dataclass(frozen=True, kw_only=True)
class Solver:
    """The accuracy of rate laws. Error is controlled in each cell of each world on its own.

    Args:
        rtol: The relative error allowed in one sub-step of Dormand and Prince's 5(4) method.
        atol: The absolute error allowed, in each field's own unit.
        substeps: If given, take this many equal steps in each step of the model instead, with no
            control of error. On a grid that is several times faster, but it can miss a short
            event. A model without a step has none to divide, and keeps its control of error.
        method: Of those equal steps: the classical "runge-kutta", or "euler". With one step of
            Euler's, laws and transport take no sub-steps together, so long as it is stable.
    """

    rtol: float = 1e-10
    atol: float = 1e-14
    substeps: int | None = None
    method: str = "runge-kutta"

    def __post_init__(self) -> None:
        are_numbers = isinstance(self.rtol, Real) and isinstance(self.atol, Real)
        if not (are_numbers and 1e-14 <= self.rtol < 1 and self.atol > 0):
            raise ModelError(
                f"A Solver needs rtol from 1e-14 to 1 and atol above 0, but is {self}."
            )
        if self.substeps is not None:
            vars(self)["substeps"] = whole_number(self.substeps, "A Solver's substeps", 1)
        if self.method not in _METHODS:
            raise ModelError(
                f"A Solver has no method {self.method!r}. {suggest(self.method, _METHODS)}"
            )
        if self.method == "euler" and self.substeps is None:
            raise ModelError("Euler's method has no control of error, so it needs substeps.")
