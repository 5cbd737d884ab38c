"""A student of field processes, held to its teacher and to what its teacher conserves."""

import json

import numpy as np
import pytest
import torch
import xarray as xr
from scipy import linalg

import supersim as ss
from supersim import fields as f
from supersim.learned.students.fields._conserve import restored
from supersim.learned.students.fields._faces import Blur, Faces
from supersim.surrogates import FieldStudent, Leap

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

NAMES = ["plant.vegetation", "soil.diffusion"]
UPTAKE = {"plant.uptake": ("0.002 ha/kg/day", "0.006 ha/kg/day")}
WALL = np.ones((8, 8), bool)
WALL[:, 5] = False


def meadow(*more, state=(), mask=None, rain=0):
    """Two of soil make one of plant, and nothing else comes or goes."""
    return ss.Model(
        grid=ss.Grid((8, 8), cell="10 m", mask=mask),
        step="1 day",
        duration="60 day",
        solver=ss.Solver(rtol=1e-6),
        state=[ss.Field("soil", unit="kg/ha", initial=20), ss.Field("plant", unit="kg/ha"), *state],
        processes=[
            f.Landscape("plant", average=8, spread=3, extent="30 m"),
            f.Vegetation(
                "plant",
                "soil",
                rain=rain,
                evaporation=0,
                uptake="0.004 ha/kg/day",
                efficiency=0.5,
                mortality=0,
            ),
            f.Diffusion("soil", diffusivity="60 m^2/day"),
            *more,
        ],
    )


def run(model, duration="30 day", **options):
    options = {"replicates": 3, "seed": 5, "record": ["soil", "plant"]} | options
    return ss.run(model, duration, every="10 day", **options)


def rms(values):
    return float(np.sqrt((values**2).mean()))


def briefly(model, names=NAMES, **options):
    plan = {"student": "leap", "step": "10 day", "episodes": 1, "seed": 1, "report": False}
    return ss.surrogates.distil(model, names, **plan | options)[0]


def with_leap(model, leap):
    return model.replace(dict.fromkeys(NAMES) | {NAMES[0]: leap})


@pytest.fixture(scope="module")
def model():
    return briefly(meadow(), vary=UPTAKE, episodes=12)


@pytest.fixture(scope="module")
def student(model):
    return model.processes[-1].student


@pytest.mark.parametrize("uptake", ["0.003 ha/kg/day", "0.005 ha/kg/day"])
def test_it_follows_its_teacher_at_values_that_it_never_saw(model, uptake):
    right, found = (run(m.with_params({"plant.uptake": uptake})) for m in (meadow(), model))
    assert model.step == "10 day"
    for name in ("soil", "plant"):
        error = rms(found[name] - right[name])
        assert error < 0.06 * rms(right[name] - right[name].isel(time=0))
        assert error < 0.5 * rms(run(meadow())[name] - right[name])


def test_it_conserves_what_its_teacher_does_on_each_side_of_a_wall(model, student):
    assert student.card["conserves"] in ([{"soil": 1, "plant": 2}], [{"soil": 0.5, "plant": 1}])
    with pytest.warns(UserWarning, match="never met masked cells"):
        result = run(model.replace(grid=meadow(mask=WALL).grid), "60 day")
    assert result.soil.min() >= 0 and (result.soil[:, -1].fillna(0) < 5).all()
    for side in (slice(5), slice(6, None)):
        total = (result.soil + 2 * result.plant).isel(x=side).sum(["x", "y"])
        np.testing.assert_allclose(total / total[:, 0], 1, rtol=1e-12)


def test_nothing_is_felt_through_a_wall_and_bare_ground_stays_bare(model):
    def beside(east):
        start = ss.Field("plant", unit="kg/ha", initial=np.where(np.arange(8) < 5, 8, east) * WALL)
        grid = meadow(mask=WALL).grid
        with pytest.warns(UserWarning, match="outside its training"):
            return run(model.replace({"plant": start, "plant.landscape": None}, grid=grid)).plant

    bare, lush = beside(0), beside(12)
    xr.testing.assert_equal(bare.isel(x=slice(5)), lush.isel(x=slice(5)))
    assert (bare.isel(x=slice(6, None)) == 0).all()


