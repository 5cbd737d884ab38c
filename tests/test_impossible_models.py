"""An impossible combination is refused when the model is built, by name."""

import numpy as np
import pytest
from catalogue import SERIES, world

import supersim as ss
from supersim import fields as f, management as m, organisms as o

YEARLY = "every 1 year"


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (
            lambda: o.Mate("deer"),
            "deer.mating.*deer.is_female.*ss.organisms.Sexes",
        ),
        (lambda: [o.Sexes("vole"), o.Mate("vole")], "vole needs per_record=1"),
        (lambda: [o.Sexes("deer"), o.Mate("deer", maturity=2)], "Add ss.organisms.Age"),
        (lambda: [o.Loci("deer"), o.Parentage("deer")], "deer.loci needs .*Parentage.* before it"),
        (lambda: o.Litter("deer", litter=2), "deer.births is a pulse"),
        (
            lambda: o.Litter("deer", litter=2, litter_cost=1, when=YEARLY),
            "Add ss.organisms.Metabolism",
        ),
        (lambda: o.BirthDeath("deer", death=1, when="1 May"), "deer.birth_death is a rate"),
        (
            lambda: o.Disperse("deer", dispersal_distance="3 km^2/year"),
            "deer.dispersal_distance is a length",
        ),
        (
            lambda: o.Disperse("deer", dispersal_distance=3, kernel="fat"),
            "no dispersal kernel 'fat'",
        ),
        (lambda: o.Disease("vole", recovery=1), "vole needs per_record=1"),
        (lambda: o.Walk("a", diffusivity=1), "a.walk.*not a species"),
        (lambda: o.Walk("deer", diffusivity=1, where="age > 2"), "deer.walk's `where` uses 'age'"),
        (
            lambda: o.Walk("deer", diffusivity=1, where="x > 2 kg"),
            "deer.walk.*`where`.*length",
        ),
        (lambda: o.Walk("deer", diffusivity=1, where="1 < size < 2"), "Write comparisons"),
        (lambda: o.SelectHabitat("deer", "air", looks=1), "needs air .* with low=0"),
        (lambda: f.Dispersal("a", distance="3 kg", when=YEARLY), "a.distance is a length"),
        (lambda: f.Dispersal("mood", distance=3, when=YEARLY), "mood.dispersal needs a grid"),
        (lambda: f.Diffusion("deer", diffusivity=1), "deer.diffusion needs a field"),
        (lambda: f.Diffusion("a", diffusivity=1, where="b > 1"), "takes no `where`"),
        (lambda: f.Advection("a", up=1), "a.advection.*up=.*3-D"),
        (lambda: f.Fire("a", ignition=1, spread=1, where="a > 1"), "fire takes no `where`"),
        (lambda: o.Metabolism("deer", upkeep=1, reserve=1, ration=1), "needs both ration="),
        (lambda: f.Flow("a", "rain", rate=1), "a_to_rain mixes units"),
        (lambda: f.Competition("a", "a", effect=1), "a_on_a is given 'a' twice"),
        (lambda: f.Predation("a", "b", holling=4), "a_on_b takes holling=1"),
        (lambda: f.FoodWeb(["a", "b"], [[0, 1, 0]]), "web has 2 fields"),
        (lambda: f.FoodWeb(["a", "b"], [[0, -1], [0, 0]]), "web.a_on_b must be 0"),
        (
            lambda: f.StageMatrix(["a", "rain"], np.eye(2)),
            "stages.*a, rain.*unit",
        ),
        (lambda: f.Forcing("a", SERIES), "a.forcing's data are in mm/day"),
        (lambda: f.Forcing("rain", SERIES.shift(time=1)), "NaN.*2001-01-01"),
        (lambda: f.Forcing("rain", SERIES[1:]), "rain.forcing's data run from 2001-01-02"),
        (lambda: f.Weather("rain", "air"), "weather's wet_after_dry must be"),
        (
            lambda: m.Release("deer", amount=3, at=("2 km", 0), when=YEARLY),
            "deer.release.*2000.*off the map",
        ),
        (
            lambda: m.Release("deer", amount=3, at=(250, 150), when=YEARLY),
            "deer.release.*masked",
        ),
        (
            lambda: m.Release("deer", amount=2.5, when=YEARLY),
            "deer.release.amount.*whole",
        ),
        (
            lambda: m.Release("deer", amount=2, traits={"sise": 1}, when=YEARLY),
            "Did you mean 'size'",
        ),
        (lambda: m.Release("a", amount="2 kg/ha", when=YEARLY), "a.release.amount is a mass"),
        (lambda: m.Harvest("deer", when=YEARLY), "deer.harvest needs fraction="),
        (lambda: m.Harvest("deer", fraction=0.1), "deer.harvest is a pulse"),
        (lambda: m.Harvest("deer", quota=5, where="is_female", when=YEARLY), "uses 'is_female'"),
        (lambda: m.Change("deer", to=1), r"deer.change.*SPECIES\.TRAIT"),
        (lambda: m.Change("air", times=2, when=YEARLY), "cannot multiply a temperature"),
        (lambda: m.Change("a", to=-1), "a.change.to must be 0"),
    ],
)
def test_it_is_refused_by_name(make, message):
    with pytest.raises(ss.ModelError, match=message):
        made = make()
        world(made if isinstance(made, list) else [made])


def test_a_parameter_that_names_a_field_keeps_its_bounds():
    def model(*more):
        state = [ss.Field("n", initial=1), ss.Field("r", unit="1/year", initial=1, low=None)]
        return ss.Model(step="1 year", state=state, processes=[*more, f.Decay("n", loss="r")])

    with pytest.raises(ss.ModelError, match=r"n\.loss reads r.*bounds"):
        ss.run(model().with_params({"r.initial": -1}), "1 year")
    with pytest.warns(RuntimeWarning, match=r"n\.loss reads r"):
        result = ss.run(model(m.Change("r", plus=-0.6, when=YEARLY)), "3 year")
    assert result["n.total"].notnull().values.tolist() == [[True, True, True, False]]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"processes": [{"type": "os.system", "command": "true"}]}, "no built-in process 'os.sy"),
        ({"processes": [{"type": "own", "name": "flee"}]}, "'flee' is not built in"),
        ({"state": {"a": {"type": "field", "uint": "m"}}}, "state.a.*'unit'"),
        ({"setp": "1 day"}, "Did you mean 'step'"),
    ],
)
def test_a_description_holds_only_known_parts(data, message):
    with pytest.raises(ss.ModelError, match=message):
        ss.Model.from_dict(data)
