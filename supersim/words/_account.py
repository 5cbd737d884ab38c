"""What was made of a text."""

from dataclasses import dataclass, field


@dataclass
class Account:
    understood: list[str] = field(default_factory=list)
    assumed: list[str] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)

    def note(self, words: str, *, was_said: object) -> None:
        (self.understood if was_said else self.assumed).append(words)