def test_an_open_system_is_not_held_to_a_sum_and_reads_its_drivers():
    showers = ss.Field("showers", unit="kg/ha/day", initial=0.3, per="world")
    rainy = briefly(meadow(state=[showers], rain="showers"))
    card = rainy.processes[-1].student.card
    assert card["conserves"] == [] and list(card["reads"]) == ["showers"]
    assert [about["stays_empty"] for about in card["writes"].values()] == [False, True]
    with pytest.warns(UserWarning, match="showers only at 0.3 kg/ha/day"):
        run(rainy.with_params({"showers.initial": 1}), "10 day")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"plant.uptake": "0.007 ha/kg/day"}, "plant.uptake only at"),
        ({"soil.diffusivity": "61 m^2/day"}, "soil.diffusivity only at"),
        ({"soil.initial": 200}, "soil only at"),
    ],
)
def test_outside_its_training_it_warns_or_hands_the_step_back(model, student, change, cause):
    with pytest.warns(UserWarning, match=cause):
        run(model.with_params(change), "10 day")
    careful = with_leap(meadow(), Leap(student, outside="teacher"))
    xr.testing.assert_equal(*(run(m.with_params(change)) for m in (careful, meadow())))


def test_only_the_worlds_outside_are_handed_back(model, student):
    careful = with_leap(meadow(), Leap(student, outside="teacher"))
    both = run(careful, sweep={"soil.initial": [200, 20]})
    xr.testing.assert_equal(both.sel({"soil.initial": 20}, drop=True), run(model))
    right = run(meadow().with_params({"soil.initial": 200}))
    xr.testing.assert_equal(both.sel({"soil.initial": 200}, drop=True), right)


def test_other_processes_keep_their_step_and_their_changed_values():
    teacher = meadow().with_params({"plant.efficiency": 0.4, "soil.diffusivity": "50 m^2/day"})
    mixed = briefly(teacher, "soil.diffusion", step="2 day")
    assert (mixed.step, mixed.processes[-1].when) == ("1 day", "every 2 day")
    assert mixed._exact_values == teacher._exact_values
    right = run(teacher).plant
    assert rms(run(mixed).plant - right) < 0.05 * rms(right - right.isel(time=0))


def test_a_teacher_of_your_own_can_take_a_step_back():
    @ss.rates(loss="0.05 /day")
    def wilt(du, u, p):
        du.plant -= p.loss * u.plant

    teacher = meadow(wilt).replace(dict.fromkeys(NAMES))
    careful = briefly(teacher, "wilt", outside="teacher")
    result = run(careful.with_params({"wilt.loss": "0.1 /day"})).plant
    np.testing.assert_allclose(result[:, -1], result[:, 0] * np.exp(-3), rtol=1e-5)
    with pytest.raises(ss.ModelError, match=r"teacher=.*'wilt'"):
        Leap(careful.processes[-1].student, outside="teacher")


def test_a_saved_student_gives_the_same_bits(model, student, tmp_path):
    student.save(path := tmp_path / "meadow.safetensors")
    assert FieldStudent.load(path).card == student.card
    described = ss.Model.from_dict(json.loads(json.dumps(model.to_dict(), allow_nan=False)))
    for again in (described, with_leap(meadow(), Leap(path))):
        xr.testing.assert_equal(run(again), run(model))


def test_training_that_is_interrupted_resumes_to_the_same_weights(tmp_path, saved_bytes):
    def stop(share):
        if path.exists():
            raise KeyboardInterrupt

    path = tmp_path / "checkpoint.safetensors"
    with pytest.raises(KeyboardInterrupt):
        briefly(meadow(), episodes=2, checkpoint=path, progress=stop)
    models = [
        briefly(meadow(), episodes=2, **own) for own in ({"checkpoint": path, "seed": None}, {})
    ]
    assert len({saved_bytes(model.processes[-1].student) for model in models}) == 1


@ss.rates(pace="0.1 kg/ha/day", period="30 day")
def seasons(du, u, p):
    du.plant += p.pace * (1 + np.sin(u.time / p.period))


@pytest.mark.parametrize(
    ("teacher", "options", "message"),
    [
        (meadow(), {"names": "soil.difusion"}, "Did you mean 'soil.diffusion'"),
        (meadow(), {"names": []}, "has no process"),
        (meadow(), {"names": "plant.landscape"}, "acts at moments"),
        (meadow(), {"step": "2.5 day"}, "whole number of the model's"),
        (meadow(), {"outside": "ignore"}, "'warn' or 'teacher'"),
        (meadow(), {"vary": {"plant.uptake": ("2 ha/kg/day", "1 ha/kg/day")}}, "to a larger one"),
        (meadow(), {"vary": {"plant.uptak": (1, 2)}}, "Did you mean 'plant.uptake'"),
        (meadow(), {"out": "meadow.pt"}, "must end in .safetensors"),
        (meadow(), {"report": 3}, "report.*dict"),
        (meadow(seasons), {"names": "seasons"}, "depend on the time"),
        (meadow(state=[ss.Field("soil_fence")]), {}, "would not obey soil_fence"),
        (
            meadow(ss.hybrid.Graze("deer", "plant", appetite=1), state=[ss.Species("deer")]),
            {"names": "deer.graze_plant"},
            "uses deer",
        ),
    ],
)
def test_what_cannot_be_taught_is_refused(teacher, options, message):
    with pytest.raises(ss.ModelError, match=message):
        briefly(teacher, **options)


