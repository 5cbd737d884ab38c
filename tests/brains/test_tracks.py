"""`imitate` on tracks, against walks whose steps and preferences are known."""

import warnings

import numpy as np
import pytest
import torch
from pytest import approx
from scipy import stats

import supersim as ss
from supersim.brains import Around, Brain, Here, Nearest, Own, Place, Think, brain_of, imitate
from verification.brains import as_tracks, paths

CORNER = 500_000 + 4_000_000j
#: Stripes of 200 m, on a map of 8 km.
FOREST = np.indices((80, 80))[1] // 2 % 2
STEPS = stats.gamma(2, scale=50)


def deer(*senses, boundary="reflecting", mask=None, step="1 hour", think=(), others=(), **brain):
    origin = CORNER.real, CORNER.imag
    return ss.Model(
        grid=ss.Grid(
            (80, 80), cell="100 m", origin=origin, crs=32618, boundary=boundary, mask=mask
        ),
        step=step,
        state=[
            ss.Field("forest", initial=FOREST),
            ss.Field("air", initial=3, per="world"),
            ss.Species("deer", traits={"asleep": ss.Trait(kind=bool)}),
        ],
        processes=[
            *others,
            Think("deer", Brain(senses, **{"speed": "100 m/hour"} | brain), **dict(think)),
        ],
    )


def is_forest(places):
    return (places - CORNER).real // 200 % 2 == 1


def walks(log_weight=lambda places: 0, animals=20, steps=100):
    """Gamma steps and von Mises turns, chosen among 50 by the weight of their ends."""
    rng, rows = np.random.default_rng(1), np.arange(animals)
    places = [CORNER + rng.uniform(3500, 4500, (animals, 2)) @ [1, 1j]]
    heading = rng.uniform(0, 2 * np.pi, animals)
    for _ in range(steps):
        headings = heading + rng.vonmises(0, 1, (50, animals))
        ends = places[-1] + STEPS.rvs(headings.shape, rng) * np.exp(1j * headings)
        chosen = (log_weight(ends) + rng.gumbel(size=ends.shape)).argmax(0)
        heading = headings[chosen, rows]
        places.append(ends[chosen, rows])
    return np.transpose(places)


def tracks_of(places):
    return as_tracks(places, "1h")


def walked(model, steps=100, start=4000 + 4000j, **traits):
    live = ss.Simulation(model, seed=1)
    live.release("deer", 200, x=(CORNER + start).real, y=(CORNER + start).imag, **traits)
    return paths(live, "deer", steps)


@pytest.fixture(scope="module")
def walker():
    with warnings.catch_warnings(action="error", category=UserWarning):
        return imitate(deer(), tracks_of(walks()).sample(frac=1, random_state=1), seed=1)


def test_gamma_steps_and_their_turns_are_reproduced(walker):
    moves = np.diff(walked(walker))
    assert abs(moves).mean() == approx(STEPS.mean(), rel=0.06) and moves.all()
    assert stats.kstest(abs(moves).ravel(), STEPS.cdf).statistic < 0.06
    turns = np.angle(moves[:, 1:] / moves[:, :-1])
    assert np.cos(turns).mean() == approx(stats.vonmises(1).expect(np.cos), abs=0.06)


def test_the_fit_takes_the_place_of_the_brain_and_is_found_again(walker):
    assert [(p.name, type(p)) for p in walker.processes] == [("deer.think", ss.movement.Move)]
    assert brain_of(walker) is brain_of(ss.Simulation(walker), "deer") is walker.processes[0].fit
    hare = Think("hare", Brain([], speed="1 m/hour"))
    both = walker.replace(
        state=[*walker.state.values(), ss.Species("hare")], processes=[*walker.processes, hare]
    )
    assert brain_of(both, "hare") is hare.brain and brain_of(both, "deer") is brain_of(walker)
    for species, message in (None, "Say which"), ("dear", "Did you mean 'deer'"):
        with pytest.raises(ss.ModelError, match=message):
            brain_of(both, species)


def test_the_fit_keeps_its_depth_in_three_dimensions(walker):
    grid, fish = ss.Grid((4, 9, 9), cell=("2 m", "1 km", "1 km")), ss.Species("deer", initial=9)
    live = ss.Simulation(
        ss.Model(grid=grid, step="1 hour", state=[fish], processes=walker.processes)
    )
    before = live.individuals("deer").sortby("id")
    live.step(5)
    after = live.individuals("deer").sortby("id")
    assert (after.z.values == before.z.values).all() and (after.x.values != before.x.values).all()


@pytest.mark.parametrize("boundary", ["reflecting", "periodic"])
def test_a_preference_for_forest_is_reproduced(boundary):
    real = walks(lambda places: 1.5 * is_forest(places))
    fixes = real
    if boundary == "periodic":  # as a collar gives them, for animals that cross the corner
        fixes = (real - CORNER + 4000 + 4000j).copy(order="C")
        fixes = CORNER + (fixes.view(float) % 8000).view(complex)
    model = imitate(deer(Around("forest", "100 m"), boundary=boundary), tracks_of(fixes), seed=1)
    found = walked(model)
    assert is_forest(real).mean() > 0.8
    assert is_forest(found[:, 10:]).mean() == approx(is_forest(real[:, 10:]).mean(), abs=0.05)
    assert abs(np.diff(found[:, :20])).mean() == approx(abs(np.diff(real)).mean(), rel=0.1)


