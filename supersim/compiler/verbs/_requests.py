"""What a rule asks of others. The engine settles requests once the rule has run for everyone.

Amounts are for one animal, and so is the outcome in `got`, however many a record stands for.
"""

import math
from typing import Any

from supersim.compiler._lowering import floor, jitable
from supersim.compiler._proxy import fault_code, require
from supersim.compiler.verbs._distributions import binomial
from supersim.compiler.verbs._random import rounded

_BAD_AMOUNT = fault_code("A request's amount was negative, infinite or NaN.")
_TWO_CELLS = fault_code("A rule made the same request in two cells. Ask once, or use two rules.")
_BAD_REACH = fault_code("ss.catch got a reach that is negative or NaN.")
_CAUGHT_TWICE = fault_code("ss.catch was called twice for one prey. Call it once, with number=2.")
_BAD_YOUNG = fault_code("ss.give_birth got a number of young that is negative or NaN.")
_MOST_YOUNG = 2.0**31 - 1  # more records than any table holds, so the run stops at its memory limit
_MOST_ANIMALS = 2.0**60


@jitable
def eat(me: Any, field: Any, amount: float) -> None:
    """Ask for some of a field in my cell. If it runs short, all get the same share of their ask.

    Args:
        field: Such as `world.grass`. What came of it is then `got.grass`, in the rule's `then`.
        amount: For one animal, in SI. Of a density it is an amount: kilograms, and not kg/m².
    """
    _ask(me, field._eat, _for_all(me, amount))


@jitable
def seize(me: Any, field: Any, amount: float) -> None:
    """As `eat`, but those who ask are served in random order until nothing is left."""
    _ask(me, field._seize, _for_all(me, amount))


@jitable
def deposit(me: Any, field: Any, amount: float) -> None:
    """Add to a field in my cell. `amount` is as in `eat`."""
    _ask(me, field._deposit, _for_all(me, amount))


@jitable
def hunt(me: Any, prey: Any, number: float = 1, at: float = 0.0) -> None:
    """Ask to kill prey, picked at random in my cell.

    Args:
        prey: A species or a field, such as `world.hare`. The kills are then `got.hare`.
        number: For one animal. A fraction is rounded at random, so its mean is kept.
        at: My time within the step. Hunters are served in its order, and then at random.
    """
    _ask(me, prey._hunt, _whole(me, number))
    prey._hunt.at = at


@jitable
def catch(
    me: Any, prey: Any, reach: float, first: int = -1, number: float = 1, at: float = 0.0
) -> None:
    """As `hunt`, among the individuals of a species that are within reach of me.

    Args:
        reach: In metres.
        first: The row of the one that I go for. If that one is gone, I take another in reach.
    """
    request = prey._catch
    require(me, reach >= 0, _BAD_REACH)
    require(me, request.amount == 0, _CAUGHT_TWICE)
    _ask(me, request, _whole(me, number))
    request.at, request.reach, request.first = at, reach, first
    request.x, request.y, request.z = me.x, me.y, me._z


@jitable
def give_birth(me: Any, young: float = 1) -> None:
    """Have young, here. They first act in the next process.

    A fraction is rounded at random, so its mean is kept. Where a record stands for many animals,
    each has `young`, rounded by a draw of its own.
    """
    require(me, young >= 0, _BAD_YOUNG)
    if me.per_record == 1:
        me._young += int(rounded(me, min(young * 1.0, _MOST_YOUNG))) * (me._count > 0)
    else:
        each = min(young * 1.0, _MOST_YOUNG) if young >= 0 else 0.0
        add_young(me, floor(each) * me._count + binomial(me, me._count, each - floor(each)))


@jitable
def add_young(me: Any, animals: float) -> None:
    """So many for the whole of a grouped record. The rule must also name `give_birth`."""
    me._young += int(min(animals * 1.0, _MOST_YOUNG * me.per_record, _MOST_ANIMALS))


@jitable
def die(me: Any, chance: float = 1.0) -> None:
    """Die, or with `chance` let each animal of the record die. The dead ask for nothing more."""
    if chance == 1:
        me._count = 0
    elif me.per_record == 1:
        me._count -= me._count * binomial(me, 1, chance)
    else:
        me._count -= binomial(me, me._count, chance)


@jitable
def die_on_path(me: Any, chance: float, cause: int) -> None:
    """As `die`, and if the run counts kills, add them to my tally for this cause."""
    ground, before = me._ground, me._count
    die(me, chance)
    if me._count < before and ground.causes > 0:
        ground.killed[me._row * ground.causes + cause] += before - me._count


@jitable
def _whole(me: Any, number: float) -> float:
    if me.per_record == 1:
        return rounded(me, number * 1.0) * (me._count > 0)
    return rounded(me, number * 1.0 * me._count)


@jitable
def _for_all(me: Any, amount: float) -> float:
    return amount * 1.0 * (me._count > 0) if me.per_record == 1 else amount * 1.0 * me._count


@jitable
def _ask(me: Any, request: Any, amount: float) -> None:
    require(me, (amount >= 0) & (amount < math.inf), _BAD_AMOUNT)
    cell = me._world * request.cells + (me._cell if request.is_local else 0)
    require(me, (request.amount == 0) | (request.cell == cell), _TWO_CELLS)
    request.amount += amount
    request.cell = cell
