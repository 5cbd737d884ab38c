"""Models of cells on a torus. The same models are in lattices.c."""

import numpy as np

import supersim as ss


def spots(n):
    """Gray and Scott's two reacting fields, by Euler's method."""

    @ss.rates(feed="0.035 /day", loss="0.095 /day", contact="1 /day")
    def react(du, u, p):
        made = p.contact * u.u * u.v * u.v
        du.u += p.feed * (1 - u.u) - made
        du.v += made - p.loss * u.v

    seeded = np.outer(np.arange(n) % 32 < 8, np.arange(n) % 32 < 8)
    model = ss.Model(
        grid=ss.Grid((n, n), cell="1 m", boundary="periodic"),
        step="1 day",
        solver=ss.Solver(substeps=1, method="euler"),
        state=[ss.Field("u", initial=1 - 0.5 * seeded), ss.Field("v", initial=0.25 * seeded)],
        processes=[
            react,
            ss.fields.Diffusion("u", diffusivity="0.16 m^2/day"),
            ss.fields.Diffusion("v", diffusivity="0.08 m^2/day"),
        ],
    )
    return model, "v.mean", False


def hills(n):
    """A map between -1 and 1, which repeats every 20 cells."""
    wave = np.sin(np.arange(n) * np.pi / 10)
    return np.outer(wave, wave)


def spread(n):
    """A population in good and bad habitat, which exchanges migrants with four neighbours."""

    @ss.rule("cells", migration=0.1, crowding=0.2)
    def grow(me, p, world):
        around = (
            world.n[ss.beside(me, 1, 0)]
            + world.n[ss.beside(me, -1, 0)]
            + world.n[ss.beside(me, 0, 1)]
            + world.n[ss.beside(me, 0, -1)]
        )
        me.n += me.n * (me.growth - p.crowding * me.n) + p.migration * (around - 4 * me.n)

    model = ss.Model(
        grid=ss.Grid((n, n), boundary="periodic"),
        step="1 day",
        state=[ss.Field("n", initial=0.5), ss.Field("growth", initial=0.2 * hills(n), low=None)],
        processes=[grow],
    )
    return model, "n.mean", False


EMPTY, TREE, BURNING = 0, 1, 2


def fire(n):
    """Drossel and Schwabl's forest fire: trees grow, lightning strikes, and fire spreads."""

    @ss.rule("cells", when="start")
    def plant(me, p, world):
        me.cover = TREE if ss.uniform(me) < 0.4 else EMPTY

    @ss.rule("cells", growth=0.02, lightning=0.0002)
    def burn(me, p, world):
        if me.cover == BURNING:
            me.cover = EMPTY
        elif me.cover == EMPTY:
            if ss.uniform(me) < p.growth:
                me.cover = TREE
        else:
            is_near_fire = False
            for east, north in ((1, 0), (-1, 0), (0, 1), (0, -1)):
                if world.cover[ss.beside(me, east, north)] == BURNING:
                    is_near_fire = True
            if is_near_fire or ss.uniform(me) < p.lightning:
                me.cover = BURNING

    grid = ss.Grid((n, n), cell="30 m", boundary="periodic")
    model = ss.Model(grid=grid, step="1 day", state=[ss.Field("cover")], processes=[plant, burn])
    return model, "cover.mean", False


def plankton(n):
    """Rosenzweig and MacArthur's predator and prey, diffusing: built-ins, by the default solver."""
    model = ss.Model(
        grid=ss.Grid((n, n), cell="1 m", boundary="periodic"),
        step="1 day",
        state=[
            ss.Field("algae", initial=0.5),
            ss.Field("daphnia", initial=0.2),
            ss.Field("nutrient", initial=1 + 0.5 * hills(n)),
        ],
        processes=[
            ss.fields.Logistic("algae", rate="0.1 /day", capacity="nutrient"),
            ss.fields.Predation(
                "daphnia", "algae", attack="0.2 /day", handling="5 day", efficiency=0.5
            ),
            ss.fields.Decay("daphnia", loss="0.03 /day"),
            ss.fields.Diffusion("algae", diffusivity="0.05 m^2/day"),
            ss.fields.Diffusion("daphnia", diffusivity="0.1 m^2/day"),
        ],
    )
    return model, "daphnia.mean", False
