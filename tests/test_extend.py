"""A user can copy a built-in rule or rate law and change it, and register their own."""

import ast
import copy
import inspect
import json
import sys
import textwrap
from pathlib import Path

import cloudpickle
import numpy as np
import pytest
import xarray as xr
from catalogue import USES, world
from pytest import approx

import supersim as ss
from supersim import _registry
from supersim.core.model import edited, fingerprints
from supersim.extend import Rates, Rule, register

PUBLIC = {
    "supersim",
    *(f"supersim.extend{end}" for end in ("", ".verbs", ".queries", ".generated")),
}
LIBRARY = {*ss.fields.__all__, *ss.organisms.__all__, *ss.hybrid.__all__}
COPIED = {
    type(use[-1]).__name__: use
    for use in USES
    if isinstance(use[-1], Rule | Rates) and type(use[-1]).__name__ in LIBRARY
}


@pytest.fixture(autouse=True)
def nothing_registered(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(_registry, "_REGISTERED", {})


def cell(source):
    """What a notebook's cell defines. It has no file."""
    scope = {"__name__": "__main__"}
    exec(compile(source, "<cell>", "exec"), scope)
    return scope


def file_of(name):
    return inspect.getsource(sys.modules[type(COPIED[name][-1]).__module__])


def with_class(name, cls):
    """The catalogue's use of a built-in, with another class in its place."""
    *others, last = COPIED[name]
    arguments, keywords = last._arguments
    return world([*others, cls(*arguments, **keywords)])


def outcome(model):
    record = ["a", "b", "deer.density", "vole.density"]
    return ss.run(model, "4 day", record=record, seed=1, replicates=2)[record].drop_attrs()


@pytest.mark.parametrize("name", COPIED)
def test_a_copied_file_imports_only_what_is_public_and_declares_the_same(name):
    source = file_of(name)
    imports = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.ImportFrom)]
    assert {node.module for node in imports if node.module.startswith("supersim")} <= PUBLIC
    cls = cell(source)[name]
    own = [base for base in cls.__mro__ if base.__module__ == "__main__"]
    private = {key for base in cls.__mro__[len(own) : -1] for key in vars(base) if key[1] != "_"}
    overridden = {key for base in own for key in vars(base) if key[0] == "_"} & private
    assert overridden <= {"_written_doc"}
    model, built_in = with_class(name, cls), world(COPIED[name])
    assert model._declarations == built_in._declarations
    assert (model.state.keys(), model.parameters) == (built_in.state.keys(), built_in.parameters)


@pytest.mark.parametrize("name", ["Hunt", "Logistic", "Graze", "Walk"])
def test_a_copied_file_gives_the_same_bits(name):
    copied = with_class(name, cell(file_of(name))[name])
    xr.testing.assert_identical(outcome(copied), outcome(world(COPIED[name])))


@pytest.mark.parametrize("name", ["Hunt", "Logistic"])
def test_the_class_alone_holds_the_science(name):
    imports = file_of(name).partition("\nclass ")[0]
    cls = cell(imports + inspect.getsource(type(COPIED[name][-1])))[name]
    xr.testing.assert_identical(outcome(with_class(name, cls)), outcome(world(COPIED[name])))


def test_a_renamed_and_edited_law_follows_the_new_equation():
    source = file_of("Logistic").replace("class Logistic", "class Monomolecular")
    source = source.replace("p.rate / p.capacity * u.n * (", "p.rate * (")
    growth = cell(source)["Monomolecular"]("n", rate="1 /year", capacity=10)
    result = ss.run(ss.Model(state=[ss.Field("n", initial=1)], processes=[growth]), "1 year")
    assert growth.name == "n.monomolecular"
    assert result["n.total"].values.ravel()[-1] == approx(10 - 9 / np.e, rel=1e-5)


