"""How often the default `validate` and `fidelity` catch a wrong model, and reject the true one."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from supersim.inference import fidelity, validate
from verification.wrong_models import PAIRS, SURVEYS, Pair

_TESTS = ("validate wrong", "validate true", "fidelity wrong", "fidelity true")


def verdicts(pair: Pair, seed: int, surveys: int, reports: int) -> Counter[tuple[str, str]]:
    """Each survey is of a new true world. The true candidate has other random numbers."""
    true, wrong = pair.build(**pair.true), pair.build(**pair.wrong)
    rng, found = np.random.default_rng(seed), Counter[tuple[str, str]]()

    def options() -> dict[str, int]:
        return {"seed": int(rng.integers(2**32)), "threads": 1, "progress": False}

    with warnings.catch_warnings(action="ignore", category=UserWarning):
        for _ in range(surveys):
            data = SURVEYS[pair.build][pair.form](true, seed=options()["seed"])
            found["validate wrong", validate(wrong, data, **options()).verdict] += 1
            found["validate true", validate(true, data, **options()).verdict] += 1
        for _ in range(reports):
            same = pair.build("_again", **pair.true)
            found["fidelity wrong", fidelity(true, wrong, **options()).verdict] += 1
            found["fidelity true", fidelity(true, same, **options()).verdict] += 1
    return found


def power(seed: int, pairs: Sequence[Pair] = PAIRS, surveys: int = 10, reports: int = 2) -> None:
    """Print, for each pair, how often each model was rejected or failed. Then all the verdicts."""
    total = Counter[tuple[str, str]]()
    print(f"Of {surveys} surveys and {reports} reports for each pair:")
    print("| Fault | Data | What is wrong |", *(f"{test} |" for test in _TESTS))
    for k, pair in enumerate(pairs):
        total += (found := verdicts(pair, seed * len(pairs) + k, surveys, reports))
        caught = (found[test, "rejected"] + found[test, "failed"] for test in _TESTS)
        print("|", *(f"{cell} |" for cell in (*pair[:3], *caught)), flush=True)
    print(pd.Series(total).unstack(fill_value=0).to_string())
