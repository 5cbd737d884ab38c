"""One step of a world of brains and process surrogates, as a torch module that can be traced."""

import copy
import math

import torch
from torch import Tensor, nn

from supersim import Model, ModelError, Simulation
from supersim.core.model import bounds
from supersim.engine.loop import in_si
from supersim.learned.brains._brain import STEP
from supersim.learned.brains._sense import is_deep
from supersim.learned.brains._think import Think, thinkers
from supersim.learned.export._graph import Noise
from supersim.learned.export._senses import TensorSenses
from supersim.learned.networks._policies import never_skipping
from supersim.learned.students.environment._process_surrogates import ProcessSurrogate
from supersim.learned.students.environment._student import EnvironmentStudent, item_of
from supersim.learned.students.environment._torus import Tensors, Torus, tensors_of, turned

#: Every animal is compared with every other, and a page keeps the whole of each field.
MOST_ANIMALS, MOST_CELLS = 1000, 256**2
#: The state that holds the action which the player last asked for, or -1 while the brain steers.
ORDER = "player/order"
_LARGEST = torch.finfo(torch.float32).max  # that a graph's constants can hold


class AgentWorld(nn.Module):
    """The model's processes in the model's order. The player is the first animal with a brain.

    Networks only propose: the arithmetic here keeps each field's bounds and its budget. Besides
    the world's own, its state has `ORDER`, clock/steps, last/NAME for each of `changing`, and for
    each process that changes a field budget/PROCESS: what that has added to the total so far.
    """

    def __init__(self, model: Model, student: EnvironmentStudent) -> None:
        super().__init__()
        if is_deep(model.grid):
            raise ModelError("its grid is 3-D, and a page shows a 2-D one.")
        student.check(model)
        assert model.grid
        self.model, self.torus = model, Torus(model.grid)
        self.counts = {
            name: round(float(model.parameters[f"{name}.initial"].value))
            for name, item in model.state.items()
            if hasattr(item, "traits")
        }
        if sum(self.counts.values()) > MOST_ANIMALS or model.grid.size > MOST_CELLS:
            raise ModelError(
                f"it has {sum(self.counts.values()):,} animals on {model.grid.size:,} cells, and "
                f"a page holds {MOST_ANIMALS:,} on {MOST_CELLS:,}."
            )
        self.player = next((name for name in thinkers(model) if self.counts[name]), "")
        if not self.player:
            raise ModelError("it has no animal with a brain.")
        #: By the name of the process. Those of a species with no animals are left out.
        self.parts: dict[str, _Thinking | ProcessSurrogate] = {}
        self.noise: dict[str, Noise] = {}
        self._bounds: dict[str, tuple[float, float]] = {}
        for process in model.processes:
            name, animals = (
                process.name,
                self.counts.get(model._declarations[process.name].rows or ""),
            )
            if process.when == "start" or animals == 0:
                continue
            if isinstance(process, Think):
                self.parts[name] = _Thinking(model, process, self.torus)
                self.noise[f"noise/{name}"] = "uniform", (animals or 0,)
                continue
            self.parts[name] = part = student.surrogates[name]
            if part.role.form == "pursuit":
                self.noise[f"noise/{name}"] = "normal", (animals or 0,)
            for changed in filter(None, (part.role.field, part.role.trait)):
                low, high = bounds(item_of(model, changed))
                self._bounds[changed] = max(float(low), -_LARGEST), min(float(high), _LARGEST)
        self.roles = {n: p.role for n, p in self.parts.items() if isinstance(p, ProcessSurrogate)}
        self.species = [name for name, count in self.counts.items() if count]
        #: What a frame shows part of the way from its last value to its present one.
        self.changing = [f"{name}.position" for name in self.species]
        self.changing += dict.fromkeys(role.field for role in self.roles.values() if role.field)
        self.networks = nn.ModuleList(self.parts.values())

    def start(self, seed: int) -> Tensors:
        """The engine's first world of this seed."""
        batch = Simulation(self.model, seed=seed, threads=1)._batches[0]
        world, random = tensors_of(batch, 0), torch.Generator().manual_seed(seed)
        for species in self.species:
            heading = world.get(f"{species}.heading", 0 * world[f"{species}.position"])
            angles = 2 * math.pi * torch.rand(len(heading), generator=random)
            drawn = torch.stack([angles.cos(), angles.sin()], 1)
            world[f"{species}.heading"] = heading.where(heading.any(1, keepdim=True), drawn)
        world |= {f"budget/{n}": torch.zeros(1) for n, role in self.roles.items() if role.field}
        world |= {ORDER: -torch.ones(1), "clock/steps": torch.zeros(1)}
        return world | {f"last/{name}": world[name] for name in self.changing}

    def forward(self, given: Tensors) -> Tensors:
        """From a `Graph`'s inputs to its outputs. One past the last action hands back control."""
        world = given | {f"last/{name}": given[name].clone() for name in self.changing}
        world["clock/steps"] = given["clock/steps"] + 1
        for name, part in self.parts.items():
            if isinstance(part, _Thinking):
                if part.species == self.player:
                    world[ORDER] = part.order(world[ORDER], given["control"][:1])
                order = world[ORDER] if part.species == self.player else -torch.ones(1)
                world |= part(world, world[f"noise/{name}"], order)
            else:
                world |= self._applied(name, part, world)
        return {f"next_{name}": new for name, new in world.items() if new is not given[name]}

    def _applied(self, name: str, part: ProcessSurrogate, world: Tensors) -> Tensors:
        role, torus, entry = part.role, self.torus, f"budget/{name}"
        if role.form == "pursuit":
            way, length = part(torus, world, world[f"noise/{name}"])
            return _moved(torus, world, role.species, way, length)
        proposed = part(torus, world)
        if role.form == "condition":
            return {role.trait: proposed.clamp(*self._bounds[role.trait])}
        field, (low, high) = world[role.field], self._bounds[role.field]
        if role.form == "growth":
            new = proposed.clamp(low, high)
            return {role.field: new, entry: world[entry] + (new - field).sum()}
        field, got = eaten(torus, field, world[f"{role.species}.position"], proposed, low)
        intake = world[role.trait] + got
        return {role.field: field, role.trait: intake, entry: world[entry] - got.sum()}


