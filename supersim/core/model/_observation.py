"""How a series in the data comes from a world. Its numbers are parameters of the model."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any

from supersim.core._errors import ModelError, suggest
from supersim.core.model._outputs import Output, recordable
from supersim.core.model._parameter import Parameter, given
from supersim.core.units._units import Unit, parse_unit, seconds

if TYPE_CHECKING:
    from supersim.core.model._model import Model

#: The parameters that each error has in any case. A `scale` may be added to those that have a mean.
ERRORS = {
    "lognormal": ("sigma",),
    "index": ("sigma", "scale"),
    "normal": ("sigma",),
    "poisson": (),
    "negative-binomial": ("dispersion",),
    "binomial": ("detection",),
    "presence": ("detection",),
}
#: Each parameter, and its prior if no value is stated. All are chosen to be vague.
_NUMBERS = {
    "sigma": (Parameter("1", "sd of the error", value=math.exp(-1), above=0), "lognormal(-1, 1)"),
    "dispersion": (
        Parameter("1", "1/φ: the variance is mean + dispersion × mean²", value=0.2, low=0),
        "exponential(5)",
    ),
    "detection": (
        Parameter("1", "chance that an animal is seen", value=0.5, low=0, high=1),
        "uniform(0, 1)",
    ),
    "scale": (
        Parameter("1", "data for each unit of the model", value=1, above=0),
        "lognormal(0, 5)",
    ),
}


@dataclass(frozen=True)
class Observation:
    """How one series is counted. In a model's `observations`, the error's name alone will do.

    Its numbers become the parameters NAME.sigma and so on. One that is left out is unknown, and
    is fitted under a vague prior. One that is stated is fixed, unless it is given a prior.

    Args:
        error: With x for the true value, one of
            "lognormal": median x, and `sigma` as the sd of the log.
            "index": the same, with median `scale` × x.
            "normal": mean x and sd `sigma`, in the series' unit. For tracks, that is metres.
            "poisson": mean x.
            "negative-binomial": mean x and variance x + `dispersion` × x².
            "binomial": each of x animals is counted with the chance `detection`.
            "presence": 1 if any of them is seen, else 0.
        of: What is counted, such as "deer" or "deer.fat.mean". By default, the series' own name.
            A field or species means its total. At sites and on maps it means the field's value in
            the cell, or for animals and their densities the number there. Events, such as
            "infection.cases" or "deer.deaths", mean the number in each row's interval.
        scale: Multiplies x, for any error that has no `detection`.
        lead: The time from the start of a run to the first row, where the data have dates or
            years and the model has no start.
    """

    error: str
    _: KW_ONLY
    of: str | None = None
    sigma: Any = None
    dispersion: Any = None
    detection: Any = None
    scale: Any = None
    lead: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.error, str) or self.error not in ERRORS:
            raise ModelError(f"There is no error {self.error!r}. {suggest(self.error, ERRORS)}")
        own = ERRORS[self.error]
        allowed = own if "detection" in own else (*own, "scale")
        for key in (k for k in _NUMBERS if getattr(self, k) is not None and k not in allowed):
            raise ModelError(f"A {self.error} error has no {key}. {suggest(key, set(allowed))}")
        if self.lead is not None:
            seconds(self.lead, "lead", allow_zero=True)

    @property
    def _keywords(self) -> list[str]:
        return [k for k in _NUMBERS if k in ERRORS[self.error] or getattr(self, k) is not None]


def checked_observations(observations: Any) -> dict[str, Observation]:
    example = "such as {'hare': 'lognormal'}"
    if not isinstance(observations, Mapping | None):
        raise ModelError(f"observations is a dict, {example}.")
    found = {}
    for name, about in (observations or {}).items():
        if not (re.fullmatch(r"\w+(\.\w+)*", str(name)) and isinstance(about, Observation | str)):
            raise ModelError(f"observations holds {name!r}: {about!r:.60}. Write one {example}.")
        found[name.removesuffix(".total")] = Observation(about) if isinstance(about, str) else about
    return found


def observation_parameters(
    observations: Mapping[str, Observation], taken: Mapping[str, Any] | None = None
) -> dict[str, Parameter]:
    """As they are declared, with their values as they were given."""
    found = {}
    for owner, about in observations.items():
        for key in about._keywords:
            if (name := f"{owner}.{key}") in (taken or ()):
                raise ModelError(
                    f"The observation {owner} needs the name {name}, which a process has. Give "
                    f"the series another name, with of={owner!r}."
                )
            found[name] = replace(given(_NUMBERS[key][0], getattr(about, key)), name=name)
    return found


def sigma_units(model: Model) -> dict[str, Unit]:
    """For each normal error's sigma, the unit of its series, if the data cannot change that."""
    found = {}
    for name, about in model.observations.items():
        if about.error == "normal" and about.scale is None:
            outputs, of = recordable(model.state, model.grid), about.of or name
            of = model.outputs.get(f"{of}.total") or model.outputs.get(of) or of
            if (whole := source_of(of, outputs)) and whole.unit == outputs.get(of, whole).unit:
                text = "m" if whole.statistic == "tracks" else whole.unit.change
                found[f"{name}.sigma"] = replace(parse_unit(text), is_change=True)
    return found


def vague_priors(observations: Mapping[str, Observation]) -> dict[str, str]:
    """For the numbers that were left out. A normal error's sigma may be of any size."""
    return {
        f"{owner}.{key}": _NUMBERS["scale" if about.error == "normal" else key][1]
        for owner, about in observations.items()
        for key in about._keywords
        if getattr(about, key) is None
    }


def source_of(name: str, outputs: Mapping[str, Output]) -> Output | None:
    """The output that a series of totals comes from."""
    output = outputs.get(f"{name}.total") or outputs.get(name)
    return output if output and output.statistic not in ("budget", "pedigree") else None


def check_source(name: str, outputs: Mapping[str, Output]) -> Output:
    if (output := source_of(name, outputs)) is None:
        known = {n.removesuffix(".total") for n in outputs if source_of(n, outputs)}
        raise ModelError(f"The model has no {name!r} to observe. {suggest(name, known)}")
    if any(dim.endswith(".component") for dim, _ in output.dims):
        raise ModelError(f"{name} is a vector, so it cannot be observed. Name a single number.")
    return output


def still_valid(old: Model, build: Callable[..., Model], new: Mapping[str, Any]) -> tuple[Any, Any]:
    """The observations and priors that `replace` carries over: those whose subject is left."""
    if not (old.observations or old.priors):
        return new.get("observations"), new.get("priors")
    bare = build(observations=None)
    left = {n: o for n, o in old.observations.items() if source_of(o.of or n, bare._recordable)}
    observations = checked_observations(new.get("observations", left))
    same = {n: o for n, o in observations.items() if old.observations.get(n) == o}
    known = {n for n, p in bare.parameters.items() if not isinstance(p.value, str)}
    known |= observation_parameters(same).keys()
    priors = {name: text for name, text in old.priors.items() if name in known}
    return observations, new.get("priors", priors)
