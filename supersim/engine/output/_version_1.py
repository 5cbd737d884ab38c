"""In format 1, a saved simulation and a cluster's store each had a header of their own."""

import math
from typing import Any

from supersim.core.units import with_short_tons
from supersim.engine.output._identity import as_identity


def upgraded(old: dict[str, Any]) -> dict[str, Any]:
    """As format 2 has it. A checkpoint's header is the same in both."""
    run: dict[str, Any]
    if "token" in old:
        run = {key: old[key] for key in ("identity", "cut", "token")} | {"chunks": []}
    else:
        (steps, time, releases), size = old["clock"], old["chunk_size"]
        worlds = old["replicates"] * math.prod(map(len, old["sweep"].values()))
        run = {
            "identity": as_identity(
                {f"its {part}": value for part, value in old["structure"].items()},
                old.get("code", {}),
            ),
            "chunks": [
                {"worlds": [first, min(first + size, worlds)], "steps": steps}
                for first in range(0, worlds, size)
            ],
            "parameters": with_short_tons(old["parameters"]),
            "replicates": old["replicates"],
            "sweep": old["sweep"],
            "time": time,
            "releases": releases,
        }
    return {"version": "0.1.0", "seed": old["seed"], "runs": {"": run}}
