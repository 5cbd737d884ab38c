"""The scores that go on the cards of trained weights, from worlds that training never saw."""

from __future__ import annotations

from typing import Any

import torch

import supersim as ss
from supersim.learned.renderer import rollout_psnr
from supersim.learned.students.environment import collect_examples

PLAY = 240  # the steps in the four hours of `foraging`


def players() -> list[ss.Model]:
    """Random walkers do what a player may and a brain would not, such as graze beside a fox."""
    return [ss.scenarios.load("foraging", brain=brain) for brain in ("student", "random")]


def of_output(name: str, duration: str, worlds: int, model: ss.Model, seed: int) -> dict[str, str]:
    result = ss.run(model, duration, every=duration, replicates=worlds, seed=seed, record=name)
    last = result[name][:, -1]
    mean, error = last.mean().item(), last.std(ddof=1).item() / worlds**0.5
    return {f"{name} after {duration}, in {worlds} new worlds": f"{mean:.4g} ± {error:.2g} (se)"}


def of_world_model(world: ss.surrogates.WorldModel, seed: int) -> dict[str, str]:
    rules = ss.scenarios.load("wolf-sheep", size=64)
    new = ss.surrogates.collect(rules, replicates=2, duration="200 day", disturb=False, seed=seed)
    table = world.skill(new, leads=[1], seed=seed).xs(1, level="lead")
    return {
        f"CRPS of {layer} after a day, in new worlds": f"{own:.3f} (climatology {usual:.3f})"
        for layer, own, usual in zip(table.index, table["model"], table["climatology"], strict=True)
    }


def of_renderer(model: ss.Model, renderer: ss.render.Renderer, seed: int) -> dict[str, str]:
    return {
        f"PSNR over frames of its own, in new worlds, by {name}": f"{value:.1f} dB"
        for name, value in rollout_psnr(renderer, model, seed).items()
    }


def of_environment(student: Any, seed: int) -> dict[str, str]:
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        examples = collect_examples(student, players(), 4, PLAY, seed)
    scores = {}
    for name, surrogate in student.surrogates.items():
        wrong, error = surrogate.errors(examples[name])
        scores[f"{name} for one step, in 8 new worlds"] = (
            f"{wrong:.3%} of outcomes of the wrong kind; mean error {error:.2%} of the mean change"
        )
    return scores
