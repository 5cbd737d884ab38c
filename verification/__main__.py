"""Run every check at full size, and write docs/verification.md with its picture."""

from __future__ import annotations

import sys
from pathlib import Path

from matplotlib.figure import Figure

from verification import CHECKS
from verification.check import Check

DOCS = Path(__file__).parents[1] / "docs"
OPENING = """# Verification

`make verify` runs these checks through the public API, and writes this page. The tests run smaller
versions. Each right answer comes from theory, from SciPy or from a record. The one exception is
the last check, which holds random combinations of processes to their own result at a step of three
hours, within 5% or four standard errors.

A mean over random worlds must lie within four standard errors. For the weather, the allowance is
two standard deviations between simulated records of the same four years. The rest are stated. The
models' values are in [verification/](../verification). The other built-in processes are checked
against theory in the tests, as [the library](library.md) lists.

![Simulation against theory](verification.png)

| Check | Figure | Simulated | Right answer | Allowed | |
| --- | --- | --- | --- | --- | --- |
"""


def draw(checks: list[Check]) -> Figure:
    figure = Figure(figsize=(16, 10.5), layout="constrained")
    for place, check in enumerate(checks, 1):
        axes = figure.add_subplot(4, 5, place)
        axes.plot(*check.theory, color="#555555", label="theory, or the record")
        axes.plot(*check.simulated, "o", color="#0072B2", markersize=4, label="SuperSim")
        axes.set(title=check.title, xlabel=check.axes[0], ylabel=check.axes[1])
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside upper center", ncols=2, frameon=False
    )
    return figure


def main() -> int:
    checks, rows = [], []
    for run in CHECKS:
        checks.append(check := run(True))
        for k, found in enumerate(check.findings):
            digits = 8 if found.tolerance < 1e-4 * abs(found.expected) else 5
            numbers = f"{found.measured:.{digits}g} | {found.expected:.{digits}g}"
            numbers += f" | ± {found.tolerance:.2g}"
            verdict = "holds" if found.holds else "**fails**"
            rows.append(f"| {'' if k else check.title} | {found.name} | {numbers} | {verdict} |")
            print(rows[-1], flush=True)
    (DOCS / "verification.md").write_text(OPENING + "\n".join(rows) + "\n", encoding="utf-8")
    draw(checks).savefig(DOCS / "verification.png", dpi=90)
    return int(not all(found.holds for check in checks for found in check.findings))


if __name__ == "__main__":
    sys.exit(main())