def test_a_renamed_and_edited_rule_does_the_new_thing():
    source = file_of("Hunt").replace("class Hunt", "class Miss")
    source = source.replace("world.prey, kills, first)", "world.prey, 0, first)")
    missing, hunting = with_class("Hunt", cell(source)["Miss"]), world(COPIED["Hunt"])
    left = [outcome(m)["vole.density"].isel(time=-1).sum() for m in (missing, hunting)]
    assert left[0] == outcome(world(COPIED["Hunt"][:-1]))["vole.density"].isel(time=-1).sum()
    assert left[1] < left[0]


def test_the_units_of_an_edited_rule_are_checked_through_its_roles():
    source = file_of("Hunt").replace("me.busy = 0.0", "me.busy = me.kills")
    with pytest.raises(ss.ModelError, match=r"mixes units(?s:.*)me\.busy"):
        with_class("Hunt", cell(source)["Hunt"])


def test_ordinary_names_are_free_for_a_process_on_tensors():
    names = "timing traits events rate fields rule law roles over turns find declare".split()

    def advance(self, worlds):
        worlds["n"] += sum(worlds.parameter(name) for name in names)

    members = {name: ss.Parameter("1", value=1) for name in names}
    cls = type("Add", (ss.Process,), members | {"writes": ["n"], "advance": advance})
    model = ss.Model(state=[ss.Field("n")], processes=[cls("n", timing=2)], step="1 day")
    assert ss.run(model, "1 day")["n.total"].values.ravel()[-1] == len(names) + 1


@pytest.mark.parametrize("base, name", [(ss.Process, "acts_as"), (Rule, "turns"), (Rates, "law")])
def test_a_parameter_cannot_hide_a_hook(base, name):
    with pytest.raises(ss.ModelError, match=f"{name}.*hook"):
        type("Mine", (base,), {name: ss.Parameter("1", value=1)})


def subclass(base, body):
    imports = "from dataclasses import replace\nimport supersim as ss\n"
    return cell(f"{imports}class Mine(ss.{base}):\n" + textwrap.indent(body, "    "))["Mine"]


@pytest.mark.parametrize(
    "base, body, point",
    [
        ("fields.Logistic", "def laws(du, u, p): pass", "laws.*'law'"),
        ("organisms.Hunt", "def declare_timescales(self, _): pass", "'declare_time_scales'"),
        ("organisms.Hunt", "act_as = 'pulse'", "'acts_as'"),
        ("Process", "when = '1 May'", "'default_when'"),
    ],
)
def test_a_misspelt_hook_is_pointed_out(base, body, point):
    with pytest.warns(UserWarning, match=point):
        subclass(base, body)


@pytest.mark.filterwarnings("error")
def test_a_helper_may_have_a_name_like_a_hook():
    subclass("Process", "def write(self): pass\ndef advance(self, worlds): self.write()")


USE = "def declare_use(self, *both): return replace(super().declare_use(*both), {})"
LATE = "def __init__(self, *a, **k): super().__init__(*a, **k); self.{}"
LAW = "def law(du, u, p): du.prey -= p.attack * u.prey * u.predator"


@pytest.mark.parametrize(
    "name, body, point",
    [
        ("Hunt", "handling = '2 day'", "hides a parameter"),
        ("Hunt", "def then(self, me, p, got): pass", "without `self`"),
        ("Hunt", "def then(me, p, got): me.busy = me.kills", "mixes units"),
        ("Hunt", "def declare_state(self, state): pass", "declare_state.*AddedState"),
        ("Hunt", "def declare_use(self, state, grid): pass", "declare_use.*Declaration"),
        ("Hunt", "def declare_time_scales(self, levels): return 1", "TimeScales"),
        ("Hunt", "def __init__(self, *a, **k): self.name = 'x'", r"super\(\).__init__"),
        ("Hunt", "action_name = 'hunt_{victim}'", "victim.*roles"),
        ("Hunt", LATE.format("turns = 4"), "turns before"),
        ("Hunt", USE.format("coupling='locale'"), "'local'"),
        ("Hunt", USE.format("events={'kills': ('loses', 'vole')}"), "losses"),
        ("Logistic", "law = None", "no `law"),
        ("Logistic", "def advance(self, worlds): pass", "never be called"),
        ("Logistic", LATE.format("law = None"), "law before"),
        ("Predation", LAW, "ignored"),
        ("Litter", "def rule(me, p, world): ss.die(me)", "ignored"),
    ],
)
def test_a_slip_in_a_subclass_is_refused(name, body, point):
    package = "fields" if name in ss.fields.__all__ else "organisms"
    with pytest.raises(ss.ModelError, match=point):
        str(with_class(name, subclass(f"{package}.{name}", body)))


