"""A CUDA device: the memory of batches that live on it, and the launch of their kernels.

The memory is *managed*: one address serves kernels, torch and NumPy, and the driver moves a page to
whichever side touches it. So frames and views are built as on a CPU, and state stays on the device
for as long as only kernels and tensors use it.
"""

from __future__ import annotations

import copy
import os
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from types import SimpleNamespace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from numba import cuda
from numpy.lib.array_utils import byte_bounds

from supersim.compiler import Kernel
from supersim.core import ModelError
from supersim.engine.backends._backend import Backend

# Numba's simulator starts a Python thread for each of the device's, so it gets only a few.
_IS_SIMULATED = os.environ.get("NUMBA_ENABLE_CUDASIM", "0") != "0"
_THREADS, _MOST_BLOCKS = (3, 1) if _IS_SIMULATED else (128, 2**16)


class CudaBackend(Backend):
    is_fine_grained, is_thread_safe, vector_lanes, xp = True, False, 1, torch
    rows_to_share = 0
    _device = torch.device("cpu" if _IS_SIMULATED else "cuda")

    def __init__(self) -> None:
        if not (_IS_SIMULATED or torch.cuda.is_available()):
            cause = "finds no NVIDIA GPU" if torch.version.cuda else "is a build without CUDA"
            raise ModelError(
                f"device='cuda' needs a GPU, and torch here {cause}. Use device='cpu'."
            )
        if not cuda.is_available():
            raise ModelError(
                "torch sees a GPU, but Numba cannot use it. `python -m numba -s` says why. Mend "
                "that, or use device='cpu'."
            )
        if not (_IS_SIMULATED or cuda.get_current_device().CONCURRENT_MANAGED_ACCESS):
            raise ModelError(
                "This GPU cannot share its memory with the CPU while it works. That needs Linux, "
                "and not WSL. Use device='cpu'."
            )
        self._frames: WeakKeyDictionary[Kernel, Any] = WeakKeyDictionary()
        # A thread that raises simply stops, so those that finish are counted.
        self._finished, self._started = cuda.to_device(np.zeros(1, np.int64)), 0

    def zeros(self, shape: int | tuple[int, ...], dtype: Any = np.float64) -> np.ndarray:
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        block = _ManagedBlock(size, self._device)
        block.tensor.zero_()
        self.wait()
        return np.asarray(block)[:size].view(dtype).reshape(shape)

    def empty(self, shape: int | tuple[int, ...], dtype: Any = np.float64) -> np.ndarray:
        return self.zeros(shape, dtype)

    def threads_for(self, rows: int) -> int:
        return _THREADS * _MOST_BLOCKS

    def asarray(self, values: np.ndarray) -> torch.Tensor:
        """An array of the host's is copied."""
        if (block := _block_of(values)) is None:
            return torch.from_numpy(np.array(values)).to(self._device)
        empty = torch.from_numpy(np.empty(0, values.dtype)).to(self._device)
        offset = (values.ctypes.data - block.address) // values.itemsize if values.size else 0
        strides = [stride // values.itemsize for stride in values.strides]
        return empty.set_(block.tensor.untyped_storage(), offset, values.shape, strides)

    tensor = asarray

    def to_numpy(self, values: torch.Tensor) -> np.ndarray:
        return values.cpu().numpy()

    def wait(self) -> None:
        if self._device.type == "cuda":
            torch.cuda.synchronize()

    def fill(self, array: np.ndarray, values: Any) -> None:
        self.asarray(array)[...] = values
        self.wait()

    def repeat_indices(self, counts: torch.Tensor) -> torch.Tensor:
        return torch.repeat_interleave(counts)

    def network(self, module: torch.nn.Module) -> torch.nn.Module:
        return copy.deepcopy(module).to(self._device)

    def torch_rng_state(self) -> torch.Tensor:
        own = [torch.cuda.get_rng_state()] if self._device.type == "cuda" else []
        return torch.cat([torch.get_rng_state(), *own])

    def launch(
        self, kernel: Callable[[int, int], int], rows: int, grain: int = 1, cost: int = 1
    ) -> None:
        """With a thread for each `grain` of rows. What is no compiled kernel runs on the host."""
        if not (rows and isinstance(kernel, Kernel)):
            self.wait()
            kernel(0, rows)
            return
        if kernel not in self._frames:
            self._frames[kernel] = self._frame(kernel)
        blocks = min(_MOST_BLOCKS, -(-rows // (grain * _THREADS)))
        launch = launcher(kernel.function)[blocks, _THREADS]
        with warnings.catch_warnings(), suppress(*[Exception] * _IS_SIMULATED):
            warnings.filterwarnings("ignore", ".*Grid size")  # of a small world
            launch(self._frames[kernel][0], int(rows), grain, self._finished)
        expected = self._started + blocks * _THREADS
        self._started = int(self._finished.copy_to_host()[0])
        if self._started != expected:
            kernel(0, rows)  # the row that failed was not stored, so a CPU meets the same error
            raise RuntimeError("A kernel failed on the GPU. Run with device='cpu' to see why.")

    def _frame(self, kernel: Kernel) -> tuple[Any, list[np.ndarray]]:
        """An array of the host's is a constant, and is copied once."""
        copies = []

        def address(array: np.ndarray) -> int:
            if _block_of(array) is not None:
                return array.ctypes.data
            low, high = byte_bounds(array)
            copies.append(self.zeros(high - low, np.uint8))
            span = np.asarray(SimpleNamespace(__array_interface__=_interface(low, high - low)))
            self.asarray(copies[-1]).copy_(torch.from_numpy(span))
            return copies[-1].ctypes.data + array.ctypes.data - low

        return cuda.to_device(kernel.view.frame(address)), copies


@cache
def launcher(function: Any) -> Any:
    """A CUDA kernel from the source of a compiled function of (frame, first, last)."""
    if _IS_SIMULATED:  # which compiles nothing, so its threads call the CPU's machine code

        def body(frame: Any, first: int, last: int) -> int:
            return function(frame.copy_to_host(), first, last)

    else:
        body = cuda.jit(device=True)(function.py_func)

    def launch(frame: Any, rows: int, grain: int, finished: Any) -> None:
        for first in range(cuda.grid(1) * grain, rows, cuda.gridsize(1) * grain):
            body(frame, first, min(first + grain, rows))
        cuda.atomic.add(finished, 0, 1)

    return cuda.jit(launch)


class _ManagedBlock:
    """Managed bytes, which NumPy's views keep alive as their `base`."""

    def __init__(self, size: int, device: torch.device) -> None:
        size = max(8, -(-size // 8) * 8)
        raw = np.ndarray.view(cuda.managed_array(size, np.uint8), np.ndarray)
        self.address = raw.ctypes.data
        self.__array_interface__ = _interface(self.address, size)
        shared = SimpleNamespace(__cuda_array_interface__=self.__array_interface__, raw=raw)
        self.tensor = torch.as_tensor(raw if _IS_SIMULATED else shared, device=device)


def _interface(address: int, size: int) -> dict[str, Any]:
    return {"version": 3, "shape": (size,), "typestr": "|u1", "data": (address, False)}


def _block_of(array: Any) -> _ManagedBlock | None:
    while array is not None and not isinstance(array, _ManagedBlock):
        array = getattr(array, "base", None)
    return array
