"""PettingZoo's side of `environment`. The world pauses just before its first agents decide."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from supersim import Model, ModelError
from supersim.core import whole_number
from supersim.learned.brains._policy_runner import PolicyRunner
from supersim.learned.brains._think import thinker
from supersim.learned.brains._training_env import (
    TrainingEnv,
    episode_steps,
    rewards_of,
    with_controllers,
)


class PettingZooEnv(ParallelEnv):
    metadata: ClassVar[dict[str, Any]] = {"name": "supersim", "render_modes": []}
    render_mode = None

    def __init__(
        self, model: Model, reward: Any, death: Any, duration: str | None, births: int, seed: int
    ) -> None:
        rewards = rewards_of(model, reward, death)
        episode_steps(model, duration)
        for think in (think for think in rewards if think.when in ("start", "birth")):
            raise ModelError(
                f"{think.name} has when={think.when!r}, but an agent decides as the world steps."
            )
        controllers = {think: (think.brain, self._controller) for think in rewards}
        self._model = with_controllers(model, controllers)
        self._rewards = {think._over: about for think, about in rewards.items()}
        self._thinks = {species: thinker(self._model, species) for species in self._rewards}
        self._duration, self._seed, births = duration, seed, whole_number(births, "births", 0)
        self.observation_spaces, self.action_spaces, self._names = {}, {}, {}
        tables = TrainingEnv(self._model, 1, seed, duration).batch.tables
        for species, think in self._thinks.items():
            count, inputs = tables[species].size + births, len(think.brain.inputs)
            self._names[species] = [f"{species}_{n}" for n in range(count)]
            for agent in self._names[species]:
                self.observation_spaces[agent] = spaces.Box(-np.inf, np.inf, (inputs,))
                self.action_spaces[agent] = spaces.Discrete(len(think.brain.actions))
        self.possible_agents = list(self.action_spaces)
        self.agents: list[str] = []

    def observation_space(self, agent: str) -> spaces.Box:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Discrete:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        """With a seed, the world is the first replicate of `ss.run` with that seed."""
        self._seed = self._seed + 1 if seed is None else seed
        self._env = TrainingEnv(self._model, 1, self._seed, self._duration)
        stages, own = self._env.program.stages, {t.name for t in self._thinks.values()}
        self._pause = next(k for k, stage in enumerate(stages) if stage.name in own)
        self._agents: dict[str, dict[int, str]] = {species: {} for species in self._thinks}
        self._env.advance(0, self._pause)
        seen, self._totals = self._observe()
        self.agents = list(seen)
        return seen, {agent: {} for agent in seen}

    def step(self, actions: Mapping[str, Any]) -> tuple[Any, Any, Any, Any, Any]:
        if not self.agents:
            raise ModelError("No agent is left, or the episode has not begun. Call reset().")
        for agent in self.agents:
            if agent not in actions or not self.action_spaces[agent].contains(actions[agent]):
                raise ModelError(
                    f"{agent} needs an action from 0 to {self.action_spaces[agent].n - 1}, but "
                    f"got {actions.get(agent)!r}."
                )
        self._actions, env, before = actions, self._env, self._totals
        is_over = env.batch.steps_taken + 1 == env.steps
        env.advance(1, None if is_over else self._pause)
        seen, self._totals = self._observe()
        dead = {agent: agent not in seen for agent in [*self.agents, *seen]}
        rewards = {}
        for agent, has_died in dead.items():
            _, unit, cost = self._rewards[agent.rpartition("_")[0]]
            now = self._totals.get(agent, 0.0)
            rewards[agent] = (-cost if has_died else now - before.get(agent, now)) / unit.scale
            seen.setdefault(agent, np.zeros(self.observation_spaces[agent].shape, np.float32))
        self.agents = [] if is_over else [agent for agent in dead if not dead[agent]]
        ended = {agent: is_over and not dead[agent] for agent in dead}
        return seen, rewards, dead, ended, {agent: {} for agent in dead}

    def _observe(self) -> tuple[dict[str, np.ndarray], dict[str, float]]:
        """Each living agent's senses and rewarded trait. The young get names while any are left."""
        seen, totals, batch = {}, {}, self._env.batch
        for species, think in self._thinks.items():
            runner = batch.bound(think, think.prelude)
            known, names = self._agents[species], self._names[species]
            runner.sense()
            values = runner.table[self._rewards[species][0]]
            for row, key in enumerate(runner.table["id"].tolist()):
                if key not in known and len(known) < len(names):
                    known[key] = names[len(known)]
                if key in known:
                    seen[known[key]] = runner.seen[row].copy()
                    totals[known[key]] = float(values[row])
        return seen, totals

    def _controller(self, runner: PolicyRunner) -> None:
        known = self._agents[runner.species]
        runner.sense()
        runner.decide()
        for row, key in enumerate(runner.table["id"].tolist()):
            if key in known:
                runner.actions[row] = self._actions[known[key]]
        runner.commit()
