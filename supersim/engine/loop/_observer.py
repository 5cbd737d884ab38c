"""What `Program.advance` shows a batch to, and when."""

import math
from collections.abc import Callable

from supersim.engine.backends._operations import Operation
from supersim.engine.state._batch import Batch


class Observer:
    """Called between steps. Those before any observer is due are taken as one block."""

    #: It next looks after the first step that ends at or after this time. A model without a step
    #: takes one that ends just then.
    due = -math.inf
    #: Whether it also looks about ten times a second, whatever is `due`.
    is_polled = False
    #: Called with k each time that stage k has acted, which sub-steps make many times a step.
    after_stage: Callable[[int], object] | None = None

    def operations(self, batch: Batch) -> Operation:
        """What the driver does for it after every step."""
        return []

    def look(self, batch: Batch) -> bool:
        """Read or change the batch, and perhaps set a later `due`. Returns whether to pause."""
        return False


class EachStep(Observer):
    def __init__(self, call: Callable[[Batch], object]) -> None:
        self._call = call

    def look(self, batch: Batch) -> bool:
        self._call(batch)
        return False


class NowAndThen(EachStep):
    due, is_polled = math.inf, True


class EachStage(Observer):
    due = math.inf

    def __init__(self, call: Callable[[int], object]) -> None:
        self.after_stage = call
