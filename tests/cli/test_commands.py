import re
import signal
import subprocess
import sys
import time
from functools import partial
from importlib import metadata

import pytest
import xarray as xr

import supersim as ss
from supersim.scenarios.training import _recipes, _scores


def test_run_writes_what_the_library_returns(command):
    status, _ = command(
        "run wolf-sheep --out a.nc --option size=10 --duration '6 day' --every '2 day' --seed 3 "
        "--replicates 2 --set sheep.gain=4 --sweep wolf.gain=5,9 --record grass --threads 1"
    )
    model = ss.scenarios.load("wolf-sheep", size=10).with_params({"sheep.gain": 4})
    options = {"replicates": 2, "seed": 3, "sweep": {"wolf.gain": [5, 9]}, "record": "grass"}
    assert status == 0
    xr.testing.assert_identical(
        xr.load_dataset("a.nc"), ss.run(model, "6 day", every="2 day", **options)
    )


def test_describe_drafts_an_odd_protocol_and_never_overwrites_one(command, tmp_path):
    assert command("describe boreal --option hares=field --out odd.md")[0] == 0
    text = (tmp_path / "odd.md").read_text(encoding="utf-8")
    assert len(re.findall(r"(?m)^## \d\. ", text)) == 7
    assert all(
        f"| `{name}` |" in text for name in ss.scenarios.load("boreal", hares="field").parameters
    )
    assert re.search(r"Stochasticity.*`lynx.walk`", text) and not re.search(
        r"Stochasticity.*regrowth", text
    )
    assert command("describe boreal --out odd.md")[0] == 2
    assert "[fitted]" in command("describe boreal --brief")[1]


def test_a_swept_option_gives_variants(command):
    command(
        "run epidemic --out a.nc --sweep hosts=field,individuals --sweep infection.recovery=0.2,0.3"
    )
    infected = xr.load_dataset("a.nc")["infected.total"]
    assert infected.dims == ("variant", "infection.recovery", "replicate", "time")
    assert (infected % 1 == 0).all(infected.dims[1:]).to_series().to_dict() == {
        "hosts=field": False,
        "hosts=individuals": True,
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("borael --out a.nc", "Did you mean 'boreal'"),
        ("boreal --out a.xlsx", "must end in .nc"),
        ("boreal --out a.nc --set willow.rate='3 km'", "willow.rate is a rate"),
        ("boreal --out a.nc --set willow.rate=nan", "willow.rate"),
        ("boreal --out a.nc --set willow.rate=-1", "0 /year or more"),
        ("boreal --out a.nc --set hare.apetite=1", "Did you mean 'hare.appetite'"),
        ("boreal --out a.nc --set willow.rate", "NAME=VALUE"),
        ("boreal --out a.nc --option hares=many", "hares=individuals|field|learned, not 'many'"),
        ("boreal --out a.nc --option per_record=0", "per_record"),
        ("boreal --out a.nc --record wilow", "Did you mean 'willow'"),
        ("boreal --out a.nc --duration 50", "duration"),
        (
            "wolf-sheep --out a.nc --replicates 100000 --duration '100000 day' --record grass",
            "needs about",
        ),
        ("wolf-sheep --out a.nc --option size=big", "big"),
    ],
)
def test_a_mistake_exits_with_status_two_and_writes_nothing(command, tmp_path, arguments, message):
    status, text = command(f"run {arguments}")
    assert (status, list(tmp_path.iterdir())) == (2, [])
    assert message in text


def test_an_explosion_keeps_what_was_recorded_and_spares_an_earlier_result(command, tmp_path):
    command("run birth-death --out a.nc")
    earlier = (tmp_path / "a.nc").read_bytes()
    status, text = command(
        "run birth-death --out a.nc --set animal.birth=5 --memory '20 MB' --seed 1"
    )
    assert (status, (tmp_path / "a.nc").read_bytes()) == (2, earlier)
    assert "a.partial.nc" in text
    counts = xr.load_dataset("a.partial.nc")["animal.total"][0]
    assert counts.max() > 10_000 and counts[-1].isnull()


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("import supersim as ss; ss.io", "panel holoviews dask rasterio zarr"),
        ("import supersim as ss; ss.run, ss.scenarios", "panel holoviews rasterio zarr"),
        ("from supersim.cli import main; sys.argv[1:] = ['--help']; main()", "torch numba"),
    ],
)
def test_heavy_packages_are_not_loaded_early(code, absent):
    script = f"import atexit, sys; atexit.register(lambda: print(*sys.modules)); {code}"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "supersim" in loaded and not set(absent.split()) & set(loaded)


