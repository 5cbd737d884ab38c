"""`supersim train`: weights that are shipped, or a renderer for any scenario."""

import shlex
from pathlib import Path
from typing import Annotated

import supersim as ss
from supersim.cli import _flags as flags
from supersim.cli._flags import argument, flag, load, scenery_of

# From the files' names, since the recipes need torch.
_SHIPPED = sorted(
    path.stem for path in Path(ss.__file__).parent.glob("scenarios/weights/*.safetensors")
)


def train(
    name: Annotated[str, argument("\n".join(["\b", *_SHIPPED, "renderer, with --scenario"]))],
    out: Annotated[
        Path | None, flag("By default, NAME or SCENARIO-VIEW, with .safetensors.", "FILE")
    ] = None,
    seed: Annotated[int, flag("By default, 1, as for those that are shipped.", "S")] = 1,
    checkpoint: flags.Checkpoint = None,
    scenario: Annotated[
        str | None, flag("The scenario that a renderer learns.", "SCENARIO")
    ] = None,
    view: flags.View = "top",
    scenery: flags.Parts = None,
    option: flags.Options = None,
    settings: flags.Settings = None,
    trust: flags.Trust = False,
    overwrite: flags.Overwrite = False,
) -> None:
    """Train shipped weights again, or a renderer for any scenario."""
    from supersim.core.files import reserved
    from supersim.io.models import files_of
    from supersim.learned.training import file_kind
    from supersim.scenarios.training import follow, rebuild, renderer_recipe

    stem = f"{Path(scenario).stem}-{view}" if scenario else name
    out = out or Path(f"{stem}.safetensors")
    if name == "renderer" and scenario:
        model = load(scenario, option, settings, trust)
        words = [name, "--scenario", scenario, "--view", view, *["--trust"] * trust]
        for key, items in {"--option": option, "--set": settings, "--scenery": scenery}.items():
            words += [word for item in items or () for word in (key, item)]
        recipe = renderer_recipe(lambda: model, view, scenery=scenery_of(scenery))
        with reserved(out, file_kind("renderer"), overwrite, files_of(model)):
            scores = follow(recipe, shlex.join(words), out, seed, checkpoint)
    elif name == "renderer" or scenario or scenery or option or settings or view != "top":
        raise ss.ModelError(
            "`supersim train renderer` needs --scenario. Shipped weights take no such options."
        )
    else:
        scores = rebuild(name, out, seed, checkpoint, overwrite)
    print(f"Wrote {out}.", *(f"{what}: {score}." for what, score in scores.items()), sep="\n")
