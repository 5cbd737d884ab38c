import numpy as np
import pytest
from pytest import approx
from scipy.integrate import solve_ivp

import supersim as ss
from supersim import fields as f

N, PLANTS = 100, 25
NAMES = [f"s{i}" for i in range(N)]


@pytest.mark.parametrize("is_matrix", [False, True])
def test_a_stiff_web_of_100_species_and_its_budget_follow_scipy(is_matrix):
    rng, attacks = np.random.default_rng(0), np.zeros((N, N))
    for i in range(PLANTS, N):
        attacks[i, rng.choice(i, 4, replace=False)] = rng.uniform(0.05, 0.2, 4)
    rates, handling = np.r_[1e6, rng.uniform(0.5, 2, N - 1)], 0.5 * is_matrix
    laws = [f.Logistic(NAMES[i], rate=rates[i], capacity=10) for i in range(PLANTS)]
    laws += [f.Decay(name, loss=0.05) for name in NAMES[PLANTS:]]
    if is_matrix:
        laws.append(f.FoodWeb(NAMES, attacks, handling=handling, efficiency=0.3))
    else:
        for i, j in zip(*attacks.nonzero(), strict=True):
            laws.append(f.Predation(NAMES[i], NAMES[j], attack=attacks[i, j], efficiency=0.3))

    def slopes(t, y):
        y = y[:N]
        eaten = attacks * y * (y / (1 + handling * attacks @ y))[:, None]
        own = y * np.where(np.arange(N) < PLANTS, rates * (1 - y / 10), -0.05)
        return np.r_[own + 0.3 * eaten.sum(1) - eaten.sum(0), own[30]]

    start = np.r_[10, np.ones(N - 1)]
    truth = solve_ivp(slopes, (0, 2), [*start, 0], "LSODA", rtol=1e-10, atol=1e-12).y[:, -1]
    state = [ss.Field(name, initial=y) for name, y in zip(NAMES, start, strict=True)]
    end = ss.run(
        ss.Model(state=state, processes=laws), "2 year", every="1 year", record="s30.budget"
    )
    end = end.isel(replicate=0, time=-1)
    assert [float(end[f"{name}.total"]) for name in NAMES] == approx(truth[:N], rel=1e-6)
    assert float(end["s30.budget"].sel({"s30.process": laws[30].name})) == approx(truth[N])


@ss.rates(gain="0.5 /year", beat="3 /year")
def seasonal(du, u, p):
    du.b += p.gain * u.soil * (1 + np.sin(p.beat * u.time))


def meadow(**settings):
    soil = np.array([[1, 2], [3, np.nan]])
    web = [[0, 0, 0], [0.4, 0.1, 0], [0.2, 0.3, 0]]
    return ss.Model(
        grid=ss.Grid((2, 2), mask=~np.isnan(soil)),
        step="0.5 year",
        state=[*(ss.Field(name, initial=1) for name in "abc"), ss.Field("soil", initial=soil)],
        processes=[
            f.Logistic("a", rate=1, capacity="soil"),
            f.Logistic("b", rate=2, capacity=3),
            seasonal,
            f.FoodWeb(["a", "b", "c"], web, handling=0.7, when="0.7 year to 1.6 year"),
        ],
        **settings,
    )


@pytest.mark.parametrize("how", [{}, {"debug": True}, {"solver": ss.Solver(substeps=4)}])
def test_laws_give_the_same_in_a_table_as_written_out(how, set_thresholds):
    def outcome(debug):
        model = meadow(solver=how.get("solver"))
        live = ss.Simulation(model, sweep={"b.rate": [1, 2]}, seed=1, debug=debug)
        live.step()
        live.set("a.rate", 3)
        return live.run("2 year", record=["a", "b", "c", "b.budget"])

    written_out = outcome(True)
    set_thresholds(inlined_laws=0)
    for name, values in outcome(how.get("debug", False)).data_vars.items():
        assert values.values == approx(written_out[name].values, rel=1e-9, nan_ok=True)


def test_more_laws_of_the_same_functions_need_no_more_code():
    def functions(n):
        laws = [f.Decay("a", loss=1, name=f"loss{i}") for i in range(n)]
        live = ss.Simulation(ss.Model(state=[ss.Field("a", initial=1)], processes=laws))
        assert float(live.run("0.01 year")["a.total"][0, -1]) == approx(np.exp(-0.01 * n))
        return [*live._program.stages[0]._functions.values()]

    assert functions(40) == functions(90)
