"""What a text asks for, before anything is assumed."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Moment:
    """A time as it was said. Any part may be missing."""

    #: Years since the start.
    elapsed: float | None = None
    year: int | None = None
    month: int | None = None
    day: int | None = None
    #: How many years the words span, such as 0.25 for a season.
    length: float = 1.0
    #: "later" counts from the event before, and "ended" from its end. "after" counts from the
    #: start, or in a live world from now.
    counted: str = ""


@dataclass(frozen=True)
class Region:
    side: str
    #: How far it reaches across the map.
    share: float = 1 / 3

    def __str__(self) -> str:
        return f"the {self.side}" + " half" * (self.share == 0.5)

    def bounds(self) -> dict[str, tuple[float, float]]:
        """Along x and y, as shares of the map."""
        if self.side == "centre":
            return dict.fromkeys("xy", (0.5 - self.share / 2, 0.5 + self.share / 2))
        low, high = (0.0, self.share), (1 - self.share, 1.0)
        ways = {"north": ("y", high), "south": ("y", low), "east": ("x", high), "west": ("x", low)}
        return dict(ways[way] for way in self.side.split("-"))


@dataclass(frozen=True)
class Amount:
    """A number, a vague number for grazers and for hunters, or a multiple of another species."""

    number: float | None = None
    vague: tuple[int, int] | None = None
    times: float | None = None
    of: str = ""
    words: str = ""


@dataclass
class Population:
    amount: Amount | None = None
    place: Region | None = None


@dataclass
class EventSpec:
    kind: str
    words: str
    #: An animal, or "hunters", "grazers" or "animals".
    subject: str = ""
    amount: Amount | None = None
    share: float | None = None
    place: Region | None = None
    at: Moment | None = None
    until: Moment | None = None
    #: In years.
    lasts: float | None = None
    every: float | None = None
    #: Whether `every` is only a mean.
    is_irregular: bool = False
    #: Whether it lasts to the end of the run.
    is_endless: bool = False
    force: float = 1.0
    degrees: float | None = None

    @property
    def is_timed(self) -> bool:
        return bool(self.at or self.until or self.every)


@dataclass
class ScenarioSpec:
    lands: list[str] = field(default_factory=list)
    climates: list[str] = field(default_factory=list)
    plants: list[str] = field(default_factory=list)
    animals: dict[str, Population] = field(default_factory=dict)
    #: "hunters", "grazers" or "animals", where no species was named.
    groups: dict[str, Population] = field(default_factory=dict)
    #: Animals, groups, plants, lands, climates and events that were ruled out.
    absent: list[str] = field(default_factory=list)
    #: Who eats whom.
    links: list[tuple[str, str]] = field(default_factory=list)
    events: list[EventSpec] = field(default_factory=list)
    #: From west to east and from south to north, in km.
    extent: tuple[float, float] | None = None
    size: float = 1.0
    #: In mm a year, and °C.
    rain: float | None = None
    temperature: float | None = None
    years: float | None = None
    start: Moment | None = None
    end: Moment | None = None
    corrections: list[str] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)
