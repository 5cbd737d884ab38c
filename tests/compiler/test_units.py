"""Units inside rules and rate laws: what is refused, and that the rest gives the right value."""

import collections
import math
import pickle
import random
import statistics
import warnings

import numpy as np
import pytest
from pytest import approx

import supersim as ss

YEAR, GRAM = ss.unit("year"), ss.unit("g")
Limits = collections.namedtuple("Limits", "light heavy")
SCOPE = {
    "ss": ss,
    "math": math,
    "np": np,
    "YEAR": YEAR,
    "GRAM": GRAM,
    "GROWTH": 2 * GRAM / ss.unit("day"),
    "BARE": np.array([17.0, 31.0]),
    "MASSES": np.array([10.0, 30.0]) * GRAM,
    "AGES": np.array([0.25 * YEAR, 2 * YEAR]),
    "LIMITS": Limits(5 * GRAM, 50),
    "twice": lambda value: 2 * value,
    "both": lambda me, times=1: (me.mass * times, me.length),
}
PARAMETERS = {
    "gain": "2 g/day",
    "usual": "0.04 kg",
    "death": "0.5 /year",
    "speed": "100 m/day",
    "n": 2.0,
    "loss": "25 percent",
    "base": "5 degC",
    "warming": "2 degC",
    "per_degree": "0.01 /day/degC",
    "activation": "0.65 eV",
    "boltzmann": "8.617e-5 eV/K",
}
TRAITS = {
    "mass": ss.Trait("g", initial=20),
    "fat": ss.Trait("kg", initial=3),
    "length": ss.Trait("m", initial=2),
    "age": ss.Trait("year", initial=0.5),
    "cover": ss.Trait("percent", initial=80),
    "heading": ss.Trait("degree", initial=30),
    "body": ss.Trait("degC", initial=37),
    "stores": ss.Trait("g", initial=1, size=2),
    "stage": ss.Trait(kind=int, initial=1),
    "mate": ss.Trait(kind=int),
    "v": ss.Trait(),
}


def function(arguments, body):
    """As typed at a prompt: it has no source file."""
    scope = dict(SCOPE)
    exec(f"def f({arguments}):\n    " + body.replace("\n", "\n    "), scope)
    return scope["f"]


def runnable(**arguments):
    """A model. One that is warned about as it is built must be refused in the same words."""
    with warnings.catch_warnings(record=True, action="always") as seen:
        built = ss.Model(**arguments)
    for warning in seen:
        with pytest.raises(ss.ModelError) as refusal:
            ss.Simulation(built)
        assert str(refusal.value) in str(warning.message) and warning.filename == __file__
        raise refusal.value
    return built


def model(body, origin=(0, 0), **parameters):
    used = {name: value for name, value in PARAMETERS.items() if f"p.{name}" in body}
    return runnable(
        grid=ss.Grid((2, 2), cell="1 km", origin=origin),
        step="1 day",
        state=[
            ss.Field("air", unit="degC", initial=10, low=None),
            ss.Field("grass", unit="g/m^2", initial=50),
            ss.Species("deer", initial=2, traits=TRAITS),
            ss.Species("wolf", initial=1),
        ],
        processes=[ss.rule("deer", **used | parameters)(function("me, p, world", body))],
    )


def after_a_step(built, trait, debug=True):
    name = f"deer.{trait}.mean"
    return float(ss.run(built, "1 day", seed=1, record=name, debug=debug)[name][0, -1])


