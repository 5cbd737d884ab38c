"""Whether a column's heading says that it counts events, and which of a model's it may mean."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable

import numpy as np
import xarray as xr

from supersim import Model, ModelError
from supersim.core.model import BY, usual_events
from supersim.io.tables import words

#: For the last word of some outputs, the words in a heading that say so.
_EVENTS = {
    ("cases",): r"inciden\w+|infections|onsets?|(new|newly|daily|weekly|monthly|cum\w*)\b.*"
    r"(cases?|infect\w*)|new(cases|infections)?$|cases new|"
    r"(cases|infected) per (day|week|month|year)",
    ("births",): "births|born",
    ("deaths",): "deaths|died|mortalit(y|ies)",
    ("catch", "kills"): "catch(es)?|caught|harvest(s|ed)?|kills|killed|cull(ed)?|shot|bag|landings|"
    "road ?kills?",
}
_EITHER = "cases?|confirmed|reports|notifications"
_STANDING = "active|current|prevalence"
#: All the words of a heading that can be trusted to give the number who are infected at one time.
_PRESENT = set(
    "i y n no number of count counts value values observed obs data sick ill in bed infected "
    "infectious infective infectives animals individuals hosts people".split()
)
#: Beside a catch: the number around a harvest, or a catch for each unit of effort.
_NO_CATCH = "before|after|pre|post|per (?!day|week|month|year)[a-z]+"
_LONG = 8  # rises in a row, which counts with errors seldom make. It is chosen.
_RATE = "rates?|percent|per(?! (day|week|month|year))"


def _says(pattern: str, text: str) -> bool:
    return bool(re.search(rf"\b(?:{pattern})\b", text))


def _text(column: xr.DataArray) -> str:
    headings = dict.fromkeys([str(column.name), str(column.attrs.get("heading", column.name))])
    return " ".join(words(" ".join(headings)))


def own_words(name: str) -> set[str]:
    """Those in a field's or species' name that would speak of events, as in harvest_mouse."""
    return {word for word in words(name) if _says("|".join([*_EVENTS.values(), _EITHER]), word)}


def event_kind(column: xr.DataArray, without: str = "") -> tuple[str, ...]:
    """The events that a heading surely names, apart from the words of a series' own name."""
    text = " ".join(word for word in _text(column).split() if word not in own_words(without))
    kind = next((kind for kind, pattern in _EVENTS.items() if _says(pattern, text)), ())
    return () if "catch" in kind and _says(_NO_CATCH, text) else kind


def may_be_events(column: xr.DataArray) -> bool:
    text = _text(column)
    return bool(event_kind(column)) or (_says(_EITHER, text) and not _says(_STANDING, text))


def says_present(column: xr.DataArray, name: str) -> bool:
    """Whether a heading gives the number infected. New cases have many names, in any language."""
    said, own = set(_text(column).split()), set(words(name))
    return bool(own & said) or said <= _PRESENT or _says(_STANDING, _text(column))


def meant(model: Model, column: xr.DataArray, series: Iterable[str]) -> list[str]:
    """Those of some series of events that a heading may name."""
    kind, said = event_kind(column) or ("cases",), set(words(_text(column)))
    named = {name for name in model.state if {name.lower(), f"{name.lower()}s"} & said}
    found = []
    for name in series:
        of = (about.of if (about := model.observations.get(name)) else None) or name
        flow = model._recordable[of].flows[0]
        is_of_kind = of.partition(BY)[0].rpartition(".")[2] in kind
        is_unnamed = about and of.partition(BY)[0].endswith((".gains", ".losses"))
        is_own = not named or "cases" in kind or named & {*flow.sources, *flow.process.split(".")}
        is_scaled = about and "scale" in about._keywords
        if is_own and (is_of_kind or is_unnamed) and (is_scaled or not _says(_RATE, _text(column))):
            found.append(name)
    return found


def is_cumulative(column: xr.DataArray, where: str) -> bool:
    """One that never falls is ambiguous if it is a 'total', or if it is long and levels off."""
    text, rises = _text(column), np.diff(column.values[~np.isnan(column.values)])
    if _says(r"cum|cumul\w*|accumulated|running|to date|so far", text):
        return True
    if _says(r"new|daily|weekly|monthly|annual|inciden\w+", text) or (rises < 0).any():
        return False
    levels_off = np.count_nonzero(rises) >= _LONG and rises[-1] < rises.max() / 4
    if levels_off or (_says("total|confirmed", text) and np.count_nonzero(rises) > 1):
        raise ModelError(
            f"{where} never falls, so it may be cumulative. Say so with Data(..., "
            "interval='cumulative'), or else what each row covers, as in interval='1 week'."
        )
    return False


def ambiguity_error(
    model: Model, column: xr.DataArray, where: str, standing: str | None
) -> ModelError:
    """Asks what a column counts. `standing` is the series that it could otherwise be."""
    events, heading = list(usual_events(model)), str(column.name)
    what = "new cases" if "cases" in (event_kind(column) or ("cases",)) else "events"

    def remedy(name: str) -> str:
        flag = shlex.quote(f"{name}={heading}")
        return f"Data(..., observe={{{name!r}: {heading!r}}}) or --observe {flag}"

    text = f"{where} counts {what} in each interval, and not a number present at one time. "
    if standing:
        text = (
            f"{where} may count {what} in each interval, or the number present at each time. For "
            f"the number present, give {remedy(standing)}. "
        )
    fitting = meant(model, column, events)
    text += f"For {what}, give {remedy(fitting[0] if len(fitting) == 1 else 'EVENTS')}."
    if len(fitting) != 1:
        text += f" The model counts {', '.join((fitting or events)[:8])}." * bool(events)
        text += " For a term in your own law, add it to a new field too, and name FIELD.gains."
    if _says(_RATE, _text(column)):
        text += " For a rate, give their Observation a scale."
    if "catch" in event_kind(column):
        text += " If it is only an index of abundance, observe that series by this column."
    return ModelError(text + " If the heading misleads, rename the column." * (not standing))
