"""Growth, gain and loss of one field, and flow between two."""

from typing import Any

from supersim import Parameter
from supersim.extend import Rates


class Logistic(Rates):
    """Growth that slows toward a carrying capacity: du/dt = rate * u * (1 - u / capacity).

    An empty cell stays empty: add `Diffusion` for recolonisation.
    """

    rate = Parameter("1/year", "growth rate when rare", low=0)
    capacity = Parameter("{n}", "level at which growth stops", above=0)
    uses_amounts = True

    def __init__(self, field: str, **keywords: Any) -> None:
        super().__init__(field, roles={"n": field}, **keywords)

    @staticmethod
    def law(du: Any, u: Any, p: Any) -> None:
        du.n += p.rate / p.capacity * u.n * (p.capacity - u.n)  # one division for a whole world


class Allee(Rates):
    """Growth that fails when rare.

    du/dt = rate * u * (1 - u / capacity) * (u - threshold) / capacity.
    """

    rate = Parameter("1/year", "scale of the growth rate", low=0)
    capacity = Parameter("{n}", "level at which growth stops", above=0)
    threshold = Parameter("{n}", "level below which the population declines", low=0)
    uses_amounts = True

    def __init__(self, field: str, **keywords: Any) -> None:
        super().__init__(field, roles={"n": field}, **keywords)

    @staticmethod
    def law(du: Any, u: Any, p: Any) -> None:
        du.n += p.rate * u.n * (1 - u.n / p.capacity) * (u.n - p.threshold) / p.capacity


class Supply(Rates):
    """A steady input: du/dt = supply."""

    supply = Parameter("({n.change})/year", "input", low=0)

    def __init__(self, field: str, **keywords: Any) -> None:
        super().__init__(field, roles={"n": field}, **keywords)

    @staticmethod
    def law(du: Any, u: Any, p: Any) -> None:
        du.n += p.supply


class Decay(Rates):
    """Death or loss at a constant rate: du/dt = -loss * u."""

    loss = Parameter("1/year", "share lost", low=0)
    uses_amounts = True

    def __init__(self, field: str, **keywords: Any) -> None:
        super().__init__(field, roles={"n": field}, **keywords)

    @staticmethod
    def law(du: Any, u: Any, p: Any) -> None:
        du.n -= p.loss * u.n


class Flow(Rates):
    """A share of one field passes into another, as in maturing or recycling.

    Its name, which owns the parameter, is SOURCE_to_TARGET.

    Args:
        source, target: The field that loses, and the one that gains.
    """

    rate = Parameter("1/year", "share of the source that passes", low=0)
    uses_amounts = True

    def __init__(self, source: str, target: str, **keywords: Any) -> None:
        keywords.setdefault("name", f"{source}_to_{target}")
        super().__init__(source, roles={"source": source, "target": target}, **keywords)

    @staticmethod
    def law(du: Any, u: Any, p: Any) -> None:
        du.source -= p.rate * u.source
        du.target += p.rate * u.source