ARRHENIUS = math.exp(-0.65 / 8.617e-5 * (1 / 283.15 - 1 / 278.15))
RIGHT = [
    # Numbers from parameters and from ss.unit.
    ("me.mass += p.gain * world.dt", "mass", 22),
    ("me.mass += 0.1 * GRAM + GROWTH * world.dt", "mass", 22.1),
    ("me.mass += ss.unit('0.1 g')", "mass", 20.1),
    ("me.v = me.age > 2 * YEAR", "v", 0),
    ("me.v = me.mass / p.usual", "v", 0.5),
    ("me.v = -math.expm1(-p.death * world.dt)", "v", 1 - math.exp(-0.5 / 365.25)),
    ("me.v = me.mass**p.n / (p.usual**p.n + me.mass**p.n)", "v", 0.2),
    ("me.mass = (me.mass**p.n + p.usual**p.n) ** (1 / p.n)", "mass", math.hypot(20, 40)),
    ("me.mass = math.exp(math.log(p.usual) + 1)", "mass", 40 * math.e),
    ("me.mass = 10 ** (np.log10(me.mass) / 2 + np.log10(p.usual) / 2)", "mass", 800**0.5),
    ("me.v = math.log(p.usual) - math.log(me.mass)", "v", math.log(2)),
    ("me.v = me.mass > MASSES[0] and me.age < AGES[me.stage]", "v", 1),
    ("me.mass = LIMITS.light", "mass", 5),
    ("a, b = both(me, times=3)\nme.mass, me.length = twice(a), twice(b)", "mass", 120),
    ("t = 0.0\nfor k in range(2):\n    t += me.stores[k]\nme.mass = t / 2", "mass", 1),
    ("x = me.mass\nme.mass = 2 * x\nx = me.length\nme.length = x", "mass", 40),
    ("def more(k):\n    return me.mass * k\nme.mass = more(2)", "mass", 40),
    ("me.v = me.mass / max(p.usual, 1e-30)", "v", 0.5),
    ("me.mass = max(0, min(me.mass, math.inf))", "mass", 20),
    (
        "x = me.length\nd = math.sqrt(x * x)\nif d > 0:\n    x /= d\nme.mass = x * p.usual",
        "mass",
        40,
    ),
    ("me.mass = np.interp(me.mass, MASSES, BARE) * GRAM", "mass", 24),
    ("a = [me.mass, me.mass]\na[0] = me.length\nme.length = 2 * a[0]", "length", 4),
    ("me.mass = ss.gamma(me, 1e20, p.usual / 1e20)", "mass", 40),
    ("me.v = ss.choice(me, (0, me.mass * 0, p.usual))", "v", 2),
    # Empirical formulas.
    ("me.fat = 0.5 * ss.magnitude(me.mass, 'g') ** 0.75 * ss.unit('kg')", "fat", 0.5 * 20**0.75),
    ("me.v = ss.magnitude(world.air[me], 'degC') ** 2", "v", 100),
    ("me.v = int(me.age / ss.unit('month'))", "v", 6),
    # Bare numbers beside what is declared in SI.
    ("me.fat += 0.1", "fat", 3.1),
    ("me.mass -= me.mass / 1000", "mass", 19.98),
    ("me.fat += 1e-5 * world.dt", "fat", 3.864),
    ("me.v = math.exp(-me.length / 4)", "v", math.exp(-0.5)),
    ("me.v = world.dt / 3600", "v", 24),
    ("me.mass *= 1 - 1e-6 * world.dt", "mass", 20 * (1 - 0.0864)),
    ("me.v = world.dx\nss.move(me, ss.normal(me), p.n)", "v", 1000),
    # Shares and angles.
    ("me.mass *= 1 - p.loss", "mass", 15),
    ("me.v = me.cover > ss.unit('50 percent')", "v", 1),
    ("me.v = min(1, 2 * me.cover) + (ss.uniform(me) < 4 * p.loss)", "v", 2),
    ("me.v = math.sin(me.heading)", "v", 0.5),
    ("me.heading = (me.heading + math.pi + math.radians(160)) % (2 * math.pi)", "heading", 10),
    ("me.cover = np.clip(2 * me.cover, 0, 1)", "cover", 100),
    # Temperatures.
    ("me.v = world.air[me] > p.base", "v", 1),
    ("me.v = world.air[me] > ss.unit('12 degC')", "v", 0),
    ("me.body += p.warming", "body", 39),
    ("me.body = me.body - p.warming", "body", 35),
    ("me.body += 2", "body", 39),
    ("me.v = (world.air[me] - p.base) / p.warming", "v", 2.5),
    ("me.v = abs(world.air[me] - p.base) < p.warming", "v", 0),
    ("me.body = me.body * (me.v > 1) + p.base * (me.v <= 1)", "body", 5),
    ("me.v = ss.unit('mol/m^3') * ss.unit('8 J/mol/K') * me.body / ss.unit('Pa')", "v", 2481.2),
    (
        "t, e = world.air[me], p.activation / p.boltzmann\n"
        "me.v = t / p.base * math.exp(e * (1 / p.base - 1 / t))",
        "v",
        283.15 / 278.15 * ARRHENIUS,
    ),
    ("me.v = p.per_degree * (world.air[me] + p.warming - p.base) * world.dt", "v", 0.07),
    ("me.v = max(0.0, world.air[me] - p.base) / ss.unit('K')", "v", 5),
    ("me.v = 2 ** ((world.air[me] - p.base) / 10)", "v", 2**0.5),
    ("me.v = world.air[me] - 273.15 > 5", "v", 1),
    ("me.body = (me.body + world.air[me]) / 2", "body", 23.5),
    ("me.body = me.cover * me.body + (1 - me.cover) * p.base", "body", 30.6),
    ("t = 0.0\nfor k in range(4):\n    t += world.air[k]\nme.body = t / 4", "body", 10),
    (
        "me.v = math.exp(-p.activation / p.boltzmann * (1 / world.air[me] - 1 / p.base))",
        "v",
        ARRHENIUS,
    ),
    (
        "t = world.air[me]\nme.v = np.exp(p.activation * (t - p.base) / (p.boltzmann*t*p.base))",
        "v",
        ARRHENIUS,
    ),
    # Rows and ids.
    ("me.mate = me.id\nme.v = ss.find(world.deer, me.mate) >= 0", "v", 1),
    ("me.mate = ss.nearest(me, world.deer)\nme.mass += world.deer[me.mate].mass", "mass", 40),
]


