
from supersim import Parameter
from supersim.extend import Rates, TimeScales, register

@register("lab.Loss")
class Loss(Rates):
    loss = Parameter("1/year", "share lost", low=0)

    def __init__(self, field, *, note="", **keywords):
        super().__init__(field, roles={"n": field}, **keywords)

    @staticmethod
    def law(du, u, p):
        du.n -= p.loss * u.n
