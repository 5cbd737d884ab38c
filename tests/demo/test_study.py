import re

import pytest
import xarray as xr
from pytest import approx

import supersim as ss
from supersim.cli.demo._report import write_report
from supersim.cli.demo._study import run_study


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    run_study(folder, seed=3, threads=1, worlds=3, controls=1, years=40)
    return folder


def test_the_fit_lies_within_a_quarter_sd_of_the_reference(out):
    found = xr.load_dataset(out / "results.nc")["fit.value"]
    for name, mean, sd in ss.io.dataset("lotka_volterra_reference").itertuples(index=False):
        assert found.sel(parameter=name).item() == approx(mean, abs=sd / 4)


def test_the_report_needs_no_network_and_holds_its_plots(out):
    page = (out / "report.html").read_text(encoding="utf-8")
    text = re.sub(r"(?s)<script.*?>.*?</script>", "", page)
    assert not re.search(r"<script[^>]* src=\"[\w/]", page) and "http" not in text
    assert text.count("data-root-id") >= text.count("<figure") >= 8
    assert "3 of 3 worlds" in text and "never tuned to" in text and "nan" not in text.split()


def test_the_verdict_follows_the_runs(out, tmp_path):
    result = xr.load_dataset(out / "results.nc")
    result["hare.total"] **= 0.2
    result["control.hare.total"] **= 10
    write_report(result, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "Not in this run" in page and "may cycle alone" in page
