"""The learned model of movement: its training, its density, and what it has learned."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from supersim import ModelError
from supersim.compiler import bind, stack_array
from supersim.compiler.verbs import GOLDEN, mix
from supersim.core.units import DAY, YEAR
from supersim.engine.loop import ShowProgress
from supersim.engine.stages import one_torch_thread
from supersim.learned.movement._fit import MovementFit, StepBlock
from supersim.learned.movement._journeys import journeys_in, with_journeys
from supersim.learned.movement._memory import LINES, PLACES, VISITS, memory_members, size_of
from supersim.learned.movement._network import Seen, TwoLevelNetwork
from supersim.learned.movement._responses import learned_responses
from supersim.learned.movement._stepping import learned_rule
from supersim.learned.movement._terms import as_columns, expanded, habitat_terms, values_of
from supersim.learned.movement._two_level import (
    CONTEXT,
    CUES,
    TIMES,
    draw_step,
    sense,
    sizes,
    think,
)
from supersim.learned.training import Trainer
from supersim.learned.training._track_steps import TrackSteps

LEVELS = ("slow", "fast")
FEWEST_STEPS, _MOST_STEPS = 100, 30_000
# Chosen, on the tracks of a buffalo and a red deer.
_WIDTH, _GOAL_WIDTH, _KINDS = 48, 24, 4
_EPISODES = {"kernel": 20, "weight": 10}
_BATCH, _RATE, _STEPS_FOR_AN_UPDATE, _UPDATES = 128, 0.02, 65, (16, 90)
#: The weight decay for a thousand steps, and the power of their number by which it falls.
_DECAY, _DECAY_POWER = 3.0, 0.8
_RANDOM_STEPS, _FEWEST_CANDIDATES, _LOOKS_BACK = 32, 8, 200


class LearnedMovement(MovementFit):
    """A brain of two levels, trained by the likelihood of the steps.

    The slow level remembers places, and picks one as a goal, or none. It holds a far goal until
    it arrives. The fast level draws the step from the goal, the last steps, the time and habitat.
    """

    _method, _draws = "learned", 512
    _network: TwoLevelNetwork

    @classmethod
    def _fitted(
        cls, made: LearnedMovement, steps: TrackSteps, levels: Iterable[str], progress: ShowProgress
    ) -> Any:
        about, span = made._about, np.ptp(steps.times)
        if len(steps.nth) < FEWEST_STEPS:
            raise ModelError(
                f"The tracks hold {len(steps.nth)} steps, and a learned model needs "
                f"{FEWEST_STEPS}. Use method='step-selection'."
            )
        about |= {"levels": [*levels], "places": PLACES * ("slow" in levels)}
        about |= {
            "has_days": bool(span > 3 * DAY and steps.seconds < DAY),
            "has_stops": not steps.moves.all(),
            "oldest": span / steps.seconds,
        }
        about |= {"sizes": [_WIDTH, _GOAL_WIDTH, _KINDS], "most_visits": 1e9, "journey": [0] * 5}
        trainer = Trainer(
            "movement", "the tracks", None, sum(_EPISODES.values()), about["seed"], None, progress
        )
        rng = np.random.default_rng(trainer.seed_of("steps"))
        rows = np.sort(rng.permutation(len(steps.nth))[:_MOST_STEPS])
        with trainer.session():
            made._network = made._blank()
            parts = [made._seen(block) for block in made._blocks(steps, rows, 256)]
            seen = Seen(*map(torch.cat, zip(*parts, strict=True)))
            del parts
            made._note_ranges(
                seen, has_seasons=len(np.unique(steps.times // (YEAR / 12) % 12)) == 12
            )
            about["journey"], is_travel = journeys_in(steps, rows, seen, about["mean_length"])
            rows, seen = rows[~is_travel], seen.of(~is_travel)  # or it would make them twice over
            made._note_shunned(steps)
            made._train(trainer, steps, rows, seen)
            about["responses"] = learned_responses(made, steps, rows, seen)
        about["curves"] = trainer.curves
        return made._finished()

    def __repr__(self) -> str:
        about = self._about
        animals = f"{about['animals']} animal{'s' * (about['animals'] > 1)}"
        names = ", ".join(own.name for own in self._covariates) or "no covariates"
        return (
            f"<Learned movement, from {about['steps']:,} steps of {self.step / 3600:.3g} h by "
            f"{animals}, with {names}>"
        )

    @property
    def responses(self) -> dict[str, pd.DataFrame]:
        tables = self._about["responses"].items()
        return {name: pd.DataFrame(own).set_index(name) for name, own in tables}

    @cached_property
    def _codes(self) -> tuple[str, ...]:
        return tuple(expanded(habitat_terms(self._covariates), self._covariates).values())

    def _blank(self) -> TwoLevelNetwork:
        shortest = self._about["shortest"] / self._about["mean_length"]
        width, goal_width, kinds = self._about["sizes"]
        return TwoLevelNetwork(len(self._codes), width, goal_width, kinds, shortest)

    def _habitat(self, values: list[np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
        return as_columns(
            values_of(self._codes)(values, (), (), (), (), self._about["floors"]), shape
        )

    def _replayed(self, block: StepBlock, number: int) -> dict[str, np.ndarray]:
        """What the compiled model senses at each step, and some steps that it draws there."""
        members, n, places = self._members(), len(block.rows), self._about["places"]
        found = {
            "heading": np.nan_to_num(block.facing) * members["has_heading"],
            "sensed": np.empty((n, members["at_first"].value), np.float32),
            "moves": np.empty((n, number), complex),
        }
        bind(
            _replay,
            **members,
            memory=block.memory.copy(),
            size=size_of(places),
            begins=block.places.view(float),
            headings=found["heading"].view(float),
            habitats=self._habitat(self._values_at(block.places)[0], (n,)),
            times=block.times,
            seconds=self.step,
            keys=mix(block.times.view(np.uint64) ^ mix(block.places.view(np.uint64)[::2])),
            number=number,
            sensed=found["sensed"],
            moves=found["moves"].view(float),
        )(0, n)
        return found

    def _seen(self, block: StepBlock, found: Mapping[str, np.ndarray] | None = None) -> Seen:
        found, places = found or self._replayed(block, 0), self._about["places"]
        sensed, lines = torch.from_numpy(found["sensed"]), LINES + len(CUES)
        known = sensed[:, : lines * places].reshape(len(sensed), lines, places).transpose(1, 2)
        vectors = (found["heading"], block.moves / self._about["mean_length"])
        heading, move = (torch.view_as_real(torch.from_numpy(own)).float() for own in vectors)
        parts = (
            sensed[:, lines * places :],
            known[..., LINES:],
            known[..., :2],
            known[..., VISITS] > 0,
        )
        return Seen._make([*(part.contiguous() for part in parts), heading, move])

    def _note_ranges(self, seen: Seen, has_seasons: bool) -> None:
        """What the steps cannot have taught is left out, as the season is if a month has none."""
        network, about, is_used = self._network, self._about, torch.ones(seen.context.shape[1])
        is_used[: TIMES - 2], is_used[TIMES - 2 : TIMES] = about["has_days"], float(has_seasons)
        if "fast" not in about["levels"]:
            is_used[: CONTEXT - 2] = 0
        network.low[:], network.high[:] = seen.context.amin(0), seen.context.amax(0)
        network.centre[:], spread = seen.context.mean(0), seen.context.std(0)
        is_used[:TIMES] *= spread[:TIMES] > 0.01
        spread[:TIMES], spread[TIMES:CONTEXT] = 1, spread[TIMES:CONTEXT].clamp(min=0.5)
        network.low[:TIMES], network.high[:TIMES] = -1, 1
        network.scale[:] = torch.where(spread > 0, is_used / spread, 0)
        if about["places"]:
            about["most_visits"] = float(seen.cues[..., CUES.index("visits")].max().exp())

    def _note_shunned(self, steps: TrackSteps) -> None:
        """Habitat that was never entered must still be told apart, for its weight to be learned."""
        network, around = self._network, self._landscape().around(steps)
        for n, values in enumerate(self._habitat([*around], around.shape[1:]).T, CONTEXT):
            low, high = float(np.nanmin(values)), float(np.nanmax(values))
            if network.low[n] == network.high[n] and low < high:
                network.low[n], network.high[n], network.scale[n] = low, high, 4 / (high - low)

    def _train(self, trainer: Trainer, steps: TrackSteps, rows: np.ndarray, seen: Seen) -> None:
        """First the kernel, and then the weight of habitat, against that kernel's draws."""
        network, episodes = self._network, trainer.loop(self._network, [], 0.0)
        minimise = partial(_minimise, trainer, episodes, network, len(rows))
        minimise("kernel", lambda some: -network.log_density(seen.of(some)).mean())
        self._about["candidates"] = 4 * _FEWEST_CANDIDATES  # of which the first open one is taken
        if self._codes:
            blocks = self._blocks(steps, rows, 256)
            parts = [self._choices(b, self._replayed(b, _RANDOM_STEPS)["moves"]) for b in blocks]
            at, lengths, is_off = map(torch.cat, zip(*parts, strict=True))
            self._note_off_map(is_off.numpy())

            def weights(some: Any) -> Tensor:
                found = network.log_weight(seen.context[some], at[some], lengths[some])
                return found - 1e4 * is_off[some]

            minimise("weight", lambda n: -(weights(n).log_softmax(1)[:, 0] * ~is_off[n, 0]).mean())
            with torch.no_grad():
                self._note_candidates(weights(~is_off[:, 0]).numpy(), _FEWEST_CANDIDATES)
        list(episodes)

    def _choices(self, block: StepBlock, others: np.ndarray) -> tuple[Tensor, Tensor, Tensor]:
        """For each step and then some others: its habitat, its length, and if it is off the map."""
        moves = np.concatenate([block.moves[:, None], others], axis=1)
        values, is_off = self._values_at(block.places[:, None] + moves)
        numbers = self._habitat(values, moves.shape), abs(moves) / self._about["mean_length"]
        at, lengths = (torch.from_numpy(own).float() for own in numbers)
        return at, lengths, torch.from_numpy(is_off)

    def _candidates(self, block: StepBlock, number: int) -> tuple[np.ndarray, np.ndarray]:
        found = self._replayed(block, number if self._codes else 1)
        seen, (at, lengths, is_off) = self._seen(block, found), self._choices(block, found["moves"])
        with one_torch_thread(), torch.no_grad():
            kernel = self._network.log_density(seen).double().numpy()
            weights = self._network.log_weight(seen.context, at, lengths)
        weights = weights.double().numpy() + is_off.numpy() * self._about["off_map"]
        return kernel - 2 * np.log(self._about["mean_length"]), weights * bool(self._codes)

    def _log_densities(self, steps: TrackSteps, rows: np.ndarray) -> np.ndarray:
        if not (journey := self._about["journey"])[0]:
            return super()._log_densities(steps, rows)
        # A journey may have begun earlier in the burst.
        firsts = rows[np.diff(rows, prepend=-2) > 1]
        earlier = (np.arange(row - min(steps.nth[row], _LOOKS_BACK), row) for row in firsts)
        every, shift = np.unique(np.r_[rows, *earlier]), 2 * np.log(self._about["mean_length"])
        follows = (steps.nth[every] > 0) & (np.diff(every, prepend=-2) == 1)
        parts = map(self._seen, self._blocks(steps, every, 256))
        with one_torch_thread():
            usual = super()._log_densities(steps, every) + shift
            return with_journeys(journey, parts, usual, follows)[np.isin(every, rows)] - shift

    def _rule(self) -> Callable[..., None]:
        return learned_rule(self._codes, len(self._covariates))

    def _members(self) -> dict[str, Any]:
        about, unit = self._about, self._about["mean_length"]
        return {
            **memory_members(about["places"], unit),
            **sizes(about["places"], len(self._codes), *about["sizes"]),
            **self._network.arrays(),
            **{name: float(about[name]) for name in ("has_days", "most_visits", "oldest")},
            "journey": np.array(about["journey"], float).reshape(5),
            "has_heading": float("fast" in about["levels"]),
            "shortest": about["shortest"] / unit,
            # A step of 0 m is trained as one of `shortest`, which is half the least of the others.
            "still": 1.9 * about["shortest"] / unit * about["has_stops"],
            "longest": 2 * about["longest"] / unit,
        }

    @property
    def _tensors(self) -> Mapping[str, Tensor]:
        own = {f"network.{name}": values for name, values in self._network.state_dict().items()}
        return {**super()._tensors, **own}

    def _take(self, tensors: Mapping[str, Tensor]) -> None:
        own = {
            n.removeprefix("network."): t for n, t in tensors.items() if n.startswith("network.")
        }
        self._network = self._blank()
        self._network.load_state_dict(own)
        self._members()