class _Thinking(nn.Module):
    """As `Think`: sense, score, draw an action, and move or act."""

    def __init__(self, model: Model, think: Think, torus: Torus) -> None:
        super().__init__()
        brain, self.species = think.brain, think._over
        assert model._dt
        speed = brain._speed and in_si(model, model._keywords[think.name]["speed"], 1)
        is_plain = not (think.when or think.where or think._evolves or brain._draws)
        if not is_plain or speed is None or isinstance(speed, str):
            raise ModelError(
                f"{think.name} must choose among moves at one speed, for every animal in every "
                "step, and must not evolve."
            )
        self.policy = never_skipping(copy.deepcopy(think._policy_in(model))).requires_grad_(False)
        self.senses, self.torus = TensorSenses(model, self.species, brain._all_senses), torus
        self.reach, self.acts = float(speed[0] * model._dt), brain._acts
        self.steps, self.stay = brain._steps.tolist(), brain.actions.index("stay")

    def order(self, last: Tensor, asked: Tensor) -> Tensor:
        """With no new order, an act goes on and a move ends."""
        kept = torch.where((last >= 0) & (last < self.stay), self.stay, last)
        return torch.where(asked < 0, kept, torch.where(asked < len(self.steps), asked, -1))

    def forward(self, world: Tensors, uniforms: Tensor, order: Tensor) -> Tensors:
        seen, own = self.senses(world), f"{self.species}."
        scores, memory = self.policy(seen, world.get(own + "memory", seen[:, :0]))
        action = (scores.softmax(1).cumsum(1)[:, :-1] <= uniforms[:, None]).float().sum(1)
        is_steered = (torch.arange(len(uniforms)) == 0) & (order >= 0)
        action = torch.where(is_steered, order, action).long()
        ahead, left = torch.tensor(self.steps)[action].unbind(1)
        pace, heading = (ahead.square() + left.square()).sqrt(), world[own + "heading"]
        way = torch.where(pace[:, None] > 0, turned(heading, ahead, left), heading)
        found = _moved(self.torus, world, self.species, way, pace * self.reach)
        found |= {own + STEP[0]: ahead, own + STEP[1]: left}
        for number, act in enumerate(self.acts, self.stay + 1):
            found[own + act] = (action == number).float()
        return found | ({own + "memory": memory} if self.policy.memory else {})


def eaten(
    torus: Torus, field: Tensor, places: Tensor, asked: Tensor, low: float
) -> tuple[Tensor, Tensor]:
    """What is left, and what each animal gets. A cell that runs out is shared in proportion.

    It is the tensor form of `ss.eat`, whose kernel cannot be exported. A test compares them.
    """
    asked = asked.clamp(min=0)
    demand, supply = torus.sums(asked, places), field - low
    served = torch.where(demand > supply, supply / demand, 1)
    return (field - demand).clamp(min=low), asked * torus.at(served, places)


def _moved(torus: Torus, world: Tensors, species: str, way: Tensor, length: Tensor) -> Tensors:
    way = way / way.square().sum(1, keepdim=True).sqrt()  # or rounding would add up
    place = torus.wrapped(world[f"{species}.position"] + way * length[:, None])
    return {f"{species}.position": place, f"{species}.heading": way}
