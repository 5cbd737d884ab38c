"""A rule that cannot work is reported before the first step, by its own line, with a remedy."""

import random

import numpy as np
import pytest

import supersim as ss

TABLE = np.ones(3)
LOOKUP = {"a": 1}
GENERATOR = np.random.default_rng(1)


def pasture(function, when="5 day"):
    traits = {"energy": ss.Trait(), "litters": ss.Trait(kind=int), "genes": ss.Trait(size=2)}
    return ss.Model(
        grid=ss.Grid((3, 3)),
        step="1 day",
        state=[ss.Species("hare", initial=2, traits=traits), ss.Species("lynx"), ss.Field("grass")],
        processes=[ss.rule("hare", when=when, sight="1 m")(function)],
    )


def misspelt_trait(me, p, world):
    me.enrgy += 1


def misspelt_parameter(me, p, world):
    me.energy = p.site


def misspelt_species(me, p, world):
    me.energy = ss.nearest(me, world.linx)


def sets_position(me, p, world):
    me.x = 1.0


def sets_parameter(me, p, world):
    p.sight = 1.0


def sets_neighbour(me, p, world):
    world.hare[0].energy = 0.0


def sets_field(me, p, world):
    world.grass[me] = 0.0


def field_as_number(me, p, world):
    me.energy = world.grass * 2


def field_as_trait(me, p, world):
    me.energy = me.grass


def eats_a_species(me, p, world):
    ss.eat(me, world.lynx, 1)


def loses_a_fraction(me, p, world):
    me.litters = 0.5


def makes_an_array(me, p, world):
    me.energy = np.zeros(3)[0]


def makes_a_list(me, p, world):
    me.energy = len([me.x, me.y] * me.litters)


def uses_a_dict(me, p, world):
    me.energy = LOOKUP["a"]


def uses_nothing_known(me, p, world):
    me.energy = sight  # noqa: F821


def omits_an_argument(me, p, world):
    ss.move(me, 1.0)


def assigns_in_a_condition(me, p, world):
    if (luck := ss.uniform(me)) < 0.5:
        me.energy = luck


def _faulty_helper(me):
    return me.enrgy


def calls_a_faulty_helper(me, p, world):
    me.energy = _faulty_helper(me)


@pytest.mark.parametrize(
    ("function", "remedy"),
    [
        (misspelt_trait, "Did you mean 'energy'"),
        (misspelt_parameter, "Did you mean 'sight'"),
        (misspelt_species, "Did you mean 'lynx'"),
        (sets_position, "Use ss.move"),
        (sets_parameter, "a rule changes only `me`"),
        (sets_neighbour, "a rule changes only `me`"),
        (sets_field, "ss.deposit"),
        (field_as_number, r"world.grass\[me\]"),
        (field_as_trait, r"world.grass\[me\]"),
        (eats_a_species, "use ss.hunt"),
        (loses_a_fraction, r"Use int\("),
        (makes_an_array, "needs memory"),
        (makes_a_list, "needs memory"),
        (uses_a_dict, "'LOOKUP' is a dict"),
        (uses_nothing_known, "'sight' is not defined"),
        (omits_an_argument, r"move\(me, dx, dy, dz=0.0\)"),
        (assigns_in_a_condition, "Assign on a line of its own"),
        (calls_a_faulty_helper, "Did you mean 'energy'"),
    ],
)
def test_a_rule_that_does_not_compile(function, remedy):
    with pytest.raises(ss.ModelError, match=remedy) as refusal:
        ss.Simulation(pasture(function))
    culprit = _faulty_helper if function is calls_a_faulty_helper else function
    assert f"{__file__}, line {culprit.__code__.co_firstlineno + 1}:" in str(refusal.value)
    assert len(str(refusal.value)) < 600


@pytest.mark.parametrize(
    "draw",
    [lambda: np.random.rand(), lambda: random.random(), lambda: GENERATOR.random()],
)
def test_foreign_random_numbers_are_refused(draw):
    def gamble(me, p, world):
        me.energy = draw()

    with pytest.raises(ss.ModelError, match=r"would not follow the run's seed. Use ss.uniform"):
        pasture(gamble)


def misses_a_row(me, p, world):
    me.energy = world.lynx[ss.nearest(me, world.lynx)].x


def misses_a_component(me, p, world):
    me.genes[me.litters + 2] = 1.0


def passes_the_end_of_an_array(me, p, world):
    me.energy = TABLE[me.litters + 3]


def moves_by_nan(me, p, world):
    ss.move(me, np.nan, 0)
    ss.eat(me, world.grass, 1)


def eats_less_than_nothing(me, p, world):
    ss.eat(me, world.grass, -1)


@pytest.mark.parametrize("debug", [False, True])
@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (misses_a_row, "Test `row >= 0`"),
        (misses_a_component, "out of range"),
        (passes_the_end_of_an_array, "out of bounds"),
        (moves_by_nan, "move was NaN"),
        (eats_less_than_nothing, "amount was negative"),
    ],
)
def test_a_fault_while_running_names_the_rule_and_in_debug_its_line(function, cause, debug):
    with pytest.raises(
        ss.ModelError, match=f"(?s)hare.{function.__name__} failed.*{cause}"
    ) as fault:
        ss.run(pasture(function, when=None), "1 day", debug=debug)
    line = f"line {function.__code__.co_firstlineno + 1}:"
    assert (line if debug else "debug=True") in str(fault.value)


def test_in_debug_a_rule_is_plain_python():
    seen = []

    def spy(me, p, world):
        seen.append((f"{me}", p.sight, [len(world.hare), len(me.genes)]))

    ss.run(pasture(spy, when=None), "1 day", debug=True)
    assert [entry[1:] for entry in seen] == [(1.0, [2, 2])] * 2
    assert seen[0][0].startswith("me(") and "x=" in seen[0][0]