def test_a_file_that_a_scenarios_code_leaves_open_is_written_at_exit(tmp_path):
    code = "log = open('log.txt', 'w')\nlog.write('kept')\ndef note(): return log\n"
    (tmp_path / "mine.py").write_text(f"{code}import supersim as ss\nss.noted = note\n")
    (tmp_path / "mine.toml").write_text('code = "mine.py"\nstate.n = { type = "field" }\n')
    words = [sys.executable, "-m", "supersim", "describe", "mine.toml", "--trust"]
    subprocess.run(words, cwd=tmp_path, check=True, capture_output=True)
    assert (tmp_path / "log.txt").read_text() == "kept"


def test_the_help_knows_the_version_and_the_shipped_weights(command):
    assert command("--version") == (0, f"supersim {metadata.version('supersim')}\n")
    assert "wolf-sheep-diffusion" in command("train --help")[1].split()


def test_a_scenario_file_runs_and_its_result_repeats(command):
    assert command("describe epidemic --set infection.recovery=0.2 --out mine.toml")[0] == 0
    assert command("run mine.toml --out a.nc --duration '9 day'")[0] == 0
    assert command("repeat a.nc --out b.zarr")[0] == 0
    xr.testing.assert_identical(xr.load_dataset("b.zarr"), xr.load_dataset("a.nc"))
    assert ss.scenarios.load("a.nc").parameters["infection.recovery"].value == 0.2


def test_inspect_shows_each_guess_and_takes_its_override(command, tmp_path):
    (tmp_path / "a.csv").write_text("year;lynx\n2001;1,250\n")
    status, text = command("inspect a.csv")
    assert status == 2 and "line 2, column 'lynx'" in text and "decimal=','" in text
    status, text = command("inspect a.csv --read decimal=,")
    assert status == 0 and "1.25 to 1.25" in text and "sep=';'" in text
    assert "Did you mean 'decimal'" in command("inspect a.csv --read decmal=,")[1]
    (tmp_path / "b").write_text("ncols 2\nnrows 1\nxllcorner 0\nyllcorner 0\ncellsize 9\n4 -9999")
    assert "nodata=[-9999.0]" in command("inspect b")[1]
    assert "-9999 to 4" in command("inspect b --read nodata=[]")[1]


def test_fit_takes_a_scenario_file_and_a_users_columns(command, tmp_path):
    flu = ss.io.dataset("boarding_school_influenza").set_axis(["Datum", "Boys in bed"], axis=1)
    flu.assign(staff=1).to_csv("flu.csv", sep=";", date_format="%d.%m.%Y", index=False)
    assert command("describe epidemic --out mine.toml")[0] == 0
    line = "fit mine.toml flu.csv --out a.nc --observe infected=boys_in_bed --seed 1"
    status, text = command(f"{line} --report a.html")
    assert status == 0 and "starts at 1978-01-21" in " ".join(text.split())
    posterior = xr.load_dataset("a.nc", group="posterior")
    assert posterior["infection.transmission"].mean() == pytest.approx(1.735, abs=0.013)
    assert "used in fitting" in (tmp_path / "a.html").read_text(encoding="utf-8")

    changes = "--error infected=index --set infected.scale=1 --prior 'infected.initial=gamma(2, 1)'"
    assert command(f"{line} {changes} --set infection.recovery=0.5 --draws 400")[0] == 0
    fitted = {"infection.transmission", "infected.initial", "infected.sigma"}
    assert set(xr.load_dataset("a.nc", group="posterior")) == fitted

    status, text = command("fit mine.toml flu.csv --out b.nc --observe infected=girls")
    assert status == 2 and "flu.csv has no column 'girls'" in text


def test_fit_says_how_to_give_the_readers_arguments(command, tmp_path):
    (tmp_path / "twice.csv").write_text("day,infected\n1,3\n1,4\n2,8\n3,26\n4,76\n5,225\n")
    line = "fit epidemic twice.csv --out a.nc --draws 100 --seed 1"
    status, text = command(line)
    assert status == 2 and "combine=" in text and "--read KEY=VALUE" in text
    assert "as --start" in command(f"{line} --read start=0")[1]
    assert command(f"{line} --read combine=sum --read header=true --read missing=[26]")[0] == 0
    assert 26 not in xr.load_dataset("a.nc", group="observed_data").to_dataarray()


