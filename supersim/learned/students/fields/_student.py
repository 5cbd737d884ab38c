"""`FieldStudent`: the weights and the card of a student of field processes. It never changes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from supersim.core.units import seconds
from supersim.learned.training._weights import TrainedNetwork

if TYPE_CHECKING:
    from supersim.learned.students.fields._flux_network import FluxNetwork

# What `Leap` relies on in a card: at the top, and of each field and parameter.
_PARTS = ("step", "cell", "edges", "writes", "reads", "parameters", "conserves", "teacher")
_OF_A_FIELD, _OF_A_PARAMETER = ("unit", "scale", "cells", "mean"), ("unit", "doc", "value")


class FieldStudent(TrainedNetwork["FluxNetwork"]):
    """A network that stands in for some field processes, over one long step.

    Made by `distil`, and returned by `load`. It never changes, and `Leap` runs it.
    """

    _holds, _made_by = "student of fields", "ss.surrogates.distil"

    @property
    def card(self) -> dict[str, Any]:
        """Its teacher, step, fields and parameters, their ranges in training, and its scores.

        Ranges are in SI. Each of `conserves` gives weights on the fields' totals, also in SI.
        """
        return super().card

    def __repr__(self) -> str:
        fields, step = " and ".join(self._about["writes"]), self._about["step"]
        return f"<FieldStudent of {fields}: steps of {step}, {self._size:,} weights>"

    @classmethod
    def _blank(cls, card: Mapping[str, Any]) -> FluxNetwork:
        _need(card, _PARTS)
        seconds(card["step"], "step")
        for about in (card["writes"] | card["reads"]).values():
            _need(about, _OF_A_FIELD)
        for about in card["parameters"].values():
            _need(about, _OF_A_PARAMETER)
        return untrained(card)


def inputs_of(card: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """What the network is given, in order: fields, and the parameters that varied in training."""
    varied = {name: about for name, about in card["parameters"].items() if "scale" in about}
    return card["writes"] | card["reads"] | varied


def untrained(card: Mapping[str, Any]) -> FluxNetwork:
    from supersim.learned.students.fields._flux_network import FluxNetwork

    writes = card["writes"]
    rows = [[row.get(n, 0) * f["scale"] for n, f in writes.items()] for row in card["conserves"]]
    return FluxNetwork(
        len(inputs_of(card)),
        len(card["cell"]),
        [[weight / max(map(abs, row)) for weight in row] for row in rows],
        [about["stays_empty"] for about in writes.values()],
        **card["sizes"],
    )


def _need(table: Mapping[str, Any], keys: tuple[str, ...]) -> None:
    for key in keys:
        if key not in table:
            raise KeyError(key)
