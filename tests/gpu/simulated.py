"""Run the cases in Numba's CUDA simulator, where the host may not touch the device's memory.

Within a step, every array of the device's with more than a few numbers for each world is locked,
except while a kernel or torch is at work. If NumPy reads one, the process dies of it.
"""

import ctypes
import faulthandler
import mmap
import os
import signal
import sys
import warnings
import weakref
from contextlib import contextmanager

os.environ["NUMBA_ENABLE_CUDASIM"] = "1"

import cases
import numpy as np
from catalogue import USES, world
from numba import cuda
from torch.utils._python_dispatch import TorchDispatchMode

import supersim as ss
from supersim.compiler._kernels import Kernel
from supersim.engine.backends._cuda import CudaBackend
from supersim.engine.loop._program import Program

FEW_BYTES = 128
protect = ctypes.CDLL(None).mprotect
blocks = weakref.WeakValueDictionary()
is_locked = False


def managed_array(size, dtype):
    pages = mmap.mmap(-1, size)
    pages.write(b"\xa5" * size)  # a GPU's memory does not come cleared
    array = np.frombuffer(pages, dtype)
    if size > FEW_BYTES:
        blocks[array.ctypes.data] = pages
    return array


def lock(wanted):
    global is_locked
    is_locked = wanted
    for address, pages in list(blocks.items()):
        protect(ctypes.c_void_p(address), ctypes.c_size_t(len(pages)), 0 if wanted else 3)


@contextmanager
def locked(wanted):
    before = is_locked
    lock(wanted)
    try:
        yield
    finally:
        lock(before)


class TorchMayTouch(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        with locked(False):
            return function(*args, **kwargs or {})


def launch(self, kernel, *arguments, real=CudaBackend.launch, **keywords):
    with locked(is_locked and not isinstance(kernel, Kernel)):
        real(self, kernel, *arguments, **keywords)


def step(self, batch, *arguments, real=Program._take):
    stays = all(
        getattr(p, "_has_gpu_form", True) or p.when == "start" for p in batch.model.processes
    )
    with locked(isinstance(batch.backend, CudaBackend) and stays), TorchMayTouch():
        real(self, batch, *arguments)


def to_numpy(self, values, real=CudaBackend.to_numpy):
    """A copy that the engine asks for by name, as `cpu()` would make one."""
    return real(self, values.clone())


def check_the_lock():
    """A child that reads the state from the host must die of it."""
    live = ss.Simulation(cases.small([]), device="cuda")
    if not (child := os.fork()):
        with locked(True):
            live.individuals("a")
        os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGSEGV


def main():
    cuda.managed_array, CudaBackend.launch, Program._take = managed_array, launch, step
    CudaBackend.to_numpy = to_numpy
    check_the_lock()
    faulthandler.enable()
    for name, make in cases.CASES.items():
        cases.check_against_the_cpu(make())
        print(name, flush=True)
    cases.check_errors_and_warnings()
    warnings.filterwarnings("ignore", "On a GPU")
    for use in USES if "--all" in sys.argv else ():
        cases.check_against_the_cpu(world(use), 2)
        print(use[-1].name, flush=True)


if __name__ == "__main__":
    main()
