"""The codes, the clock and the random numbers that all the processes of people share.

Every kernel imports a function from here by name, which puts these codes in its cache key.
"""

from typing import Any

import numpy as np

from supersim.compiler import floor, jitable
from supersim.compiler.verbs import GOLDEN, fraction, mix

HOUR, DAY = 3600, 86400

#: Activities.
SLEEP, EAT, WORK, REST, MINGLE, VISIT, ATTEND = range(7)
#: Why a person does what they are doing.
PLANNED, HUNGRY, TIRED, LONELY = range(4)
#: Kinds of memory. 0 is an empty place in the stream, and those from FOND on are insights.
SAW, TALKED, TRADED, NEWS, POOR, AGREED, BREACH, FINED, FOND, EAGER, WARY, SCARCE = range(1, 13)
#: What a memory is on, for its relevance.
COMPANY, AFFAIRS, LIVELIHOOD = range(3)
#: Choices are numbered from 1, since 0 leaves the choice to the default mind. The memory in
#: place s of the stream is the choice FROM_MEMORY + s.
STAY_IN, GO_OUT, WORK_LATE, FROM_MEMORY = range(1, 5)
SMALL_TALK = 1
#: The score of a choice that is not open.
CLOSED = -1e9


@jitable
def moment(time: float, dt: float) -> int:
    """The second that stands for a step.

    In a step of over an hour, that is one sampled second. Golden-ratio offsets cover all hours of
    the day evenly, whereas the step's start could be midnight every time.
    """
    if dt <= HOUR:
        return int(time + 0.5)
    turns = floor(time / dt + 0.5) * 0.6180339887498949
    return int(time + (turns - floor(turns)) * dt)


@jitable
def uniform(f: Any, row: int, number: int) -> float:
    """A person's own random number, strictly between 0 and 1, for this process and step."""
    stream = mix(np.uint64(f.id[row]) + mix(f.salt[0]))
    return fraction(mix(stream + np.uint64(number) * GOLDEN)) + 2.0**-53
