"""Flocks, herds and schools."""

import math
from typing import Any

import numpy as np

from supersim import Model, Parameter, neighbours, offset
from supersim.extend import SYMMETRIC, AddedState, Levels, Mover, State, TimeScales
from supersim.extend.verbs import HEADING, advance, gaussian, heading_of, unit_vector


class Flock(Mover):
    """Fly at a constant speed, and turn to match, join and avoid those in sight.

    Each urge turns the heading at its own rate, and `wander` turns it at random. The length
    of SPECIES.heading.mean is the flock's order, from 0 to 1.
    """

    speed = Parameter("m/s", "speed of travel", low=0)
    sight = Parameter("m", "distance within which others are seen", above=0)
    spacing = Parameter("m", "distance within which others are avoided", value=0, low=0)
    alignment = Parameter("1/s", "turning toward the others' mean heading", low=0)
    cohesion = Parameter(
        "1/s", "turning toward their centre, when it is at the edge of sight", value=0, low=0
    )
    separation = Parameter("1/s", "turning away from one that touches", value=0, low=0)
    wander = Parameter("1/s", "rotational diffusion of the heading", value=0, low=0)

    def __init__(self, species: str, **keywords: Any) -> None:
        super().__init__(species, roles={"kin": species}, **keywords)

    @staticmethod
    def rule(me: Any, p: Any, world: Any) -> None:
        seen, pull = 0, p.cohesion / p.sight
        x, y, z, away_x, away_y, away_z = 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
        for row in neighbours(me, world.kin, p.sight):
            other, seen = world.kin[row], seen + 1
            dx, dy, dz = offset(me, other)
            x += p.alignment * other.heading[0] + pull * dx
            y += p.alignment * other.heading[1] + pull * dy
            z += p.alignment * other.heading[2] + pull * dz
            squared = dx * dx + dy * dy + dz * dz
            if 0 < squared < p.spacing**2:
                push = p.separation * (1 / math.sqrt(squared) - 1 / p.spacing)
                away_x, away_y, away_z = away_x - push * dx, away_y - push * dy, away_z - push * dz
        way, noise, sd = heading_of(me), gaussian(me), math.sqrt(2 * p.wander * world.dt)
        each = 1 / max(seen, 1)
        turned = unit_vector(
            way[0] + (x * each + away_x) * world.dt + sd * noise[0],
            way[1] + (y * each + away_y) * world.dt + sd * noise[1],
            way[2] + (z * each + away_z) * world.dt + sd * noise[2],
        )
        advance(me, turned, p.speed * world.dt)

    def declare_state(self, state: State) -> AddedState:
        return AddedState(traits=HEADING)

    def declare_motion(self, levels: Levels) -> TimeScales:
        speed, urges = levels.size(self, "speed"), ("alignment", "cohesion", "wander")
        turning = sum(levels.size(self, urge) for urge in urges)
        passing = speed / levels.parameter(self, "sight", "least")
        spacing, push = levels.parameter(self, "spacing", "mean"), levels.size(self, "separation")
        # Separation acts at half its greatest rate on average, and only while two are close.
        avoiding = np.where(spacing * push > 0, np.maximum(push / 2, speed / spacing), 0)
        fastest = np.maximum(np.maximum(turning, passing), avoiding)
        return TimeScales(turning, speed=speed, alone=fastest / SYMMETRIC)

    def needs_own_substeps(self, model: Model) -> bool:
        return True
