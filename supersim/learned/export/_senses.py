"""The senses in traceable torch, for a periodic grid.

The engine's are compiled kernels (`brains/_sense_kernels.py`), which are far faster but cannot be
exported. Both forms read the same `Sense`, and tests/web/test_agent_world.py compares them.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from supersim import Model, ModelError, Species
from supersim.core.units import parse_unit
from supersim.learned.brains._sense import Sense
from supersim.learned.brains._senses import Around, Here, Nearest, Own, Place, metres
from supersim.learned.students.environment._torus import Tensors, Torus, own_way, turned

_SUPPORTED = Own, Here, Around, Nearest, Place


class TensorSenses:
    """Gives a row of a brain's inputs for each animal of a species."""

    def __init__(self, model: Model, species: str, senses: Sequence[Sense]) -> None:
        own = model.state[species]
        assert model.grid and isinstance(own, Species)
        for sense in senses:
            if not isinstance(sense, _SUPPORTED):
                names = ", ".join(kind.__name__ for kind in _SUPPORTED)
                raise ModelError(f"{species}'s brain senses {sense!r}, and a page has {names}.")
        self._torus, self._species, self._senses = Torus(model.grid), species, senses
        # Where each unit has its zero, in SI, such as 273.15 for degC.
        sources = (sense._sources(own, model.state) for sense in senses)
        self._zeros = {n: float(parse_unit(u).offset) for read in sources for n, u in read.items()}

    def __call__(self, world: Tensors) -> Tensor:
        parts = []
        for sense in self._senses:
            seen = self._one(sense, world)
            if sense.unless:
                seen = torch.where(world[f"{self._species}.{sense.unless}"][:, None] > 0, 0, seen)
            parts.append(seen)
        return torch.cat(parts, 1)

    def _one(self, sense: Sense, world: Tensors) -> Tensor:
        place, heading = (world[f"{self._species}.{name}"] for name in ("position", "heading"))
        if isinstance(sense, Own):
            name = f"{self._species}.{sense.trait}"
            return (world[name] - self._zeros[name])[:, None]
        if isinstance(sense, Here):
            return self._torus.at(self._map(sense.source, world), place[:, None])
        if isinstance(sense, Around):
            ahead, left = torch.tensor(sense._pattern.tolist()).unbind(1)
            points = place[:, None] + turned(heading[:, None], ahead, left)
            return self._torus.at(self._map(sense.source, world), points)
        if isinstance(sense, Nearest):
            near = self._torus.nearest(world, self._species, sense.species, sense.number)
            nearness = 1 - near.gaps / metres(sense.radius)
            seen = torch.stack([nearness, *own_way(heading[:, None], near.ways)], -1)
            return torch.where(nearness[..., None] > 0, seen, 0).flatten(1)
        return torch.cat([place, heading], 1)

    def _map(self, name: str, world: Tensors) -> Tensor:
        """A field, or a species' head count in each cell."""
        shape = self._torus.grid.shape
        if name in world:
            return (world[name] - self._zeros[name]).expand(shape)
        if (places := world.get(f"{name}.position")) is None:
            return torch.zeros(shape)
        return self._torus.sums(torch.ones(len(places)), places)
