"""What people and events do to fields and species alike."""

from typing import TYPE_CHECKING

from supersim._exports import export_lazily

if TYPE_CHECKING:
    from supersim.hybrid.management import (
        Change as Change,
        Drought as Drought,
        Fence as Fence,
        Harvest as Harvest,
        Release as Release,
    )

export_lazily(__name__)
