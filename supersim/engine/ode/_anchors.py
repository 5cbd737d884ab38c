"""Where the solver's own sub-steps have got to, in each cell of a model without a step.

No sub-step is shortened to end at a record. The last one to end before it is the cell's *anchor*.
The record is reached from there, and the next call goes on from the anchor. So the sub-steps, and
the value at any time, are the same whatever is recorded.
"""

from __future__ import annotations

from typing import Any

from supersim.compiler._lowering import jitable

#: The words of an anchor: its time; the next sub-step, or 0 if there is no anchor; the sub-steps
#: until stiffness is tested, or `IS_STIFF`; and then the state.
TIME, STEP, COUNT, STATE = range(4)
IS_STIFF = -1.0


@jitable
def end_of(k: Any, row: int) -> float:
    if k.is_cut:
        return k.ends[row // k.sharers]
    return k.clock[0] + k.clock[1]


@jitable
def drop_at_a_stop(k: Any, row: int) -> None:
    """After a switch in time, the solver starts afresh."""
    if k.is_cut and k.resumes[row // k.sharers] != k.ends[row // k.sharers]:
        k.anchors[row * k.anchor_words + STEP] = 0.0
