"""The built-in networks. Each maps (senses, memory) to (a score for each action, new memory).

`memory` says how many numbers an animal keeps between steps. They are zero at birth.
"""

import math
from typing import TypeVar

import torch
from torch import Tensor, nn

Module = TypeVar("Module", bound=nn.Module)
#: The largest size of a number in a student's memory.
MOST_REMEMBERED = 2


class TwoLevel(nn.Module):
    """A fast controller that acts in every step, and a slow planner that holds its goal.

    The updates are those of the Hierarchical Reasoning Model (Wang et al. 2025), with a gated
    layer in place of each transformer. The memory is the fast state, the slow one, and the number
    of steps until the planner next runs.
    """

    def __init__(
        self, inputs: int, actions: int, width: int = 64, period: int = 4, loops: int = 2
    ) -> None:
        super().__init__()
        self.width, self.period, self.loops, self.memory = width, period, loops, 2 * width + 1
        self.embed, self.head = layer(inputs, width), layer(width, actions, 0.01)
        self.fast, self.slow = _Gated(width), _Gated(width)
        #: Whether to skip the planner when nobody is due. A traced graph cannot ask that.
        self.may_skip = True

    def forward(self, senses: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        fast, slow, wait = memory.split([self.width, self.width, 1], -1)
        context = self.embed(senses) + slow
        for _ in range(self.loops):
            fast = self.fast(fast, context)
        is_due = wait < 0.5
        if not self.may_skip or is_due.any():
            slow = torch.where(is_due, self.slow(slow, fast), slow)
        wait = torch.where(is_due, self.period - 1.0, wait - 1)
        return self.head(fast), torch.cat([fast, slow, wait], -1)


class _Gated(nn.Module):
    """Moves a state part of the way to a value from -1 to 1, so that it stays within those."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.inner, self.outer = layer(width, width), layer(width, 2 * width, 1.0)

    def forward(self, state: Tensor, context: Tensor) -> Tensor:
        hidden = self.inner(state + context).relu()
        gate, target = self.outer(hidden).sigmoid().chunk(2, -1)
        return state + gate * (2 * target - 1 - state)


class Gru(nn.Module):
    """One gated recurrent unit (Cho et al. 2014), with a layer before it."""

    def __init__(self, inputs: int, actions: int, width: int = 64) -> None:
        super().__init__()
        self.memory = width
        self.embed, self.head = layer(inputs, width), layer(width, actions, 0.01)
        self.given, self.kept = layer(width, 3 * width, 1.0), layer(width, 3 * width, 1.0)

    def forward(self, senses: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        # Written out, because nn.GRUCell cannot take other weights for each animal.
        given = self.given(self.embed(senses).relu()).chunk(3, -1)
        kept = self.kept(memory).chunk(3, -1)
        reset, gate = (given[0] + kept[0]).sigmoid(), (given[1] + kept[1]).sigmoid()
        memory = memory + gate * ((given[2] + reset * kept[2]).tanh() - memory)
        return self.head(memory), memory


class Memoryless(nn.Module):
    """Two hidden layers."""

    memory = 0

    def __init__(self, inputs: int, actions: int, width: int = 64) -> None:
        super().__init__()
        self.layers = perceptron(inputs, width, actions, 0.01)

    def forward(self, senses: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        return self.layers(senses), memory


class Student(nn.Module):
    """One narrow layer, which also reads and writes a few numbers of memory."""

    def __init__(self, inputs: int, actions: int, width: int = 32, memory: int = 6) -> None:
        super().__init__()
        self.actions, self.memory = actions, memory
        self.hidden, self.head = layer(inputs + memory, width), layer(width, actions + memory, 0.1)

    def forward(self, senses: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        found = self.head(self.hidden(torch.cat([senses, memory], -1)).relu_())
        memory = found[..., self.actions :].clamp(-MOST_REMEMBERED, MOST_REMEMBERED)
        return found[..., : self.actions], memory


class Switching(nn.Module):
    """A walk that switches among the states of a hidden Markov model. Its memory is state + 1.

    If it is `steered`, its first sense is the state to be in, or is negative to leave it free.
    """

    memory, draws = 1, 3
    #: By state: the Weibull shape and scale of a step, and the mean and straightness of a turn.
    laws: Tensor
    #: The chances of the first state, and then the transition matrix.
    switch: Tensor

    def __init__(self, inputs: int, actions: int, states: int = 2, steered: bool = False) -> None:
        super().__init__()
        self.steered = steered
        self.register_buffer("laws", torch.ones(4, states))
        self.register_buffer("switch", torch.ones(states + 1, states) / states)

    def forward(self, senses: Tensor, memory: Tensor, uniforms: Tensor) -> tuple[Tensor, Tensor]:
        last = self.laws.shape[1] - 1
        before = memory[:, 0].round().long().clamp(0, last + 1)
        state = (self.chances(senses, before).cumsum(1) < uniforms[:, :1]).sum(1).clamp(max=last)
        is_unknown = torch.zeros(len(state), dtype=torch.bool)
        if self.steered:
            wanted = senses[:, 0].round().long()
            state = torch.where(wanted < 0, state, wanted.clamp(max=last))
            is_unknown = wanted > last
        shape, scale, mean, straight = self.laws[:, state]
        length = scale * (-(uniforms[:, 1].clamp(min=1e-9).log())) ** (1 / shape)
        length[is_unknown] = math.nan  # which fails the world
        turn = (
            mean + 2 * ((1 - straight) / (1 + straight) * (math.pi * uniforms[:, 2]).tan()).atan()
        )
        return length[:, None] * torch.stack([turn.cos(), turn.sin()], 1), state[:, None] + 1.0

    def chances(self, senses: Tensor, before: Tensor) -> Tensor:
        return self.switch[before]


class CovariateSwitching(Switching):
    """Its log odds of each switch are linear in some terms. `switch` holds at their means."""

    #: By term: the input that it reads, whether it is 1 for one class of that, the class, its mean.
    terms: Tensor
    #: By term, the change in the log of each entry of `switch`.
    slopes: Tensor

    def __init__(
        self, inputs: int, actions: int, states: int = 2, steered: bool = False, terms: int = 1
    ) -> None:
        super().__init__(inputs, actions, states, steered)
        self.register_buffer("terms", torch.zeros(4, terms))
        self.register_buffer("slopes", torch.zeros(terms, states + 1, states))

    def chances(self, senses: Tensor, before: Tensor) -> Tensor:
        column, is_class, code, mean = self.terms
        values = senses[:, column.long()]
        terms = torch.where(is_class > 0, ((values - code).abs() < 0.5).float(), values) - mean
        change = (terms.T[..., None] * self.slopes[:, before]).sum(0)
        return (self.switch[before].log() + change).softmax(1)


class Stateless(nn.Module):
    """A module of the senses alone, such as an nn.Sequential, as a network with no memory."""

    memory = 0

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module, self.draws = module, getattr(module, "draws", 0)

    def forward(self, senses: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        return self.module(senses), memory


class Scaled(nn.Module):
    """A network whose inputs are first standardised, from SI to about 0 ± 1."""

    centre: Tensor
    spread: Tensor

    def __init__(self, network: nn.Module, centre: Tensor, spread: Tensor) -> None:
        super().__init__()
        self.network, self.memory = network, int(getattr(network, "memory", 0))
        self.register_buffer("centre", centre.float())
        self.register_buffer("spread", spread.float())

    def scaled(self, senses: Tensor) -> Tensor:
        return (senses - self.centre).div_(self.spread)

    def forward(self, senses: Tensor, memory: Tensor, *noise: Tensor) -> tuple[Tensor, Tensor]:
        return self.network(self.scaled(senses), memory, *noise)


def layer(inputs: int, outputs: int, gain: float = math.sqrt(2)) -> nn.Linear:
    """A linear layer with orthogonal initial weights, as is usual for PPO."""
    made = nn.Linear(inputs, outputs)
    nn.init.orthogonal_(made.weight, gain)
    nn.init.zeros_(made.bias)
    return made


def perceptron(inputs: int, width: int, outputs: int, gain: float = 1.0) -> nn.Sequential:
    hidden = layer(inputs, width), nn.ReLU(), layer(width, width), nn.ReLU()
    return nn.Sequential(*hidden, layer(width, outputs, gain))


def never_skipping(network: Module) -> Module:
    """Remove the branches that depend on data, which tracing and `vmap` cannot follow."""
    for part in network.modules():
        if isinstance(part, TwoLevel):
            part.may_skip = False
    return network
