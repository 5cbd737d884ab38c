"""What the option `device` decides: the back end, and how many worlds go in a batch."""

import math
import warnings
from typing import Any

from supersim.core import ModelError, need_extra
from supersim.core.model import Model
from supersim.engine.backends._backend import SERIAL, Backend

# A CPU's chunk should stay in a core's cache, yet outweigh the Python around its kernels.
CHUNK_BYTES, _SMALLEST_CHUNK_BYTES, _GPU_CHUNK_BYTES = 4e6, 0.4e6, 2e9
_FEWEST_CHUNKS = 8  # that a small run is cut into, so that threads have work to share


def checked_device(device: Any) -> str:
    if device is None or str(device) == "cpu":
        return "cpu"
    if str(device) not in ("cuda", "cuda:0"):
        raise ModelError(
            f"device is 'cpu' or 'cuda', but got {device!r}. Among several GPUs, choose with "
            "CUDA_VISIBLE_DEVICES."
        )
    return "cuda"


def backend_for(device: str, model: Model, debug: bool) -> Backend:
    if device == "cpu":
        return SERIAL
    if debug:
        raise ModelError("debug=True runs plain Python, so it needs device='cpu'.")
    need_extra("cuda", "device='cuda'", "numba_cuda", otherwise="device='cpu' does not.")
    from supersim.engine.backends._cuda import CudaBackend

    backend = CudaBackend()
    acting = (p for p in model.processes if p.when != "start")
    if slow := [p.name for p in acting if not getattr(p, "_has_gpu_form", True)]:
        warnings.warn(
            f"On a GPU, {', '.join(slow)} must run on the CPU, so what is used there is copied "
            "to and fro each time.",
            stacklevel=4,
        )
    return backend


def chunk_size(device: str, worlds: int, world_bytes: float, cells: int) -> int:
    """It needs no back end, since the machine that plans a cluster's work may lack the device.

    It follows neither threads nor free memory: torch's last bits depend on a tensor's shape.
    """
    if device == "cuda":  # cells are numbered in 32 bits
        return int(max(1, min(worlds, _GPU_CHUNK_BYTES / world_bytes, 2**30 / cells)))
    total = worlds * world_bytes
    fewest = min(_FEWEST_CHUNKS, int(total / _SMALLEST_CHUNK_BYTES))
    return -(-worlds // max(math.ceil(total / CHUNK_BYTES), fewest))
