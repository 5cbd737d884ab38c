"""The trainer, and files of weights."""

from typing import TYPE_CHECKING

from supersim._exports import export_lazily

if TYPE_CHECKING:
    from ._onnx import ONNX, need_onnx
    from ._ranges import latin_hypercube, ranges_of
    from ._trainer import Trainer, read_checkpoint
    from ._weights import Trained, TrainedNetwork, file_kind, held_in, seeded

export_lazily(__name__)