@pytest.mark.parametrize(("body", "trait", "expected"), RIGHT)
def test_a_rule_whose_units_agree_gives_the_physical_answer(body, trait, expected):
    assert after_a_step(model(body), trait) == approx(expected)


WRONG = [
    # A bare number beside a value whose unit is not the SI one.
    ("me.mass += 0.1", r"ss.unit\('0.1 g'\)"),
    ("me.v = me.age > 2", r"ss.unit\('2 year'\)"),
    ("me.v = world.air[me] > 5", r"ss.unit\('5 degC'\)"),
    ("me.v = world.air[me] > 0", r"ss.unit\('0 degC'\)"),
    ("me.body = 36", r"ss.unit\('36 degC'\)"),
    ("me.v = me.cover > 50", r"ss.unit\('50 percent'\)"),
    ("me.cover += 1", "percent"),
    ("me.cover = 100 * me.v", "percent"),
    ("me.v = me.cover / 100", "ss.magnitude"),
    ("me.mass -= me.mass * p.loss / 100", r"ss.unit\('100 percent'\)"),
    ("me.v = me.cover / 50", r"ss.unit\('50 percent'\)"),
    ("me.v = me.cover > 0.5", r"for that ratio ss.unit\('50 percent'\)"),
    ("me.heading = ss.integer(me, 360)", "degree"),
    ("me.heading += 10 * ss.normal(me)", "degree"),
    ("me.v = math.sin(math.radians(me.heading))", "ss.magnitude"),
    ("me.mass += 0.1 * world.dt", "ss.unit"),
    ("me.mass = min(me.mass, 30)", r"ss.unit\('30 g'\)"),
    ("me.mass = 30 if me.stage else me.mass", r"ss.unit\('30 g'\)"),
    ("me.v = me.mass > BARE[me.stage]", "ss.unit"),
    ("me.v = me.mass > LIMITS.heavy", r"ss.unit\('50 g'\)"),
    ("me.stores[1] = 3", r"ss.unit\('3 g'\)"),
    ("me.v = world.deer[0].age in (1, 2)", "year"),
    ("ss.eat(me, world.grass, 5)", r"ss.unit\('5 g'\)"),
    ("me.v = world.grass.total > 100", r"ss.unit\('100 g'\)"),
    ("me.v = int(me.age)", r"ss.magnitude\(value, 'year'\)"),
    ("me.v = me.age // 2", "year"),
    ("me.age += world.dt / 31557600", "me.age"),
    ("me.fat += me.mass / 1000", "conversion"),
    ("me.mass = 1000 * me.fat", "conversion"),
    # Dimensions.
    ("ss.die(me, p.death)", "expm1"),
    ("ss.die(me, 0.5 * p.death)", "expm1"),
    ("ss.die(me, 1 - math.exp(-p.death))", "world.dt"),
    ("ss.die(me, 0.5 / YEAR)", "world.dt"),
    ("ss.die(me, p.n * world.dt)", "unit of time"),
    ("me.v = ss.uniform(me) < p.death", "p.death"),
    ("ss.give_birth(me, ss.poisson(me, p.death))", "mean of ss.poisson"),
    ("me.v = ss.exponential(me, p.death) < 1", "ss.unit"),
    ("me.mass = ss.gamma(me, p.usual, p.n)", "shape of ss.gamma"),
    ("me.mass = ss.gamma(me, p.n, me.length)", "a length"),
    ("me.mass = ss.gamma(me, 2, 10)", "ss.unit"),
    ("me.v = ss.beta(me, 1, p.death)", "b of ss.beta"),
    ("me.v = ss.negative_binomial(me, p.death, 1)", "mean of ss.negative_binomial"),
    ("me.v = ss.von_mises(me, me.length, 1)", "mean of ss.von_mises"),
    ("me.v = ss.choice(me, (me.mass, me.length))", "weighs me.mass"),
    ("me.v = ss.choice(me, (0, p.death, 1))", "ss.unit"),
    ("ss.move(me, p.speed * ss.normal(me), 0)", "dx of ss.move"),
    ("ss.move_toward(me, world.wolf[0], length=p.speed)", "length of ss.move_toward"),
    ("ss.nearest(me, world.wolf, world.cell_size)", "radius"),
    ("ss.beside(me, me.length, 0)", "east"),
    ("ss.eat(me, world.grass, world.grass[me] / 2)", "cell_size"),
    ("me.mass += p.gain", "world.dt"),
    ("me.fat += me.length", "me.length"),
    ("me.fat += twice(me.length)", "a length"),
    ("me.fat += me.v", "me.v"),
    ("me.fat = me.x", "me.x"),
    ("a, b = both(me)\nme.fat = b", "me.length"),
    ("t = me.fat\nfor k in range(3):\n    t += me.length", "me.length"),
    ("t = me.fat if me.stage else me.length\nme.fat = t", "me.length"),
    ("if me.stage == 917:\n    me.fat = np.maximum(me.fat, me.length)", "me.length"),
    ("me.v = math.sin(me.fat)", "argument of sin"),
    ("me.v = np.tanh(me.mass)", "argument of tanh"),
    ("me.length = math.sqrt(me.length)", "me.length"),
    ("me.v = 4.1 * me.mass**0.75", r"ss.magnitude\(me.mass, 'g'\)"),
    ("me.fat = 0.01 * me.age**3", r"ss.magnitude\(me.age, 'year'\)"),
    ("me.v = int(p.speed * world.dt)", r"ss.magnitude\(value, 'm'\)"),
    ("me.v = 1 - me.mass / 100", r"Divide me.mass by ss.unit\('100 g'\)"),
    ("me.fat = (me.mass / p.usual) ** 2", "me.fat"),
    ("x = me.mass\nif me.stage:\n    x /= world.dt\nme.mass = x", "branch"),
    ("t = me.fat if me.stage else me.length\nme.fat = max((t, me.fat))", "me.length"),
    # Beside what is not known, and in arrays.
    ("me.mass = max(me.mass, 30, MASSES[0])", r"ss.unit\('30 g'\)"),
    ("me.fat = MASSES[0] + me.length", "a length"),
    ("t = me.mass if me.stage else MASSES[0]\nme.v = t > 5", r"ss.unit\('5 g'\)"),
    ("me.v = np.interp(me.mass, BARE, BARE)", "ss.unit"),
    ("me.v = np.searchsorted(BARE, me.age)", "year"),
    ("ss.die(me, p.death * BARE[1:].sum() / BARE.size)", "expm1"),
    ("me.v = np.linalg.norm(np.array([me.mass, p.usual])) > 5", r"ss.unit\('5 g'\)"),
    ("me.v = round(me.mass, ndigits=1)", "ss.magnitude"),
    ("me.v = math.isclose(me.mass, p.usual, abs_tol=0.5)", r"ss.unit\('0.5 g'\)"),
    ("me.v = me.mass**p.n", "ss.magnitude"),
    ("me.v = math.log(me.mass)", "logarithm"),
    ("me.v = ss.magnitude(me.mass, 'cm')", "me.mass"),
    ("me.mass += ss.unit('1 cm')", "cm"),
    ("me.mass += ss.unit('1 gramm')", "not known"),
    # The zero of temperature.
    ("me.v = p.per_degree * world.air[me] * world.dt", "273"),
    ("me.v = math.exp(0.07 * world.air[me])", "273"),
    ("me.v = max(0, world.air[me] - 5)", "273"),
    ("me.v = world.air[me] / p.base", "273"),
    ("me.v = 0.01 * world.air[me] ** 2", "273"),
    ("me.v = p.warming / p.base", "273"),
    ("me.body *= 1.1", "273"),
    ("me.v = 2 ** ((me.body - p.base) / ss.unit('10 degC'))", "delta_degC"),
    ("me.v = (me.body - p.base) ** 2 / p.warming**2", "write warming='2 delta_degC'"),
    ("me.v = math.exp(-0.65 / (8.617e-5 * (me.body + 273.15)))", "already in kelvin"),
    ("t = 0.0\nfor k in range(4):\n    t += world.air[k]\nme.v = t / 4 > 5", "5 degC"),
    ("me.body = p.base + p.warming", "delta_degC"),
    ("me.body += ss.unit('2 degC')", "delta_degC"),
    ("me.v = ss.magnitude(me.body - p.base, 'degC')", "delta_degC"),
    # Rows and ids.
    ("me.v = me.id", "kind=int"),
    ("me.v = -me.id * (me.stage > 0) + 1", "kind=int"),
    ("me.mate = me.id\nme.v = me.mate", "kind=int"),
    ("me.mate = me.id if me.stage else 0.0", "Write 0"),
    ("me.stage = ss.find(world.deer, int(me.v))", "kind=int"),
    ("me.v = world.deer[me.mate - 1].x", "ss.find"),
    ("me.v = ss.nearest(me, world.deer) == me.id", r"world.deer\[row\].id"),
    ("me.body = world.air[ss.nearest(me, world.deer)]", r"world.deer\[row\].cell"),
    ("me.v = float(world.deer[0].parent)", "kind=int"),
    (
        "if me.mate == 0:\n    me.mate = ss.nearest(me, world.deer)\nme.v = world.deer[me.mate].x",
        "ss.find",
    ),
    ("ss.catch(me, world.wolf, 5, first=int(me.v))", "ss.find"),
    ("me.v = world.deer[me.parent].x", "ss.find"),
    ("me.v = world.deer[ss.nearest(me, world.wolf)].x", "row of wolf"),
]


