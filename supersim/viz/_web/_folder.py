"""A `Graph` as a folder of static files.

A page that is opened from a disk may fetch nothing, but may load scripts. So whatever is binary
goes into a script, gzipped and in base64.
"""

import base64
import gzip
import json
import tarfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from supersim.core.files import FileKind, marked_by, reserved, writing
from supersim.learned.export import Graph

_HERE = Path(__file__).parent
#: In the first line of each file, so that a file of the user's is never taken for an old export.
_MARK = "Part of a page that SuperSim exported."
FILES = ("runtime.js", "LICENSES.txt", "world.js", "page.js", "index.html")
_PART = FileKind("from an earlier export", (), marked_by(_MARK.encode(), first=200))


@contextmanager
def reserved_page(folder: Path, overwrite: bool) -> Iterator[None]:
    with ExitStack() as held:
        for name in FILES:
            held.enter_context(reserved(folder / name, _PART, overwrite))
        yield


def write(graph: Graph, title: str, summary: str, folder: Path) -> None:
    """Only world.js depends on the model, so a page is never half one model and half another."""
    texts = _runtime() | {"world.js": _script("WORLD", _world(graph, title, summary))}
    texts |= {name: (_HERE / name).read_text(encoding="utf-8") for name in FILES[-2:]}
    with ExitStack() as stack:  # nothing is replaced until all are written, and index.html last
        for name in reversed(FILES):
            draft = stack.enter_context(writing(folder / name, _PART))
            draft.write_text(texts[name], encoding="utf-8", newline="\n")


def _runtime() -> dict[str, str]:
    with tarfile.open(_HERE / "onnxruntime-web.tar.xz") as archive:
        parts = {m.name: file.read() for m in archive if (file := archive.extractfile(m))}
    binary = {kind: _packed(parts[f"ort-wasm-simd-threaded.{kind}"]) for kind in ("mjs", "wasm")}
    # A browser's debugger would ask for the source map.
    library = parts["ort.wasm.min.js"].decode().partition("//# sourceMappingURL")[0]
    notices = (parts[name].decode() for name in ("LICENSE", "ThirdPartyNotices.txt"))
    return {
        "runtime.js": _script("RUNTIME", binary) + library,
        "LICENSES.txt": "\n\n".join([f"{_MARK} runtime.js is onnxruntime-web:", *notices]),
    }


def _world(graph: Graph, title: str, summary: str) -> dict[str, Any]:
    plain = "hint", "about", "pace", "input", "buttons", "is_smooth"
    return {name: getattr(graph, name) for name in plain} | {
        "title": title,
        "summary": summary,
        "counters": list(graph.counters),
        "legend": list(graph.legend.items()),
        "noise": dict(graph.noise),
        "state": {name: _tensor(values) for name, values in graph.state.items()},
        "step": _packed(graph.step.SerializeToString()),
        "draw": None if graph.draw is None else _packed(graph.draw.SerializeToString()),
    }


def _tensor(values: np.ndarray) -> dict[str, Any]:
    return {"type": values.dtype.name, "shape": values.shape, "data": _packed(values.tobytes())}


def _packed(data: bytes) -> str:
    return base64.b64encode(gzip.compress(data, 6, mtime=0)).decode()


def _script(name: str, data: Mapping[str, Any]) -> str:
    return f"// {_MARK}\nconst {name} = {json.dumps(data)};\n"
