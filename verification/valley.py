"""The learned valley against its classical twin: python -m verification.valley"""

from __future__ import annotations

from typing import Any

import supersim as ss

SEED, PAIRS, SURVEYS = 2026, 12, 20
DATES = [f"{year}-03-01" for year in range(2030, 2045)]
PATTERNS = [ss.inference.Pattern(name, "deer") for name in ("mean", "amplitude", "variability")]


def main() -> None:
    learned = ss.scenarios.load("valley")
    twin = ss.scenarios.load("valley", vegetation="equations", brain="rule")
    plan: dict[str, Any] = {"duration": "8 year", "replicates": PAIRS, "seed": SEED, "threads": 1}
    print(ss.inference.fidelity(twin, learned, **plan))

    runs = ss.run(learned, every="1 Mar", replicates=99, seed=SEED + 1, threads=1)
    overhunted = twin.with_params({"person.catchability": "40 /year"})
    for name, source in {"the twin": twin, "an overhunted twin": overhunted}.items():
        surveys = (ss.inference.survey(source, DATES, seed=SEED + 2 + k) for k in range(SURVEYS))
        accepted = sum(
            ss.inference.validate(learned, counts, PATTERNS, runs=runs, seed=SEED).accepted
            for counts in surveys
        )
        print(f"Counts from {name} are not rejected in {accepted} of {SURVEYS} surveys.")


if __name__ == "__main__":
    main()
