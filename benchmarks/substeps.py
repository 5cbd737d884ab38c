"""What sub-steps cost, against the same model in discrete time at a step that is short enough."""

from __future__ import annotations

from collections.abc import Callable

from rounds import compare, in_turn, seconds

import supersim as ss
from supersim import fields, hybrid, management, organisms


def torus(side: int) -> ss.Grid:
    return ss.Grid((side, side), cell="100 m", boundary="periodic")


OUTBREAK = ss.Model(
    grid=torus(20),
    step="1 week",
    state=[ss.Species("deer", initial=800)],
    processes=[
        organisms.Disease("deer", transmission="0.6 /day", recovery="0.2 /day"),
        management.Change("deer.is_infected", to=1, fraction=0.02, when="start"),
        organisms.Walk("deer", diffusivity="10 km^2/year"),
    ],
)
HUNT = ss.Model(
    grid=torus(30),
    step="1 week",
    state=[ss.Species("hare", initial=900), ss.Species("lynx", initial=5)],
    processes=[
        organisms.Walk("hare", diffusivity="10 km^2/year"),
        organisms.Walk("lynx", diffusivity="100 km^2/year"),
        organisms.Hunt("lynx", "hare", search="1 ha/day", handling="1 day"),
    ],
)
HERD = ss.Model(
    grid=torus(100),
    step="1 year",
    state=[ss.Species("deer", initial=1000)],
    processes=[
        organisms.BirthDeath("deer", birth="0.5 /year", death="0.2 /year"),
        organisms.Crowding("deer", crowding="0.3 /year", capacity="10 /km^2"),
        organisms.Walk("deer", diffusivity="1 km^2/year"),
    ],
)
RESERVE = ss.Model(
    grid=ss.Grid((40, 40), cell="50 m", boundary=("reflecting", "absorbing")),
    step="1 year",
    state=[ss.Field("u", initial=0.5)],
    processes=[fields.Logistic("u", rate=4, capacity=1), fields.Diffusion("u", diffusivity=1)],
)
PASTURE = ss.Model(
    grid=torus(10),
    step="6 hour",
    state=[ss.Field("willow", unit="kg/ha", initial=200), ss.Species("hare", initial=50)],
    processes=[
        fields.Regrowth("willow", rate="0.5 /year", capacity="300 kg/ha"),
        organisms.Walk("hare", diffusivity="0.1 km^2/year"),
        hybrid.Graze("hare", "willow", appetite="0.3 kg/day", half_saturation="60 kg/ha"),
        organisms.BirthDeath("hare", birth="1.5 /year", death="1.5 /year"),
    ],
)
SPREAD = {"sweep": {"infection.transmission": [0.01, 0.02, 0.04, 0.08, 0.15, 0.3, 0.6]}}
#: The model, the step that one would choose by hand, the duration, and the run's options.
CASES = {
    "Disease and a walk, weekly": (OUTBREAK, "0.1 day", "10 week", {"replicates": 10}),
    "The same, swept over 60-fold transmission": (OUTBREAK, "0.1 day", "10 week", SPREAD),
    "A hunt and two walks, weekly": (HUNT, "0.1 day", "13 week", {"replicates": 10}),
    "Births, crowding and a walk, yearly": (HERD, "1 day", "3 year", {"replicates": 4}),
    "Growth and diffusion, yearly": (RESERVE, "1 week", "10 year", {}),
    "Grazing that needs none, 1 world": (PASTURE, "6 hour", "1 year", {}),
    "The same, 50 worlds": (PASTURE, "6 hour", "1 year", {"replicates": 50}),
}


def timer(model: ss.Model, duration: str, options: dict) -> Callable[[int], float]:
    def run(seed: int) -> None:
        ss.run(model, duration, every=duration, seed=seed, threads=1, progress=False, **options)

    run(0)
    return lambda seed: seconds(lambda: run(seed))


def main() -> None:
    for name, (model, step, duration, options) in CASES.items():
        pair = model, model.replace(step=step, discrete=True)
        ours, by_hand = in_turn(*(timer(one, duration, options) for one in pair))
        compare(f"{name}, against {step} by hand", ours, by_hand, "s", most=1.5)


if __name__ == "__main__":
    main()
