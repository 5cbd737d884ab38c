"""The state that the solver keeps for each cell between calls, in a model without a step.

No sub-step is shortened to end at a record. The solver saves its state after the last sub-step that
ends before it, reaches the record from there, and goes on from the saved state in the next call. So
the sub-steps, and the value at any time, are the same whatever is recorded.
"""

from typing import Any

from supersim.compiler import jitable

#: The words that are saved: the time; the next sub-step, or 0 if nothing is saved; the sub-steps
#: until stiffness is tested, or `IS_STIFF`; and then the state.
TIME, STEP, COUNT, STATE = range(4)
IS_STIFF = -1.0


@jitable
def end_of(k: Any, row: int) -> float:
    if k.is_cut:
        return k.ends[row // k.per_span]
    return k.clock[0] + k.clock[1]


@jitable
def reset_at_stop(k: Any, row: int) -> None:
    """After a switch in time, the solver starts afresh."""
    if k.is_cut and k.resumes[row // k.per_span] != k.ends[row // k.per_span]:
        k.saved[row * k.saved_words + STEP] = 0.0
