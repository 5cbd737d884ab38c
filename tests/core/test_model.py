import numpy as np
import pytest
from pytest import approx

import supersim as ss


def woodland(*more, **settings):
    return ss.Model(
        state=[
            ss.Field("willow", unit="kg/ha", initial=300),
            ss.Species("hare", initial=800, traits={"energy": ss.Trait("MJ", initial=30)}),
        ],
        processes=[
            ss.fields.Regrowth("willow", rate="0.5 /year", capacity="320 kg/ha"),
            ss.hybrid.Graze("hare", "willow", appetite="0.3 kg/day"),
            *more,
        ],
        **{"grid": ss.Grid((4, 4), cell="3 km"), "step": "1 week"} | settings,
    )


def idle(me, p, world):
    pass


class Forgetful(ss.Process):
    def __init__(self):
        pass


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("willow.rate", 2, 2),
        ("willow.rate", "0.1 /month", 1.2),
        ("willow.rate", "1 per day", 365.25),
        ("willow.rate", "5 %/year", 0.05),
        ("willow.rate", np.float32(0.5), 0.5),
        ("willow.capacity", "10 g/m^2", 100),
        ("willow.capacity", "1e-1 t/ha", 100),
        ("hare.energy.initial", "500 kJ", 0.5),
        ("hare.initial", "1e3", 1000),
    ],
)
def test_a_value_is_converted_to_the_declared_unit(name, value, expected):
    assert woodland().with_params({name: value}).parameters[name].value == approx(expected)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("hare.apetite", 1, "'hare.apetite'.*'hare.appetite'"),
        (
            "willow.rate",
            "3 km",
            "willow.rate.*1/time.*'3 km'.*'0.5 /year'",
        ),
        ("willow.rate", "3 /yeer", "not known"),
        ("willow.rate", -1, "0 /year or more"),
        ("willow.rate", float("nan"), "finite"),
        ("willow.rate", "inf", "finite"),
        ("willow.rate", "1,5 /year", "decimal point"),
        ("willow.rate", "willow", "is in kg/ha"),
        ("willow.capacity", "wilow", "Did you mean 'willow'"),
        ("willow.rate", [1, 2], "must be a number"),
        ("hare.initial", 2.5, "whole number"),
    ],
)
def test_a_wrong_value_is_refused_with_its_remedy(name, value, message):
    with pytest.raises(ss.ModelError, match=message):
        woodland().with_params({name: value})


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: woodland(ss.organisms.Walk("hair", diffusivity=1)), "Did you mean 'hare'"),
        (lambda: woodland(ss.organisms.Walk("hare")), "hare.diffusivity needs a value"),
        (lambda: woodland(ss.organisms.Walk("hare", difusivity=1)), "Did you mean 'diffusivity'"),
        (lambda: woodland(ss.fields.Regrowth("hare", rate=1, capacity=1)), "'hare' is a species"),
        (lambda: woodland(ss.organisms.Hunt("hare", "willow", search=1)), "such as '1/ha'"),
        (
            lambda: woodland(ss.rule("hare", appetite=1)(idle)),
            "both have a parameter 'hare.appetite'",
        ),
        (lambda: woodland(ss.rule("hare", energy=1)(idle)), "both.*parameter.*trait"),
        (lambda: woodland(ss.rule("hare", decay="-1 /day")(idle)), "0 /day or more"),
        (lambda: woodland(*[ss.rule("hare")(idle)] * 2), "'hare.idle' twice"),
        (lambda: woodland(idle), "Make each item with @ss.rule"),
        (lambda: woodland(ss.rule("hare")(lambda me: None)), r"\(me, p, world\)"),
        (lambda: woodland(grid=None), "no such size"),
        (lambda: woodland(step=7), "step needs a unit"),
        (lambda: woodland(outputs={"fat": "hare.enrgy.total"}), "Did you mean 'hare.energy.total'"),
        (lambda: woodland().replace({"willow.regrow": None}), "Did you mean 'willow.regrowth'"),
        (
            lambda: woodland().replace(
                {"willow": ss.Field("willow", initial=np.full((4, 4), np.nan))}
            ),
            "kg/ha",
        ),
        (
            lambda: ss.Model(grid=ss.Grid((1, 2)), state=[ss.Field("a", initial=[[1, np.nan]])]),
            r"1 cells.*\(0, 1\)",
        ),
        (lambda: woodland().replace({"cull": None}), r"processes=\[\*model.processes"),
        (lambda: woodland().replace([idle]), "dict of parts by name"),
        (lambda: woodland(solver="euler"), r"such as ss.Solver\("),
        (lambda: woodland(outputs=["hare.total"]), "outputs is a dict"),
        (lambda: woodland(Forgetful()), r"must call super\(\).__init__"),
        (lambda: woodland(ss.rule("hare", where="time > 5")(idle)), "Try '5 year'"),
        (lambda: woodland(ss.rule("hare", where="time > 2005-01-01")(idle)), "needs start="),
        (lambda: ss.Solver(rtol="1e-6"), "needs rtol from"),
        (lambda: ss.Parameter("m", low="1 km"), "plain number, in its unit"),
        (lambda: ss.Species("a", traits={"x": ss.Trait()}), "SuperSim uses it"),
        (lambda: ss.Field("snow depth"), "letters, digits and underscores"),
        (lambda: ss.Grid((4,)), r"\(ny, nx\)"),
        (lambda: ss.Grid((4, 4), cell="3 kg"), "a length"),
        (lambda: ss.Grid((4, 4), boundary="perodic"), "Did you mean 'periodic'"),
        (lambda: ss.Grid((2, 2), mask=np.zeros((2, 2))), "leaves no cell"),
    ],
)
def test_a_wrong_model_is_refused_when_it_is_built(build, message):
    with pytest.raises(ss.ModelError, match=message):
        build()