@pytest.mark.parametrize(("body", "remedy"), WRONG)
def test_a_mismatch_is_refused_by_its_line_with_a_remedy(body, remedy):
    with pytest.raises(ss.ModelError, match=rf"(?s)deer.f mixes .*, line \d+.*{remedy}"):
        model(body)


def test_a_refusal_shows_the_line_of_the_helper_and_then_is_checked_too():
    def is_heavy(mass):
        return mass > 25

    def digest(me, p, got):
        me.v = is_heavy(got.grass)

    with pytest.raises(ss.ModelError, match=r"line \d+:\n    return mass > 25\n"):
        model("ss.eat(me, world.grass, GRAM)", then=digest)


def test_compiled_rules_take_units_and_map_coordinates():
    body = (
        "me.mass += ss.unit('0.1 g') * ss.magnitude(world.air[me], 'degC') + GROWTH * world.dt\n"
        "me.length = me.map_x - me.x + world.wolf[0].map_y - world.wolf[0].y"
    )
    built = model(body, origin=(500_000, 4_000_000))
    assert after_a_step(built, "mass", debug=False) == approx(23)
    assert after_a_step(built, "length", debug=False) == approx(4_500_000)


def test_a_rule_on_map_coordinates_chooses_the_cells_that_where_does():
    @ss.rule("cells")
    def east(me, p, world):
        me.a = me.map_x > 503_000

    grid = ss.Grid((2, 10), cell="1 km", origin=(500_000, 4_000_000))
    same = ss.management.Change("b", to=1, where="x > 503000", when="start")
    state = [ss.Field("a"), ss.Field("b")]
    built = ss.Model(grid=grid, step="1 day", state=state, processes=[east, same])
    result = ss.run(built, "1 day", record=["a", "b"], debug=True).isel(time=-1)
    assert result["a.total"] == 14 and result["a"].equals(result["b"].rename("a"))


