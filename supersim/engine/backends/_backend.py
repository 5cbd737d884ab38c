"""The interface between a batch of worlds and the hardware that holds and advances it."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

# Bytes. A vector that lies across two lines of the cache takes longer to load and to store.
_CACHE_LINE, _ALIGNED_FROM = 64, 2048


class Backend:
    """One thread of a CPU. `ThreadedBackend` and `CudaBackend` override what differs.

    State is always held as NumPy arrays, whose addresses kernels are bound to. Between kernels,
    work on all rows or cells goes through `asarray`, so that it is done where the memory is.
    """

    #: Whether a pass has a slow thread for every few rows, so that none may walk them all.
    is_fine_grained = False
    #: Whether several threads of the host may advance batches on it at once.
    is_thread_safe = True
    #: The most rows that one thread should take side by side, in vector instructions.
    vector_lanes = 32
    #: The fewest rows of a rule that it shares among threads. Fewer are left to the driver.
    rows_to_share = 2**62
    #: NumPy or torch: the module whose functions take what `asarray` returns.
    xp: Any = np

    def zeros(self, shape: int | tuple[int, ...], dtype: Any = np.float64) -> np.ndarray:
        """Memory that kernels may write. To them, any other array is a constant."""
        return _aligned(np.zeros, shape, dtype)

    def empty(self, shape: int | tuple[int, ...], dtype: Any = np.float64) -> np.ndarray:
        """As `zeros`, with any values."""
        return _aligned(np.empty, shape, dtype)

    def launch(
        self, kernel: Callable[[int, int], int], rows: int, grain: int = 1, cost: int = 1
    ) -> None:
        """Call `kernel(first, last)` on ranges that cover the rows, perhaps all at once.

        Ranges begin at multiples of `grain`, and the same rows are always cut alike. One row is
        about as much work as `cost` rows of a rule.
        """
        kernel(0, rows)

    def threads_for(self, rows: int) -> int:
        """How many threads would share this many rows of a rule. With one, passes can be fused."""
        return 1

    def asarray(self, values: np.ndarray) -> Any:
        """The same memory, as an array of `xp`."""
        return values

    def to_numpy(self, values: Any) -> np.ndarray:
        """An array of `xp`, copied to the host if need be."""
        return values

    def wait(self) -> None:
        """Finish the work on arrays of `xp`, so that the host may read their memory."""

    def fill(self, array: np.ndarray, values: Any) -> None:
        """Set an array to a number, or to an array of `xp`, and wait."""
        array[...] = values

    def repeat_indices(self, counts: Any) -> Any:
        """Each index i, `counts[i]` times, for arrays of `xp`."""
        return np.repeat(np.arange(len(counts)), counts)

    def tensor(self, values: np.ndarray) -> Any:
        """The same memory, as a torch tensor."""
        import torch

        return torch.from_numpy(values)

    def network(self, module: Any) -> Any:
        """A torch module, or a copy of it, that can act on what `tensor` returns."""
        return module

    def torch_rng_state(self) -> Any:
        """Of every generator that torch may draw from for those tensors."""
        import torch

        return torch.get_rng_state()


def _aligned(make: Callable[..., np.ndarray], shape: Any, dtype: Any) -> np.ndarray:
    size = (math.prod(shape) if isinstance(shape, tuple) else shape) * np.dtype(dtype).itemsize
    if size < _ALIGNED_FROM:
        return make(shape, dtype)
    memory = make(size + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % _CACHE_LINE)


SERIAL = Backend()
