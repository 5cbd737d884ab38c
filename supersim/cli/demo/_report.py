"""The study's report. Every figure in it about the runs is computed from their dataset."""

from pathlib import Path

import xarray as xr

from supersim import io, scenarios
from supersim.cli.demo._figures import figures, world_area
from supersim.cli.demo._patterns import SPIN_UP, compare, headline, peak_delay, settled
from supersim.viz.plots import write_page

_SYMBOLS = {"hare.growth": "α", "hare.predation": "β", "lynx.mortality": "γ", "lynx.gain": "δ"}


def write_report(result: xr.Dataset, path: Path) -> None:
    fit = io.dataset("lotka_volterra_reference").set_index("parameter")
    fit["value"], fit["symbol"] = result["fit.value"].to_series(), _SYMBOLS
    fit["spread"] = result["fit.sd"].to_series()
    found, worlds = headline(result), settled(result)
    model = scenarios.load("boreal")
    write_page(
        path,
        Path(__file__).with_name("report.html"),
        figures(result),
        found=found,
        emerges=9 <= found["period"] <= 11 and found["lag"] > 0 and found["amplitude"] >= 4,
        needs_lynx=found["control"] < 2.5,
        patterns=compare(result),
        fit=list(fit.fillna({"symbol": ""}).itertuples()),
        parameters={name: p for name, p in model.parameters.items() if p.source},
        per_record=getattr(model.state["hare"], "per_record", 1),
        sizes=result.sizes,
        area=world_area(result),
        peak_hares=float(worlds["hare.total"].max("time").median()) / world_area(result) / 100,
        observed_delay=peak_delay(result["pelts.hare"].values, result["pelts.lynx"].values),
        delay=peak_delay(worlds["hare.total"].values, worlds["lynx.total"].values),
        spin_up=SPIN_UP,
        attrs=result.attrs,
    )
