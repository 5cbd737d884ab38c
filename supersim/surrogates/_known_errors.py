"""Where a student's fidelity report found it wrong: kept on its card, and looked up in a run."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from supersim.core._model import Model
from supersim.engine._batch import Batch
from supersim.inference._fidelity_report import Fidelity

#: Chosen. A world counts as wrong unless it is this many times nearer to a setting that is right.
_CAUTION = 4.0


def summary_of(report: Fidelity, model: Model) -> dict[str, Any]:
    """The verdict, and settings in SI at which the student is `wrong`, `doubtful` or `right`.

    A doubtful one was not failed, but a level or a risk of extinction seemed beyond its margin.
    """
    names, tested = list(report.setting), [report, *[report.worst] * bool(report.worst)]
    found: dict[str, list[Any]] = {"wrong": [], "doubtful": [], "right": []}
    for own in filter(None, tested):
        found[_standing(own)].append([own.setting[name] for name in names])
    if report.searched is not None:
        points, is_suspect = (
            report.searched[names].to_numpy(),
            report.searched["suspect"].to_numpy(),
        )
        standing = next((kind for kind in ("wrong", "doubtful") if found[kind]), "right")
        found[standing] += points[is_suspect].tolist()
        # The search says nothing of a fault that it cannot see, such as one of response.
        nearest = [
            (abs(points - p) / np.ptp(points, axis=0)).sum(1).argmin() for p in found["wrong"]
        ]
        if is_suspect[nearest].all():
            found["right"] += points[~is_suspect].tolist()
    units = [model._unit(name) for name in names]
    settings = {
        kind: [[float(unit.to_si(x)) for unit, x in zip(units, p, strict=True)] for p in own]
        for kind, own in found.items()
    }
    return {"verdict": report.verdict, "finding": report._verdict, "parameters": names} | settings


def _standing(report: Fidelity) -> str:
    if report._own_verdict == "failed":
        return "wrong"
    rows = report.table[report.table.index.str.startswith(("abundance", "extinction"))]
    return "doubtful" if (rows["difference"].abs() > rows["margin"]).any() else "right"


def known_wrong(report: Mapping[str, Any] | None, batch: Batch, *kinds: str) -> np.ndarray:
    """For each world, whether its parameters lie near a setting of one of these kinds."""
    if not (report and (bad := [point for kind in kinds for point in report[kind]])):
        return np.zeros(batch.size, bool)
    good = [p for kind in ("doubtful", "right") if kind not in kinds for p in report[kind]]
    values = [batch.values.get(name) for name in report["parameters"]]
    known = [k for k, own in enumerate(values) if isinstance(own, np.ndarray)]
    if not (known and good):
        return np.ones(batch.size, bool)
    points, here = np.array(bad + good)[:, known], np.transpose([values[k] for k in known])
    widths = np.where(np.ptp(points, axis=0) > 0, np.ptp(points, axis=0), 1)
    gaps = cdist(here / widths, points / widths)
    return gaps[:, : len(bad)].min(axis=1) <= _CAUTION * gaps[:, len(bad) :].min(axis=1) + 1e-12
