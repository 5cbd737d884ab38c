"""`supersim export`: a scenario's page, and its brains as files that other programs can run."""

import json
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import supersim as ss
from supersim.cli._flags import Options, Overwrite, Scenario, Settings, Trust, flag, load, pairs

# Chosen so that the page keeps above 15 frames a second on one slow core.
_SIZES = {"wolf-sheep": {"size": 50}}


def export(
    scenario: Scenario,
    out: Annotated[Path, flag("The folder to write to.", "DIR")],
    option: Options = None,
    settings: Settings = None,
    seed: Annotated[int, flag("Of the page's world at the start. By default, 1.", "S")] = 1,
    trust: Trust = False,
    overwrite: Overwrite = False,
) -> None:
    """Write a scenario's students as a web page, and its brains as ONNX."""
    from supersim.core.files import FileKind, marked_by, reserved, writing
    from supersim.learned.brains import thinkers
    from supersim.learned.training import ONNX
    from supersim.viz import NoPageError

    model = load(scenario, option, None, trust)
    brains, options = thinkers(model), _students(model)
    card = FileKind(ONNX.name, (), marked_by(b'"kind": "brain"', first=40))
    with ExitStack() as held:
        for species in brains:
            for ending, kind in {"onnx": ONNX, "int8.onnx": ONNX, "json": card}.items():
                held.enter_context(reserved(out / f"{species}.{ending}", kind, overwrite))
        try:
            shown = ss.scenarios.load(scenario, **options) if options else model
            shown = shown.with_params(pairs(settings, "--set"))
            page = ss.viz.export(shown, out, seed=seed, overwrite=overwrite)
            words = "".join(f", {key}={value}" for key, value in options.items())
            print(f"Wrote a page of {model.name}{words}. Open {page} in a browser.")
        except NoPageError as error:
            if not brains:
                raise
            print(error)
        for species, think in brains.items():
            think.brain.export(out / f"{species}.onnx")
            think.brain.export(out / f"{species}.int8.onnx", int8=True)
            with writing(out / f"{species}.json", card) as draft:
                draft.write_text(json.dumps(think.brain.card, indent=1), encoding="utf-8")
            print(f"Wrote {species}.onnx, {species}.int8.onnx and {species}.json in {out}.")


def _students(model: "ss.Model") -> dict[str, Any]:
    """A built-in's options for its page. Those that were given are kept."""
    from supersim.scenarios import choices

    if "scenario" not in model._derived:
        return {}
    name, chosen = model._derived["scenario"]
    students = {key: "student" for key, values in choices(name).items() if "student" in values}
    return students | _SIZES.get(name, {}) | chosen
