"""The GPU back end: compiled for CUDA, run in Numba's simulator, and run on any real GPU."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from gpu import cases

import supersim as ss

HERE = Path(__file__).parent
needs_numba_cuda = pytest.mark.skipif(
    not importlib.util.find_spec("numba_cuda"), reason="needs numba-cuda"
)
needs_a_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")


def script(*arguments):
    """In a process of its own, since it must pretend that there is a device."""
    environment = os.environ | {"PYTHONPATH": str(HERE.parent)}
    command = [sys.executable, *arguments]
    return subprocess.run(command, capture_output=True, text=True, cwd=HERE, env=environment)


@pytest.mark.ptx
@needs_numba_cuda
def test_every_built_in_kernel_compiles_to_ptx():
    done = script("to_ptx.py")
    assert done.returncode == 0, done.stderr[-3000:]
    kinds = """each_row each_cell enqueue list_prey serve_in_turn hunt_in_cells catch_in_reach
    add_up_by_cell _count_changes _plan _make_young _count _fill_bins _sort_bins _build_trees _by_id
    _diffuse _carry _sweep
    _add_blocks _keep_small_worlds around nearest rays_to_animals choose commit"""
    assert set(done.stdout.split()) >= set(kinds.split())


@pytest.mark.ptx
@needs_numba_cuda
def test_the_simulated_gpu_agrees_with_the_cpu_and_keeps_its_state_from_the_host():
    done = script("simulated.py")
    assert done.returncode == 0, done.stderr[-3000:]
    assert done.stdout.splitlines() == list(cases.CASES)


@needs_numba_cuda
@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_asking_for_a_gpu_where_there_is_none_is_a_clear_error():
    with pytest.raises(ss.ModelError, match=r"needs a GPU.*device='cpu'"):
        ss.run(cases.small([]), "1 day", device="cuda")


def test_an_unknown_device_is_refused():
    with pytest.raises(ss.ModelError, match=r"'cuda'.*'mps'"):
        ss.Simulation(cases.small([]), device="mps")


@pytest.mark.gpu
@needs_a_gpu
@pytest.mark.parametrize("name", cases.CASES)
def test_a_real_gpu_agrees_with_the_cpu(name):
    cases.check_against_the_cpu(cases.CASES[name]())


@pytest.mark.gpu
@needs_a_gpu
def test_a_real_gpu_reports_errors_and_runs_a_large_world():
    cases.check_errors_and_warnings()
    cases.check_against_the_cpu(ss.scenarios.load("wolf-sheep", size=700), 40)
