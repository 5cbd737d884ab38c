"""The guesses that a reader made, each with the argument that overrides it."""

from typing import Any


class Guesses:
    """Becomes `attrs["guesses"]`: a line `argument=value: reason` for each guess."""

    def __init__(self) -> None:
        self._lines: dict[str, None] = {}

    def add(self, argument: str, value: Any, reason: str) -> None:
        self._lines[f"{argument}={value!r}: {reason}"] = None

    def __str__(self) -> str:
        return "\n".join(self._lines)
