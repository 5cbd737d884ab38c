"""A user's arithmetic gives Python's answer, or an error that names its line."""

import math

import numba
import numpy as np
import pytest

import supersim as ss

LEAST, MOST = -(2**63), 2**63 - 1
BYTES = np.array([1, 2], np.uint8)
WHOLES = (0, 1, -1, 2, -3, 7, 63, 64, 70, 3_037_000_500, 2**62, MOST, LEAST)
FLOATS = (0.0, -0.5, 2.5, 1e15, -1e19, 1e19, math.inf, math.nan) * 2


def share(part, whole):
    return part // whole


def halved(n):
    if n:
        return n / 2


def calculate(k, a, b, x):
    """One of many sums, so that one kernel tries them all."""
    if k == 0:
        return a + b
    if k == 1:
        return a - b
    if k == 2:
        return a * b
    if k == 3:
        return share(a, b)
    if k == 4:
        return a % b
    if k == 5:
        return a ** min(b, 70)
    if k == 6:
        return a << min(b, 70)
    if k == 7:
        return a >> b
    if k == 8:
        return -a
    if k == 9:
        return abs(a)
    if k == 10:
        return divmod(a, b)[0]
    if k == 11:
        return sum((a, b))
    if k == 12:
        return int(x)
    if k == 13:
        return round(x)
    if k == 14:
        return math.floor(x)
    if k == 15:
        return math.ceil(x)
    if k == 16:
        return 1 if a / b > 0 else 0
    return (a > 0) + (x > 0) - (b > 0)


def herd(function, **parameters):
    traits = {name: ss.Trait(kind=int) for name in ("k", "a", "b", "n")}
    traits |= {"v": ss.Trait(), "flag": ss.Trait(kind=bool), "genes": ss.Trait(kind=int, size=2)}
    return ss.Model(
        step="1 day",
        state=[ss.Species("hare", traits=traits)],
        processes=[ss.rule("hare", **parameters)(function)],
    )


def outcome(start, trait="v", **traits):
    """The trait after a step, or the error's text."""
    live = start.fork()
    live.release("hare", 1, **traits)
    try:
        live.step()
    except ss.ModelError as error:
        return str(error)
    return live.individuals("hare")[trait].item()


@pytest.mark.parametrize("debug", [False, True])
def test_whole_numbers_give_pythons_answer_or_an_error(debug):
    def rule(me, p, world):
        me.n = calculate(me.k, WHOLES[me.a], WHOLES[me.b], FLOATS[me.a])

    start, random = ss.Simulation(herd(rule), debug=debug), np.random.default_rng(1)
    pairs = [(a, b) for a in range(len(WHOLES)) for b in range(len(WHOLES))]
    for k in range(18):
        answered, refused = [], []
        for a, b in pairs:
            try:
                wanted = calculate(k, WHOLES[a], WHOLES[b], FLOATS[a])
            except (ArithmeticError, ValueError):
                wanted = None
            is_whole = wanted is not None and wanted == int(wanted) and LEAST <= wanted <= MOST
            if k == 5 and WHOLES[b] < 0 and WHOLES[a] != 0:
                continue  # a float, which no int trait takes
            if k == 5 and is_whole and abs(wanted) > 2**63 - 1024:
                continue  # judged by an estimate, which may refuse these
            (answered if is_whole else refused).append((a, b, wanted))
        a, b, wanted = zip(*answered, strict=True)
        live = start.fork()
        live.release("hare", len(a), k=k, a=a, b=b)
        live.step()
        assert live.individuals("hare")["n"].values.tolist() == list(wanted), k
        for place in random.permutation(len(refused))[:8]:
            a, b, _ = refused[place]
            text = outcome(start, "n", k=k, a=a, b=b)
            assert f"hare.rule failed, at {__file__}, line" in str(text), (k, a, b)


def negative_power(me, p, world):
    me.v = 2**-me.a


def counts_truths(me, p, world):
    me.v = me.flag + me.flag + (me.v == 0) + (ss.uniform(me) < 1) - (-me.flag)


def hashes(me, p, world):
    me.v = np.uint64(me.a) * np.uint64(2**63 + 1) % np.uint64(10)


def takes_an_optional(me, p, world):
    half = halved(me.a)
    me.v = half * 2 if half is not None else -1


def catches(me, p, world):
    try:
        me.v = 7 // me.b
    except Exception:
        me.v = -1


@numba.vectorize(["float64(float64)"])
def capped_inverse(x):
    return min(1 / x, 4.0)


def calls_a_ufunc(me, p, world):
    me.v = capped_inverse(me.v)


def loops(me, p, world):
    while me.n < 1000:
        me.n = me.n * me.a + 1
    for k in range(100):
        me.v += me.n * k


