"""Trade between people who meet."""

from typing import Any

from supersim import Parameter, Trait
from supersim.core.model import AddedState, State
from supersim.engine.backends import Operation
from supersim.engine.state import Batch, index
from supersim.people import _terms as terms
from supersim.people._gather import need_gatherers
from supersim.people._memory_stream import witness
from supersim.people._terms import moment
from supersim.people._ties import partner_of, shift_trust, trust_in
from supersim.people._traits import STREAM, TIES, PeopleProcess, chosen_value


class Trade(PeopleProcess):
    """Of two who have begun to talk, the one with more in store sells to the other.

    They even out their stores, as far as the buyer can pay, if one has over twice the other's and
    each trusts the other. Goods and money are conserved. Both remember it, and trust each other
    more. So those who do not harvest can eat, and a known cheat finds nobody to deal with.
    """

    local_price = Parameter("1/kg", "money that a neighbour pays", above=0)
    wariness = chosen_value("1", "least trust at which people deal", 0.3, low=0, high=1)
    _is_random = False
    _reads = (*TIES, "partner", "agreeableness", "home", "chosen_telling", "chosen_plan")
    _writes = ("stores", "money", "bought", "trust", *STREAM)

    def declare_state(self, state: State) -> AddedState:
        need_gatherers(self, state)
        bought = Trait("kg", low=0, doc="all that they have bought from neighbours")
        return AddedState(traits={"bought": bought})

    def _bind(self, batch: Batch) -> Operation:
        ids = index(batch, self.subject, "id")
        kernel = self._kernel(_trade, batch, "stores", "money", "bought", rows=ids.members["rows"])
        return [ids.updating(batch), kernel]


def _trade(k: Any, first: int, last: int) -> int:
    f = k.people
    now = moment(f.clock[0], f.clock[1])
    for w in range(f.worlds):
        if f.failed[w]:
            continue
        for buyer in range(f.starts[w], f.starts[w + 1]):
            seller = partner_of(f, k.rows, w, buyer)
            if seller < 0 or k.stores[seller] <= 2 * k.stores[buyer] or k.money[buyer] <= 0:
                continue
            trust = min(trust_in(f, buyer, f.id[seller]), trust_in(f, seller, f.id[buyer]))
            if trust < k.wariness[w]:
                continue
            paid = min(k.money[buyer], (k.stores[seller] - k.stores[buyer]) / 2 * k.local_price[w])
            k.bought[buyer] += paid / k.local_price[w]
            for row in (buyer, seller):
                other, sign = buyer + seller - row, 1 if row == buyer else -1
                k.stores[row] += sign * paid / k.local_price[w]
                k.money[row] -= sign * paid
                shift_trust(f, row, f.id[other], 1.0, 0.1)
                witness(f, row, terms.TRADED, f.id[other], 3, now, f.home[other])
    return 0