def test_train_writes_weights_that_say_how_they_were_made(command, monkeypatch, tmp_path):
    short = partial(_recipes._student, episodes=1, replicates=2)
    recipe = _recipes.Recipe(short, partial(_scores.of_output, "intake", "20 min", 4))
    monkeypatch.setitem(_recipes.RECIPES, "foraging-student", recipe)
    status, text = command("train foraging-student --seed 3 --checkpoint kept")
    card = ss.brains.Brain.load("foraging-student.safetensors").card["learned"]
    assert status == 0 and card["command"] == "supersim train foraging-student --seed 3"
    assert all(score in text for score in card["scores"].values())
    assert list((tmp_path / "kept").iterdir())
    assert "Did you mean 'foraging-teacher'" in command("train foraging-teachr")[1]
    assert "end in .safetensors" in command("train boreal-hare --out a.pt")[1]


def test_train_scores_and_writes_a_world_model(command, monkeypatch):
    ready = ss.scenarios.load("wolf-sheep", dynamics="student").processes[-1].world
    recipe = _recipes.Recipe(lambda **_: ready, _scores.of_world_model)
    monkeypatch.setitem(_recipes.RECIPES, "wolf-sheep-student", recipe)
    status, text = command("train wolf-sheep-student --seed 3")
    card = ss.surrogates.WorldModel.load("wolf-sheep-student.safetensors").card
    assert status == 0 and card["command"] == "supersim train wolf-sheep-student --seed 3"
    assert len(card["scores"]) == 4 and all(score in text for score in card["scores"].values())


def test_export_writes_both_precisions_and_the_card(command, tmp_path):
    assert command("export foraging --option brain=student --out web")[0] == 0
    names = {path.name for path in (tmp_path / "web").iterdir()}
    assert names >= {"forager.onnx", "forager.int8.onnx", "forager.json", "index.html"}
    assert "neither a brain nor a world model" in command("export lake --out web")[1]


def test_export_gives_the_page_its_parameters_and_seed(command, monkeypatch):
    pages = []
    monkeypatch.setattr(ss.viz, "export", lambda model, out, seed, **_: pages.append((model, seed)))
    assert command("export wolf-sheep --set sheep.breed=0.42 --seed 7 --out web")[0] == 0
    [(model, seed)] = pages
    assert (model.parameters["sheep.breed"].value, seed) == (0.42, 7)
    assert model.grid.shape == (50, 50)


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("run epidemic --out a.csv", "a.csv"),
        ("describe epidemic --out a.md", "a.md"),
        ("describe epidemic --out a.toml", "a.toml"),
        ("imagine deer --out a.toml", "a.toml"),
        ("render epidemic --frames 1 --out .", "frame-00007.png"),
    ],
)
def test_a_command_replaces_its_own_output_and_else_only_when_told(command, tmp_path, line, name):
    (tmp_path / name).write_text("mine")
    status, said = command(line)
    assert (status, "--overwrite" in said, (tmp_path / name).read_text()) == (2, True, "mine")
    assert command(f"{line} --overwrite")[0] == command(line)[0] == 0


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("demo --out .", "report.html"),
        ("fit epidemic missing.csv --out fit.nc --report a.html", "a.html"),
        ("train foraging-teacher --out a.safetensors", "a.safetensors"),
        ("train renderer --scenario wolf-sheep --out a.safetensors", "a.safetensors"),
        ("export foraging --out .", "forager.int8.onnx"),
    ],
)
def test_a_long_command_checks_its_outputs_first(command, tmp_path, line, name):
    (tmp_path / name).write_text("mine")
    assert command(line)[1].startswith(f"Error: {name} exists")
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_a_command_never_replaces_what_it_reads(command):
    assert command("run epidemic --out a.nc")[0] == command("describe a.nc --out a.toml")[0] == 0
    for line in ("run a.nc --out a.nc", "repeat a.nc --out a.nc", "describe a.toml --out a.toml"):
        assert "this command reads" in command(f"{line} --overwrite")[1]


def test_redirected_output_is_utf8_whatever_the_locale(command, monkeypatch, tmp_path):
    (tmp_path / "a.toml").write_text("doc = 'Łoś'\nstate.u.type = 'field'", encoding="utf-8")
    with (tmp_path / "a.md").open("w", encoding="cp1252") as file:
        monkeypatch.setattr("sys.stdout", file)
        assert command("describe a.toml")[0] == 0
    assert "Łoś" in (tmp_path / "a.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 143), (signal.SIGINT, 130)])
def test_a_signal_that_comes_inside_a_finaliser_still_ends_the_program(
    command, monkeypatch, number, status
):
    class Garbage:
        def __del__(self):
            signal.raise_signal(number)

    def load(*_, **__):
        Garbage()
        for _ in range(1000):
            time.sleep(0.01)
        raise ss.ModelError("The signal was lost.")

    monkeypatch.setattr(ss.scenarios, "load", load)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job has none
    try:
        assert command("describe boreal")[0] == status
    finally:
        signal.signal(signal.SIGINT, before)
