"""Which model `supersim export` makes a page of, and what it writes when there can be none."""

import pytest

import supersim as ss
from supersim.cli._export import export


@pytest.mark.parametrize(
    ("scenario", "given", "shown"),
    [
        ("wolf-sheep", {"size": 20}, {"size": 20, "dynamics": "student"}),
        ("wolf-sheep", {}, {"size": 50, "dynamics": "student"}),
        ("foraging", {}, {"brain": "student"}),
        ("foraging", {"brain": "teacher"}, {"brain": "teacher"}),
    ],
)
def test_a_page_has_the_students_unless_told_otherwise(
    scenario, given, shown, tmp_path, monkeypatch
):
    models = []
    monkeypatch.setattr(ss.viz, "export", lambda model, folder, **_: models.append(model))
    monkeypatch.setattr(ss.brains.Brain, "export", lambda *given, **options: None)
    export(scenario, tmp_path, [f"{key}={value}" for key, value in given.items()])
    assert [model._derived["scenario"] for model in models] == [(scenario, shown)]


def test_a_model_with_no_page_still_gives_its_brains(tmp_path, capsys):
    export("boreal", tmp_path, ["hares=learned"])
    assert "boreal cannot become a page" in capsys.readouterr().out
    assert {p.name for p in tmp_path.iterdir()} == {"hare.onnx", "hare.int8.onnx", "hare.json"}


def test_a_model_with_neither_is_refused(tmp_path):
    with pytest.raises(ss.ModelError, match="neither a brain nor a world model"):
        export("lake", tmp_path)
