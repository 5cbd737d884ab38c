"""What the package needs is declared, in pyproject.toml and in environment.yml."""

import ast
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
EXTRAS = PROJECT["optional-dependencies"]


def versions(requirements):
    return {canonicalize_name(r.name): r.specifier for r in map(Requirement, requirements)}


def test_the_conda_environment_lists_what_the_package_and_its_notebooks_need():
    *conda, last = yaml.safe_load((ROOT / "environment.yml").read_text())["dependencies"]
    in_conda = {"dask-core": "dask", "geopandas-base": "geopandas", "python-tzdata": "tzdata"}
    listed = [line for line in [*conda, *last["pip"]] if not line.startswith(("-", "python="))]
    found = {in_conda.get(name, name): wanted for name, wanted in versions(listed).items()}
    assert found == versions([*PROJECT["dependencies"], *EXTRAS["notebooks"], "pip"])


def test_every_library_that_the_package_imports_is_declared():
    imported = set()
    for path in ROOT.glob("supersim/**/*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                imported |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module)
    libraries = {name.partition(".")[0] for name in imported} - sys.stdlib_module_names
    for_users = (r for extra in EXTRAS.keys() - {"test", "lint", "bench"} for r in EXTRAS[extra])
    declared = {*versions([*PROJECT["dependencies"], *for_users]), "supersim"}
    providers = metadata.packages_distributions()
    for library in libraries:
        assert declared & {canonicalize_name(n) for n in providers.get(library, [library])}, library


def test_the_wheel_holds_every_dataset_but_those_under_the_gpl():
    tools = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["tool"]
    included = tools["hatch"]["build"]["targets"]["wheel"]["force-include"]
    free = {path.name for path in (ROOT / "datasets").iterdir()} - {"blowflies.csv", "GPL-3"}
    assert included == {f"datasets/{name}": f"supersim/datasets/{name}" for name in free}
