"""Which scenarios come with a trained renderer."""

from __future__ import annotations

import supersim as ss
from supersim.scenarios._shipped import shipped

#: The vegetation of each, which tells the scenario from another model of the same name.
_DRAWN = {"foraging-top": "food", "foraging-first-person": "food", "valley-top": "grass"}


def renderer(model: ss.Model, view: str = "top") -> ss.render.Renderer:
    """The diffusion renderer that comes with a scenario, or an error on how to train one."""
    from supersim.drawing import check_view

    check_view(view)
    if not isinstance(model, ss.Model):
        raise ss.ModelError(f"Expected an ss.Model, but got {model!r:.60}. See ss.scenarios.load.")
    if _DRAWN.get(name := f"{model.name}-{view}") in model.state:
        return shipped(name, ss.render.Renderer)
    scenario = model.name if model.name in ss.scenarios.names() else "FILE.toml"
    raise ss.ModelError(
        f"{model.name} has no trained renderer. `supersim train renderer --scenario {scenario} "
        f"--view {view}` trains one, for --weights, and so does ss.render.train."
    )
