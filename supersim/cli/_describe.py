"""`supersim scenarios` and `describe`: what there is to run."""

from pathlib import Path
from typing import Annotated

import supersim as ss
from supersim.cli._flags import Options, Scenario, Settings, Trust, flag, load


def scenarios() -> None:
    """List the built-in scenarios."""
    for name in ss.scenarios.names():
        print(f"{name:15} {ss.scenarios.load(name).doc}")


def describe(
    scenario: Scenario,
    option: Options = None,
    settings: Settings = None,
    out: Annotated[Path | None, flag("Write to a file, not to the screen.", "FILE")] = None,
    brief: Annotated[
        bool, flag("Only list the state, processes and parameters.", None, "--brief")
    ] = False,
    trust: Trust = False,
) -> None:
    """Draft a scenario's ODD protocol, or with --out X.toml its file."""
    from supersim.core._files import replacing

    model = load(scenario, option, settings, trust)
    text = f"{model!r}\n" if brief else model.odd()
    if options := ss.scenarios.options(scenario):
        text += (
            f"\nOptions, with their defaults: {', '.join(f'{k}={v}' for k, v in options.items())}\n"
        )
    if out is None:
        print(text, end="")
    elif out.exists():  # a draft is there to be edited
        raise ss.ModelError(
            f"{out} exists, and may hold your edits. Remove it, or choose another name."
        )
    elif out.suffix == ".toml":
        ss.scenarios.save(model, out)
    else:
        with replacing(out) as draft:
            draft.write_text(text, encoding="utf-8")
