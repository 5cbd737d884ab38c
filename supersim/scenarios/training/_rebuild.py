"""`supersim train`: follow a recipe, and save the weights with their command and scores."""

from pathlib import Path
from typing import Any

import supersim as ss
from supersim.core import suggest
from supersim.core.files import reserved
from supersim.learned.training import file_kind, held_in
from supersim.scenarios._shipped import FOLDER
from supersim.scenarios.training._recipes import RECIPES, Recipe


def rebuild(
    name: str, out: Path, seed: int, checkpoint: Path | None, overwrite: bool = False
) -> dict[str, str]:
    """As `follow`, for weights that are shipped."""
    if name not in RECIPES:
        raise ss.ModelError(f"There are no weights called {name!r}. {suggest(name, RECIPES)}")
    holds = held_in(FOLDER / f"{name}.safetensors")
    with reserved(out, file_kind(holds), overwrite):
        return follow(RECIPES[name], name, out, seed, checkpoint)


def follow(
    recipe: Recipe, words: str, out: Path, seed: int, checkpoint: Path | None
) -> dict[str, str]:
    """Train, score on new worlds, and save. Returns the scores. `words` are the command's."""
    checkpoint = checkpoint and checkpoint / f"{out.stem}.checkpoint.safetensors"
    trained = recipe.train(seed=seed, checkpoint=checkpoint)
    weights = _weights_of(trained)
    weights.save(out)  # first, so that no fault in scoring can lose them
    scores = recipe.score(trained, seed)
    policy = [weights._policy] if isinstance(weights, ss.brains.Brain) else []
    weights._with(*policy, command=f"supersim train {words} --seed {seed}", scores=scores).save(out)
    return scores


def _weights_of(trained: Any) -> Any:
    """Of a model, those of its one learned part."""
    if not isinstance(trained, ss.Model):
        return trained
    students = (p.student for p in trained.processes if isinstance(p, ss.surrogates.Leap))
    return next(students, None) or ss.brains.brain_of(trained)
