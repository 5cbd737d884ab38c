"""Learned students as ONNX graphs of a whole step, which a web page can run."""

from typing import TYPE_CHECKING

from supersim._exports import export_lazily

if TYPE_CHECKING:
    from ._agent_graph import agent_graph
    from ._graph import Graph
    from ._world_model_graph import world_model_graph

export_lazily(__name__)
