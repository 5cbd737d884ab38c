"""Small networks that each imitate one process, for one cell or one animal at a time.

What a process reads and writes decides its surrogate's form. Every number in it is learned. A
surrogate only proposes: whoever runs it does the arithmetic, and so keeps the budgets.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from supersim.learned.networks._policies import perceptron
from supersim.learned.students.environment._torus import Neighbours, Tensors, Torus, own_way, turned

# All chosen. Others beyond _FAR cells look alike, so that a sparse world is within what was met.
_WIDTH, _FAR, _CANDIDATES = 32, 10, 8
_SAME, _OTHER, _LOWEST, _HIGHEST = range(4)


@dataclass(frozen=True)
class Role:
    """What one process does, by the names of `Tensors`."""

    form: str
    #: The fields and the scalar traits that it reads.
    inputs: Sequence[str]
    species: str = ""
    #: The field and the trait that it changes, and the species that it watches.
    field: str = ""
    trait: str = ""
    other: str = ""


class ProcessSurrogate(nn.Module):
    """Its training `data` are a dict of tensors, with a row for each example."""

    centre: Tensor
    spread: Tensor
    #: The usual size of a change, and the ends of the range that was met.
    scale: Tensor
    ends: Tensor

    def __init__(self, role: Role) -> None:
        super().__init__()
        self.role, inputs = role, 2 * (len(role.inputs) + bool(role.other))
        # Apart, because the scores of a sharp threshold grow large, and would drown the amounts.
        self.which, self.amount = perceptron(inputs, _WIDTH, 4), perceptron(inputs, _WIDTH, 1)
        self.register_buffer("centre", torch.zeros(inputs))
        self.register_buffer("spread", torch.ones(inputs))
        self.register_buffer("scale", torch.ones(()))
        self.register_buffer("ends", torch.zeros(2))

    def examples(self, torus: Torus, before: Tensors, after: Tensors) -> Tensors:
        """What the teacher did between two float64 states."""
        raise NotImplementedError

    def prepare(self, data: Tensors) -> None:
        """Take scales from the training examples."""
        self._standardise(data["seen"])
        self.ends.copy_(torch.stack(list(data["new"].aminmax())))
        changes = (data["new"] - data["old"])[self.labels(data) == _OTHER]
        if len(changes):
            self.scale.copy_(changes.abs().mean())

    def labels(self, data: Tensors) -> Tensor:
        return torch.where(data["new"] == data["old"], _SAME, _OTHER)

    def loss(self, data: Tensors) -> Tensor:
        seen, labels = self._scaled(data["seen"]), self.labels(data)
        error = self.amount(seen)[:, 0] - (data["new"] - data["old"]) / self.scale
        return cross_entropy(self.which(seen), labels) + (error.abs() * (labels == _OTHER)).mean()

    def errors(self, data: Tensors) -> tuple[Tensor, Tensor]:
        """The share of outcomes of the wrong kind, and the mean error over the mean change."""
        is_wrong = self.which(self._scaled(data["seen"])).argmax(-1) != self.labels(data)
        error = self._outcome(data["seen"], data["old"].float()) - data["new"]
        change = data["new"] - data["old"]
        return is_wrong.float().mean(), error.abs().sum() / change.abs().sum()

    def _outcome(self, seen: Tensor, old: Tensor) -> Tensor:
        """The kind of outcome is chosen first, since regression alone never gives exactly zero."""
        seen = self._scaled(seen)
        kind = self.which(seen).argmax(-1)
        new = torch.where(kind == _SAME, old, old + self.scale * self.amount(seen)[..., 0])
        new = torch.where(kind == _LOWEST, self.ends[0], new)
        return torch.where(kind == _HIGHEST, self.ends[1], new)

    def _inputs(self, torus: Torus, world: Tensors) -> Tensor:
        """An animal's traits, the fields under it, and how far the nearest of the others is."""
        role, place = self.role, world[f"{self.role.species}.position"]
        seen = _signed([world[n] if "." in n else torus.at(world[n], place) for n in role.inputs])
        if role.other:
            seen += _distances(torus, torus.nearest(world, role.species, role.other, 1).gaps[:, 0])
        return torch.stack(seen, -1)

    def _standardise(self, seen: Tensor) -> None:
        seen = seen.flatten(0, -2)
        self.centre.copy_(seen.mean(0))
        self.spread.copy_(torch.where(seen.std(0) > 0, seen.std(0), 1))

    def _scaled(self, seen: Tensor) -> Tensor:
        return (seen.float() - self.centre) / self.spread


class Growth(ProcessSurrogate):
    """Proposes each cell's new value of a field, from the fields in that cell."""

    def forward(self, torus: Torus, world: Tensors) -> Tensor:
        return self._outcome(self._inputs(torus, world), world[self.role.field])

    def examples(self, torus: Torus, before: Tensors, after: Tensors) -> Tensors:
        rows = torch.randint(torus.grid.size, (32,))  # cells far outnumber animals
        old, new = (world[self.role.field].flatten()[rows] for world in (before, after))
        return {"seen": self._inputs(torus, before).flatten(0, 1)[rows], "old": old, "new": new}

    def _inputs(self, torus: Torus, world: Tensors) -> Tensor:
        return torch.stack(_signed([world[name] for name in self.role.inputs]), -1)


