"""The list of built-in patterns: what each needs of the data, and how it is put in words."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import partial
from operator import attrgetter

import numpy as np

from supersim.inference._sentences import EAST, LATER, LONGER, NORTH, RATIO, Wording
from supersim.inference.patterns import _measures as counts, _spatial_measures as places
from supersim.inference.patterns._sample import Sample


@dataclass(frozen=True)
class Measure:
    function: Callable[..., np.ndarray]
    wording: Wording
    fewest_times: int
    #: The kinds of series that show it: "counts"; "repeats", which are counts at several places;
    #: "places", whose coordinates are known; "tracks"; and "fixes", which are tracks on the grid.
    needs: str = "counts"
    _: KW_ONLY
    #: What a second name is, if it takes one: "series" or "field".
    second: str = ""
    #: What `over` is, if it takes one: "time" or "distance".
    over: str = ""
    #: Of its value. {time} is the clock's own.
    unit: str = ""
    #: For each survey, whether the pattern means anything there. By default it always does.
    is_shown: Callable[[Sample], np.ndarray] | None = None


MEASURES = {
    "mean": Measure(counts.mean, Wording("level", "mean of {}", RATIO), 1),
    "final": Measure(counts.final, Wording("level", "final level of {}", RATIO), 4),
    "trend": Measure(counts.trend, Wording("trend", "trend of {}"), 2, unit="/{time}"),
    "peak_time": Measure(
        counts.peak_time,
        Wording("timing", "peak of {}", LATER),
        5,
        unit="{time}",
        is_shown=counts.has_peak,
    ),
    "period": Measure(
        attrgetter("period"),
        Wording("cycles", "period of {}", LONGER),
        8,
        unit="{time}",
        is_shown=attrgetter("has_cycle"),
    ),
    "lag": Measure(
        counts.lag,
        Wording("cycles", "lag of {1} behind {0}"),
        8,
        second="series",
        unit="{time}",
        is_shown=attrgetter("has_cycle"),
    ),
    "synchrony": Measure(
        counts.synchrony, Wording("correlation", "synchrony of {} and {}"), 6, second="series"
    ),
    "amplitude": Measure(
        counts.amplitude, Wording("variance", "amplitude of {}", RATIO), 3, over="time"
    ),
    "variability": Measure(counts.variability, Wording("variance", "variability of {}", RATIO), 3),
    "roughness": Measure(
        counts.roughness, Wording("variance", "count-to-count variation of {}", RATIO), 4
    ),
    "autocorrelation": Measure(
        counts.autocorrelation, Wording("correlation", "autocorrelation of {}"), 6, over="time"
    ),
    "zeros": Measure(
        counts.zeros, Wording("zeros", "share of zeros in {}"), 1, is_shown=counts.has_zeros
    ),
    "patchiness": Measure(
        counts.patchiness, Wording("variance", "variation of {} among places", RATIO), 1, "repeats"
    ),
    "spatial_correlation": Measure(
        places.spatial_correlation,
        Wording("correlation", "spatial correlation of {}"),
        1,
        "places",
        over="distance",
    ),
    "persistence": Measure(
        places.persistence,
        Wording("correlation", "likeness of successive maps of {}"),
        2,
        "places",
    ),
    **{
        f"centre_{way}": Measure(
            partial(places.centre, axis=axis),
            Wording("position", "centre of {}", change),
            1,
            "places fixes",
            unit="m",
        )
        for axis, (way, change) in enumerate({"east": EAST, "north": NORTH}.items())
    },
    "spread": Measure(
        places.spread, Wording("spread", "spread of {}", RATIO), 1, "places fixes", unit="m"
    ),
    "expansion": Measure(
        places.expansion, Wording("spread", "rate of spread of {}"), 2, "places", unit="m/{time}"
    ),
    **{
        f"drift_{way}": Measure(
            partial(places.drift, axis=axis),
            Wording("direction", f"{way}ward drift of {{}}"),
            2,
            "places tracks",
            unit="m/{time}",
        )
        for axis, way in enumerate(("east", "north"))
    },
    "use": Measure(
        places.use, Wording("habitat", "use of {1} by {0}"), 1, "places fixes", second="field"
    ),
    "breadth": Measure(
        places.breadth,
        Wording("habitat", "breadth of use of {1} by {0}"),
        1,
        "places fixes",
        second="field",
    ),
    "separation": Measure(
        places.separation,
        Wording("spread", "distance between the collars of {}", LONGER),
        1,
        "fixes",
        unit="m",
    ),
    "step_length": Measure(
        places.step_length, Wording("steps", "median step of {}", LONGER), 2, "tracks", unit="m"
    ),
    "step_variability": Measure(
        places.step_variability, Wording("steps", "variation in steps of {}", RATIO), 3, "tracks"
    ),
    "straightness": Measure(
        places.straightness, Wording("turns", "straightness of {}"), 3, "tracks"
    ),
    "displacement": Measure(
        places.displacement,
        Wording("displacement", "displacement of {}", LONGER),
        6,
        "tracks",
        over="time",
        unit="m",
    ),
    "home_range": Measure(
        places.home_range,
        Wording("displacement", "home range of {}", RATIO),
        places.FEWEST_FIXES,
        "tracks",
        unit="km²",
    ),
}
