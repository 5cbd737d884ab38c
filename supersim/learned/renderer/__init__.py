"""The diffusion renderer and its student."""

from typing import TYPE_CHECKING

from supersim._exports import export_lazily

if TYPE_CHECKING:
    from ._renderer import Renderer
    from ._score import rollout_psnr
    from ._train import train

export_lazily(__name__)
