"""People who gather a species."""

import numpy as np
import pytest

import supersim as ss
from supersim import people


def hunting(stock="deer", per_record=1, **keywords):
    terms = {"catchability": 2, "price": 1, "cost": 1, "adaptation": 0}
    return ss.Model(
        grid=ss.Grid((1, 1), cell="1 km"),
        step="1 week",
        state=[
            ss.Field("nuts", unit="kg/ha"),
            ss.Species("deer", initial=400, per_record=per_record),
            ss.Species("person", initial=5),
        ],
        processes=[
            *(kind("person") for kind in (people.Settle, people.Plan, people.Act)),
            people.Gather("person", stock, **terms, **keywords),
        ],
    )


@pytest.mark.parametrize("per_record", [1, 20])
def test_whole_animals_are_taken_at_the_rate_of_a_field_and_all_are_brought_home(
    per_record, assert_mean
):
    def run(model):
        kept = "person.harvested.total"
        return ss.run(model, "52 week", replicates=40, seed=1, record=kept).isel(time=-1)

    end = run(hunting(per_record=per_record, weight="30 kg"))
    np.testing.assert_allclose(end["person.harvested.total"], 30 * (400 - end["deer.total"]))
    mown = run(hunting("nuts").with_params({"nuts.initial": 4}))["nuts.total"]
    assert mown.max() < 200
    assert_mean(end["deer.total"] - mown, 0)


@pytest.mark.parametrize(
    ("stock", "keywords", "message"),
    [
        ("deer", {}, "weight='40 kg'"),
        ("nuts", {"weight": 1}, "Leave out weight"),
        ("person", {"weight": 1}, "other than person"),
        ("dear", {}, "Did you mean 'deer'"),
    ],
)
def test_a_stock_that_cannot_be_gathered_is_refused(stock, keywords, message):
    with pytest.raises(ss.ModelError, match=message):
        hunting(stock, **keywords)
