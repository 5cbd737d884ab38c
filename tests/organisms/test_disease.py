import numpy as np
import pytest
from scipy.linalg import expm

import supersim as ss
from supersim import management
from supersim.organisms import Disease

CLASSES = [f"a.is_{name}.total" for name in ("susceptible", "exposed", "infected", "recovered")]


def counts(processes, days, step, state=(), n=0, **settings):
    model = ss.Model(
        step=f"{step} day",
        state=[ss.Species("a", initial=n), *state],
        processes=processes,
        **settings,
    )
    result = ss.run(
        model, f"{days} day", every=f"{days} day", replicates=400, seed=1, record=CLASSES
    )
    return [result[name].values[:, -1] for name in CLASSES]


@pytest.mark.parametrize("step", [0.5, 10])
def test_hosts_of_a_steady_reservoir_follow_their_markov_chain(step, assert_mean):
    disease = Disease(
        "a", reservoir="spores", uptake=0.1, incubation=2, recovery=0.3, virulence=0.1, waning=0.05
    )
    chain = [[-0.2, 0.2, 0, 0], [0, -0.5, 0.5, 0], [0, 0, -0.4, 0.3], [0.05, 0, 0, -0.05]]
    found = counts([disease], 10, step, [ss.Field("spores", initial=2)], n=100)
    for number, chance in zip(found, expm(10 * np.array(chain))[0], strict=True):
        assert_mean(number, 100 * chance)


def test_contact_grows_with_density_and_stays_in_the_cell(assert_mean):
    def release(name, x, amount, **traits):
        return management.Release(
            "a", name=name, at=(x, 1), amount=amount, traits=traits, when="start"
        )

    processes = [
        release("cases", 1, 10, is_infected=True),
        release("near", 1, 50),
        release("far", 150, 50),
        Disease("a", contact="0.05 ha/day", recovery=0, incubation=1e9),
    ]
    assert_mean(counts(processes, 2, 1, grid=ss.Grid((1, 2), cell=100))[1], 50 * (1 - np.exp(-1)))


@pytest.mark.parametrize("when", ["start", "0.5 day"])
def test_a_new_case_is_at_once_no_longer_susceptible(when):
    processes = [
        Disease("a", incubation=1e9),
        management.Change("a.is_infected", to=True, fraction=0.1, when=when),
        management.Release("a", amount=7, traits={"is_exposed": True}, when=when),
    ]
    model = ss.Model(step="1 day", state=[ss.Species("a", initial=1000)], processes=processes)
    last = ss.run(model, f"{int(when != 'start')} day", seed=1, record=CLASSES).isel(time=-1)
    susceptible, exposed, infected, _ = (last[name].item() for name in CLASSES)
    assert (susceptible + infected, exposed) == (1000, 7) and infected > 0


def test_only_cases_shed_and_what_they_shed_infects(assert_mean):
    cases = management.Release("a", amount=4, traits={"is_infected": True}, when="start")
    shed = ss.hybrid.Shed("a", "spores", shedding=0.5, where="is_infected")
    disease = Disease("a", reservoir="spores", uptake=0.1, recovery=0, incubation=1e9)
    assert_mean(
        counts([cases, shed, disease], 2, 1, [ss.Field("spores")], n=100)[1],
        100 * (1 - np.exp(-0.4)),  # the integral of 0.1 * 2 t
    )