def test_processes_share_a_parameter_that_is_named_in_full():
    def sharing(value):
        return woodland(ss.rule("hare", need=ss.Parameter(name="hare.appetite", value=value))(idle))

    assert "hare.need" not in sharing("300 g/day").parameters
    with pytest.raises(ss.ModelError, match="Make them agree"):
        sharing("1 kg/day")


def test_a_model_never_changes():
    model = woodland()
    changed = model.with_params({"willow.rate": 1})
    assert (model.parameters["willow.rate"].value, changed.parameters["willow.rate"].value) == (
        0.5,
        1,
    )
    with pytest.raises(AttributeError):
        model.step = "1 day"
    with pytest.raises(TypeError):
        changed.parameters["willow.rate"] = None


def test_replace_keeps_the_values_set_on_the_parts_that_stay():
    model = woodland().with_params(
        {"willow.rate": 0.1 + 0.2, "hare.appetite": 1, "hare.initial": 7}
    )
    greedy = ss.hybrid.Graze("hare", "willow", appetite="2 kg/day")
    swapped = model.replace({"hare.graze_willow": greedy}, step="1 day")
    values = [
        swapped.parameters[name].value for name in ("willow.rate", "hare.appetite", "hare.initial")
    ]
    assert (values, swapped.step) == ([0.1 + 0.2, 2, 7], "1 day")
    assert "hare.appetite" not in model.replace({"hare.graze_willow": None}).parameters


def test_replace_adds_processes_and_state_and_keeps_what_was_set():
    model = woodland().with_params({"willow.rate": 2})
    more = model.replace(
        state=[*model.state.values(), ss.Field("moss")],
        processes=[*model.processes, ss.fields.Decay("moss", loss=1)],
    )
    assert [p.name for p in more.processes] == [
        "willow.regrowth",
        "hare.graze_willow",
        "moss.decay",
    ]
    assert more.parameters["willow.rate"].value == 2
    assert "willow_ration" in more.state["hare"].traits
    assert "willow_ration" not in more.replace({"hare.graze_willow": None}).state["hare"].traits


def test_a_whole_number_may_come_as_a_float():
    assert repr((ss.Solver(substeps=4.0).substeps, ss.Trait(size=2.0).size)) == "(4, 2)"


def test_help_lists_the_parameters_of_a_process_and_its_description_does_not_repeat_them():
    class Browse(ss.Process):
        """Take some."""

        bite = ss.Parameter("{food.total}/day", "amount taken")
        waste = ss.Parameter("1", "share dropped", value=0.1)

        def __init__(self, food, **keywords):
            super().__init__(food, **keywords)

    assert Browse.__doc__.splitlines()[2:] == [
        "Parameters:",
        "    bite ([total of food]/day, required): Amount taken.",
        "    waste (default 0.1): Share dropped.",
    ]
    assert Browse("willow").doc == "Take some."


def test_the_description_says_what_each_process_reads_and_writes():
    text = " ".join(str(woodland()).split())
    assert "reads hare, hare.willow_ration, willow; writes hare.willow_ration, willow" in text
    assert "hare.appetite 0.3 kg/day" in text


def test_unit_gives_sizes_in_si():
    assert (ss.unit("year"), ss.unit("3 ha"), ss.unit("0 degC")) == approx(
        (31_557_600, 30_000, 273.15)
    )
