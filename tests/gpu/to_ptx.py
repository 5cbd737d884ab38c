"""Compile for CUDA, with no GPU, the kernels that a GPU would launch, and print their names.

A GPU takes other passes than a CPU, so the worlds run on a stand-in that calls them one row at a
time. They hold every built-in process and scenario.
"""

import gc
import inspect
import types
import warnings

import cases
import numba.cuda.dispatcher
import numpy as np
import torch
from catalogue import USES, world
from numba import cuda, int64

import supersim as ss
from supersim.compiler._kernels import Kernel
from supersim.engine.backends import _cuda

launched = set()


class StandIn(_cuda.CudaBackend):
    _device = torch.device("cpu")
    zeros = staticmethod(np.zeros)

    def __init__(self):
        pass

    def asarray(self, array):
        return torch.from_numpy(array if array.flags.writeable else array.copy())

    tensor = asarray

    def launch(self, kernel, rows, grain=1, cost=1):
        if isinstance(kernel, Kernel):
            launched.add(kernel.function)
        for first in range(0, rows, grain):
            kernel(first, min(first + grain, rows))


def main():
    gc.set_threshold(100_000)
    _cuda.CudaBackend = StandIn
    warnings.filterwarnings("ignore", "On a GPU")
    models = [make() for make in cases.CASES.values()]
    models += [*map(world, USES), *map(ss.scenarios.load, ss.scenarios.names())]
    for model in models:
        live = ss.Simulation(model, seed=1, device="cuda")
        live.step(2) if model.step else live.advance("1 year")
        live.look()
    large = ss.scenarios.load("wolf-sheep", size=32).with_params({"sheep.initial": 2**15})
    ss.run(large, "1 day", seed=1, device="cuda")

    device = types.SimpleNamespace(compute_capability=(9, 0))
    numba.cuda.dispatcher.get_current_device = lambda: device
    signature = int64[::1], int64, int64, int64[::1]
    for function in launched:
        ptx, _ = cuda.compile_ptx(_cuda.launcher(function).py_func, signature, cc=(9, 0))
        assert ".target sm_90" in ptx and ".entry" in ptx
        print(inspect.getclosurevars(function.py_func).nonlocals["body"].__name__, flush=True)


if __name__ == "__main__":
    main()