@pytest.mark.parametrize(
    "body",
    [
        "me.v = me.x > 501_000",
        "me.v = 0 < world.wolf[0].y",
        "east = me.x + world.dx\nme.v = east < 700",
        "me.v = math.hypot(me.x - 501_000, 0)",
        "me.v = me.x > ss.unit('501 km')",
    ],
)
def test_a_position_is_not_taken_for_a_map_coordinate(body):
    model(body)
    with pytest.raises(ss.ModelError, match=r"me\.map_[xy]"):
        model(body, origin=(500_000, 4_000_000))


def test_distances_from_the_corner_need_no_map_coordinates():
    body = "me.v = me.x > world.width / 2 or abs(me.x - world.wolf[0].x) < 1e5"
    assert after_a_step(model(body, origin=(500_000, 4_000_000)), "v") == 1


def law(body, air="degC", **parameters):
    state = [
        ss.Field("air", unit=air, initial="10 degC", low=None),
        ss.Field("cover", unit="percent", initial=80),
        ss.Field("v", initial=1),
    ]
    return ss.Model(state=state, processes=[ss.rates(**parameters)(function("du, u, p", body))])


@pytest.mark.parametrize("air", ["degC", "degF", "K"])
def test_a_law_takes_a_keyword_in_degrees_as_a_change_where_it_can_only_be_one(air):
    body = "du.v += p.k * (u.air + p.warming - p.base) * u.v"
    built = law(body, air, k="0.01 /year/K", warming="2 degC", base="5 degC")
    assert ss.run(built, "1 year", debug=True)["v.total"][0, -1] == approx(math.exp(0.07))
    warmer = built.with_params({"f.warming": "4 degC"})
    assert ss.solve(warmer, [1])["v"].item() == approx(math.exp(0.09), rel=1e-5)