def test_roles_may_be_a_class_attribute():
    body = "roles = {'n': 'a'}\ndef law(du, u, p): du.n -= u.n * ss.unit('1/day')"
    assert world([subclass("extend.Rates", body)("a")])._declarations["a.mine"].writes == {"a"}


def test_an_older_file_opens_with_a_subclass_of_a_built_in_until_it_gets_a_hook():
    def processes(body):
        return [subclass("fields.Logistic", body)("vole", name="n", rate=1, capacity=1)]

    older = {"the code of n|any Python": "b978795fe0a8b500"}
    plain, changed = processes("pass"), processes("def law(du, u, p): pass")
    assert not edited(older, plain)
    assert edited(older, changed)
    assert edited(fingerprints(plain), changed) and edited(fingerprints(changed), plain)


def test_every_hook_has_a_docstring():
    for cls in ss.Process, Rule, Rates, ss.extend.Mover, ss.extend.BrownianMover:
        for name, member in vars(cls).items():
            if not name.startswith("_"):
                is_method = inspect.isfunction(member) or isinstance(member, property)
                assert member.__doc__ if is_method else name in cls.__doc__ + ss.Process.__doc__


LOSS = """
from supersim import Parameter
from supersim.extend import Rates, TimeScales, register

@register("lab.Loss")
class Loss(Rates):
    loss = Parameter("1/year", "share lost", low=0)

    def __init__(self, field, *, note="", **keywords):
        super().__init__(field, roles={"n": field}, **keywords)

    @staticmethod
    def law(du, u, p):
        du.n -= p.loss * u.n
"""


def losing(source=LOSS, **keywords):
    loss = cell(source)["Loss"]("fish", loss="2 /year", **keywords)
    state = [ss.Field("fish", initial=5)]
    return ss.Model(state=state, processes=[loss], step="1 month", duration="1 year")


def fish(result):
    return result["fish.total"].values.ravel()[-1]


def test_a_registered_process_is_stored_by_its_type_and_arguments():
    model = losing(note="x")
    data = json.loads(json.dumps(model.to_dict()))
    stored = {"type": "lab.Loss", "field": "fish", "loss": "2 /year", "note": "x"}
    assert data["processes"] == [stored]
    assert ss.Model.from_dict(data).to_dict() == data
    ss.scenarios.save(model, "fish.toml")
    assert ss.scenarios.load("fish.toml").to_dict()["processes"] == [stored]


def test_a_scenario_file_registers_through_its_code_only_if_trusted(command):
    Path("lab.py").write_text(LOSS)
    toml = """
        code = "lab.py"
        step = "1 month"
        duration = "1 year"
        state.fish = {type = "field", initial = 5}
        processes = [{type = "lab.Loss", field = "fish", loss = "2 /year"}]
    """
    Path("fish.toml").write_text(textwrap.dedent(toml))
    with pytest.raises(ss.ModelError, match="trust"):
        ss.scenarios.load("fish.toml")
    status, printed = command("run fish.toml --trust --out fish.nc")
    assert status == 0, printed
    with xr.open_dataset("fish.nc") as result:
        assert fish(result) == approx(5 * np.exp(-2), rel=1e-5)
        assert fish(ss.experiments.repeat(result)) == fish(result)


