"""What the manual shows keeps working. `make surface` adds to surface/promised.txt."""

import inspect
from pathlib import Path

import pytest

import supersim as ss
from surface import names, record, reference


@pytest.fixture(scope="module")
def shown():
    return record.shown()


def test_all_that_is_promised_is_unchanged_and_in_the_manual(shown):
    assert record.lacking(record.promised(), shown) == []


def test_all_that_the_manual_shows_is_promised(shown):
    assert record.lacking(shown, record.promised()) == [], "Hide it, or run `make surface`."


@pytest.mark.parametrize(
    ("later", "breaks"),
    [
        (lambda a, b=1, *, c=2, new=0: 0, False),
        (lambda a, b=1, c=2: 0, False),
        (lambda a=0, b=1, *, c=2: 0, False),
        (lambda a, b=1: 0, True),
        (lambda a, b=1, *, c=3: 0, True),
        (lambda a, b=1, *, c=2, new: 0, True),
        (lambda a, new=0, b=1, *, c=2: 0, True),
        (lambda a, *, b=1, c=2: 0, True),
        (lambda first, b=1, *, c=2: 0, True),
    ],
)
def test_the_record_tells_a_break_from_an_addition(later, breaks):
    before, after = ({"f": list(record.call(f))} for f in (lambda a, b=1, *, c=2: 0, later))
    assert bool(record.lacking(before, after)) == breaks


def digest(me, p, got):
    me.eaten = got.grass


@ss.rule("deer", then=digest)
def use_every_member(me, p, world):
    other = world.deer[0]
    own = me.x, me.y, me.z, me.cell, me.id, me.parent, me.count, other.x, other.eaten
    clock = world.time, world.dt, world.year, world.day_of_year
    space = world.dx, world.dy, world.dz, world.width, world.height, world.depth, world.cell_size
    amounts = world.grass[me], world.grass[0], world.grass.total, world.deer.total, len(world.deer)
    ss.eat(me, world.grass, len((*own, *clock, *space, *amounts)))


def test_a_rule_has_its_members_and_a_result_its_names():
    model = ss.Model(
        grid=ss.Grid((1, 1, 1)),
        step="1 day",
        start="2001-01-01",
        state=[
            ss.Field("grass", initial=99),
            ss.Species("deer", initial=1, traits={"eaten": ss.Trait()}),
        ],
        processes=[ss.organisms.Sexes("deer"), ss.organisms.Parentage("deer"), use_every_member],
    )
    plain = "grass grass.mean grass.budget deer.density deer.eaten.mean deer.eaten.total".split()
    result = ss.run(model, "1 day", record=[*plain, "deer.tracks", "deer.pedigree"], debug=True)
    tracks = [f"deer.tracks.{column}" for column in ("id", "time", "x", "y", "z")]
    pedigree = [f"deer.pedigree.{column}" for column in ("id", "mother", "father", "time")]
    assert {*plain, *tracks, *pedigree, "deer.total", "failed"} <= set(result.variables)
    assert result["deer.eaten.total"][0, -1] == 25


def test_only_the_listed_packages_offer_names():
    """A module has a leading underscore, unless the reference has a page for it."""
    listed = {Path(module.__file__) for module in names.namespaces().values()}
    for path in Path(ss.__file__).parent.glob("*/*.py"):
        assert path.name.startswith("_") or path in listed, path


def test_the_reference_is_current():
    found = {path.name: path.read_text(encoding="utf-8") for path in reference.FOLDER.iterdir()}
    assert found == reference.pages(), "Run `make surface`."


def test_every_public_name_is_explained():
    silent = []
    for module in names.namespaces().values():
        for name, thing in names.contents(module).items():
            silent += [name] * (not names.is_constant(thing) and not thing.__doc__)
            for member, value in names.members(thing).items() if inspect.isclass(thing) else ():
                is_told = member in thing.__doc__ if value is None else inspect.getdoc(value)
                silent += [f"{name}.{member}"] * (not is_told)
    assert silent == []