@pytest.mark.parametrize("written", ["0 K", "3 K", "3 degC"])
def test_a_change_of_temperature_stays_one_when_it_is_set_again(written):
    built = model("me.body += p.warming", warming=written)
    assert after_a_step(built.with_params({"deer.warming": "2 degC"}), "body") == approx(39)
    with pytest.raises(ss.ModelError, match="difference of temperatures"):
        built.with_params({"deer.warming": "air"})


def test_a_law_takes_degrees_above_freezing_when_it_asks_for_them():
    built = law("du.v += ss.unit('0.01 /year') * ss.magnitude(u.air, 'degC') * u.v")
    assert ss.run(built, "1 year")["v.total"][0, -1] == approx(math.exp(0.1))
    assert ss.solve(built, [1])["v"].item() == approx(math.exp(0.1), rel=1e-5)


@pytest.mark.parametrize(
    ("body", "k"),
    [
        ("du.v += p.k * u.air * u.v", "0.01 /year/degC"),
        ("du.v += p.k * u.v * u.air", "0.01 /year/K"),
        ("du.v += p.k * u.v * (u.cover > 50)", "1 /year"),
        ("du.v += p.k * u.v * (u.time > 5)", "1 /year"),
        ("du.air -= p.k * u.air", "1 /year"),
        ("du.v += 0.5 * u.v", 1),
        ("du.v += p.k * u.v", 0.5),
        ("du.v += 3", 1),
        ("du.v += u.v * ss.unit('1 /K/day') * p.k", "20 degC"),
    ],
)
def test_a_law_is_refused_as_a_rule_is(body, k):
    with pytest.raises(ss.ModelError, match="mixes units"):
        law(body, k=k)


def test_a_unit_is_a_float_that_keeps_its_dimension_as_a_parameter():
    speed = pickle.loads(pickle.dumps(np.float64(3) * ss.unit("km") / ss.unit("2 day")))
    assert speed == approx(1500 / 86_400) and isinstance(speed, float)
    assert after_a_step(model("me.length = p.pace * world.dt", pace=speed), "length") == approx(
        1500
    )
    decay = ss.fields.Decay("v", loss=1 / ss.unit("2 year"))
    built = ss.Model(state=[ss.Field("v")], processes=[decay])
    assert ss.Model.from_dict(built.to_dict()).parameters["v.loss"].value == approx(0.5)


def test_a_unit_serves_wherever_a_float_does():
    day = ss.unit("day")
    assert statistics.mean([day, 2 * day]) == 129_600
    assert (np.float64(100_000) / day).round(1) == 1.2
    with np.errstate(all="ignore"):
        assert np.float64(1) / (0 * day) == math.inf and np.isnan(np.sqrt(-day))
    for _ in range(60):
        day = day * day / day
    assert day.unit.text == "day"


