"""A neural term: as a rate law, fitted to data, and taught by other laws."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr
from pytest import approx

import supersim as ss
from supersim.learned.students.terms._fit_term import Shooting
from supersim.learned.students.terms._network import TermNetwork
from supersim.learned.students.terms._series import designs_of, series_of
from supersim.surrogates import NeuralTerm, fit_term
from verification.neural_term import FIELDS, counted, errors, mass_action, truth, with_a_hole

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
TRUE = truth(mass_action, np.arange(0, 20.01, 0.25))
COUNTS = counted(TRUE, 0.05, seed=101)
DAY = 86_400


@pytest.fixture(scope="module")
def fitted():
    return fit_term(with_a_hole().with_params({"hare.initial": 5}), COUNTS, seed=101)


def steady(rate, per_capita=(), unit="1"):
    """A term whose network gives `rate` per day whatever its input, trained on 0 to 10."""
    network = TermNetwork(
        ("a",),
        ("a",),
        per_capita,
        {"a": unit},
        np.zeros((1, 1, 2)),
        np.array([[0, rate / DAY]]),
        *np.array([[0.0], [10.0], [0.0], [0.1]]),
    )
    return NeuralTerm("a", weights=network)


def taught(model, names, **options):
    return ss.surrogates.distil(model, names, student="term", report=False, **options)[0]


def alone(*processes, initial=5, **settings):
    return ss.Model(state=[ss.Field("a", initial=initial)], processes=processes, **settings)


def test_it_recovers_the_hidden_interaction_from_noisy_counts_with_gaps(fitted):
    assert errors(fitted, mass_action, TRUE)[0] < 0.1
    assert fitted.processes[-1].card["misses"] == approx(dict.fromkeys(FIELDS, 0.05), rel=0.3)


def test_the_fitted_model_follows_the_truth_more_closely_than_the_counts_do(fitted):
    result = ss.run(fitted, every="0.25 year").isel(replicate=0)
    for name in FIELDS:
        assert np.sqrt(np.mean(np.log(result[f"{name}.total"].values / TRUE[name]) ** 2)) < 0.03


def test_compiled_code_plain_python_and_torch_agree(fitted):
    compiled = ss.run(fitted, "2 year", every="1 year")
    xr.testing.assert_allclose(ss.run(fitted, "2 year", every="1 year", debug=True), compiled)
    start = torch.tensor(34.0, dtype=torch.float64, requires_grad=True)
    assert ss.solve(fitted, [0, 1, 2])["lynx"].numpy() == approx(compiled["lynx.total"].values)
    ss.solve(fitted, [1], params={"hare.initial": start})["lynx"].sum().backward()
    ends = ss.solve(fitted, [1], params={"hare.initial": [33.99, 34.01]})["lynx"]
    assert float(start.grad) == approx(float(ends[1] - ends[0]) / 0.02, rel=1e-4)


def test_a_fitted_model_survives_its_description_and_a_scenario_file(tmp_path, fitted):
    model = fitted.replace({"known": ss.fields.Decay("lynx", loss="0.8 /year")})
    ss.scenarios.save(model, tmp_path / "model.toml")
    described = ss.Model.from_dict(json.loads(json.dumps(model.to_dict())))
    for again in (described, ss.scenarios.load(tmp_path / "model.toml")):
        xr.testing.assert_identical(again.processes[-1].rates(), fitted.processes[-1].rates())
        assert again.processes[-1].card == fitted.processes[-1].card
        assert again.parameters["hare.initial"] == model.parameters["hare.initial"]


def test_its_weights_go_into_another_term(tmp_path, fitted):
    (term := fitted.processes[-1]).save(tmp_path / "a.safetensors")
    again = NeuralTerm(FIELDS, weights=tmp_path / "a.safetensors")
    xr.testing.assert_identical(again.rates(), term.rates())


def test_rates_come_on_a_grid_over_the_data_or_at_given_values(fitted):
    term = fitted.processes[-1]
    surface = term.rates()["hare.change"]
    assert surface.dims == ("hare", "lynx")
    assert surface.lynx.values[[0, -1]] == approx([COUNTS.lynx.min(), COUNTS.lynx.max()])
    daily = term.rates({"hare": 34, "lynx": [6, 40]}, unit="day")["hare.change"]
    assert daily.values * 365.25 == approx(-0.028 * 34 * np.array([6, 40]), rel=0.15)


def test_it_warns_outside_its_training_range(fitted):
    far = fitted.with_params({"hare.initial": 200})
    for use in (
        lambda: ss.run(far, "0.1 year"),
        lambda: ss.solve(far, [0.1]),
        lambda: far.processes[-1].rates({"hare": 200, "lynx": 10}),
    ):
        with pytest.warns(UserWarning, match=r"hare.*training range"):
            use()


def test_masked_cells_are_not_outside_the_range():
    term = NeuralTerm("a", weights=replace(steady(0)._network, low=np.array([4.0])))
    grid = ss.Grid((1, 2), mask=np.array([[True, False]]))
    ss.run(alone(term, grid=grid), "1 day", every="1 day", debug=True)


@pytest.mark.parametrize("per_capita", [(), ("a",)])
def test_a_loss_never_takes_a_field_below_zero(per_capita):
    model = alone(steady(-2, per_capita), solver=ss.Solver(rtol=1e-6))
    found = ss.run(model, "5 day", every="1 day", debug=True)["a.total"].values[0]
    assert found[1] == approx(5 * np.exp(-2) if per_capita else 3, rel=1e-4)
    assert 0 <= found[-1] < 1e-3
    rate = steady(-2, per_capita).rates({"a": [0, 5]}, unit="day")["a.change"]
    assert rate.values == approx([0, -10 if per_capita else -2])


def test_it_adds_up_with_its_neighbours_and_can_fill_an_empty_cell():
    model = alone(steady(2), ss.fields.Decay("a", loss="0.5 /day"), initial=0)
    assert float(ss.solve(model, [3], unit="day")["a"]) == approx(4 * (1 - np.exp(-1.5)))


def test_an_unfitted_term_adds_nothing_and_says_so():
    with pytest.warns(UserWarning, match="not fitted"):
        result = ss.run(alone(NeuralTerm("a")), "1 day", every="1 day", debug=True)
    assert (result["a.total"] == 5).all()


def test_the_jacobian_is_that_of_finite_differences():
    model = with_a_hole(width=2)
    series, scales = series_of(
        designs_of(model.replace({"neural_term": None}), COUNTS[:14]), FIELDS
    )
    torch.manual_seed(1)
    problem = Shooting(model, model.processes[-1], FIELDS, series, scales, None)
    x, way = problem.start, 1e-5 * torch.randn_like(problem.start)
    expected = (problem.residuals(x + way) - problem.residuals(x - way)) / 2
    assert (problem.linearised(x)[1] @ way).numpy() == approx(expected.numpy(), abs=1e-9)


def test_several_series_in_other_units_give_logistic_growth():
    days, starts = np.array([0, 1, 3, 4, 7, 8, 10, 13, 14.0]), np.array([[5.0], [30], [140]])
    grams = 100 / (1 + (100 / starts - 1) * np.exp(-0.4 * days)) / 10
    data = xr.Dataset(
        {"algae": (("flask", "time"), grams, {"units": "g/m^2"})},
        {"time": ("time", days, {"units": "day"})},
    )
    model = ss.Model(state=[ss.Field("algae", unit="kg/ha")], processes=[NeuralTerm("algae")])
    term = fit_term(model, data, seed=1).processes[0]
    algae = np.array([10, 50, 80, 130])
    found = term.rates({"algae": algae}, unit="day")["algae.change"]
    assert found.values == approx(0.4 * algae * (1 - algae / 100), rel=0.03)


def test_whole_counts_with_zeros_and_a_known_detection_give_the_death_rate():
    rng, days = np.random.default_rng(3), np.arange(30)
    counts = pd.DataFrame({"day": days, "a": rng.poisson(0.25 * 4000 * np.exp(-0.3 * days))})
    seen = {"a": ss.inference.Observation("binomial", detection=0.25)}
    model = fit_term(alone(NeuralTerm("a"), observations=seen), counts, seed=1, episodes=30)
    assert (counts.a == 0).any()
    assert model.parameters["a.initial"].value == approx(4000, rel=0.1)
    rate = model.processes[0].rates({"a": 1000}, unit="day")["a.change"]
    assert float(rate) == approx(-300, rel=0.1)


def test_a_fit_to_mere_noise_warns():
    noise = pd.DataFrame({"day": range(30), "a": np.random.default_rng(1).lognormal(2, 0.3, 30)})
    with pytest.warns(UserWarning, match=r"half.*variance of a"):
        fit_term(alone(NeuralTerm("a")), noise, seed=1, episodes=15)


def test_an_interrupted_fit_goes_on_to_the_same_weights(tmp_path):
    def stop(share):
        if share > 0.6:
            raise KeyboardInterrupt

    def fit(data=COUNTS[:20], **options):
        return fit_term(with_a_hole(), data, episodes=5, seed=4, **options).processes[-1].rates()

    path, shares = tmp_path / "fit.safetensors", []
    with pytest.raises(KeyboardInterrupt):
        fit(checkpoint=path, progress=stop)
    xr.testing.assert_identical(fit(checkpoint=path, progress=shares.append), fit())
    assert len(shares) == 2
    with pytest.raises(ss.ModelError, match="other training"):
        fit(COUNTS[:21], checkpoint=path)


def test_a_taught_term_follows_its_teacher_from_a_new_start():
    student = taught(ss.scenarios.load("lotka-volterra"), "predation", seed=1, episodes=80)
    assert isinstance(student.processes[0], NeuralTerm)
    times, start = np.arange(11.0), {"hare.initial": 40, "lynx.initial": 8}
    found = ss.solve(student.replace(solver=ss.Solver(rtol=1e-6)), times, params=start)
    assert found["lynx"][0].numpy() == approx(truth(mass_action, times, (40, 8)).lynx, rel=0.03)


def test_laws_on_a_grid_are_taught_with_the_fields_that_their_parameters_name():
    model = ss.Model(
        grid=ss.Grid((2, 3), mask=np.arange(6).reshape(2, 3) > 0),
        step="1 day",
        duration="20 day",
        state=[
            ss.Field("a", unit="kg/ha", initial=20),
            ss.Field("soil", unit="kg/ha", initial=np.arange(50, 110, 10).reshape(2, 3)),
        ],
        processes=[
            ss.fields.Regrowth("a", rate="0.2 /day", capacity="soil"),
            ss.fields.Decay("a", loss="0.1 /day"),
        ],
    )
    (term,) = taught(model, [p.name for p in model.processes], seed=1, episodes=40).processes
    assert term.inputs == ("a", "soil") and term._network.per_capita == ()
    assert term.card["range"]["soil"] == approx((60, 100))
    found = term.rates({"a": 30, "soil": 80}, unit="day")["a.change"]
    assert float(found) == approx(0.2 * (80 - 30) - 0.1 * 30, rel=0.02)


@ss.rates(rate="1 /day^2")
def ramp(du, u, p):
    du.a += p.rate * u.time


DECAY = ss.fields.Decay("a", loss="1 /day")
INDEX = {"hare": "index", "lynx": "index"}


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: NeuralTerm([]), "names of fields"),
        (lambda: NeuralTerm(["a", "a"]), "each once"),
        (lambda: NeuralTerm("a", per_capita="b"), "does not change 'b'"),
        (lambda: NeuralTerm("a", width=0), "width"),
        (lambda: NeuralTerm("a", weights=b"nonsense"), "damaged"),
        (lambda: NeuralTerm("b", weights=steady(1)._network), r"are for changes=\['a'\]"),
        (lambda: NeuralTerm("a").rates(), "not fitted"),
        (lambda: steady(1).rates({"b": 1}), "a value for each"),
        (lambda: alone(NeuralTerm("a", "b")), "no field 'b'"),
        (lambda: alone(steady(1, unit="kg")), "fitted with a in kg"),
        (lambda: fit_term(alone(DECAY), COUNTS), "no neural term"),
        (lambda: fit_term(with_a_hole(), COUNTS[["time", "hare"]]), "no counts of lynx"),
        (lambda: fit_term(with_a_hole(), TRUE[:2]), "3 or more"),
        (lambda: fit_term(with_a_hole(), []), "no data"),
        (lambda: fit_term(with_a_hole().replace(grid=ss.Grid((2, 2))), COUNTS), "has a grid"),
        (lambda: fit_term(with_a_hole().replace(observations=INDEX), COUNTS), "hare.scale"),
        (lambda: taught(alone(DECAY), "a.decya"), "a.decay"),
        (lambda: taught(alone(DECAY), "a.decay"), "duration"),
        (lambda: taught(alone(ramp), "ramp"), "reads the time"),
    ],
)
def test_a_mistake_is_explained(mistake, message):
    with pytest.raises(ss.ModelError, match=message):
        mistake()


def test_naming_a_learned_process_loads_no_torch():
    code = "import sys, supersim as ss; ss.surrogates.NeuralTerm('a'), ss.surrogates.Leap\n"
    subprocess.run([sys.executable, "-c", code + "assert 'torch' not in sys.modules"], check=True)
