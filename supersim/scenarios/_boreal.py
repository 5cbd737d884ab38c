"""The options of `boreal`. Its science is in `_boreal_forest` and `_wary_hares`."""

from __future__ import annotations

from typing import Literal

import supersim as ss
from supersim.scenarios._boreal_forest import forest
from supersim.scenarios._wary_hares import with_wary_hares


def build(
    hares: Literal["individuals", "field", "learned"] = "individuals", per_record: int = 200
) -> ss.Model:
    model = forest(hares == "field", per_record)
    return with_wary_hares(model) if hares == "learned" else model
