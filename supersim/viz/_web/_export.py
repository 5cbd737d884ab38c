"""`export`: which kind of page a model becomes, if any."""

from pathlib import Path

from supersim import Model, ModelError
from supersim.core import whole_number
from supersim.core.model import check_model
from supersim.learned.brains import thinkers
from supersim.learned.export import Graph, agent_graph
from supersim.learned.students.environment import EnvironmentStudent
from supersim.learned.training import need_onnx
from supersim.learned.world_model import Emulate
from supersim.scenarios import renderer, shipped
from supersim.viz._web import _folder


class NoPageError(ModelError):
    """The model is sound, but is not of a kind that a page can run."""


def export(model: Model, path: str | Path, *, seed: int = 1, overwrite: bool = False) -> Path:
    """Write a web page that runs the model's learned students, and return its index.html.

    The page needs no Python, no server and no network. Other files in the folder are left alone.

    Args:
        model: `foraging` with a learned brain, or a model whose dynamics are the student of a
            world model, such as `wolf-sheep` with dynamics="student".
        seed: Of the world at the start. After that, each play draws its own random numbers.
        overwrite: Whether to replace files of the page's names that are not from an export.
    """
    check_model(model)
    if not isinstance(path, str | Path):
        raise ModelError(f"path is that of a folder, such as 'page', but got {path!r:.60}.")
    folder, seed = Path(path).expanduser(), whole_number(seed, "seed", 0)
    with _folder.reserved_page(folder, overwrite):
        need_onnx()
        try:
            graph = _graph(model, seed)
        except ModelError as error:
            raise NoPageError(
                f"{model.name} cannot become a page: {error} A page can run foraging with a "
                "learned brain and its own rules and rates, or a world model's student, such as "
                "wolf-sheep's with dynamics=student."
            ) from None
        _folder.write(graph, model.name, model.doc, folder)
    return folder / "index.html"


def _graph(model: Model, seed: int) -> Graph:
    if any(isinstance(process, Emulate) for process in model.processes):
        # It imports ONNX, which by now is known to be installed.
        from supersim.learned.export import world_model_graph

        return world_model_graph(model, seed)
    if not thinkers(model):
        raise ModelError("it has neither a brain nor a world model, and a page runs no rules.")
    return agent_graph(model, shipped("foraging-environment", EnvironmentStudent), renderer, seed)