def test_a_type_that_is_not_registered_imports_nothing(monkeypatch):
    data = losing().to_dict()
    _registry._REGISTERED.clear()
    Path("lab.py").write_text(LOSS)
    monkeypatch.syspath_prepend(Path.cwd())
    with pytest.raises(ss.ModelError, match=r"lab\.Loss.*registers it"):
        ss.Model.from_dict(data)
    assert "lab" not in sys.modules


@pytest.mark.parametrize(
    "edit",
    [
        ("p.loss * u.n", "2 * p.loss * u.n"),
        ("    loss =", "    uses_amounts = True\n    loss ="),
        ("        super()", "        self.default_when = None\n        super()"),
        ("    @static", "    def declare_time_scales(self, _): return TimeScales(1)\n    @static"),
    ],
)
def test_a_cell_may_run_again_but_an_edit_is_noticed(edit):
    simulation = ss.Simulation(model := losing(), seed=1)
    simulation.save("fish.save")
    result = ss.run(model, seed=1)
    cell("# moved\n" + LOSS)
    assert fish(ss.experiments.repeat(result)) == fish(result)
    ss.Simulation.load("fish.save", losing())
    changed = losing(LOSS.replace(*edit))
    with pytest.raises(ss.ModelError, match=r"code of fish\.loss"):
        ss.experiments.repeat(result)
    with pytest.raises(ss.ModelError, match=r"code of fish\.loss"):
        ss.Simulation.load("fish.save", changed)


def test_a_class_that_loses_its_type_name_is_not_stored_as_the_other():
    model = losing()
    with pytest.warns(UserWarning, match="Loss.*Gain"):
        cell(LOSS.replace("class Loss", "class Gain"))
    assert model.to_dict()["processes"] == [{"type": "own", "name": "fish.loss"}]


def test_a_checkpoint_resumes_only_with_the_same_code():
    options = {"seed": 1, "checkpoint": "run.checkpoint", "out": "fish.nc"}
    ss.run(losing(), "6 month", **options).close()
    with pytest.raises(ss.ModelError, match=r"code of fish\.loss"):
        ss.run(losing(LOSS.replace("-=", "+=")), **options)
    with ss.run(losing(), **options) as resumed:
        assert fish(resumed) == fish(ss.run(losing(), seed=1))


def test_a_worker_knows_the_type_without_the_registry():
    model = losing()
    sent = cloudpickle.dumps(model)
    _registry._REGISTERED.clear()
    assert cloudpickle.loads(sent).to_dict() == model.to_dict()


def test_what_plain_data_cannot_hold_is_stored_by_name():
    model = losing(note=copy.copy)
    assert model.to_dict()["processes"] == [{"type": "own", "name": "fish.loss"}]
    subclass = type("Other", (type(model.processes[0]),), {})
    other = model.replace(processes=[subclass("fish", loss=1)])
    assert other.to_dict()["processes"] == [{"type": "own", "name": "fish.other"}]


@pytest.mark.parametrize(
    "name, cls, point",
    [
        ("fields.Logistic", None, "built-ins"),
        ("organisms.New", None, "built-ins"),
        ("Loss", None, "prefix"),
        (Rates, None, "prefix"),
        ("lab.Growth", ss.fields.Logistic, "your own"),
        ("lab.Rule", ss.rates()(lambda du, u, p: None), "your own"),
        ("lab.Any", type("Any", (Rule,), {"__init__": lambda self, *names: None}), "by name"),
        ("lab.Typed", type("Typed", (Rule,), {"type": ss.Parameter("1")}), "by name"),
    ],
)
def test_what_cannot_be_registered_is_refused(name, cls, point):
    with pytest.raises(ss.ModelError, match=point):
        register(name)(cls)


def test_a_plain_value_over_an_inherited_parameter_is_refused():
    class Growth(ss.Process):
        rate = ss.Parameter("1/day", value=1)

    with pytest.raises(ss.ModelError, match="hides a parameter"):
        type("Faster", (Growth,), {"rate": "2 /day"})
