"""The base classes of all that holds trained weights, and the one format of their files.

That is safetensors, with a JSON card and a checksum of both. Nothing is unpickled.
Importing this module loads no torch.
"""

from __future__ import annotations

import copy
import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeVar

import safetensors

from supersim import ModelError
from supersim.core import check_format
from supersim.core.files import FileKind, writing
from supersim.core.units import with_short_tons

if TYPE_CHECKING:
    from torch import Tensor, nn

FORMAT_VERSION = 1
_MOST_BYTES = 2e9
Network = TypeVar("Network", bound="nn.Module")


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch's global generator, and restore its state afterwards."""
    import torch

    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        yield


class Trained:
    """Weights and a card that never change. A subclass has `card`, `_tensors` and `_restored`."""

    #: The `kind` on its card, by which a file of anything else is refused.
    _holds: ClassVar[str]
    #: The file that it was loaded from.
    _file: Path | None = None

    @property
    def card(self) -> dict[str, Any]:
        raise NotImplementedError

    @property
    def _tensors(self) -> Mapping[str, Tensor]:
        raise NotImplementedError

    @classmethod
    def _restored(cls, tensors: Mapping[str, Tensor], card: dict[str, Any], name: object) -> Self:
        """Build one from a file's contents. `_read` reports any error from a faulty card."""
        raise NotImplementedError

    @property
    def _history(self) -> Any:
        """The dict, within its card, that says how it was trained."""
        raise NotImplementedError

    def _add_report(self, report: Mapping[str, Any]) -> None:
        """Put the fidelity report on a new student's card, before anything else refers to it."""
        self._history["report"] = report
        vars(self).pop("_as_bytes", None)

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write its weights and its card, as one .safetensors file.

        Args:
            overwrite: Whether to replace a file that does not hold weights of the same kind.
        """
        with writing(path, file_kind(self._holds), overwrite) as draft:
            draft.write_bytes(self._as_bytes)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Open what `save` wrote. A damaged file is refused, and nothing in one is run."""
        loaded = cls._read(read_file(path), path)
        vars(loaded)["_file"] = Path(path).expanduser().absolute()
        return loaded

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    @cached_property
    def _as_bytes(self) -> bytes:
        return packed(self._tensors, self.card | {"kind": self._holds})

    @property
    def _digest(self) -> str:
        return hashlib.sha256(self._as_bytes).hexdigest()

    @classmethod
    def _read(cls, data: bytes, name: object, restore: Any = None) -> Self:
        """`restore` takes the place of `_restored`."""
        import torch

        tensors, card = unpacked(data, name, cls._holds)
        for key in (key for key, values in tensors.items() if not values.isfinite().all()):
            raise ModelError(f"{name} is damaged: its {key} is not finite.")
        try:
            with torch.random.fork_rng([]):
                return (restore or cls._restored)(tensors, card, name)
        except ModelError:
            raise
        except (LookupError, TypeError, AttributeError, ValueError, RuntimeError) as error:
            raise ModelError(f"{name} has a card that cannot be read: {error!r:.200}.") from None

    @classmethod
    def _argument(cls, given: Any, process: str, keyword: str, name: str) -> Self:
        """A process's argument: an instance, a file, or bytes from a stored model."""
        is_named = isinstance(given, str) and given.endswith(".safetensors")
        if isinstance(given, Path) or (is_named and Path(given).expanduser().is_file()):
            return cls.load(given)
        if isinstance(given, bytes):
            return cls._read(given, name)
        if not isinstance(given, cls):
            fault = f"there is no file {given}" if is_named else f"got {given!r:.60}"
            raise ModelError(
                f"{process} needs a {cls._holds}, or its .safetensors file, but {fault}. In a "
                f'scenario file, write {keyword} = {{file = "NAME.safetensors"}}.'
            )
        return given


class TrainedNetwork(Trained, Generic[Network]):
    """One torch module, whose card tells how to build it. A subclass has `_blank`."""

    #: The function that trains one.
    _made_by: ClassVar[str]
    _network: Network
    _about: dict[str, Any]

    def __init__(self) -> None:
        name = type(self).__name__
        raise ModelError(f"Make a {name} with {self._made_by}, or open one with {name}.load.")

    @classmethod
    def _blank(cls, card: Mapping[str, Any]) -> Network:
        """The network that a card describes, before any training."""
        raise NotImplementedError

    @property
    def card(self) -> dict[str, Any]:
        return copy.deepcopy(self._about)

    @classmethod
    def _of(cls, network: Network, about: Mapping[str, Any]) -> Self:
        """The network is not copied."""
        made = cls.__new__(cls)
        made._network, made._about = network, json.loads(json.dumps({**about, "kind": cls._holds}))
        return made

    def _with(self, **notes: Any) -> Self:
        return self._of(self._network, self._about | notes)

    @property
    def _history(self) -> Any:
        return self._about

    @property
    def _size(self) -> int:
        return sum(weights.numel() for weights in self._network.parameters())

    @property
    def _tensors(self) -> Mapping[str, Tensor]:
        return self._network.state_dict()

    @classmethod
    def _restored(cls, tensors: Mapping[str, Tensor], card: dict[str, Any], name: object) -> Self:
        (network := cls._blank(card)).load_state_dict(tensors)
        return cls._of(network, card)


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
