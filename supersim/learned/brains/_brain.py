"""`Brain`: senses, a network and the actions that it chooses among. It never changes once made."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import asdict
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from supersim import ModelError
from supersim.core import whole_number
from supersim.core.files import writing
from supersim.core.model import check_name
from supersim.core.units import convert, parse_unit
from supersim.learned.brains._sense import Sense
from supersim.learned.brains._senses import SENSES, Own, bearing
from supersim.learned.training._weights import Trained, read_file

if TYPE_CHECKING:
    from torch import Tensor, nn

    from supersim.learned.networks._policies import Scaled

#: The traits that hold the last step, as shares of what the speed allows.
STEP = ("step_ahead", "step_left")
#: The trait that holds its upward part, as a share of what the vertical speed allows.
RISE = "step_up"
_RESERVED = (*STEP, "stay", "heading", "memory", "genes")
#: The arguments that define its actions.
_ACTIONS = ("speed", "vertical_speed", "directions", "paces", "acts")


class Brain(Trained):
    """What decides for an animal. A new one acts at random until it is trained.

    Besides its senses, it is told its own last action.

    Args:
        senses: Such as `[Around("food", ["10 m"]), Nearest("fox", "50 m"), Own("energy")]`.
        speed: Such as "10 m/min". Without one, it does not move across the map.
        vertical_speed: On a 3-D grid, how fast it can rise or sink, at any of its `paces`, while it
            moves across or stays. Without one, it keeps its depth.
        directions, paces: It can turn to any of so many directions, and go at any of these shares
            of its speed. It can also stay.
        acts: Names of yes-or-no traits. Each is an action: the animal stays, and has that trait
            for the step. Give it an effect with `where=` on another process.
        network: "two-level", "gru", "memoryless", "student" or "diffusion". Or your own torch
            module, or a function that makes one from the numbers of inputs and actions.
        seed: Of a built-in network's first weights.
        **sizes: Of a built-in network, such as `width`.
    """

    _holds = "brain"

    def __init__(
        self,
        senses: Iterable[Sense],
        *,
        speed: str | None = None,
        vertical_speed: str | None = None,
        directions: int = 8,
        paces: Sequence[float] = (1,),
        acts: Sequence[str] | str = (),
        network: str | nn.Module | Callable[[int, int], nn.Module] = "two-level",
        seed: int = 0,
        **sizes: int,
    ) -> None:
        from supersim.learned.brains._new_policy import check_shapes, new_policy

        is_several = isinstance(senses, Iterable) and not isinstance(senses, str)
        self._senses: tuple[Any, ...] = tuple(senses) if is_several else (senses,)
        for sense in self._senses:
            if type(sense) not in SENSES.values():
                raise ModelError(f"{sense!r:.60} is not a sense. Choose from: {', '.join(SENSES)}.")
        self._speed = _checked_speed(speed, "speed")
        self._vertical_speed = _checked_speed(vertical_speed, "vertical_speed")
        if self._vertical_speed:
            self._senses = tuple(sense._with_depth() for sense in self._senses)
        is_list, one = np.ndim(paces) == 1 and len(paces), parse_unit("1")
        if not (is_list and all(0 < convert(pace, one, "A pace") <= 1 for pace in paces)):
            raise ModelError(f"paces are shares of the speed, such as [0.3, 1], but got {paces!r}.")
        self._acts = (acts,) if isinstance(acts, str) else tuple(dict.fromkeys(acts or ()))
        for act in self._acts:
            check_name(act, "trait")
            if act in (*_RESERVED, *self._step_traits):
                raise ModelError(f"{act!r} cannot name an act: a brain uses it. Choose another.")
        if not (self._speeds or self._acts):
            raise ModelError("This brain has nothing to choose. Give it a speed, or some acts.")
        self._directions = whole_number(directions, "directions", 1, 360)
        self._paces = tuple(map(float, paces))
        self._kind = network if isinstance(network, str) else "own"
        shape, seed = (len(self.inputs), len(self._steps)), whole_number(seed, "seed", 0)
        (self._policy, self._sizes), self._seed = new_policy(network, *shape, seed, sizes), seed
        #: The uniform numbers that it takes, if it draws a step and does not choose an action.
        self._draws = int(getattr(self._policy.network, "draws", 0))
        if self._draws and (self._acts or not self._speed):
            raise ModelError(f"A {self._kind} brain only moves. Give it a speed, and no acts.")
        if self._draws and self._vertical_speed:
            raise ModelError(f"A {self._kind} brain keeps its depth. Give it no vertical_speed.")
        if self._kind == "own":
            check_shapes(self._policy, len(self.actions), self._draws)
        #: What training adds: the inputs' units and ranges, the step, and summaries as "courses".
        self._learned: dict[str, Any] = {}
        self._name = "The brain"

    @property
    def senses(self) -> tuple[Sense, ...]:
        """Those that it was given."""
        return self._senses

    @property
    def inputs(self) -> tuple[str, ...]:
        """The name of each number that the network is given."""
        return tuple(name for sense in self._all_senses for name in sense.inputs)

    @property
    def actions(self) -> tuple[str, ...]:
        """The name of each number that it gives."""
        if self._draws:
            return STEP
        angles = np.arange(self._directions) * 360 / self._directions
        paces = [f", at {pace:g}" * (self._paces != (1,)) for pace in self._paces]
        across = [bearing(angle) + pace for pace in paces for angle in angles if self._speed]
        upward = [way + pace for pace in paces for way in ("up", "down") if self._vertical_speed]
        moves = [" and ".join(filter(None, (a, u))) for u in (*upward, "") for a in (*across, "")]
        return (*(f"go {move}" for move in moves[:-1]), "stay", *self._acts)

    @property
    def network(self) -> nn.Module:
        """A copy, as a module of (senses in SI or °C, memory) that returns (scores, new memory)."""
        return copy.deepcopy(self._policy)

    @property
    def card(self) -> dict[str, Any]:
        """Its senses, actions and network, and how, on what and how well it was trained."""
        about = {
            "kind": self._holds,
            "senses": [_entry_for(sense) for sense in self.senses],
            "speed": self._speed,
            **self._speeds,
            "directions": self._directions,
            "paces": self._paces,
            "acts": self._acts,
            "network": self._kind,
            "sizes": self._sizes,
            "inputs": self.inputs,
            "actions": self.actions,
            "memory": self._policy.memory,
            "weights": self._size,
        }
        return copy.deepcopy(about | {"learned": self._learned})

    def with_weights(self, path: str | Path) -> Brain:
        """This brain with saved weights, which must be for the same senses and actions.

        Use it in place of `load` if the network was your own.
        """
        return self._read(read_file(path), path, self._holding)

    def export(self, path: str | Path, *, int8: bool = False, overwrite: bool = False) -> None:
        """Write an .onnx file, from `senses` and `memory` to `scores` and `new_memory`.

        It needs the extra `export`.

        Args:
            int8: Whether to round the weights to bytes, which changes a few decisions.
            overwrite: Whether to replace a file that is not an exported brain.
        """
        from supersim.learned.training._onnx import ONNX, export_policy

        self._need_actions("Export")
        if not self._learned:
            raise ModelError("This brain is untrained, so it has no scale for its senses yet.")
        with writing(path, ONNX, overwrite) as draft:
            export_policy(self._policy, draft, self.card, int8)

    def __repr__(self) -> str:
        methods = [summary["method"] for summary in self._learned.get("courses", ())]
        return (
            f"<Brain: {self._kind}, {len(self.inputs)} inputs, {len(self.actions)} actions, "
            f"{self._size:,} weights, {' then '.join(methods) or 'untrained'}>"
        )

    @property
    def _all_senses(self) -> tuple[Sense, ...]:
        return (*self.senses, *map(Own, self._step_traits + self._acts))

    @property
    def _speeds(self) -> dict[str, str]:
        """Those that it has, by keyword."""
        both = {"speed": self._speed, "vertical_speed": self._vertical_speed}
        return {keyword: speed for keyword, speed in both.items() if speed}

    @property
    def _step_traits(self) -> tuple[str, ...]:
        return (STEP if self._speed else ()) + ((RISE,) if self._vertical_speed else ())

    @property
    def _size(self) -> int:
        return sum(weights.numel() for weights in self._policy.parameters())

    @property
    def _steps(self) -> np.ndarray:
        """Each action's (ahead, left)."""
        angles = np.arange(self._directions) * 2 * math.pi / self._directions
        ring = np.stack([np.cos(angles), np.sin(angles)], 1).round(15)
        moves = [*(ring * pace for pace in self._paces if self._speed), np.zeros((1, 2))]
        return np.concatenate([*moves * len(self._vertical_paces), np.zeros((len(self._acts), 2))])

    @property
    def _rises(self) -> np.ndarray:
        """Each action's step up."""
        moves = np.repeat(self._vertical_paces, self._level_moves)
        return np.concatenate([moves, np.zeros(len(self._acts))])

    @property
    def _vertical_paces(self) -> list[float]:
        """Every level move is offered with each of these, in this order."""
        return [*(way * p for p in self._paces for way in (1, -1) if self._vertical_speed), 0.0]

    @property
    def _level_moves(self) -> int:
        """Staying is the last of them."""
        return 1 + (self._directions * len(self._paces) if self._speed else 0)

    @property
    def _tensors(self) -> Mapping[str, Tensor]:
        return self._policy.state_dict()

    @property
    def _history(self) -> Any:
        return self._learned

    def _nearest_actions(self, steps: np.ndarray, rises: np.ndarray | float) -> np.ndarray:
        """For complex steps in the animal's frame, and their upward parts, as shares of its reach.

        The nearest pace is found first, and then the turn.
        """
        gaps = abs(np.broadcast_to(rises, steps.shape)[:, None] - self._vertical_paces)
        first = gaps.argmin(axis=1) * self._level_moves
        if not self._speed:
            return first
        paces, n = np.array([*self._paces, 0]), self._directions
        pace = abs(abs(steps)[:, None] - paces).argmin(axis=1)
        turn = np.round(np.angle(steps) / (2 * np.pi) * n).astype(int) % n
        return first + pace * n + turn * (pace < len(self._paces))

    def _need_actions(self, what: str) -> None:
        if self._draws:
            raise ModelError(
                f"{what} needs a brain that chooses among actions, not a {self._kind} one."
            )

    def _with(self, policy: Scaled, **learned: Any) -> Brain:
        """The policy is not copied."""
        new = copy.copy(self)
        vars(new).pop("_as_bytes", None)
        new._policy, new._learned = policy, self._learned | learned
        new._learned.pop("report", None)  # which was of other weights
        return new

    def _like(self, network: Any, seed: int, **sizes: Any) -> Brain:
        """An untrained brain of the same senses and actions."""
        actions = {key: value for key, value in self.card.items() if key in _ACTIONS}
        return Brain(self.senses, **actions, network=network, seed=seed, **sizes)

    @classmethod
    def _restored(cls, tensors: Mapping[str, Tensor], card: dict[str, Any], name: object) -> Brain:
        if card.get("network") == "own":
            raise ModelError(
                f"{name} holds the weights of a network that is not built in. Make a Brain with "
                "that network, and call its with_weights."
            )
        card = {"vertical_speed": None} | card
        given = {key: card[key] for key in (*_ACTIONS, "network")}
        sizes: Any = {key: int(value) for key, value in card["sizes"].items()}
        return cls(_senses_on(card), **given, **sizes)._holding(tensors, card, name)

    def _holding(self, tensors: Mapping[str, Any], card: Mapping[str, Any], name: object) -> Brain:
        saved = _senses_on(card)
        pairs = ("senses", saved, self.senses), ("actions", card["actions"], self.actions)
        for what, theirs, mine in pairs:
            for old, new in zip_longest(theirs, mine):
                if old != new:
                    raise ModelError(
                        f"{name} was made for other {what}: it has {old!r}, "
                        f"where this brain has {new!r}."
                    )
        for key in ("period", "loops"):  # these change the shape of no weight
            if (old := card["sizes"].get(key)) and (new := self._sizes.get(key, old)) != old:
                raise ModelError(
                    f"{name} is for another network: its {key} is {old}, and this brain's {new}."
                )
        policy = (filled := self._in_version(tensors))._policy
        saved_shapes = {key: tuple(t.shape) for key, t in tensors.items()}
        shapes = {key: tuple(t.shape) for key, t in policy.state_dict().items()}
        for key in sorted(saved_shapes.keys() | shapes.keys()):
            if (old := saved_shapes.get(key)) != (new := shapes.get(key)):
                raise ModelError(
                    f"{name} is for another network: its {key} has the shape {old}, "
                    f"and this brain's {new}."
                )
        policy.load_state_dict(tensors)
        filled._learned, filled._name = card["learned"], Path(str(name)).name
        return filled

    def _in_version(self, names: Container[str]) -> Brain:
        """A copy, with the version of its network whose tensors have these names."""
        from supersim.learned.networks._first_diffusion_policy import copy_to_hold
        from supersim.learned.training._weights import seeded

        with seeded(self._seed):
            made = self._with(copy_to_hold(self._policy, names))
        made._draws = int(getattr(made._policy.network, "draws", 0))
        return made


def _checked_speed(speed: str | None, keyword: str) -> str | None:
    if speed is not None and not convert(speed, parse_unit("m/day"), keyword, 100) > 0:
        raise ModelError(f"A brain's {keyword} must be more than 0, but got {speed!r}.")
    return None if speed is None else str(speed)


def _entry_for(sense: Sense) -> dict[str, Any]:
    """Unused options for 3-D are left out, so that a level brain's file suits any version."""
    unused = {"vertical": (None, ()), "pitch": (0,)}
    options = {k: v for k, v in asdict(sense).items() if v not in unused.get(k, ())}
    return {"sense": type(sense).__name__} | options


def _senses_on(card: Mapping[str, Any]) -> list[Sense]:
    return [SENSES[s["sense"]](**{k: s[k] for k in s.keys() - {"sense"}}) for s in card["senses"]]