@pytest.mark.parametrize("debug", [False, True])
@pytest.mark.parametrize(
    ("function", "wanted"),
    [
        (negative_power, 0.125),
        (counts_truths, 5),
        (hashes, 3 * (2**63 + 1) % 2**64 % 10),
        (takes_an_optional, 3),
        (catches, -1),
        (calls_a_ufunc, 4),
        (loops, 1093 * 4950),
    ],
)
def test_answers(function, wanted, debug):
    assert outcome(ss.Simulation(herd(function), debug=debug), a=3, flag=True) == wanted


def divides_in_a_helper(me, p, world):
    me.v = share(7, me.b)


def stores_an_unsigned(me, p, world):
    me.n = np.uint64(2**63) + np.uint64(me.a)


def cuts_a_component(me, p, world):
    me.genes[0] = me.a / 2


@pytest.mark.parametrize("debug", [False, True])
@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (divides_in_a_helper, "Division by zero"),
        (stores_an_unsigned, "too large"),
        (cuts_a_component, "me.genes holds whole numbers"),
    ],
)
def test_errors_name_the_line(function, cause, debug):
    with pytest.raises(ss.ModelError, match=cause) as error:
        live = ss.Simulation(herd(function), debug=debug)
        live.release("hare", 1, a=3)
        live.step()
    culprit = share if function is divides_in_a_helper else function
    assert f"line {culprit.__code__.co_firstlineno + 1}:" in str(error.value)


@pytest.mark.parametrize("debug", [False, True])
def test_a_float_divided_by_zero_fails_its_world_though_it_is_never_stored(debug):
    def hides(me, p, world):
        me.v = min(1.0, share(3.0, p.divisor))

    model = herd(hides, divisor=1.0).with_params({"hare.initial": 2})
    line = share.__code__.co_firstlineno + 1
    with pytest.warns(RuntimeWarning, match=f"hare.hides divided by zero, at .*, line {line}"):
        result = ss.run(model, "2 day", sweep={"hare.divisor": [1, 0, 2]}, debug=debug)
    assert result.failed.values.ravel().tolist() == [False, True, False]


def overflows_in_a_while(me, p, world):
    while 10**me.n * me.a < 1e30:
        me.n += 1


def falls_below_unsigned(me, p, world):
    me.v = BYTES[0] - BYTES[me.a - 2]


def lowers_a_power(me, p, world):
    me.v = 2 ** (1 - me.a)


def inverts_a_truth(me, p, world):
    me.v = ~me.flag


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (overflows_in_a_while, "too large"),
        (falls_below_unsigned, "too large"),
        (lowers_a_power, r"2.0 \*\* n"),
        (inverts_a_truth, "Use `not`"),
    ],
)
def test_what_compiled_code_cannot_answer_is_refused(function, cause):
    line = function.__code__.co_firstlineno + 1
    with pytest.raises(ss.ModelError, match=f"(?s)line {line}:.*{cause}"):
        live = ss.Simulation(herd(function))
        live.release("hare", 1, a=3)
        live.step()


def test_a_cached_kernel_names_the_line_as_it_now_is():
    for comments in (0, 3):
        scope = {}
        source = "def split(me, p, world):\n" + "    #\n" * comments + "    me.n = 17 % me.b"
        exec(compile(source, "model.py", "exec"), scope)
        assert f"line {comments + 2}" in outcome(ss.Simulation(herd(scope["split"])))


def pond(law):
    fields = [ss.Field("algae"), ss.Field("food")]
    return ss.Model(step="1 s", state=fields, processes=[ss.rates(rate="1 /s")(law)])


@pytest.mark.parametrize("debug", [False, True])
def test_a_law_may_take_a_limit_but_not_hide_zero_over_zero(debug):
    def limit(du, u, p):
        du.algae += p.rate * (1 - 1 / (1 + 1 / u.food) ** 2)

    def hidden(du, u, p):
        du.algae += p.rate * max(1.0, u.food / u.food)

    assert ss.run(pond(limit), "1 s", debug=debug)["algae.total"][0, -1] == pytest.approx(1)
    with pytest.warns(RuntimeWarning, match="hidden became NaN"):
        ss.run(pond(hidden), "1 s", debug=debug)


@pytest.mark.parametrize("debug", [False, True])
def test_a_law_divides_no_whole_number_by_zero(debug):
    def stepped(du, u, p):
        du.algae += p.rate * share(7, int(u.food))

    with pytest.raises(ss.ModelError, match=r"(?s)stepped failed.*part // whole.*by zero"):
        ss.run(pond(stepped), "1 s", debug=debug)
