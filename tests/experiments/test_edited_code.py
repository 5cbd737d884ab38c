"""A stored run notices that a process of the user's has been edited, and nothing else."""

import json
import types

import pytest

import supersim as ss
from supersim.core.model._fingerprint import edited, fingerprints

RULE = """
import math, numba, numpy as np, supersim as ss
GAIN, TABLE, unused = 1.0, np.ones(3), 1
config.LOSS, config.u = 0.5, 1

@numba.njit
def helper(x, scale=3.0):
    return scale * x

def made(shift):
    @ss.rule("cells", when="every 1 day", size=1)
    def feed(me, p, world):
        gained = math.exp(GAIN) - helper(TABLE[1])
        if gained < 9:
            me.u += gained * config.LOSS + shift
    return feed

process = made(4.0)
"""
CLASS = """
import dataclasses, functools, torch, supersim as ss
LOG, FOLDER = [], "/"

@dataclasses.dataclass
class Settings:
    depth: float = 2.0

class Base(ss.Process):
    reads = writes = ["u"]
    FLOOR = 0.25

    @staticmethod
    def bent(x):
        return torch.tanh(x)

class Feed(Base):
    def __init__(self, gain):
        super().__init__(name="feed")
        self.gain, self.settings, self.weights = gain, Settings(), {"a": torch.ones(1)}
        self.calls, self.memo, self.folder = 0, {}, FOLDER

    @functools.cached_property
    def half(self):
        return self.gain / 2

    def advance(self, worlds):
        self.calls += 1
        self.memo[worlds.dt] = len(LOG), self.folder
        LOG.append(self.calls)
        u = self.bent(worlds["u"])
        worlds["u"] = u + self.half * self.settings.depth + self.FLOOR * self.weights["a"]

    def plot(self):
        return "blue"

process = Feed(1.5)
"""
LAW = """
import supersim as ss
K = 2.0

@ss.rates(rate="1 /day")
def feed(du, u, p):
    du.u += p.rate * (K - u.u)

process = feed
"""


def defined(text, old="", new="", file="model.py"):
    assert old in text
    scope = {"__name__": "__main__", "config": types.ModuleType("config")}
    exec(compile(text.replace(old, new), file, "exec"), scope)
    return scope["process"]


def model_of(process):
    return ss.Model(step="1 day", state=[ss.Field("u")], processes=[process])


EDITS = [
    (RULE, "1.0, np", "2.0, np"),
    (RULE, "np.ones(3)", "np.arange(1.0, 4)"),
    (RULE, "0.5", "0.6"),
    (RULE, "scale=3.0", "scale=3.5"),
    (RULE, "scale * x", "scale / x"),
    (RULE, "made(4.0)", "made(5.0)"),
    (RULE, "math.exp", "math.log"),
    (RULE, "< 9", "<= 9"),
    (RULE, "< 9", "< 8"),
    (RULE, "every 1 day", "every 2 day"),
    (RULE, '"cells"', '"worlds"'),
    (LAW, "K = 2.0", "K = 3.0"),
    (CLASS, "Feed(1.5)", "Feed(2.5)"),
    (CLASS, "float = 2.0", "float = 3.0"),
    (CLASS, "0.25", "0.5"),
    (CLASS, "torch.tanh", "torch.sin"),
    (CLASS, "torch.ones", "torch.zeros"),
    (CLASS, "/ 2", "/ 3"),
    (CLASS, '(worlds["u"])', '(worlds["v"])'),
]


@pytest.mark.parametrize(("text", "old", "new"), EDITS, ids=[new for *_, new in EDITS])
def test_an_edit_is_noticed_under_any_version_of_python(text, old, new):
    saved = {k: v for k, v in fingerprints([defined(text)]).items() if k.endswith("any Python")}
    assert edited(saved, [defined(text, old, new)]) == "the code of feed"


def test_a_change_of_order_is_noticed_under_the_same_python():
    assert edited(fingerprints([defined(LAW)]), [defined(LAW, "K - u.u", "u.u - K")])