def _minimise(
    trainer: Trainer,
    episodes: Iterator[int],
    network: TwoLevelNetwork,
    steps: int,
    part: str,
    loss: Callable[[Tensor], Tensor],
) -> None:
    """By AdamW, at a falling rate. The last layers of goals and of habitat do not decay."""
    own = dict(network.named_parameters())
    free = [own.pop(n) for n in [*own] if n.endswith("bias") or n.startswith(("goal", "weight"))]
    groups: Any = [{"params": [*own.values()]}, {"params": free, "weight_decay": 0}]
    optimiser = torch.optim.AdamW(groups, weight_decay=_DECAY * (1000 / steps) ** _DECAY_POWER)
    updates = min(max(steps // _STEPS_FOR_AN_UPDATE, _UPDATES[0]), _UPDATES[1])
    network.train()
    for n, _ in zip(range(_EPISODES[part]), episodes, strict=False):
        for group in optimiser.param_groups:
            group["lr"] = _RATE * (1 - n / _EPISODES[part])
        trainer.minimise(part, optimiser, map(loss, torch.randint(steps, (updates, _BATCH))))
    network.eval()


def _replay(k: Any, first: int, last: int) -> int:
    work = stack_array(k)
    for row in range(first, last):
        place = k.begins[2 * row], k.begins[2 * row + 1], 0.0, 0.0
        heading = k.headings[2 * row], k.headings[2 * row + 1]
        sense(k, (k.memory, row * k.size, 1), work, place, heading, k.times[row])
        for i in range(k.habitat):
            work[k.at_context + CONTEXT + i] = k.habitats[row * k.habitat + i]
        for i in range(k.at_first):
            k.sensed[row * k.at_first + i] = work[i]
        if k.number:
            think(k, work)
        state = k.keys[row]
        for n in range(row * k.number, (row + 1) * k.number):
            state += GOLDEN
            k.moves[2 * n], k.moves[2 * n + 1] = draw_step(k, work, heading, mix(state))
    return 0
