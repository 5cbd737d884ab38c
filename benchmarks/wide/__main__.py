"""Time ordinary models, written as a user would, against the same models in plain C.

    python benchmarks/wide [NAME ...] [small | large] [once]

It prints SuperSim's share of C's speed on one thread, by CPU time, as the best of three rounds on
each side. That is the whole of `ss.run`, once its kernels are compiled.

The mean answers must agree by Student's two-sample test over the worlds of all rounds, within the
number of standard errors that chance passes once in 10,000 times. `once` takes a single round,
and so only shows the answers of a lone world with chance in it.
"""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from cases import CASES, Case
from scipy import stats

import supersim as ss

HERE = Path(__file__).parent
sys.path.append(str(HERE.parent))

from rounds import agree, in_turn, judge  # noqa: E402

ROUNDS, FALSE_ALARMS = 3, 1e-4
#: C runs further seeds until it has this many worlds, so that their spread is known.
FEWEST_WORLDS = 8


class Round(NamedTuple):
    """CPU seconds, and the mean and standard deviation of the worlds' answers."""

    seconds: float
    mean: float
    sd: float


def compiled(folder: str) -> str:
    program = str(Path(folder, "baselines"))
    flags = ["-O3", "-march=native", str(HERE / "baselines.c"), "-o", program, "-lm"]
    subprocess.run([os.environ.get("CC", "cc"), *flags], check=True)
    return program


def pooled(rounds: list[Round], worlds: int) -> tuple[int, float, float]:
    """The number of worlds in all rounds, their mean, and their sum of squares about it."""
    _, means, sds = np.transpose(rounds)
    return (
        worlds * len(rounds),
        means.mean(),
        worlds * len(rounds) * (means.var() + np.mean(sds**2)),
    )


def check_answers(case: Case, ours: list[Round], theirs: list[Round]) -> None:
    (n, got, squares), (m, expected, others) = (pooled(own, case.worlds) for own in (ours, theirs))
    what = f"    Gap between its answer, {got:.5g}, and C's, {expected:.5g}"
    if case.tolerance is not None:
        agree(what, abs(got / expected - 1), case.tolerance, " of it")
    elif n == m == 1:
        print(f"{what}: not tested.")
    else:
        error = np.sqrt((squares + others) / (n + m - 2) * (1 / n + 1 / m))
        most = round(stats.t.isf(FALSE_ALARMS / 2, n + m - 2), 1)
        agree(what, abs(got - expected) / error, most, " standard errors")


def share_of_c(case: Case, program: str, rounds: int) -> float:
    model, output, is_sum = case.build(case.size)

    def in_supersim(seed: int, steps: int = case.steps) -> Round:
        span = f"{steps} day"
        how = {} if case.records_every_step else {"every": span, "record": output}
        start = time.process_time()
        result = ss.run(
            model, span, replicates=case.worlds, seed=seed, threads=1, progress=False, **how
        )
        seconds = time.process_time() - start
        answers = result[output].isel(time=-1).values / (steps if is_sum else 1)
        return Round(seconds, answers.mean(), answers.std())

    def in_c(seed: int) -> Round:
        words = map(str, (program, case.name, case.size, case.steps, case.worlds, seed))
        return Round(*map(float, subprocess.check_output(list(words)).split()))

    in_supersim(0, steps=2)
    ours, theirs = in_turn(in_supersim, in_c, rounds=rounds)
    own, c = min(ours).seconds, min(theirs).seconds
    judge(str(case), c / own, f"{own:.3g} s, and C {c:.3g} s", least=case.least)
    while rounds > 1 and case.tolerance is None and len(theirs) * case.worlds < FEWEST_WORLDS:
        theirs.append(in_c(len(theirs) + 1))
    check_answers(case, ours, theirs)
    return c / own


def chosen(words: set[str]) -> list[Case]:
    names, scales = {case.name for case in CASES}, {case.scale for case in CASES}
    if unknown := words - names - scales:
        known = ", ".join([*sorted(names), *sorted(scales)])
        raise SystemExit(f"There is no case {min(unknown)!r}. Choose from {known}.")
    names, scales = words & names or names, words & scales or scales
    return [case for case in CASES if case.name in names and case.scale in scales]


def main() -> None:
    words = set(sys.argv[1:])
    cases, rounds = chosen(words - {"once"}), 1 if "once" in words else ROUNDS
    with tempfile.TemporaryDirectory() as folder:
        program = compiled(folder)
        shares = [share_of_c(case, program, rounds) for case in cases]
    judge("Geometric mean", statistics.geometric_mean(shares), f"{len(shares)} cases", least=1.2)


if __name__ == "__main__":
    main()