NO_EDITS = [
    (RULE, "        if gained", "\n        # Only when hungry.\n        if gained"),
    (RULE, "world):\n", 'world):\n        """Feed."""\n'),
    (RULE, "gained", "food"),
    (RULE, "(3), 1", "(3), 2"),
    (RULE, "0.5, 1", "0.5, 2"),
    (RULE, "size=1", "size=2"),
    (RULE, "import math, ", "math = __import__('math')\nimport "),  # as in another notebook cell
    (RULE, "@numba.njit", ""),
    (CLASS, "blue", "red"),
    (CLASS, '"/"', "__import__('os').getcwd()"),
]


@pytest.mark.parametrize(("text", "old", "new"), NO_EDITS, ids=range(len(NO_EDITS)))
def test_what_changes_no_number_is_no_edit(text, old, new):
    again = defined("\n\n" + text, old, new, "elsewhere/renamed.py")
    assert fingerprints([again]) == fingerprints([defined(text)])


def test_the_fingerprints_in_stored_files_still_match():
    found = [fingerprints([defined(t)])["the code of feed|any Python"] for t in (RULE, LAW, CLASS)]
    assert found == ["a0bb6afd60419b32", "e6962541bd58343a", "12fa4b409866084e"]


def test_a_subclass_of_a_built_in_is_no_edit_to_a_file_that_did_not_cover_its_hooks():
    def own(**members):
        return [type("Own", (ss.fields.Decay,), members)("vole", loss="0.1 /year")]

    stored = {"the code of vole.own|any Python": "fe1ac9b331aae2be"}
    assert edited(stored, own()) is None
    assert edited(fingerprints(own()), own()) is None
    assert edited(fingerprints(own()), own(uses_amounts=True)) == "the code of vole.own"


@pytest.mark.parametrize(
    ("text", "old", "new"), [EDITS[0], EDITS[11], EDITS[12]], ids=["rule", "law", "class"]
)
def test_repeat_and_load_take_the_same_code_and_refuse_an_edit(text, old, new, tmp_path):
    model, same, other = model_of(defined(text)), defined(text), defined(text, old, new)
    first = ss.run(model, "3 day", out=tmp_path / "run.nc")
    assert ss.experiments.repeat(tmp_path / "run.nc", processes=[same]).equals(first)
    variants = ss.run({"a": model.replace({"feed": []}), "b": model}, "3 day")
    assert ss.experiments.repeat(variants, processes=[same]).equals(variants)
    for result in tmp_path / "run.nc", variants:
        with pytest.raises(ss.ModelError, match="the code of feed"):
            ss.experiments.repeat(result, processes=[other])
    assert ss.scenarios.load(tmp_path / "run.nc", processes=[other]).processes == (other,)

    live = ss.Simulation(model)
    live.step(2)
    live.save(tmp_path / "live.npz")
    ss.Simulation.load(tmp_path / "live.npz", model_of(defined(text))).fork(model_of(other)).step()
    with pytest.raises(ss.ModelError, match="the code of feed"):
        ss.Simulation.load(tmp_path / "live.npz", model_of(other))


@pytest.mark.filterwarnings("ignore::UserWarning")  # so small a fit is doubted
def test_a_fit_opens_only_with_the_code_that_was_fitted(tmp_path):
    observed = {"u": "poisson"}
    model = model_of(defined(LAW)).replace(observations=observed)
    data = ss.inference.survey(model, [1, 2, 3], time_unit="day", seed=1)
    priors = {"feed.rate": "uniform(0.5, 2) /day"}
    ss.inference.fit(
        model, data, priors=priors, method="abc", draws=20, simulations=400, seed=1
    ).save(tmp_path / "fit.nc")
    ss.inference.Fit.load(tmp_path / "fit.nc", processes=[defined(LAW)])
    with pytest.raises(ss.ModelError, match="the code of feed"):
        ss.inference.Fit.load(tmp_path / "fit.nc", processes=[defined(LAW, "2.0", "3.0")])


def test_a_result_holds_none_of_the_values_that_the_code_reads():
    result = ss.run(model_of(defined(CLASS, '"/"', '"a secret"')), "1 day")
    assert "secret" not in json.dumps(result.attrs)
