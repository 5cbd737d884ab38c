"""What import-linter cannot check: export lists, circles between modules, and where things live."""

import ast
import graphlib
import importlib
import importlib.util
from collections import Counter
from pathlib import Path

import pytest

import supersim as ss

ROOT = Path(ss.__file__).parent
PATHS = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in ROOT.rglob("*.py")
}
TREES = {name: ast.parse(path.read_bytes()) for name, path in PATHS.items()}
EXPORT_LISTS = [
    name for name in PATHS if "\nexport_lazily(__name__)" in PATHS[name].read_text("utf-8")
]


def package(module):
    return f"{module}.".split(".")[1]


def imports(module, node, *, with_types):
    """Each module and name that is imported, also within functions."""
    if isinstance(node, ast.ImportFrom):
        folder = module if PATHS[module].stem == "__init__" else module.rpartition(".")[0]
        source = importlib.util.resolve_name("." * node.level + (node.module or ""), folder)
        yield from ((source, alias.name) for alias in node.names)
    elif isinstance(node, ast.Import):
        yield from ((alias.name, "") for alias in node.names)
    elif with_types or not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from imports(module, child, with_types=with_types)


def home(source, name):
    """The module that an import leads to, through any export lists."""
    if f"{source}.{name}" in PATHS:
        return f"{source}.{name}"
    if source in EXPORT_LISTS:
        tree = ast.parse((ROOT / "__init__.pyi").read_bytes()) if source == "supersim" else None
        for inner, listed in imports(source, tree or TREES[source], with_types=True):
            if listed == name:
                return home(inner, name)
    return source


def test_a_package_imports_only_what_the_others_list():
    private = [
        f"{module} imports {source}.{name}"
        for module, tree in TREES.items()
        for source, name in imports(module, tree, with_types=True)
        if source in PATHS and package(source) not in (package(module), "_exports", "_registry")
        if "._" in f"{source}.{name}"
    ]
    assert not private


@pytest.mark.parametrize("name", EXPORT_LISTS)
def test_every_listed_name_exists(name):
    module = importlib.import_module(name)
    listed = {n for _, n in imports(name, TREES[name], with_types=True)} | set(module.__all__)
    assert not [n for n in listed if not hasattr(module, n)]
    assert not hasattr(module, "unlisted")


def test_an_export_list_lends_its_names_to_no_other():
    assert ss.render.train is not ss.surrogates.train
    assert not hasattr(ss, "train")
    assert "built_in" not in dir(ss.scenarios) and "load" in dir(ss.scenarios)


def test_no_modules_import_each_other_even_within_functions():
    graph = {
        module: {home(s, n) for s, n in imports(module, tree, with_types=False) if s in PATHS}
        for module, tree in TREES.items()
    }
    assert "supersim.engine.rules._rule" in graph["supersim.organisms._hunt"]
    graphlib.TopologicalSorter(graph).prepare()


def test_no_folder_has_more_than_25_files():
    assert max(Counter(path.parent for path in PATHS.values()).values()) <= 25


def classes():
    for module, tree in TREES.items():
        yield from ((module, node) for node in ast.walk(tree) if isinstance(node, ast.ClassDef))


def test_every_network_is_defined_under_learned():
    bases = ((module, ast.unparse(base)) for module, node in classes() for base in node.bases)
    networks = {module for module, base in bases if base.startswith(("nn.", "torch.nn."))}
    assert {package(module) for module in networks} == {"learned"}


def test_a_class_name_has_one_meaning():
    counts = Counter(node.name for _, node in classes())
    assert not [name for name, count in counts.items() if count > 1]
