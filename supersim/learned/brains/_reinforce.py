"""Learning by reward, over many worlds."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import nn

from supersim.core._errors import ModelError, whole_number
from supersim.core.model._model import Model
from supersim.core.units._units import Unit, convert, parse_unit
from supersim.engine.loop._progress import Shown
from supersim.learned.brains._ppo import Ppo
from supersim.learned.brains._senses import scalar_trait
from supersim.learned.brains._think import Think, thinker
from supersim.learned.brains._trainer import STRETCH, BrainTrainer
from supersim.learned.brains._training_env import RolloutBuffer, episode_steps, with_controllers


def reinforce(
    model: Model,
    reward: str | Mapping[str, str],
    *,
    death: Any = 0,
    episodes: int = 20,
    replicates: int = 32,
    duration: str | None = None,
    discount: float = 0.99,
    trace: float = 0.95,
    stretch: int = STRETCH,
    entropy: float = 0.01,
    learning_rate: float = 0.003,
    seed: int | None = None,
    checkpoint: str | Path | None = None,
    progress: Shown = None,
) -> Model:
    """Train brains by PPO to gain as much of a trait as they can, and return the model with them.

    Args:
        reward: A trait, or one for each species that learns: `{"hare": "intake", "lynx": "kills"}`.
            To reward anything else, add it to a trait in a rule.
        death: The cost of dying, in the trait's unit, or one for each species. It also ends gains.
        episodes: How long it trains.
        replicates, duration: Each episode runs so many new worlds, for so long.
        discount: The worth of a reward that comes one decision later.
        trace: GAE's lambda. Nearer 1, it trusts the rewards that came more than its own forecast.
        stretch: Steps between lessons. No gradient runs further back through memory.
        entropy: How much it values keeping its choices open.
        learning_rate: The first rate of learning.
        checkpoint: A .safetensors file, written after each episode. The same call resumes from it.
        seed, progress: As in `ss.run`.
    """
    rewarded = rewards_of(model, reward, death)
    episode_steps(model, duration)
    for name, value, high in (
        ("discount", discount, 1),
        ("trace", trace, 1),
        ("entropy", entropy, 10),
        ("learning_rate", learning_rate, 1),
    ):
        if not 0 <= convert(value, parse_unit("1"), name) <= high:
            raise ModelError(f"{name} must be from 0 to {high}, but got {value!r}.")
    settings = {
        "reward": {t._over: r[0] for t, r in rewarded.items()},
        "death": [r[2] for r in rewarded.values()],
    }
    trainer = BrainTrainer(
        "PPO", model, episodes, seed, checkpoint, progress, **settings,
        worlds=whole_number(replicates, "replicates", 1), duration=duration, discount=discount,
        trace=trace, stretch=whole_number(stretch, "stretch", 2), entropy=entropy,
        rate=learning_rate,
    )  # fmt: skip
    with trainer.session():
        pupils = {think: trainer.pupil(think) for think in rewarded}
        learners = {t._over: Ppo(pupil._policy, discount, trace) for t, pupil in pupils.items()}
        trainer.buffers = {
            t._over: RolloutBuffer(trait, cost) for t, (trait, _, cost) in rewarded.items()
        }
        school = with_controllers(
            model, {t: (pupil, trainer.buffers[t._over]) for t, pupil in pupils.items()}
        )
        optimisers: Any = [learner.optimiser for learner in learners.values()]
        for episode in trainer.loop(nn.ModuleList(learners.values()), optimisers, learning_rate):
            gained, decided = dict.fromkeys(learners, 0.0), dict.fromkeys(learners, 0)
            for species, rollout in trainer.played(school, episode, stretch):
                learners[species].learn(rollout, entropy, trainer.generator)
                gained[species] += rollout.rewards.sum().item()
                decided[species] += int(rollout.is_real[1:].sum() + rollout.is_last.sum())
            for species, (_, unit, _) in zip(learners, rewarded.values(), strict=True):
                trainer.log(species, gained[species] / max(decided[species], 1) / unit.scale)
    return trainer.finished(model, pupils, "reward for each decision")


def rewards_of(model: Model, reward: Any, death: Any) -> dict[Think, tuple[str, Unit, float]]:
    """For each that is rewarded: the trait, its unit, and the cost of death in SI."""
    if not isinstance(reward, str | Mapping) or not reward:
        raise ModelError(
            f"reward is a trait's name, or one for each species, but got {reward!r:.60}."
        )
    found = {}
    for species, trait in reward.items() if isinstance(reward, Mapping) else [(None, reward)]:
        think = thinker(model, species)
        think.brain._need_actions("A reward")
        about = scalar_trait(model.state[think._over], trait)  # type: ignore[arg-type]
        unit = parse_unit(parse_unit(about.unit).change)
        cost = death.get(think._over, 0) if isinstance(death, Mapping) else death
        found[think] = trait, unit, convert(cost, unit, "death") * unit.scale
    for species in death.keys() - {t._over for t in found} if isinstance(death, Mapping) else ():
        raise ModelError(f"death names {species!r}, which has no reward.")
    return found
