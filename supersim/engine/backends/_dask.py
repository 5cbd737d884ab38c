"""Work on the workers of a Dask scheduler."""

from __future__ import annotations

import sys
import sysconfig
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from supersim.core import ModelError, need_extra, version

T = TypeVar("T")
_TIMEOUT = 10  # seconds to reach a scheduler
_captured = threading.local()


class Cluster:
    def __init__(self, client: Any) -> None:
        self._client = client

    def each(self, job: Callable[[T], Any], items: Sequence[T]) -> Iterator[tuple[int, Any]]:
        """Each item's number with `job(item)`, as they finish. A dead worker's are redone."""
        from distributed import KilledWorker, as_completed

        client = self._client
        # Sent once, as a task, because the scheduler can redo a task but not scattered data.
        payload = client.submit(bytes, _pickled(job), pure=False)
        futures = [client.submit(_work, payload, version(), [item], pure=False) for item in items]
        numbers = {future.key: number for number, future in enumerate(futures)}
        try:
            for future in as_completed(futures, loop=client.loop):
                found, warned = future.result()
                future.release()
                for text, kind in warned:
                    warnings.warn(text, kind, stacklevel=1)
                yield numbers[future.key], found
        except KilledWorker:
            raise ModelError(
                "The same worlds killed several workers, which usually means too little memory. "
                "Give each worker more, or record less. The workers' logs may say more."
            ) from None
        except CancelledError as error:
            raise ModelError(
                f"The scheduler was lost, or the work was cancelled there: {error}"
            ) from None
        finally:
            if client.status == "running":
                client.cancel([payload, *futures])


@contextmanager
def connected(scheduler: Any) -> Iterator[Cluster | None]:
    """To a scheduler's address, or through a client, which stays open. None is no cluster."""
    if scheduler is None:
        yield None
        return
    need_extra("cluster", "A scheduler", "distributed")
    from distributed import Client

    with ExitStack() as stack:
        client = scheduler
        if not isinstance(client, Client):
            address = getattr(scheduler, "scheduler_address", scheduler)
            if not isinstance(address, str) or not address.strip():
                raise ModelError(
                    "scheduler is an address such as 'tcp://10.0.0.1:8786', or a Dask client or "
                    f"cluster, but got {scheduler!r:.60}."
                )
            try:
                client = Client(address, timeout=_TIMEOUT, set_as_default=False)
                stack.enter_context(client)
            except (OSError, ValueError) as error:
                raise ModelError(
                    f"No Dask scheduler answers at {address!r} ({error}). Start one with "
                    "`dask scheduler`, which prints its address."
                ) from None
        if client.status != "running":
            raise ModelError("This Dask client is closed. Make a new one.")
        if not client.nthreads():
            warnings.warn("The scheduler has no workers yet, so this waits for some.", stacklevel=4)
        yield Cluster(client)


def check_visible(store: Path) -> None:
    """On a worker: refuse a store that its machine cannot see."""
    if not (store / ".zgroup").exists():
        raise ModelError(
            f"A worker cannot see {store}. Write to a folder that every machine shares, under the "
            "same name."
        )


def _pickled(job: Any) -> bytes:
    """With the code of the user's own modules, which a worker may not be able to import."""
    import cloudpickle

    installed = [Path(path) for path in {*sysconfig.get_paths().values(), sys.base_prefix}]

    def is_own(name: str, module: Any) -> bool:
        file = vars(module).get("__file__") if hasattr(module, "__dict__") else None
        if not file or not file.endswith(".py") or name.partition(".")[0] == "supersim":
            return False
        is_installed = "-packages" in file or any(map(Path(file).is_relative_to, installed))
        return not is_installed and module.__name__ == name

    known = cloudpickle.list_registry_pickle_by_value()
    own = [m for name, m in list(sys.modules.items()) if name not in known and is_own(name, m)]
    for module in own:
        cloudpickle.register_pickle_by_value(module)
    try:
        return cloudpickle.dumps(job)
    except Exception as error:  # whatever an object's own __reduce__ raises
        raise ModelError(
            f"The model cannot be sent to the workers: {error}. A process of your own may hold "
            "numbers, arrays and functions, but no open file, lock or connection."
        ) from None
    finally:
        for module in own:
            cloudpickle.unregister_pickle_by_value(module)


def _work(payload: bytes, wanted: str, items: list[Any]) -> tuple[Any, list[Any]]:
    """On a worker. It returns what it was warned of, for the user to see."""
    import cloudpickle

    if version() != wanted:
        raise ModelError(f"A worker has SuperSim {version()}, and not {wanted}. Install the same.")
    _capture_warnings()
    _captured.warned = warned = list[Any]()
    try:
        return cloudpickle.loads(payload)(*items), warned
    finally:
        del _captured.warned


@cache
def _capture_warnings() -> None:
    """`catch_warnings` would not do, since a worker has several threads."""
    show = warnings.showwarning

    def note(message: Any, category: type[Warning], *where: Any, **more: Any) -> None:
        if hasattr(_captured, "warned") and category in (UserWarning, RuntimeWarning):
            _captured.warned.append((str(message), category))
        else:
            show(message, category, *where, **more)

    warnings.showwarning = note