def test_a_student_refuses_other_cells_and_units(model):
    with pytest.raises(ss.ModelError, match="10 x 10 m"):
        model.replace(grid=ss.Grid((8, 8), cell="20 m"))
    with pytest.raises(ss.ModelError, match="learned soil in kg/ha"):
        model.replace({"soil": ss.Field("soil", unit="mm")})


@pytest.mark.parametrize("length", [9, 140])
@pytest.mark.parametrize("edge", ["periodic", "reflecting"])
@pytest.mark.parametrize("hole", [[], [3]])
def test_a_blur_solves_the_heat_equation_between_barriers(length, edge, hole):
    inside = np.ones(length, bool)
    inside[hole] = False
    links = np.roll(np.eye(length), 1, 1) if edge == "periodic" else np.eye(length, k=1)
    links = (links + links.T) * np.outer(inside, inside)
    start = np.random.default_rng(1).random(length) * inside
    right = linalg.expm(2.5**2 / 2 * (links - np.diag(links.sum(axis=0)))) @ start
    for shape in (1, length), (length, 1):
        blur = Blur(Faces(inside.reshape(shape), [edge] * 2), torch.tensor([2.5]))
        found = blur(torch.tensor(start).float()[None, None])
        np.testing.assert_allclose(found[0, 0], right, atol=1e-5)


def test_sums_are_restored_within_both_bounds():
    rng = np.random.default_rng(1)
    old, sums = rng.random((3, 50)), np.array([[1, 2.0, 0], [0, 1, 1]])
    rough = old + rng.normal(0.1, 0.3, old.shape)
    new = restored(rough, old, sums, np.zeros((3, 1)), np.ones((3, 1)))
    np.testing.assert_allclose(sums @ new.sum(axis=1), sums @ old.sum(axis=1), rtol=1e-13)
    assert new.min() == 0 and new.max() == 1 and rms(new - rough) < 0.6 * rms(old - rough)


def test_its_teacher_takes_over_where_its_report_found_it_wrong(tmp_path):
    """So brief a training leaves it right only where nothing happens."""
    teacher, out = meadow().replace(duration="40 day"), tmp_path / "meadow.safetensors"
    vary, plan = {"plant.uptake": (0, "0.01 ha/kg/day")}, {"replicates": 8}
    _, report = ss.surrogates.distil(
        teacher, NAMES, step="10 day", vary=vary, episodes=1, seed=1, report=plan, out=out
    )
    card = FieldStudent.load(out).card["report"]
    assert report.worst.verdict == card["verdict"] == "failed"
    assert card["parameters"] == ["plant.uptake"] and card["wrong"]
    worst = {
        name: f"{value!r} {teacher.parameters[name].unit}"
        for name, value in report.worst.setting.items()
    }
    stored = ss.Model.from_dict(with_leap(teacher, Leap(out)).to_dict())
    with pytest.warns(UserWarning, match=r"fault.*teacher"):
        xr.testing.assert_equal(*(run(m.with_params(worst)) for m in (stored, teacher)))


def test_only_the_worlds_of_a_sweep_that_are_known_to_be_wrong_are_handed_back(model, student):
    low, high = student.card["parameters"]["plant.uptake"]["cells"]
    found = {"parameters": ["plant.uptake"], "wrong": [[high]], "doubtful": [], "right": [[low]]}
    known = with_leap(
        meadow(), Leap(student._with(report=found | {"finding": ""}), outside="teacher")
    )
    sweep = {"plant.uptake": ["0.0022 ha/kg/day", "0.005 ha/kg/day"]}
    both, own, right = (run(m, sweep=sweep).plant for m in (known, model, meadow()))
    xr.testing.assert_equal(both[0], own[0])
    xr.testing.assert_equal(both[1], right[1])
    assert not own[1].equals(right[1])


def test_without_its_teacher_it_refuses_a_parameter_that_it_never_met():
    @ss.rates(loss="0.05 /day")
    def wilt(du, u, p):
        du.plant -= p.loss * u.plant

    taught = briefly(meadow(wilt).replace(dict.fromkeys(NAMES)), "wilt")
    stored = ss.Model.from_dict(taught.to_dict())
    with pytest.raises(ss.ModelError, match=r"knows wilt.loss only at 0.05.*teacher=\["):
        run(stored.with_params({"wilt.loss": "0.1 /day"}))
