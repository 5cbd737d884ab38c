"""`Scenery`: which of a model's fields are drawn as what."""

from __future__ import annotations

import re
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from supersim import Field, Model, ModelError
from supersim.core import suggest
from supersim.core.model import FENCE, PATH_RISK, State
from supersim.core.units import convert, parse_unit

#: For each part, the words that suggest it in a field's name, and the units that it may have.
_PARTS = {
    "terrain": ("elevation|terrain|altitude|dem|relief|topography|height", ("m",)),
    "water": ("lakes?|ponds?|rivers?|sea|flood|wetland|open_water|surface_water", ()),
    "rain": ("rain|rainfall|precipitation|precip", ("m/s", "kg/m^2/s")),
    "temperature": ("temperature|temp", ("K",)),
    "vegetation": (
        "grass|food|plants?|willow|vegetation|forage|biomass|browse|trees?|shrubs?|forest|"
        "cover|algae|phytoplankton|ndvi",
        (),
    ),
}


@dataclass(frozen=True, kw_only=True)
class Scenery:
    """The field behind each part of a picture. "auto" goes by names and units, and None omits it.

    Args:
        vegetation: Greens the ground, and grows a bush in each cell. If no name suggests one, it is
            the first map that plays no other part.
        lush: The amount of it that looks fully grown. By default, its upper bound, or else its
            parameter `capacity`, or else the most that there is in the first picture.
        terrain: Heights. `relief` stretches them.
        water: A cell is under water where this is above zero.
        rain, temperature: Their means bring clouds and rain, and snow below 0 °C.
    """

    vegetation: str | None = "auto"
    terrain: str | None = "auto"
    water: str | None = "auto"
    rain: str | None = "auto"
    temperature: str | None = "auto"
    lush: float | str | None = None
    relief: float = 1.0

    def _in(self, model: Model) -> Scenery:
        """With every part named or None, and `lush` in the field's unit if it is known."""
        found = self._parts(model.state)
        if (relief := convert(self.relief, parse_unit("1"), "relief")) < 0:
            raise ModelError(f"relief must be 0 or more, but got {self.relief!r}.")
        plants: Any = found["vegetation"] and model.state[found["vegetation"]]
        return replace(self, **found, lush=plants and self._lush(model, plants), relief=relief)

    def _parts(self, state: State) -> dict[str, Any]:
        fields = {n: f for n, f in state.items() if isinstance(f, Field) and not f.size}
        found: dict[str, Any] = {}
        for part, (words, units) in _PARTS.items():
            able = [
                name
                for name, field in fields.items()
                if not units or any(parse_unit(field.unit).fits(parse_unit(u)) for u in units)
            ]
            name = getattr(self, part)
            if name == "auto":
                taken = {*found.values(), *asdict(self).values()}
                free = [n for n in able if n not in taken and not n.endswith((FENCE, PATH_RISK))]
                named = [n for n in free if re.search(f"(^|_)({words})(_|$)", n.lower())]
                maps = [n for n in free if fields[n].per == "cell" and part == "vegetation"]
                name = next(iter(sorted(named, key=len) + maps), None)
            elif name is not None and name not in able:
                kind = f" in a unit like {units[0]}" if units else ""
                raise ModelError(
                    f"The model has no scalar field {name!r}{kind}, to draw as {part}. "
                    f"{suggest(name, able)}"
                )
            found[part] = name
        return found

    def _lush(self, model: Model, field: Field) -> float | None:
        unit = parse_unit(field.unit)
        if self.lush is not None:
            if not (lush := convert(self.lush, unit, "lush")) > 0:
                raise ModelError(f"lush must be more than 0, but got {self.lush!r}.")
            return lush
        if field.high is not None and 0 < field.high < np.inf:
            return float(field.high)
        for name, capacity in model.parameters.items():
            is_own = name.startswith(f"{field.name}.") and name.endswith(".capacity")
            if is_own and isinstance(capacity.value, float | int) and capacity.value > 0:
                own = parse_unit(capacity.unit)
                return capacity.value * own.scale / unit.scale if own.fits(unit) else None
        return None
