"""Export lists whose names are imported when they are first used.

So a classical run loads no torch, and the command line starts at once. Scientific Python's
`lazy_loader` does the same, but only for a package's own modules, and `ss.brains` lists another's.
"""

import ast
import importlib
import sys
from pathlib import Path
from typing import Any


def export_lazily(module_name: str) -> None:
    """Give a module the names that it imports under `TYPE_CHECKING`, or in its stub if it has one.

    Those written `NAME as NAME` are for users, and make up its `__all__`. The others are for the
    rest of SuperSim.
    """
    module = sys.modules[module_name]
    path = Path(str(module.__file__))
    if (stub := path.with_suffix(".pyi")).exists():
        lines = ast.parse(stub.read_bytes()).body
    else:
        lines = next(n for n in ast.parse(path.read_bytes()).body if isinstance(n, ast.If)).body
    imports = [(line, a) for line in lines if isinstance(line, ast.ImportFrom) for a in line.names]
    places = {alias.name: "." * line.level + (line.module or "") for line, alias in imports}

    def load(name: str) -> Any:
        if name not in places:
            raise AttributeError(f"module {module_name!r} has no attribute {name!r}")
        is_module = places[name] == "."
        source = importlib.import_module(places[name] + name * is_module, module.__package__)
        setattr(module, name, value := source if is_module else getattr(source, name))
        return value

    public = sorted(alias.name for _, alias in imports if alias.asname)
    vars(module).update(__getattr__=load, __dir__=public.copy, __all__=public)
