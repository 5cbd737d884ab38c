"""Measure the cycle of `boreal` in many worlds: python benchmarks/boreal_cycles.py [SEED]"""

from __future__ import annotations

import sys

import numpy as np

import supersim as ss
from supersim.cli.demo._patterns import SPIN_UP, persists
from supersim.inference._cycles import lag, peak_over_trough, period


def show(label: str, model: ss.Model, worlds: int, seed: int) -> None:
    result = ss.run(model, "100 year", every="1 year", replicates=worlds, seed=seed)
    hares, lynx = (result[f"{name}.total"].values[:, SPIN_UP:] for name in ("hare", "lynx"))
    measures = [map(period, hares), map(lag, hares, lynx), map(peak_over_trough, hares)]
    cells = [spread(np.fromiter(values, float)) for values in measures]
    row = [label, f"{persists(result).sum().item()} of {worlds}", *cells]
    print(f"| {' | '.join(row)} |", flush=True)


def spread(values: np.ndarray) -> str:
    if np.isnan(values).all():
        return "–"
    low, median, high = np.nanpercentile(values, [5, 50, 95])
    return f"{median:.2f} ({low:.1f}–{high:.1f})"


def main(seed: int) -> None:
    model = ss.scenarios.load("boreal")
    halved = ss.scenarios.options("boreal")["per_record"] // 2
    print("| Model | Both persist | Period | Lag | Hare peak ÷ trough |\n" + "| --- " * 5 + "|")
    show("`boreal`", model, 100, seed)
    show("No lynx", model.with_params({"lynx.initial": 0}), 16, seed)
    show(f"`per_record={halved}`", ss.scenarios.load("boreal", per_record=halved), 32, seed)
    show("`hares=field`", ss.scenarios.load("boreal", hares="field"), 32, seed)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 2026)
