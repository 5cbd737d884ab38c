"""`supersim scenarios` and `describe`: what there is to run."""

from pathlib import Path
from typing import Annotated

import supersim as ss
from supersim.cli._flags import Options, Overwrite, Scenario, Settings, Trust, flag, load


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
    overwrite: Overwrite = False,
) -> None:
    """Draft a scenario's ODD protocol, or with --out X.toml its file."""
    from supersim.core.files import FileKind, check_writable, writing

    model = load(scenario, option, settings, trust)
    text = f"{model!r}\n" if brief else model.odd()
    if options := ss.scenarios.options(scenario):
        defaults = ", ".join(f"{key}={value}" for key, value in options.items())
        text += f"\nOptions, with their defaults: {defaults}\n"
    if out is None:
        print(text, end="")
        return
    from supersim.io.models import files_of

    # A draft is there to be edited, so only the same text is replaced.
    kind = FileKind("this same description", (), lambda old: old.read_text("utf-8") == text)
    if out.suffix.lower() == ".toml":
        check_writable(out, kind, True, files_of(model))
        ss.scenarios.save(model, out, overwrite=overwrite)
    else:
        with writing(out, kind, overwrite, files_of(model)) as draft:
            draft.write_text(text, encoding="utf-8")
