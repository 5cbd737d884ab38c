"""What a model remembers of the data that set its values."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from supersim.core._errors import ModelError

DIGITS = 10  # hexadecimal, for each count: see `inference/_seen`


def checked_fits(records: Any) -> tuple[dict[str, Any], ...]:
    """Each names the `parameters` that were set, has a digest of the `counts` of each series, and
    may name the only `patterns` of them that were used."""

    def are_names(names: Any) -> bool:
        return isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)

    def is_record(record: Any) -> bool:
        return (
            isinstance(record, Mapping)
            and record.keys() - {"patterns"} == {"parameters", "counts"}
            and are_names(record["parameters"])
            and are_names(record.get("patterns", ()))
            and isinstance(record["counts"], Mapping)
            and all(
                isinstance(text, str) and re.fullmatch(f"([0-9a-f]{{{DIGITS}}})*", text)
                for text in record["counts"].values()
            )
        )

    if not (isinstance(records, list | tuple) and all(map(is_record, records))):
        raise ModelError(
            "fitted_to is not as a fit wrote it. Take it from a fitted model, or leave it out."
        )
    return tuple(
        {key: dict(item) if key == "counts" else list(item) for key, item in record.items()}
        for record in records
    )
