"""What is released keeps working. Never edit surface/promised.txt: `make surface` adds to it."""

import inspect
from pathlib import Path

import pytest

import supersim as ss
from surface import names, record, reference


@pytest.fixture(scope="module")
def present():
    return record.present()


def test_nothing_promised_is_gone_or_changed(present):
    assert record.lacking(record.promised(), present) == []


def test_nothing_is_public_unless_it_is_recorded(present):
    assert record.lacking(present, record.promised()) == [], "Hide it, or run `make surface`."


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


def test_only_the_listed_packages_offer_names():
    """Every other module has a leading underscore, or lies in a package that has one."""
    for path in Path(ss.__file__).parent.glob("*/*.py"):
        assert path.name.startswith("_"), path


def test_the_reference_is_current():
    found = {path.name: path.read_text(encoding="utf-8") for path in reference.FOLDER.iterdir()}
    assert found == reference.pages(), "Run `make surface`."


def test_every_public_name_is_explained():
    silent = []
    for module in names.namespaces().values():
        for name, thing in names.contents(module).items():
            silent += [name] * (not thing.__doc__)
            for member, value in names.members(thing).items() if inspect.isclass(thing) else ():
                is_told = member in thing.__doc__ if value is None else inspect.getdoc(value)
                silent += [f"{name}.{member}"] * (not is_told)
    assert silent == []