class Feeding(ProcessSurrogate):
    """Proposes how much each animal asks of its cell."""

    def forward(self, torus: Torus, world: Tensors) -> Tensor:
        return self._outcome(self._inputs(torus, world), torch.zeros_like(world[self.role.trait]))

    def examples(self, torus: Torus, before: Tensors, after: Tensors) -> Tensors:
        role = self.role
        got = after[role.trait] - before[role.trait]
        # Where a cell ran out, what an animal got is not what it asked for.
        rows = (torus.at(after[role.field], before[f"{role.species}.position"]) > 0) | (got == 0)
        return {"seen": self._inputs(torus, before)[rows], "old": 0 * got[rows], "new": got[rows]}


class TraitChange(ProcessSurrogate):
    """Proposes each animal's new value of a trait, which may jump to either end of its range."""

    def forward(self, torus: Torus, world: Tensors) -> Tensor:
        new = self._outcome(self._inputs(torus, world), world[self.role.trait])
        return new.maximum(self.ends[0]).minimum(self.ends[1])

    def examples(self, torus: Torus, before: Tensors, after: Tensors) -> Tensors:
        trait = self.role.trait
        return {"seen": self._inputs(torus, before), "old": before[trait], "new": after[trait]}

    def labels(self, data: Tensors) -> Tensor:
        new = data["new"].float()
        moved = torch.where(new <= self.ends[0], _LOWEST, _OTHER)
        moved = torch.where(new >= self.ends[1], _HIGHEST, moved)
        return torch.where(data["new"] == data["old"], _SAME, moved)


class Pursuit(ProcessSurrogate):
    """Proposes each animal's step: straight for one of the nearest others, or a random turn.

    It learns whom to go for, from their distances and traits; how far to go; and the turns' sd.
    """

    def __init__(self, role: Role) -> None:
        super().__init__(role)
        self.which = perceptron(len(self.centre), _WIDTH, 1)
        self.roaming = nn.Parameter(torch.ones(2))  # the step over `scale`, and the sd in radians

    def forward(self, torus: Torus, world: Tensors, normal: Tensor) -> tuple[Tensor, Tensor]:
        """The new heading, and the length of the step."""
        near, seen = self._candidates(torus, world)
        choice, turn = self._scores(seen).argmax(-1), self.roaming[1] * normal
        turned_way = turned(world[f"{self.role.species}.heading"], turn.cos(), turn.sin())
        ways = torch.cat([turned_way[:, None], near.ways], 1)
        way = ways.gather(1, choice[:, None, None].expand(-1, 1, 2))[:, 0]
        way = torch.where(way.square().sum(-1, keepdim=True) > 0, way, turned_way)
        return way, self._length(seen, choice).clamp(min=0) * self.scale

    def examples(self, torus: Torus, before: Tensors, after: Tensors) -> Tensors:
        place, heading = (f"{self.role.species}.{name}" for name in ("position", "heading"))
        near, seen = self._candidates(torus, before)
        # A random turn all but never points so exactly at another animal.
        is_target = (near.ways - after[heading][:, None]).norm(dim=-1) < 1e-7
        ahead, left = own_way(before[heading], after[heading])
        found = {
            "seen": seen,
            "choice": torch.where(is_target.any(1), 1 + is_target.int().argmax(1), 0),
            "length": torus.shortest(after[place] - before[place]).norm(dim=-1),
            "turn": left.atan2(ahead),
        }
        has_heading = before[heading].norm(dim=-1) > 0
        return {name: values[has_heading] for name, values in found.items()}

    def prepare(self, data: Tensors) -> None:
        self._standardise(data["seen"])
        self.scale.copy_(data["length"].mean())

    def labels(self, data: Tensors) -> Tensor:
        return data["choice"].clamp(max=2)

    def loss(self, data: Tensors) -> Tensor:
        seen, choice, sd = data["seen"], data["choice"], self.roaming[1].abs()
        error = self._length(seen, choice) - data["length"] / self.scale
        turning = (sd.log() + (data["turn"] / sd).square() / 2) * (choice == 0)
        return cross_entropy(self._scores(seen), choice) + (error.abs() + turning).mean()

    def errors(self, data: Tensors) -> tuple[Tensor, Tensor]:
        choice = self._scores(data["seen"]).argmax(-1)
        error = self._length(data["seen"], choice) * self.scale - data["length"]
        is_wrong = choice != data["choice"]
        return is_wrong.float().mean(), error.abs().sum() / data["length"].sum()

    def _candidates(self, torus: Torus, world: Tensors) -> tuple[Neighbours, Tensor]:
        role = self.role
        near = torus.nearest(world, role.species, role.other, _CANDIDATES)
        traits = [near.theirs(world[n]) if n in world else 0 * near.gaps for n in role.inputs]
        return near, torch.stack(_signed(traits) + _distances(torus, near.gaps), -1)

    def _scores(self, seen: Tensor) -> Tensor:
        """Of going for nobody, and then for each candidate."""
        scores = self.which(self._scaled(seen))[..., 0]
        return torch.cat([torch.zeros(len(seen), 1), scores], 1)

    def _length(self, seen: Tensor, choice: Tensor) -> Tensor:
        rows = (choice - 1).clamp(min=0)[:, None, None].expand(-1, 1, seen.shape[2])
        chasing = self.amount(self._scaled(seen.gather(1, rows)))[:, 0, 0]
        return torch.where(choice > 0, chasing, self.roaming[0])


FORMS = {"growth": Growth, "feeding": Feeding, "condition": TraitChange, "pursuit": Pursuit}


def _signed(values: Sequence[Tensor]) -> list[Tensor]:
    """Each with whether it is above zero, which rules often ask."""
    return [part for value in values for part in (value, (value > 0).to(value.dtype))]


def _distances(torus: Torus, gaps: Tensor) -> list[Tensor]:
    cells = (gaps / torus.grid.cell[0]).clamp(max=_FAR)
    return [cells, (cells + 0.1).log()]
