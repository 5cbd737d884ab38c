"""Rules over individuals and cells, and the settling of their requests."""

from typing import TYPE_CHECKING

from supersim._exports import export_lazily

if TYPE_CHECKING:
    from ._lines import LineProcess
    from ._manual_control import acts, movers
    from ._rule import Rule, rule

export_lazily(__name__)
