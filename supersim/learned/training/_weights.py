"""Tensors and a JSON card in a safetensors file, with a checksum of both. Nothing is unpickled.

Importing this module loads no torch.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import safetensors

from supersim.core._errors import ModelError, check_format
from supersim.core.files._overwriting import FileKind
from supersim.core.units._tons import with_short_tons

if TYPE_CHECKING:
    from torch import Tensor

FORMAT_VERSION = 1
_MOST_BYTES = 2e9


def packed(tensors: Mapping[str, Tensor], card: Mapping[str, Any]) -> bytes:
    import torch
    from safetensors.torch import save

    # Copies, since tied weights share their memory.
    layout = torch.contiguous_format
    own = {n: t.detach().cpu().clone(memory_format=layout) for n, t in tensors.items()}
    card = json.loads(json.dumps({**card, "format_version": FORMAT_VERSION}))
    text = json.dumps(card | {"sha256": _checksum(own, card)})
    return save(own, {"card": text})


def unpacked(data: bytes, name: object, kind: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The tensors and the card, which must be that of a `kind`. Errors call the data `name`."""
    from safetensors.torch import load

    try:
        tensors = load(data)
        header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
        card = json.loads(header["__metadata__"]["card"])
        version, checksum = card["format_version"], card.pop("sha256")
    except (safetensors.SafetensorError, LookupError, TypeError, ValueError, RuntimeError):
        raise ModelError(f"{name} is damaged, or is not a file of SuperSim's weights.") from None
    check_format(version, FORMAT_VERSION, name)
    if checksum != _checksum(tensors, card):
        raise ModelError(f"{name} is damaged: its weights or its card differ from its checksum.")
    if card.get("kind") != kind:
        raise ModelError(f"{name} holds a {card.get('kind')}, and not a {kind}.")
    del card["format_version"]
    return tensors, with_short_tons(card)


def file_kind(holds: str) -> FileKind:
    return FileKind(f"an earlier {holds}", (".safetensors",), lambda path: held_in(path) == holds)


def held_in(path: Path) -> str:
    """The `kind` on a file's card."""
    with safetensors.safe_open(path, "pt") as file:
        return json.loads(file.metadata()["card"])["kind"]


def read_file(path: str | Path) -> bytes:
    if not isinstance(path, str | Path) or not Path(path).expanduser().is_file():
        raise ModelError(f"There is no file {path}.")
    path = Path(path).expanduser()
    if path.stat().st_size > _MOST_BYTES:
        raise ModelError(f"{path} is over 2 GB, which is too large for a file of weights.")
    return path.read_bytes()


def _checksum(tensors: Mapping[str, Tensor], card: Mapping[str, Any]) -> str:
    import torch

    hasher = hashlib.sha256(json.dumps(card, sort_keys=True).encode())
    for name, tensor in sorted(tensors.items()):
        hasher.update(f"{name}|{tensor.dtype}|{list(tensor.shape)}".encode())
        hasher.update(tensor.reshape(-1).view(torch.uint8).numpy().tobytes())
    return hasher.hexdigest()
