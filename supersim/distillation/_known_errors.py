"""The summary of a fidelity report that a student's card keeps."""

from __future__ import annotations

from typing import Any

import numpy as np

from supersim.core.model._model import Model
from supersim.inference.comparison._fidelity_report import Fidelity


def summary_of(report: Fidelity, model: Model) -> dict[str, Any]:
    """The verdict, and settings in SI at which the student is `wrong`, `doubtful` or `right`.

    A doubtful one was not failed, but a level or a risk of extinction seemed beyond its margin.
    """
    names, tested = list(report.setting), [report, *[report.worst] * bool(report.worst)]
    found: dict[str, list[Any]] = {"wrong": [], "doubtful": [], "right": []}
    for own in filter(None, tested):
        found[_standing(own)].append([own.setting[name] for name in names])
    if report.searched is not None:
        points = report.searched[names].to_numpy()
        is_suspect = report.searched["suspect"].to_numpy()
        standing = next((kind for kind in ("wrong", "doubtful") if found[kind]), "right")
        found[standing] += points[is_suspect].tolist()
        # The search says nothing of a fault that it cannot see, such as one of response.
        widths = np.ptp(points, axis=0)
        nearest = [(abs(points - p) / widths).sum(1).argmin() for p in found["wrong"]]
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
