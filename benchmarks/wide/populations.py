"""Populations without space. The same models are in populations.c."""

import math

import supersim as ss


def ricker(_):
    """One noisy population: what a particle filter steps a billion times."""

    @ss.rule("worlds", rate=0.8, capacity=100, noise=0.2)
    def grow(me, p, world):
        me.n *= math.exp(p.rate * (1 - me.n / p.capacity) + p.noise * ss.normal(me))
        me.summed += me.n

    state = [ss.Field("n", per="world", initial=50), ss.Field("summed", per="world")]
    return ss.Model(step="1 day", state=state, processes=[grow]), "summed.total", True


def sir(n):
    """An epidemic among n hosts in daily leaps, with waning immunity and imported cases."""

    @ss.rule("worlds", contact=0.3, recovery=0.1, waning=0.01, imports=0.0001)
    def leap(me, p, world):
        force = p.contact * me.sick / (me.well + me.sick + me.immune) + p.imports
        infected = ss.binomial(me, int(me.well), -math.expm1(-force))
        recovered = ss.binomial(me, int(me.sick), p.recovery)
        waned = ss.binomial(me, int(me.immune), p.waning)
        me.well += waned - infected
        me.sick += infected - recovered
        me.immune += recovered - waned
        me.cases += infected

    counts = {"well": n - 10, "sick": 10, "immune": 0, "cases": 0}
    state = [ss.Field(name, per="world", initial=count) for name, count in counts.items()]
    return ss.Model(step="1 day", state=state, processes=[leap]), "cases.total", True


def evolution(n):
    """Births and deaths with room for about n, and an inherited size that evolves to an optimum."""

    @ss.rule("finch", when="birth", mutation=0.1)
    def mutate(me, p, world):
        me.beak += p.mutation * ss.normal(me)

    @ss.rule("finch", birth=0.25, death=0.05, crowding=0.13 / n, optimum=0.5)
    def live(me, p, world):
        if ss.uniform(me) < p.death + p.crowding * world.finch.total:
            ss.die(me)
        elif ss.uniform(me) < p.birth * math.exp(-((me.beak - p.optimum) ** 2)):
            ss.give_birth(me)

    finch = ss.Species("finch", initial=n, traits={"beak": ss.Trait(inherit=True)})
    return ss.Model(step="1 day", state=[finch], processes=[mutate, live]), "finch.total", False
