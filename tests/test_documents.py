"""The manual is true: its code and notebooks run, and its links and tables are current.

Running them is marked `manual`, and is `make test-docs`.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import urllib.request
from pathlib import Path

import nbformat
import pytest
from browser import listening
from nbclient import NotebookClient

import supersim as ss
from supersim._registry import built_in_names

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")), *ROOT.glob("[dn]*/README.md")]
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))


def named(path):
    return path.relative_to(ROOT).as_posix()


def fenced(page):
    return re.findall(r"(?ms)^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"))


def blocks(page, language):
    return [code for kind, code in fenced(page) if kind == language]


def run_line(line, command):
    """`command` runs a plain line of `supersim` in this process. With None, a shell runs it."""
    words = shlex.split(line, comments=True)
    if words[:1] == ["make"]:  # too long to run here, and one of them would run this
        made = re.findall(r"(?m)^make ([\w -]+)", (ROOT / ".ci/run").read_text())
        assert set(words[1:]) <= set(" ".join(made).split())
    elif words[:2] == ["supersim", "serve"]:
        with listening([*(w for w in words if w != "--show"), "--port", "{port}"]) as url:
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            assert b"<html" in direct.open(url).read()
    elif command and words[:1] == ["supersim"] and not re.search(r"[|&;<>$*]", line):
        status, printed = command(shlex.join(words[1:]))
        assert status == 0, printed
    elif words:
        subprocess.run(line, shell=True, check=True)


@pytest.mark.manual
@pytest.mark.parametrize("path", NOTEBOOKS[::-1], ids=named)  # the long ones first
def test_a_notebook_runs_and_draws(path, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, timeout=900, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("application/vnd.holoviews_exec.v0+json" in o.get("data", {}) for o in outputs)


@pytest.mark.manual
@pytest.mark.parametrize(
    "page", [p for p in PAGES if any(blocks(p, k) for k in ("python", "sh", "toml"))], ids=named
)
def test_the_code_on_a_page_runs(page, monkeypatch, command):
    """A TOML block begins with its name. It is written first, and is run last.

    Each of the README's commands starts a new process, as a user's would. Other pages' need not.
    """
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    shutil.copytree(ROOT / "datasets", "datasets")
    files = {re.match(r"# (\S+\.toml)", text)[1]: text for text in blocks(page, "toml")}
    for name, text in files.items():
        Path(name).write_text(text, encoding="utf-8")
    exec("\n".join(blocks(page, "python")), {"__name__": "__main__"})
    for line in "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines():
        run_line(line, None if page == PAGES[0] else command)
    for name in files:
        assert not ss.run(ss.scenarios.load(name), seed=1)["failed"].any()


def test_notebooks_are_numbered_and_listed_and_use_public_names():
    assert [int(path.name[:2]) for path in NOTEBOOKS] == list(range(1, len(NOTEBOOKS) + 1))
    index = (ROOT / "notebooks/README.md").read_text(encoding="utf-8")
    for path in NOTEBOOKS:
        assert f"({path.name})" in index
        cells = nbformat.read(path, as_version=4).cells
        code = "\n".join(cell.source for cell in cells if cell.cell_type == "code")
        assert not re.findall(r"\._\w+|import _\w+", code), path.name


@pytest.mark.parametrize("page", [*PAGES, *NOTEBOOKS], ids=named)
def test_links_lead_somewhere(page):
    for file, place in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if place:
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
            found = [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
            assert place in found or found.count(place.removesuffix("-1")) > 1


def test_every_block_of_code_is_of_a_kind_that_is_run():
    found = {(named(page), kind) for page in PAGES for kind, _ in fenced(page)}
    assert {pair for pair in found if pair[1] not in ("python", "sh", "toml", "text")} == set()


def test_the_readme_leads_to_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [page for page in ROOT.glob("docs/*.md") if f"({named(page)}" not in readme] == []


def test_the_table_of_boreal_gives_every_parameter_its_value_and_source():
    page = (ROOT / "docs/boreal.md").read_text(encoding="utf-8")
    for name, p in ss.scenarios.load("boreal").parameters.items():
        assert p.source or name.endswith(".initial") or isinstance(p.value, str)
        assert not p.source or f"| `{name}` | {p} | {p.doc} | {p.source} |" in page


def test_the_library_names_every_built_in_process_and_scenario():
    page = (ROOT / "docs/library.md").read_text(encoding="utf-8")
    names = [*(name.partition(".")[2] for name in built_in_names()), *ss.scenarios.names()]
    assert [name for name in names if f"`{name}`" not in page] == []