def test_a_bound_from_a_unit_is_converted_as_a_value_is():
    assert ss.Trait("g", initial=20 * GRAM, high=50 * GRAM).high == approx(50)
    built = model("me.mass = p.most", most=ss.Parameter("g", value=20 * GRAM, high=50 * GRAM))
    assert built.with_params({"deer.most": "49 g"}).parameters["deer.most"].high == approx(50)


def test_helpers_in_nested_loops_are_read_in_few_passes(monkeypatch):
    scope = {"h0": lambda x: x}
    for k in range(1, 16):
        loop = f"t = 0.0\n for _ in range(2): t += h{k - 1}(x)"
        exec(f"def h{k}(x):\n {loop}\n return t + h{k - 1}(x)", scope)
    monkeypatch.setitem(SCOPE, "deep", scope["h15"])
    with pytest.raises(ss.ModelError, match=r"ss.unit\('5 g'\)"):
        model("me.v = deep(me.mass) > 5")


#: Ways to state each kind of value, with the SI one first.
UNITS = {
    "mass": ["kg", "g", "t"],
    "length": ["m", "cm", "km"],
    "age": ["s", "day", "year"],
    "share": ["dimensionless", "percent"],
    "warmth": ["K", "degC", "degF"],
}
SI = {"mass": 2.0, "length": 30.0, "age": 4e5, "share": 0.4, "warmth": 285.0}


def stated(kind, times, unit):
    zero = ss.unit(f"0 {unit}")
    return (SI[kind] * times - zero) / (ss.unit(f"1 {unit}") - zero)


def random_rule(source, units):
    """The same physical rule for any `units`, as written by one who thinks in those units."""
    kinds = list(UNITS)

    def value(kind, depth, may_be_bare=True):
        kind = source.choice(kinds) if source.random() < 0.02 else kind
        form = source.choice(
            ["me", "p", "unit", "bare"] + depth * ["sum", "times", "max", "if"] * 2
        )
        number = f"{stated(kind, source.uniform(0.95, 1.05), units[kind]):.15g}"
        if form == "bare" and may_be_bare and source.random() < 0.4:
            return number
        if form in ("me", "p", "bare"):
            return f"{'p.usual_' if form == 'p' else 'me.'}{kind}"
        if form == "unit":
            return f"ss.unit('{number} {units[kind]}')"
        a, other = value(kind, depth - 1, False), source.choice(kinds)
        if form == "times":
            return f"({a} * (me.{other} / p.usual_{other}) ** 2)"
        b = value(kind, depth - 1, form != "sum" or kind != "warmth")
        if form == "if":
            return f"({a} if me.{other} > {value(other, depth - 1)} else {b})"
        return f"max({a}, {b})" if form == "max" else f"twice(({a} + {b}) / 4)"

    return "\n".join(f"me.{kind} = {value(kind, 2)}" for kind in source.sample(kinds, 2))


def outcome(seed, units):
    body = random_rule(random.Random(seed), units)
    traits = {k: ss.Trait(unit, initial=stated(k, 1, unit)) for k, unit in units.items()}
    usual = {f"usual_{k}": f"{stated(k, 1.02, unit)!r} {unit}" for k, unit in units.items()}
    try:
        built = runnable(
            step="1 day",
            state=[ss.Species("deer", initial=1, traits=traits)],
            processes=[ss.rule("deer", **usual)(function("me, p, world", body))],
        )
    except ss.ModelError:
        return None
    live = ss.Simulation(built, seed=1, debug=True)
    live.step()
    found = live.individuals("deer")
    return [ss.unit(f"{np.ravel(found[k])[0]:.17g} {unit}") for k, unit in units.items()]


def test_restating_a_unit_leaves_the_physical_result_unchanged_or_is_refused():
    verdicts = collections.Counter()
    for seed in range(150):
        source, in_si = random.Random(-seed), {kind: ways[0] for kind, ways in UNITS.items()}
        first = outcome(seed, in_si)
        for kind in source.sample(list(UNITS), 2) if first else ():
            again = outcome(seed, in_si | {kind: source.choice(UNITS[kind][1:])})
            assert again is None or again == approx(first, rel=1e-9), (seed, kind)
            verdicts["refused" if again is None else "same"] += 1
    assert verdicts["same"] > 100 and verdicts["refused"] > 10
