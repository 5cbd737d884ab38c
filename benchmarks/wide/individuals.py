"""Individuals who move about a torus. The same models are in individuals.c."""

import math

import numpy as np

import supersim as ss


def contact(n):
    """An epidemic among walkers, who infect each other within 20 m."""

    @ss.rule("host", when="start")
    def introduce(me, p, world):
        me.status = 1 if ss.uniform(me) < 0.02 else 0
        me.ever = me.status

    @ss.rule("host", stride="5 m")
    def walk(me, p, world):
        ss.move(me, p.stride * ss.normal(me), p.stride * ss.normal(me))

    @ss.rule("host", reach="20 m", infectivity=0.008, recovery=0.05)
    def infect(me, p, world):
        if me.status == 0:
            sick = 0
            for row in ss.neighbours(me, world.host, p.reach):
                sick += world.host[row].status == 1
            if sick and ss.uniform(me) < -math.expm1(-p.infectivity * sick):
                me.status, me.ever = 1, 1
        elif me.status == 1 and ss.uniform(me) < p.recovery:
            me.status = 2

    model = ss.Model(
        grid=ss.Grid((10, 10), cell=f"{math.sqrt(n)} m", boundary="periodic"),
        step="1 day",
        state=[
            ss.Species("host", initial=n, traits={"status": ss.Trait(kind=int), "ever": ss.Trait()})
        ],
        processes=[introduce, walk, infect],
    )
    return model, "host.ever.mean", False


def selection(n):
    """Step selection: each animal weighs ten places by their cover."""

    @ss.rule("deer", preference=2)
    def choose(me, p, world):
        east, north, total, there = 0, 0, 0.0, 0.0
        for _ in range(10):
            e, s = ss.integer(me, 7) - 3, ss.integer(me, 7) - 3
            value = world.cover[ss.beside(me, e, s)]
            weight = math.exp(p.preference * value)
            total += weight
            if ss.uniform(me) * total < weight:
                east, north, there = e, s, value
        ss.move(me, east * world.dx, north * world.dy)
        me.used += there

    wave = np.sin(np.arange(200) * np.pi / 10)
    model = ss.Model(
        grid=ss.Grid((200, 200), cell="30 m", boundary="periodic"),
        step="1 day",
        state=[
            ss.Field("cover", initial=0.5 + 0.5 * np.outer(wave, wave)),
            ss.Species("deer", initial=n, traits={"used": ss.Trait()}),
        ],
        processes=[choose],
    )
    return model, "deer.used.mean", True


def schelling(n):
    """Schelling's segregation, on n by n plots that hold one household each.

    A household leaves if under half of its neighbours are of its group, and sometimes for no
    reason. It then tries one random plot a day, until it finds one vacant.
    """

    @ss.rule("household", when="start")
    def arrive(me, p, world):
        me.group = ss.integer(me, 2)

    def move_in(me, p, got):
        if got.vacant > 0:
            me.is_housed = True

    @ss.rule("household", then=move_in)
    def search(me, p, world):
        if not me.is_housed:
            x, y = (ss.integer(me, n) + 0.5) * world.dx, (ss.integer(me, n) + 0.5) * world.dy
            ss.move(me, x - me.x, y - me.y)
            ss.seize(me, world.vacant, 1)

    @ss.rule("household", reach="15 m", wanted=0.5, restless=0.01)
    def judge(me, p, world):
        if me.is_housed:
            near, alike = 0, 0
            for row in ss.neighbours(me, world.household, p.reach):
                if world.household[row].is_housed:
                    near += 1
                    alike += world.household[row].group == me.group
            me.alike = alike
            if alike < p.wanted * near or ss.uniform(me) < p.restless:
                me.is_housed = False
                ss.deposit(me, world.vacant, 1)

    traits = {"group": ss.Trait(kind=int), "is_housed": ss.Trait(kind=bool), "alike": ss.Trait()}
    model = ss.Model(
        grid=ss.Grid((n, n), cell="10 m", boundary="periodic"),
        step="1 day",
        state=[
            ss.Field("vacant", initial=1),
            ss.Species("household", initial=n * n * 4 // 5, traits=traits),
        ],
        processes=[arrive, search, judge],
    )
    return model, "household.alike.mean", False


def pursuit(n):
    """Lynx chase the nearest of up to n hares on most days. The hares wander and breed."""

    @ss.rule("hare", stride="20 m", birth=0.1, capacity=n)
    def wander(me, p, world):
        ss.move(me, p.stride * ss.normal(me), p.stride * ss.normal(me))
        if ss.uniform(me) < p.birth * (1 - world.hare.total / p.capacity):
            ss.give_birth(me)

    def digest(me, p, got):
        me.meals += got.hare

    @ss.rule("lynx", then=digest, sight="100 m", speed="30 m/day", reach="5 m", hunger=0.8)
    def chase(me, p, world):
        hare = ss.nearest(me, world.hare, p.sight)
        if hare >= 0 and ss.uniform(me) < p.hunger:
            ss.move_toward(me, world.hare[hare], p.speed * world.dt)
            ss.catch(me, world.hare, p.reach, first=hare)
        else:
            heading = 2 * math.pi * ss.uniform(me)
            stride = p.speed * world.dt
            ss.move(me, stride * math.cos(heading), stride * math.sin(heading))

    model = ss.Model(
        grid=ss.Grid((10, 10), cell=f"{5 * math.sqrt(n)} m", boundary="periodic"),
        step="1 day",
        state=[
            ss.Species("hare", initial=n),
            ss.Species("lynx", initial=n // 25, traits={"meals": ss.Trait()}),
        ],
        processes=[wander, chase],
    )
    return model, "lynx.meals.mean", True


def grazing(n):
    """Grazers share the regrowing grass of n by n cells, breed when fat, and starve."""

    @ss.rule("cells", growth=0.1, seeding=0.01)
    def regrow(me, p, world):
        me.grass += (p.growth * me.grass + p.seeding) * (1 - me.grass)

    def digest(me, p, got):
        me.fat += got.grass - p.upkeep
        if me.fat < 0:
            ss.die(me)
        elif me.fat > p.breeding:
            me.fat /= 2
            ss.give_birth(me)

    @ss.rule("goose", then=digest, stride="10 m", appetite=0.3, upkeep=0.15, breeding=4)
    def graze(me, p, world):
        ss.move(me, p.stride * (2 * ss.uniform(me) - 1), p.stride * (2 * ss.uniform(me) - 1))
        ss.eat(me, world.grass, p.appetite)

    traits = {"fat": ss.Trait(initial=1, inherit=True)}
    model = ss.Model(
        grid=ss.Grid((n, n), cell="10 m", boundary="periodic"),
        step="1 day",
        state=[
            ss.Field("grass", initial=0.5),
            ss.Species("goose", initial=n * n // 5, traits=traits),
        ],
        processes=[regrow, graze],
    )
    return model, "goose.total", False
