"""What a model remembers of the data that set its values."""

import json
from typing import Any

from supersim.core._errors import ModelError

DIGITS = 8  # hexadecimal, for each time: see `surveys/_fitted_counts`
#: The names of the `parameters` that were set, and a summary of the `counts` of each series. It may
#: name the only `patterns` of them that were used, and give the `clock` that placed them in a run.
_RECORD = {
    "parameters": [str],
    "counts": {str: [{"times": str, "number": int, "hash": str}]},
    "patterns": [str],
    "clock": {"origin": str | float, "unit": str, "calendar": str, "coverage": {str: list}},
}
_OPTIONAL = {"patterns", "clock"}


def checked_fits(records: Any) -> tuple[dict[str, Any], ...]:
    """A copy of them, as a file would give it back."""
    if not _has_form(records := json.loads(json.dumps(records, default=repr)), [_RECORD]):
        raise ModelError(
            "fitted_to is not as a fit wrote it. Take it from a fitted model, or leave it out."
        )
    return tuple(records)


def _has_form(value: Any, form: Any) -> bool:
    if isinstance(form, list):
        return isinstance(value, list) and all(_has_form(item, form[0]) for item in value)
    if not isinstance(form, dict):
        return isinstance(value, form)
    if not isinstance(value, dict):
        return False
    forms = dict.fromkeys(value, form[str]) if str in form else form
    has_keys = forms.keys() - _OPTIONAL <= value.keys() <= forms.keys()
    return has_keys and all(_has_form(item, forms[key]) for key, item in value.items())
