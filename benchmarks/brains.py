"""Time the shipped brains of `foraging`: each decision, whole steps, and training.

All is CPU time on one thread. The floor of a step is torch's forward pass alone, and that of
training is the policy's forward and backward passes.

Usage: python benchmarks/brains.py [ANIMALS]
"""

import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import torch

import supersim as ss

BLOCK = 2048  # animals in a pass of the network, as in a run
STEPS = 32  # so that each timing holds one sorting of the rows


def in_turns(jobs: dict, rounds: int, calls: int) -> dict[str, float]:
    """Median seconds for a call. They take turns, so that a busy spell slows all alike."""
    times = {name: [] for name in jobs}
    for _ in range(rounds):
        for name, job in jobs.items():
            start = time.process_time()
            for _ in range(calls):
                job()
            times[name].append((time.process_time() - start) / calls)
    return {name: float(np.median(found)) for name, found in times.items()}


class Deciding:
    """A network that carries its memory on, so that a planner runs only when it is due."""

    def __init__(self, network, senses, memory):
        self.network, self.senses, self.memory = network, senses, memory

    def __call__(self):
        self.memory = self.network(self.senses, self.memory)[1]


def exported(brain: ss.brains.Brain, int8: bool):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    with tempfile.TemporaryDirectory() as folder:
        brain.export(path := Path(folder, "brain.onnx"), int8=int8)
        session = onnxruntime.InferenceSession(path, options)
    return lambda senses, memory: session.run(None, {"senses": senses, "memory": memory})


def decisions() -> None:
    jobs = {}
    for name in ("teacher", "student"):
        jobs[name] = forward_pass(model := ss.scenarios.load("foraging", brain=name), BLOCK)
    brain, senses, memory = ss.brains.brain_of(model), jobs[name].senses, jobs[name].memory
    for kind, int8 in (("float", False), ("int8", True)):
        jobs[f"student, ONNX {kind}"] = Deciding(
            exported(brain, int8), senses.numpy(), memory.numpy()
        )
    with torch.inference_mode():
        found = in_turns(jobs, 9, 20)
    print("| Network, on one core | A decision | Share of the teacher's |")
    for name, seconds in found.items():
        print(f"| {name} | {seconds / BLOCK * 1e9:.0f} ns | {seconds / found['teacher']:.3f} |")


def forward_pass(model: ss.Model, animals: int) -> Deciding:
    brain = ss.brains.brain_of(model)
    network = brain.network
    senses = network.centre + network.spread * torch.randn(animals, len(brain.inputs))
    return Deciding(network, senses, torch.zeros(animals, network.memory))


def steps(animals: int) -> None:
    size, block, jobs = round(32 * (animals / 25) ** 0.5), min(animals, BLOCK), {}
    for name in ("rule", "teacher", "student"):
        model = ss.scenarios.load("foraging", brain=name, size=size)
        live = ss.Simulation(model.with_params({"forager.initial": animals}), seed=1, threads=1)
        live.step(40)  # until they have found the patches
        jobs[name] = partial(live.step, STEPS)
        if name != "rule":
            jobs[f"{name}'s network"] = partial(repeat, forward_pass(model, block), STEPS)
    found = in_turns(jobs, 5, 1)
    print(f"| {animals:,} foragers on {size:,}² cells | A step | Relative to the forward pass |")
    for name in ("rule", "teacher", "student"):
        floor = found.get(f"{name}'s network", np.nan) * animals / block
        ratio = "" if name == "rule" else f"{found[name] / floor:.2f}"
        print(f"| {name} | {found[name] / STEPS * 1e3:.3g} ms | {ratio} |")


@torch.inference_mode()
def repeat(job: Deciding, times: int) -> None:
    for _ in range(times):
        job()


def training() -> None:
    print("| Two episodes of PPO in 32 worlds | Seconds | Relative to the passes alone |")
    for name in ("teacher", "student"):
        model = ss.scenarios.load("foraging", brain=name)
        plan = {"episodes": 2, "duration": "96 min", "seed": 1, "progress": False}
        train = partial(ss.brains.reinforce, model, "intake", **plan)
        train(episodes=1, duration="2 min")  # which compiles
        found = in_turns({"all": train, "floor": partial(passes_of_training, model)}, 1, 1)
        print(f"| {name} | {found['all']:.2f} | {found['all'] / found['floor']:.2f} |")


def passes_of_training(model: ss.Model) -> None:
    """Each decision is made once, and then replayed in a quarter of the herd, with gradients."""
    acting, learning = forward_pass(model, 800), forward_pass(model, 200)
    repeat(acting, 2 * 96)
    network = learning.network.requires_grad_()
    for _ in range(2 * 96 // 24 * 4):
        memory, total = learning.memory, 0
        for _ in range(24):
            scores, memory = network(learning.senses, memory)
            total = total + scores.sum()
        total.backward()


if __name__ == "__main__":
    torch.set_num_threads(1)
    steps(25)
    steps(int(sys.argv[1]) if len(sys.argv) > 1 else 10_000)
    decisions()
    training()
