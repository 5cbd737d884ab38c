"""Fitted steps a second on one core, for 10,000 animals on the buffalo's maps."""

from __future__ import annotations

import statistics

from rounds import in_turn, judge, seconds

import supersim as ss

ANIMALS = 10_000


def rate(live: ss.Simulation, steps: int) -> float:
    return ANIMALS * steps / seconds(lambda: live.step(steps))


def main() -> None:
    tracks = ss.io.read_tracks(ss.io.dataset("buffalo_track", as_path=True), crs="EPSG:3112")
    maps = {name: ss.io.dataset(f"buffalo_{name}", as_path=True) for name in ("ndvi", "slope")}
    cases = {
        "Step selection": ({}, 100, 3e6),
        "Step selection with memory": ({"terms": ["...", "memory"]}, 2, 0),
        "Learned": ({"method": "learned", "progress": False}, 5, 1e5),
    }
    for name, (options, steps, least) in cases.items():
        fit = ss.movement.fit(tracks, maps, seed=1, **options)
        live = ss.Simulation(fit.model(number=ANIMALS), seed=1, threads=1)
        live.step(1)
        (rates,) = in_turn(lambda _, live=live, steps=steps: rate(live, steps))
        detail = f"rounds {min(rates):.3g} to {max(rates):.3g}"
        if least:
            judge(f"{name}, steps a second", statistics.median(rates), detail, least=least)
        else:
            print(f"{name}, steps a second: {statistics.median(rates):.3g} ({detail}).")


if __name__ == "__main__":
    main()