def test_a_sense_of_place_draws_animals_to_where_the_tracks_were():
    home = CORNER + 4000 + 4000j
    tracks = tracks_of(walks(lambda places: -abs(places - home) / 100, animals=100, steps=20))
    placed, free = (imitate(deer(*senses), tracks, seed=1) for senses in ([Place()], []))
    near, far = (abs(walked(m, 50, 4500 + 4500j)[:, -1] - home) for m in (placed, free))
    assert np.median(near) < 300 < 500 < np.median(far)


@pytest.mark.parametrize(("step", "hours"), [("2 hour", 2), ("30 min", 1), ("90 min", 1)])
def test_it_is_fitted_at_the_step_of_the_model_if_the_fixes_allow(step, hours):
    model = imitate(deer(step=step), tracks_of(walks(animals=4)), seed=1)
    assert brain_of(model).step == hours * 3600


def test_when_and_where_still_hold():
    think = {"name": "roaming", "where": "not asleep", "when": "every 4 hour"}
    model = imitate(deer(think=think), tracks_of(real := walks()), seed=1)
    assert [process.name for process in model.processes] == ["roaming"]
    assert not np.diff(walked(model, 8, asleep=True)).any()
    lengths = abs(np.diff(walked(model)))
    assert (lengths > 0).mean() == 0.25
    assert lengths.sum(1).mean() / 25 == approx(abs(np.diff(real[:, ::4])).mean(), rel=0.1)


def test_a_short_track_gives_step_selection():
    with pytest.warns(UserWarning, match="80 steps are too few for a network"):
        model = imitate(deer(Here("forest")), tracks_of(real := walks(animals=1, steps=80)), seed=1)
    assert isinstance(brain_of(model), ss.movement.StepSelection)
    assert abs(np.diff(walked(model))).mean() == approx(abs(np.diff(real)).mean(), rel=0.1)


def test_tracks_that_stop_dead_are_reproduced():
    moves = np.diff(walks()) * (np.random.default_rng(2).random((20, 100)) < 0.4)
    found = abs(np.diff(walked(imitate(deer(), tracks_of(CORNER + moves.cumsum(1)), seed=1))))
    assert (found == 0).mean() == approx(0.6, abs=0.05)
    assert found.mean() == approx(abs(moves).mean(), rel=0.1)


def test_the_seed_decides_the_fit(saved_bytes):
    tracks = tracks_of(walks(animals=2))
    first, again, other = (
        saved_bytes(brain_of(imitate(deer(), tracks, seed=s))) for s in (1, 1, 2)
    )
    assert first == again != other


RANDOM = ss.fields.Landscape("forest", average=0.5, spread=0.2, extent="1 km")


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (lambda: deer(Here("air")), {}, "air is the same everywhere"),
        (lambda: deer(Here("forest"), others=[RANDOM]), {}, "changes forest.*seed 1"),
        (
            lambda: deer(Here("forest"), others=[ss.fields.Decay("forest", loss="1 /year")]),
            {},
            "forest.decay changes forest",
        ),
        (lambda: deer(Here("forest"), mask=np.indices((80, 80))[0] != 40), {}, "has no data"),
        (lambda: deer(network=torch.nn.Linear), {}, "not use the brain's own network"),
        (
            lambda: deer(Here("forest", unless="asleep"), think={"speed": "1 m/hour"}),
            {"episodes": 2, "checkpoint": "a.safetensors"},
            "not use unless= on a sense, speed= on Think, episodes=, checkpoint=",
        ),
    ],
)
def test_what_the_fit_leaves_out_is_told(model, options, message):
    with pytest.warns(UserWarning, match=message):
        imitate(model(), tracks_of(walks(animals=6, steps=30)), seed=1, **options)


def in_degrees(tracks):
    tracks = tracks.assign(x=tracks.x / 1e5, y=tracks.y / 1e5)
    tracks.attrs["crs"] = "EPSG:4326"
    return tracks


@pytest.mark.parametrize(
    ("model", "change", "message"),
    [
        (lambda: deer(acts="eating"), None, "do not tell when deer is eating"),
        (lambda: deer(Nearest("deer", "1 km")), None, "do not tell of deer, which Nearest"),
        (lambda: deer(Own("asleep")), None, "do not tell of deer.asleep"),
        (lambda: deer(speed=None, acts="eating"), None, "needs a speed"),
        (lambda: deer(network="student", width=2, think={"mutation": 0.1}), None, "no mutation"),
        (lambda: deer(Here("forest")), lambda t: t.assign(x=t.x - 9000), "Most fixes lie off"),
        (
            lambda: deer(Here("forest")).replace(grid=ss.Grid((80, 80), cell="100 m")),
            in_degrees,
            "the grid has no CRS",
        ),
        (
            lambda: deer(Here("forest"), boundary="periodic"),
            lambda t: t.assign(x=t.x * 1000, y=t.y * 1000),
            "round the periodic grid",
        ),
        (deer, lambda t: t[:10], "9 steps of 3600 s, and 20 are needed"),
        (deer, lambda t: t.assign(time=1), "dates or durations"),
        (deer, lambda t: t.drop(columns="id"), "lack the columns"),
    ],
)
def test_what_tracks_cannot_teach_is_refused_by_name(model, change, message):
    tracks = tracks_of(walks(animals=2))
    with pytest.raises(ss.ModelError, match=message):
        imitate(model(), change(tracks) if change else tracks)
