"""The arguments that override a table reader's guesses."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from typing import Any

from supersim.core import ModelError, suggest, whole_number

_CHOICES = {
    "decimal": (".", ","),
    "date_order": ("dmy", "mdy", "ymd"),
    "ragged": ("pad", "skip", "refuse"),
    "units_row": (True, False),
    "row_names": (True, False),
    "multiline": (True, False),
}
_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "whitespace": " "}
_TYPES = ("number", "date", "text")


@dataclass
class TableOptions:
    """`read_table` describes each. None leaves it to the reader."""

    sheet: str | int | None = None
    encoding: str | None = None
    sep: str | None = None
    header: int | bool | None = None
    footer: int | None = None
    comment: str | None = None
    units_row: bool | None = None
    row_names: bool | None = None
    multiline: bool = False
    ragged: str | None = None
    decimal: str | None = None
    missing: Any = ()
    not_missing: Any = ()
    date_order: str | None = None
    first_year: int = 1950
    datetime: Any = None
    types: dict[str, str] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    max_megabytes: int = 1000

    @classmethod
    def of(cls, given: dict[str, Any]) -> TableOptions:
        known = [option.name for option in fields(cls)]
        for name in given.keys() - known:
            raise ModelError(f"There is no argument {name!r}. {suggest(name, known)}")
        return cls(**{name: value for name, value in given.items() if value is not None})

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if getattr(self, name) is not None:
                check_choice(name, getattr(self, name), choices)
        for name in ("encoding", "sep", "comment"):
            if not isinstance(getattr(self, name), str | None):
                raise ModelError(f"{name} must be text, but got {getattr(self, name)!r}.")
        for name in ("types", "units"):
            given = getattr(self, name)
            if not isinstance(given, dict) or not all(isinstance(v, str) for v in given.values()):
                example = {"mass": "number" if name == "types" else "g"}
                raise ModelError(f"{name} must be like {example}, but got {given!r}.")
        for column, kind in self.types.items():
            check_choice(f"The type of {column!r}", kind, _TYPES)
        self.sep = _SEPARATORS.get(self.sep or "", self.sep)
        sep = self.sep or ""
        if sep != "aligned" and (len(sep) > 1 or not sep.isascii() or sep in tuple('"\r\n\0')):
            raise ModelError(f"sep must be one character, 'aligned' or '', but got {sep!r}.")
        if not isinstance(self.header, bool | None):
            self.header = whole_number(self.header, "header, which is a line's number,", 1)
        if self.footer is not None:
            self.footer = whole_number(self.footer, "footer", 0)
        self.first_year = whole_number(self.first_year, "first_year", 1, 9900)
        self.max_megabytes = whole_number(self.max_megabytes, "max_megabytes", 1)
        self.missing = [str(value).strip() for value in as_list(self.missing)]
        self.not_missing = [str(value).strip() for value in as_list(self.not_missing)]


def check_choice(name: str, value: Any, choices: tuple[Any, ...]) -> None:
    if value not in choices:
        raise ModelError(f"{name} must be {' or '.join(map(repr, choices))}, but got {value!r}.")


def as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple | set) else [value]
