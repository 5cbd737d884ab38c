"""Field data, and how they are matched to a model so that any world can be sampled alike."""

from typing import TYPE_CHECKING

from supersim._exports import export_lazily

if TYPE_CHECKING:
    from ._clock import (
        DataClock,
        clock_for,
        is_seasonal,
        longest_lead,
        nearest,
        one_time,
        plain_times,
    )
    from ._columns import source
    from ._data import Data, as_data
    from ._design import Design, Draws, OnProgress, Series, over_places
    from ._event_words import event_kind, may_be_events, meant
    from ._fitted_counts import among, remembering, was_fitted
    from ._intervals import CUMULATIVE, IRREGULAR, Coverage
    from ._matching import matched
    from ._scores import crps

export_lazily(__name__)
