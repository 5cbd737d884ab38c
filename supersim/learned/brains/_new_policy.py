"""Make the network of a new brain: a built-in one by name, or the user's own."""

import copy
import inspect
from collections.abc import Mapping
from typing import Any

import torch

from supersim import ModelError
from supersim.core import suggest, whole_number
from supersim.learned.networks import _policies
from supersim.learned.networks._diffusion_policy import DiffusionPolicy
from supersim.learned.networks._policies import Scaled, Stateless
from supersim.learned.training._weights import seeded

_NETWORKS: dict[str, Any] = {
    "two-level": _policies.TwoLevel,
    "gru": _policies.Gru,
    "memoryless": _policies.Memoryless,
    "student": _policies.Student,
    "diffusion": DiffusionPolicy,
    "switching": _policies.Switching,
    "covariate-switching": _policies.CovariateSwitching,
}


def new_policy(
    network: Any, inputs: int, actions: int, seed: int, sizes: Mapping[str, int]
) -> tuple[Scaled, dict[str, int]]:
    """The policy, and all its sizes with the defaults filled in."""
    if isinstance(network, str):
        if network not in _NETWORKS:
            raise ModelError(f"There is no network {network!r}. {suggest(network, _NETWORKS)}")
        settings = [*inspect.signature(_NETWORKS[network]).parameters.values()][2:]
        usual = {setting.name: setting.default for setting in settings}
        for key in sizes.keys() - usual.keys():
            raise ModelError(f"A {network} brain has no setting {key!r}. {suggest(key, usual)}")
        least = {"memory": 0, "steered": 0}
        sizes = usual | {k: whole_number(v, k, least.get(k, 1), 2048) for k, v in sizes.items()}
        network = _NETWORKS[network]
    elif sizes:
        key = next(iter(sizes))
        raise ModelError(f"{key} is a size of a built-in network, and not of your own.")
    elif not callable(network):
        raise ModelError(f"network is a name or a torch module, but got {network!r:.60}.")
    is_module = isinstance(network, torch.nn.Module)
    try:
        with seeded(seed):
            made = copy.deepcopy(network) if is_module else network(inputs, actions, **sizes)
    except TypeError as error:
        raise ModelError(f"network must take the numbers of inputs and actions: {error}") from error
    if not isinstance(made, torch.nn.Module):
        raise ModelError(f"network must make a torch module, but made {made!r:.60}.")
    made = made if hasattr(made, "memory") else Stateless(made)
    return Scaled(made, torch.zeros(inputs), torch.ones(inputs)).cpu().float().eval(), dict(sizes)


def check_shapes(policy: Scaled, actions: int, draws: int) -> None:
    """Try the user's own network on three animals."""
    widths = len(policy.centre), policy.memory, *[draws] * bool(draws)
    given = [torch.rand(3, n, generator=torch.Generator()) for n in widths]
    needs = (
        f"The network must take {widths[0]} inputs for each animal, and give {actions} "
        "scores. If it has a `memory`, it takes and returns that many numbers too."
    )
    try:
        with torch.no_grad():
            shapes = [tuple(tensor.shape) for tensor in policy(*given)]
    except Exception as error:
        raise ModelError(f"{needs} It raised: {error}") from error
    if shapes != [(3, actions), (3, policy.memory)]:
        raise ModelError(f"{needs} For 3 animals it gave the shapes {shapes}.")
