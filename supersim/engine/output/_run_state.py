"""The one form in which a run is kept, by `Simulation.save`, a checkpoint and a cluster's store.

It is a JSON header with a checksum, and the arrays of each unfinished batch in a NumPy .npz file.
"""

import json
import os
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from supersim.core import ModelError, check_format, version
from supersim.core.files import replacing
from supersim.engine.output._identity import difference
from supersim.engine.output._stores import Chunk
from supersim.engine.output._version_1 import upgraded

FORMAT_VERSION = 2
_UNREADABLE = (
    zipfile.BadZipFile,
    EOFError,
    FileNotFoundError,
    NotImplementedError,
    TypeError,
    ValueError,
)


@dataclass
class SavedRun:
    """One model's worlds."""

    #: What must be the same for them to go on.
    identity: dict[str, str]
    chunks: list[Chunk]
    #: What only one kind of holder needs, such as the times of a checkpoint's records.
    details: dict[str, Any]


@dataclass
class RunState:
    seed: int
    #: By variant. A lone model's name is "".
    runs: dict[str, SavedRun]
    version: str = field(default_factory=version)

    def to_json(self) -> str:
        runs = {}
        for name, run in self.runs.items():
            chunks = [asdict(c) | {"worlds": [c.worlds.start, c.worlds.stop]} for c in run.chunks]
            runs[name] = {"identity": run.identity, "chunks": chunks} | run.details
        body = {"version": self.version, "seed": self.seed, "runs": runs}
        return json.dumps({"format_version": FORMAT_VERSION, "crc32": _checksum(body)} | body)


@dataclass(frozen=True)
class StateFile:
    """Where a header is kept, with the words in which its holder is refused."""

    path: Path
    #: Such as "The checkpoint herd.saved".
    holder: str
    if_different: str
    if_damaged: str

    def write(self, state: RunState) -> None:
        with replacing(self.path) as draft:
            draft.write_text(state.to_json(), encoding="utf-8")

    def read(self, text: str | None = None) -> RunState:
        """From the file, or from the `text` that was found within it."""
        try:
            body = json.loads(self.path.read_bytes() if text is None else text)
            check_format(form := body.pop("format_version"), FORMAT_VERSION, self.path)
            if form == 1 and "runs" not in body:
                body = upgraded(body)
            elif body.pop("crc32") != _checksum(body):
                raise self.damaged()
            runs = {}
            for name, run in body["runs"].items():
                chunks = [Chunk(range(*c.pop("worlds")), **c) for c in run.pop("chunks")]
                runs[name] = SavedRun(run.pop("identity"), chunks, run)
            return RunState(body["seed"], runs, body["version"])
        except ModelError:
            raise
        except (AttributeError, FileNotFoundError, LookupError, TypeError, ValueError):
            raise self.damaged() from None

    def read_arrays(self, path: Path) -> dict[str, np.ndarray]:
        try:
            with path.open("rb") as file, np.load(file, allow_pickle=False) as saved:
                return dict(saved)
        except _UNREADABLE:
            raise self.damaged(path) from None

    def check(self, saved: SavedRun, identity: Mapping[str, str]) -> None:
        if found := difference(saved.identity, identity):
            raise self.different(found)

    def different(self, part: str) -> ModelError:
        return ModelError(
            f"{self.holder} is of another model or run, which differs in {part}. It is left as it "
            f"was. {self.if_different}"
        )

    def damaged(self, path: Path | None = None) -> ModelError:
        return ModelError(
            f"{self.holder} is damaged: {path or self.path} is missing, cut short or changed. It "
            f"is left as it was. {self.if_damaged}"
        )


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    with path.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)
        file.flush()
        os.fsync(file.fileno())


def _checksum(body: Mapping[str, Any]) -> int:
    return zlib.crc32(json.dumps(body).encode())
