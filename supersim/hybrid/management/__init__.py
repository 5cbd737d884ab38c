"""What people and events do to fields and species alike."""

from typing import TYPE_CHECKING

from supersim._exports import export_lazily

if TYPE_CHECKING:
    from ._change import Change
    from ._drought import Drought
    from ._fence import Fence
    from ._harvest import Harvest
    from ._release import Release

export_lazily(__name__)
