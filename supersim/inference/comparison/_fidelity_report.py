"""`Fidelity`: what a comparison of two models found, and its verdict in words."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

import pandas as pd
import xarray as xr

from supersim.inference._sentences import as_text, wrapped

_MOST_FINDINGS = 6
#: The order in which findings are told. Any other kind has rank 2.
_RANKS = {"failure": 0, "abundance": 0, "classifier": 3}
_RANKS |= dict.fromkeys(("extinction", "timing", "period", "use", "step", "centre", "turnover"), 1)


@dataclass(frozen=True, repr=False, eq=False)
class Fidelity:
    """Returned by `fidelity`. Print it for its verdict, or give it to `ss.viz.report`.

    Attributes:
        name: That of the reference.
        table: For each statistic: its mean in the `reference` and the `candidate`; their
            `difference`, with a 95% interval from `low` to `high`; its `margin`; and a `verdict`.
        seconds: What each model took to run, in this process and without compiling.
        failed: The pairs in which a world failed. A report with any cannot pass.
        series: Each output, along `model`, `replicate` and `time`.
        seed: The one that was given, or drawn.
        notes: What the disturbance was, and how to read the differences.
        findings: For each statistic, its difference as a sentence.
        reasons: Why it cannot pass, whatever the statistics say.
        setting: The values of the parameters that were varied, in their declared units.
        worst: If any were, the report at the worst setting that was found, on fresh worlds.
        searched: The settings that were tried, and whether the candidate is `suspect` at each.
    """

    name: str
    table: pd.DataFrame
    seconds: Mapping[str, float]
    failed: int
    series: xr.Dataset
    seed: int
    notes: tuple[str, ...]
    findings: Mapping[str, str] = field(default_factory=dict)
    reasons: tuple[str, ...] = ()
    setting: Mapping[str, float] = field(default_factory=dict)
    worst: Fidelity | None = None
    searched: pd.DataFrame | None = None
    #: Such as "at plant.rain = 0.9 mm".
    _where: str = ""

    @property
    def verdict(self) -> str:
        """One of "passed", "failed" and "cannot tell". It covers the worst setting too."""
        found = {self._own_verdict, self.worst.verdict if self.worst else "passed"}
        return next(verdict for verdict in ("failed", "cannot tell", "passed") if verdict in found)

    @property
    def passed(self) -> bool:
        """Whether every interval lies within its margin, and nothing that was swapped is unseen."""
        return self.verdict == "passed"

    def __repr__(self) -> str:
        is_shown = (self.table["verdict"] != "passed") | self.table.index.str.startswith("abund")
        lines = [wrapped(self._verdict)]
        for heading, sentences in self._paragraphs:
            lines += ["", wrapped(heading), *(wrapped(f"- {text}") for text in sentences)]
        rest = f"The other {(~is_shown).sum()} statistics pass, and are in `table`."
        table = [as_text(self.table[is_shown])] * bool(is_shown.any())
        lines += ["", wrapped(" ".join(self.notes)), "", *table, *[rest] * bool((~is_shown).any())]
        return "\n".join(lines)

    @property
    def _own_verdict(self) -> str:
        verdicts = set(self.table["verdict"])
        if "failed" in verdicts:
            return "failed"
        return "cannot tell" if self.reasons or "unclear" in verdicts else "passed"

    @property
    def _verdict(self) -> str:
        """With the largest difference, or the first reason."""
        own = self.worst if self.worst and self.worst.verdict == self.verdict else self
        if self.verdict == "failed":
            where = f" {own._where}" * bool(own._where)
            return f"Failed: the candidate does not pass{where}. {own._sentences('failed')[0]}"
        if self.verdict == "cannot tell":
            why = own.reasons[0] if own.reasons else "Some intervals reach past their margins."
            more = " More replicates may settle it." * (not own.reasons)
            return f"Cannot tell whether the candidate is right, so it does not pass. {why}{more}"
        return "The candidate passes: it gives the same ecology, as far as these statistics see."

    @property
    def _paragraphs(self) -> list[tuple[str, list[str]]]:
        """For this setting and the worst: what was tested, and the findings that matter most."""
        counts = self.table["verdict"].value_counts()
        kinds = ", ".join(dict.fromkeys(row.partition("(")[0] for row in self.table.index))
        tally = ", ".join(f"{n} {verdict}" for verdict, n in counts.items())
        heading = (
            f"{len(self.table)} statistics were compared over {self.series.sizes['replicate']:,} "
            f"pairs of worlds{f' {self._where}' * bool(self._where)} ({kinds}): {tally}."
        )
        found = self._sentences("failed") or self._sentences("unclear")
        levels = [t for row, t in self.findings.items() if row.startswith(("abundance", "trait"))]
        found = (found or levels)[:_MOST_FINDINGS] + list(self.reasons)
        return [(heading, found), *(self.worst._paragraphs if self.worst else [])]

    def _sentences(self, verdict: str) -> list[str]:
        """The plainest first, such as levels and extinctions. Then the largest, in margins."""
        rows = self.table[self.table["verdict"] == verdict]
        sizes = (rows["difference"].abs() / rows["margin"]).sort_values(ascending=False)
        order = sorted(sizes.index, key=lambda row: _RANKS.get(row.partition("(")[0], 2))
        return [self.findings[row] for row in order]
