"""Units: their parsing, their conversion to SI, and quantities."""

from typing import TYPE_CHECKING

from supersim._exports import export_lazily

if TYPE_CHECKING:
    from ._quantity import Dimension, Quantity, combined, holds_quantities, magnitude, si_text, unit
    from ._tons import with_short_tons, with_tons
    from ._udunits import label_for_file, spelt_out
    from ._units import (
        DAY,
        MONTH,
        YEAR,
        Unit,
        cf_text,
        convert,
        data_unit,
        is_in_months,
        parse_unit,
        per_space,
        registry,
        seconds,
        split,
        time_unit,
    )

export_lazily(__name__)
