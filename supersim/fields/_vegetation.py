"""Plants."""

from typing import Any

from supersim import Parameter
from supersim.extend import Rates


class Regrowth(Rates):
    """Growth from roots toward a standing crop: du/dt = pace * rate * (capacity - u).

    Unlike logistic growth it is fastest when the plant is grazed bare, which damps cycles of plant
    and grazer. Give `pace` a field's name to let weather drive it.
    """

    rate = Parameter("1/year", "share of the missing crop that regrows", low=0)
    capacity = Parameter("{plant}", "standing crop without grazing", low=0)
    pace = Parameter("1", "factor on the rate of regrowth", value=1, low=0)
    uses_amounts = True

    def __init__(self, field: str, **keywords: Any) -> None:
        super().__init__(field, roles={"plant": field}, **keywords)

    @staticmethod
    def law(du: Any, u: Any, p: Any) -> None:
        du.plant += p.pace * p.rate * (p.capacity - u.plant)


class Vegetation(Rates):
    """Plants that grow on the soil water that they take up.

    With water w and plants n, uptake is U = w n (uptake + facilitation n), and
    dw/dt = rain - evaporation w - U, dn/dt = efficiency U - mortality n. Facilitation, by which
    plants help water to soak in, gives Klausmeier's dryland model.
    """

    rain = Parameter("({water})/year", "water that reaches the soil", low=0)
    evaporation = Parameter("1/year", "share of the water lost to the air and to drainage", low=0)
    uptake = Parameter("1/({plant})/year", "uptake of water by sparse plants", value=0, low=0)
    facilitation = Parameter(
        "1/({plant})**2/year", "further uptake by dense plants", value=0, low=0
    )
    efficiency = Parameter("({plant})/({water})", "growth for each unit of water", low=0)
    mortality = Parameter("1/year", "share of the plants lost", low=0)
    uses_amounts = True

    def __init__(self, plant: str, water: str, **keywords: Any) -> None:
        super().__init__(plant, roles={"plant": plant, "water": water}, **keywords)

    @staticmethod
    def law(du: Any, u: Any, p: Any) -> None:
        taken = u.water * u.plant * (p.uptake + p.facilitation * u.plant)
        du.water += p.rain - p.evaporation * u.water - taken
        du.plant += p.efficiency * taken - p.mortality * u.plant
