"""Roads, rivers and fences, as lines that are crossed at a risk or not at all."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from supersim import Field, Grid, Model, ModelError, Parameter, Species
from supersim.compiler.verbs import MORTALITY, STRIDE, TURN_BACK
from supersim.core.model import LINES, AddedState, Declaration, State
from supersim.core.space import POINT, Shapes, as_frame, as_shapes, is_shapes
from supersim.engine.rules import LineProcess
from supersim.extend import BrownianMover

_MOST_KINDS = 50
_STRIDE = Parameter("m", "mean length of the straight strides of a Brownian walk", above=0)


class Crossing(LineProcess):
    """Each time that a move of the species meets a line, the animal may turn back, or else die.

    It holds for the moves of every process, by the lines' own geometry and not by cells. One that
    is turned back goes the rest of its move the opposite way, and each attempt is drawn anew. One
    that steps between cells stays where it was. A current keeps pressing, so under `Drift` a share
    `turn_back` of the animals never cross, and slide along the line. The lines stand from the
    start, or from a moment, or through a period. The deaths are counted as the events NAME.kills,
    and for each kind such as NAME.kills_high.

    Args:
        lines: A vector file, a GeoDataFrame or shapely geometry. A polygon stands for its outline.
            It may be a dict of such shapes by kind, in place of `by`.
        by: An attribute that gives the kind of each feature. `mortality` and `turn_back` may then
            be dicts by kind, whose parameters have names such as `mortality_high`.
        stride: A parameter, in m, that is needed beside `Walk` or `HomeRange`. A Brownian path
            would cross a line endlessly, so near one it is made of straight strides of this mean
            length. At a density n, each metre of line is met at the rate 2 D n / stride.
    """

    mortality = Parameter("1", "chance of death in one crossing", value=0, low=0, high=1)
    turn_back = Parameter("1", "chance that an attempt to cross fails", value=0, low=0, high=1)
    default_when = "start"

    def __init__(self, species: str, lines: Any, *, by: str | None = None, **keywords: Any) -> None:
        self._lines = _by_kind(lines, by)
        given = {key: value for key, value in self._arguments[1].items() if key in keywords}
        self._arguments = (species, self._lines.get("", self._lines)), given
        self.extra_parameters = extra = {"stride": _STRIDE} if "stride" in keywords else {}
        self._keywords = named = {kind: {STRIDE: "stride"} if extra else {} for kind in self._lines}
        chances = {MORTALITY: "mortality", TURN_BACK: "turn_back"}
        if not keywords.keys() & chances.values():
            raise ModelError(f"The Crossing of {species} needs mortality= or turn_back=, or both.")
        for place, name in chances.items():
            values = keywords.pop(name) if isinstance(keywords.get(name), Mapping) else None
            own = None if values is None else self._for_each_kind(name, values)
            for kind in named:
                named[kind][place] = keyword = name if own is None else f"{name}_{kind}"
                if own is not None:
                    usual = getattr(Crossing, name)
                    extra[keyword] = replace(usual, doc=f"{usual.doc}, where it is {kind}")
                    keywords[keyword] = own[kind]
        super().__init__(species, **keywords)
        used = {keyword for own in named.values() for keyword in own.values()}
        self._parameters = {key: p for key, p in self._parameters.items() if key in used}
        self.parameter_owner = self.name

    def _for_each_kind(self, name: str, values: Mapping[Any, Any]) -> dict[str, Any]:
        if "" in self._lines:
            raise ModelError(f"{name} is given by kind. Name the lines' attribute with by=.")
        found = {_as_word(kind): value for kind, value in values.items()}
        if found.keys() != self._lines.keys():
            raise ModelError(
                f"{name} is given for {sorted(found)}, but the lines are of the kinds "
                f"{sorted(self._lines)}. Give a value for each of those."
            )
        return found

    def declare_state(self, state: State) -> AddedState:
        name = self.find_in_state(state, self.subject, Species).name
        doc = f"which Crossings of {name} stand, as bits"
        return AddedState([Field(name + LINES, per="world", doc=doc)])

    def declare_use(self, state: State, grid: Grid | None) -> Declaration:
        if grid is None:
            raise ModelError(f"{self.name} needs a grid.")
        names = [self.subject + LINES]
        declared = self._declaration(state, grid, names, names, readable={}, events=self._events())
        return replace(declared, is_random=True, acts_when_idle=True)

    def check_in_model(self, model: Model, end: float) -> None:
        super().check_in_model(model, end)
        for mover in model.processes if "stride" not in self._parameters else ():
            if isinstance(mover, BrownianMover) and mover.subject == self.subject:
                raise ModelError(
                    f"{self.name} needs stride=, because {mover.name} is Brownian, and such a path "
                    "has no number of crossings. Give the mean distance that the animal goes "
                    "without turning, such as stride='200 m'."
                )


def _by_kind(lines: Any, by: str | None) -> dict[str, Shapes]:
    """Lines of one kind are under ""."""
    if not all(map(is_shapes, lines.values() if isinstance(lines, Mapping) else [lines])):
        raise ModelError(f"A Crossing needs lines, as from a vector file, but got {lines!r:.60}.")
    if isinstance(lines, Mapping):
        has_paths = any(isinstance(v, str | os.PathLike) for v in lines.values())
        if by is not None or not lines or has_paths:
            raise ModelError("Lines by kind take no by=, and no paths. Read each file first.")
        groups = list(lines.items())
    elif by is not None:
        from supersim.io.vectors import attribute

        kinds = attribute(lines := as_frame(lines), by, "The lines of a Crossing")
        if kinds.hasnans or kinds.nunique() > _MOST_KINDS:
            raise ModelError(
                f"{by!r} must give each line one of at most {_MOST_KINDS} kinds, but has "
                f"{kinds.nunique():,} values and {kinds.isna().sum():,} gaps. Fill the gaps, and "
                "put numbers in classes, as with pandas.cut."
            )
        groups = list(lines.groupby(by, observed=True))
    else:
        groups = [(None, lines)]
    found = {"" if kind is None else _as_word(kind): as_shapes(own) for kind, own in groups}
    if len(found) < len(groups):
        raise ModelError(
            f"Some of the kinds {[k for k, _ in groups]} are spelt alike. Rename them."
        )
    for shapes in found.values():
        if POINT in shapes.kinds:
            raise ModelError(f"{shapes.what} hold points, which cannot be crossed. Leave them out.")
    return found


def _as_word(kind: Any) -> str:
    """Fit to end a parameter's name."""
    return re.sub(r"\W+", "_", str(kind).removesuffix(".0")).strip("_") or "_"
