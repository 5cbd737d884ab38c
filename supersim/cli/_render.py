"""`supersim render`: a film of one world."""

from pathlib import Path
from typing import Annotated

import supersim as ss
from supersim.cli import _flags as flags
from supersim.cli._flags import flag, load, scenery_of


def render(
    scenario: flags.Scenario,
    out: Annotated[Path, flag("A folder for PNG frames, or a .gif, .mp4 or .png.", "DIR|FILE")],
    view: flags.View = "top",
    renderer: Annotated[
        str, flag("classical, diffusion or student. By default, classical.", "NAME")
    ] = "classical",
    frames: Annotated[int, flag("By default, 100.", "N")] = 100,
    seed: flags.Seed = None,
    weights: Annotated[Path | None, flag("Of a renderer that you trained.", "FILE")] = None,
    per_step: Annotated[
        int | None, flag("Frames in a step. By default, 1, or 4 with an animal.", "N")
    ] = None,
    follow: Annotated[str | None, flag("Go with an animal of this species.", "NAME")] = None,
    span: Annotated[str | None, flag('Across the view from above, as "200 m".', "LENGTH")] = None,
    size: Annotated[int, flag("Pixels along the longer side. By default, 512.", "N")] = 512,
    fps: Annotated[int, flag("By default, 12.", "N")] = 12,
    scenery: flags.Parts = None,
    option: flags.Options = None,
    settings: flags.Settings = None,
    trust: flags.Trust = False,
    overwrite: flags.Overwrite = False,
) -> None:
    """Film one world from above, or through an animal's eyes."""
    seed = ss.viz.film(
        load(scenario, option, settings, trust),
        out,
        view=view,
        renderer=renderer,
        weights=weights,
        frames=frames,
        per_step=per_step,
        fps=fps,
        size=size,
        follow=follow,
        span=span,
        scenery=scenery_of(scenery),
        seed=seed,
        overwrite=overwrite,
    )
    print(f"Wrote {out}, with seed {seed}.")
