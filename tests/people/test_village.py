import numpy as np
import pytest
import xarray as xr
from scipy.special import softmax

import supersim as ss
from supersim import people
from supersim.people import _terms as terms
from supersim.people._choices import DECISIONS
from supersim.people._memory_stream import remember
from supersim.people._portrait import OVERRIDES, agents_of
from verification.people import audit, ties_gained

VILLAGE = ss.scenarios.load("village")


def village(time, replicates=1, **values):
    model = VILLAGE.with_params({f"person.{name}": value for name, value in values.items()})
    worlds = ss.Simulation(model, replicates=replicates, seed=5)
    worlds.advance(time) if time else None
    return worlds


def cells(folk):
    return (folk.y // 50 * 10 + folk.x // 50).astype(int)


def test_founders_differ_as_stated_and_their_ties_are_mutual(assert_mean):
    folk = village(None, 40, **{"extraversion.initial": 0.4, "diversity": 0.1}).individuals(
        "person"
    )
    assert_mean(folk.extraversion, 0.4)
    assert_mean((folk.openness - 0.5) ** 2, 0.01)
    assert (folk.home == cells(folk)).all()
    assert all(len(set(own)) <= 6 for own in folk.work.values.reshape(40, 25))
    ties = {
        (a, b) for a, own in zip(folk.id.values, folk.ties.values, strict=True) for b in own if b
    }
    assert len(ties) == 4 * 1000 and ties == {(b, a) for a, b in ties}


@pytest.mark.parametrize("size", [1, 2, 4])
def test_in_a_hamlet_each_knows_every_other_once(size):
    worlds = ss.Simulation(ss.scenarios.load("village", size=size), seed=1)
    worlds.advance("24 hour")
    folk = worlds.individuals("person")
    for own, ties in zip(folk.id.values, folk.ties.values, strict=True):
        assert sorted(ties[ties > 0]) == sorted(set(folk.id.values) - {own})


def test_people_sleep_at_home_and_work_at_work():
    worlds = village("3 hour", 4)
    night = worlds.individuals("person")
    assert (night.activity == terms.SLEEP).all() and (cells(night) == night.home).all()
    worlds.advance("8 hour")
    day = worlds.individuals("person")
    assert (day.activity == terms.WORK).all() and (cells(day) == day.work).all()


def test_hunger_overrules_the_plan_until_it_is_half_met():
    worlds = village("10 hour")
    agents, _ = agents_of(worlds, "person")
    agents.table["hunger"][0], deeds = 0.9, []
    for _ in range(4):
        worlds.step()
        deeds.append(people.portrait(worlds, "Ada").reasons[0])
    assert deeds == 3 * ["Ada is eating, out of hunger."] + ["Ada is working, as planned."]


def test_outings_are_chosen_in_logit_shares(assert_mean):
    worlds = village(None, 60, diversity=0, whim=0.3)
    scores = {c.kind: c.score for c in agents_of(worlds, "person")[0].choices(0, "plan")}
    worlds.step()
    outings = worlds.individuals("person").outing
    shares = softmax([scores[kind] / 0.3 for kind in ("stay in", "go out", "work late")])
    for outing, share in zip((terms.REST, terms.MINGLE, terms.WORK), shares, strict=True):
        assert_mean(outings == outing, share)


def test_a_full_stream_forgets_the_faintest_and_retrieves_by_all_three_terms():
    model = ss.Model(
        grid=VILLAGE.grid,
        step="1 hour",
        state=[ss.Species("person", initial=6)],
        processes=[people.Settle("person", memories=4)],
    )
    worlds = ss.Simulation(model, seed=1)
    worlds.advance("100 hour")
    agents, _ = agents_of(worlds, "person")
    ids = agents.table["id"]
    events = [(terms.TALKED, 1, 9, 0), (terms.SAW, 2, 2, 0), (terms.SAW, 3, 1, 90)]
    events += [(terms.NEWS, 4, 1, 95), (terms.NEWS, 0, 1, 100)]
    for kind, about, importance, hour in events:
        remember(agents._f, 0, kind, ids[about], 0, ids[0], importance, hour * 3600, 0)
    found = {m.words: m.score for m in agents.portrait(0).memories}
    assert found == pytest.approx(
        {
            "Ada has news": 1 + 0.1 + 1,
            "Emil has news": 0.995**5 + 0.1 + 0.5,
            "I talked with Bruno": 0.995**100 + 0.9,
            "I saw Dara": 0.995**10 + 0.1,
        }
    )


def test_nobody_knows_what_they_neither_saw_nor_were_told():
    found = audit(village(None, 3), 270)
    assert found["unfounded"] == 0 and min(found["seen"], found["told"], found["thought"]) > 20


def test_the_audit_catches_news_that_nobody_told():
    worlds = village("9 hour")
    step, table = worlds.step, agents_of(worlds, "person")[0].table

    def overhear():
        step()
        host, other = table["knows_party"].argmax(), table["knows_party"].argmin()
        for part in ("kind", "about", "topic", "source"):
            table[f"memory_{part}"][other, -1] = table[f"memory_{part}"][host, 0]

    worlds.step = overhear
    assert audit(worlds, 1)["unfounded"] == 1


def test_news_spreads_by_conversation_alone_and_only_those_who_heard_come():
    sweep = {"person.talkativeness": [0, 1]}
    end = ss.run(VILLAGE, every="48 hour", replicates=10, seed=3, sweep=sweep).isel(time=-1)
    silent, talking = (end.sel({"person.talkativeness": rate}) for rate in (0, 1))
    assert (silent.heard_of_party == 1).all() and (silent.heard_of_candidacy == 1).all()
    assert (silent.guests == 0).all() and (silent.ties_each == 4).all()
    assert talking.heard_of_party.mean() > 5 and talking.guests.mean() > 1
    folk = village("48 hour", 10).individuals("person")
    assert folk.attended_party.any() and (folk.attended_party <= folk.knows_party).all()


def test_extraverts_gain_more_ties():
    gap = np.subtract(*ties_gained(VILLAGE, 20, seed=3))
    assert gap.mean() > 4 * gap.std(ddof=1) / np.sqrt(20)


def test_talk_brings_norms_together_and_the_agreeable_come_to_be_trusted():
    worlds = village(None, 10, talkativeness=4)
    for batch in worlds._batches:
        batch.tables["person"]["norm"][::2] = 1
    worlds.advance("48 hour")
    folk = worlds.individuals("person")
    assert folk.norm.std() < 0.3 and abs(folk.norm.mean() - 0.5) < 0.05
    nature = dict(zip(folk.id.values, folk.agreeableness.values, strict=True))
    ties = folk.ties.values
    theirs, trust = [nature[other] for other in ties[ties > 0]], folk.trust.values[ties > 0]
    assert np.corrcoef(theirs, trust)[0, 1] > 4 / np.sqrt(len(trust))


def test_threads_forks_and_saves_give_the_same_bits(tmp_path):
    one, two = (ss.Simulation(VILLAGE, replicates=60, seed=2, threads=n) for n in (1, 2))
    assert len(two._batches) > 1
    two.advance("14 hour")
    two.save(tmp_path / "half.npz")
    others = [two.fork(), ss.Simulation.load(tmp_path / "half.npz", VILLAGE)]
    one.advance("20 hour")
    for other in others:
        other.advance("6 hour")
        xr.testing.assert_identical(other.individuals("person"), one.individuals("person"))


def test_newcomers_settle_and_the_departed_are_remembered():
    worlds = village("14 hour", talkativeness=8)
    folk = worlds.individuals("person")
    row = int((folk.partner > 0).argmax("individual"))
    worlds.remove("person", [int(folk.partner[row])])
    worlds.release("person", 3)
    assert people.portrait(worlds, int(folk.id[row])).partner == "someone who has gone"
    worlds.advance("5 hour")
    after = worlds.individuals("person")
    assert len(set(after.number.values)) == 27 and int(folk.partner[row]) not in after.partner
    assert after.tie_count.where(after.number > 25).min() >= 2
    assert int(folk.partner[row]) not in after.ties
    assert np.array_equal(after.tie_count, (after.ties > 0).sum("ties.component"))


def test_traits_that_only_look_like_a_persons_are_refused():
    person = ss.Species("person", traits={"memory_kind": ss.Trait(kind=int, size=64)})
    with pytest.raises(ss.ModelError, match="Settle"):
        ss.Model(
            grid=VILLAGE.grid, step="1 hour", state=[person], processes=[people.Talk("person")]
        )


def outcome(worlds, row, decision, partner):
    agents, _ = agents_of(worlds, "person")
    if decision == "plan":
        return agents.table["outing"][row]
    return {m.words for m in agents.portrait(partner if decision == "talk" else row).memories}


@pytest.mark.parametrize("decision", DECISIONS)
def test_a_choice_made_for_a_person_is_honoured_and_one_not_open_is_ignored(decision):
    """The worst choice is imposed on people that would never make it."""
    worlds, honoured = village(None, whim=0, talkativeness=3), 0
    for _ in range(200):
        agents, _ = agents_of(worlds, "person")
        due = [row for row in agents.due(decision) if len(agents.choices(row, decision)) > 1]
        if due and honoured < 5:
            row, (led, misled) = due[0], (worlds.fork(), worlds.fork())
            worst = agents.choices(row, decision)[-1]
            partner = (agents.table["id"] == agents.table["partner"][row]).argmax()
            agents_of(led, "person")[0].choose(row, decision, worst)
            agents_of(misled, "person")[0].table[OVERRIDES[decision]][row] = 10**6
            led.step(), misled.step(), worlds.step()
            xr.testing.assert_identical(misled.individuals("person"), worlds.individuals("person"))
            assert not led.individuals("person")[OVERRIDES[decision]].any()
            made, own = (outcome(w, row, decision, partner) for w in (led, worlds))
            if decision == "plan":
                outings = {"stay in": terms.REST, "go out": terms.MINGLE, "work late": terms.WORK}
                assert made == outings.get(worst.kind, terms.VISIT)
            elif worst.kind != "small talk":
                assert worst.words.removeprefix("say that ") in made
            honoured += made != own
        else:
            worlds.step()
    assert honoured >= 2
    with pytest.raises(ss.ModelError, match="not open to Ada"):
        agents.choose(0, decision, 10**6)


def test_a_portrait_names_who_told_the_news():
    worlds = village("40 hour", talkativeness=3)
    folk = worlds.individuals("person")
    hearer = folk.isel(individual=int(np.flatnonzero(folk.knows_party)[-1]))
    told = [m for m in people.portrait(worlds, int(hearer.id)).memories if "a party" in m.words]
    slot = np.flatnonzero(hearer.memory_ends)[0]
    teller = people.portrait(worlds, int(hearer.memory_source[slot])).name
    assert [m.source for m in told] == [f"told by {teller}"]
    assert told[0].words.endswith("is giving a party on day 2 at 17:00")
    with pytest.raises(ss.ModelError, match="Did you mean 'Bruno'"):
        people.portrait(worlds, "Brunno")
    with pytest.raises(ss.ModelError, match="no world 3"):
        people.portrait(worlds, "Ada", world=3)
    with pytest.raises(ss.ModelError, match="of a live"):
        people.portrait(VILLAGE, "Ada")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda: VILLAGE.replace({"person.settle": None}), r"Put ss.people.Settle\('person'\)"),
        (lambda: VILLAGE.replace(grid=None), "needs a 2-D grid"),
        (lambda: VILLAGE.replace({"person": ss.Species("person", per_record=5)}), "per_record=1"),
        (
            lambda: VILLAGE.replace({"person": ss.Species("person", traits={"trust": ss.Trait()})}),
            "person.trust with size=24",
        ),
        (lambda: VILLAGE.replace({"party": people.Agree("person", fine=1)}), "people who harvest"),
        (lambda: people.Settle("person", memories=1), "memories"),
        (lambda: people.Announce("person", "a party"), "cannot name a topic"),
        (lambda: ss.scenarios.load("village", size=0), "size=1 or more"),
    ],
)
def test_an_impossible_society_is_refused(change, words):
    with pytest.raises(ss.ModelError, match=words):
        change()
