"""A scenario file as it is being written: tables of plain values, each under a comment."""

import json
import textwrap
from dataclasses import dataclass, field
from typing import Any

from supersim.io.models import FORMAT_VERSION


def rounded(number: float, digits: int = 2) -> float:
    return float(f"{number:.{digits}g}")


def illustrative(number: float, unit: str = "") -> dict[str, Any]:
    """A value that the text did not give, marked so that the model's description says so."""
    value = f"{rounded(number):.12g} {unit}" if unit else rounded(number)
    return {"type": "parameter", "value": value, "source": "illustrative"}


@dataclass
class ScenarioDraft:
    settings: dict[str, Any] = field(default_factory=dict)
    grid: dict[str, Any] = field(default_factory=dict)
    _state: list[str] = field(default_factory=list)
    _processes: list[str] = field(default_factory=list)

    def state(self, name: str, kind: str, /, **keys: Any) -> None:
        self._state.append(_table(f"[state.{name}]", {"type": kind} | keys))

    def process(self, kind: str, why: str = "", /, **keys: Any) -> None:
        self._processes.append(comment(why) + _table("[[processes]]", {"type": kind} | keys))

    def text(self, heading: str) -> str:
        top = _table("", {"format_version": FORMAT_VERSION} | self.settings)
        parts = [heading + top, _table("[grid]", self.grid), *self._state, *self._processes]
        return "\n\n".join(parts) + "\n"


def comment(words: str, indent: str = "") -> str:
    """Wrapping breaks at every kind of white space, so no line escapes its #."""
    lines = textwrap.wrap(words, 98, subsequent_indent=indent, break_on_hyphens=False)
    return "".join(f"# {line}\n" for line in lines)


def _table(header: str, keys: dict[str, Any]) -> str:
    given = [f"{key} = {_value(value)}" for key, value in keys.items() if value is not None]
    return "\n".join([header, *given])


def _value(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_value(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list) and isinstance(value[0], list):
        return "[\n" + "".join(f"    {_value(row)},\n" for row in value) + "]"
    # TOML reads JSON's strings, numbers and lists.
    return "-inf" if value == float("-inf") else json.dumps(value, ensure_ascii=False)
